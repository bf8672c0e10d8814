"""Renders a template into one HTML file that needs no script and no other file.

A template extends "base.html", which holds the stylesheet, and fills its blocks `title`, `style`
(for rules of its own) and `body`. Every value is escaped.
"""

from functools import cache

import jinja2

from vericlust import wording


def render(template: str, package: str = __name__.rpartition(".")[0], /, **values: object) -> str:
    """Render a template from the folder `templates` of `package`."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package), jinja2.PackageLoader("vericlust.results.reports")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=wording.counted,
        duration=wording.duration,
        listed=wording.listed,
        number=wording.number,
        sentence=wording.sentence,
    )
    return environment
