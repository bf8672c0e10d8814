"""Renders a template into one HTML file that needs no script and no other file.

A template extends "base.html", which holds the stylesheet, and fills its blocks `title`, `style`
(for rules of its own) and `body`. Every value is escaped.
"""

from functools import cache

import jinja2

from vericlust import wording


def render(template: str, package: str = __name__.rpartition(".")[0], /, **values: object) -> str:
    """Render a template from the folder `templates` of `package`."""
    return environment(package).get_template(template).render(values)


@cache
def environment(*packages: str) -> jinja2.Environment:
    """The templates of these packages, and then the reports' own."""
    loaders = [jinja2.PackageLoader(each) for each in (*packages, "vericlust.results.reports")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        counted=wording.counted,
        duration=wording.duration,
        listed=wording.listed,
        number=wording.number,
        sentence=wording.sentence,
    )
    return templates
