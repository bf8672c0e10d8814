"""Renders a template into one HTML file that needs no script and no other file.

A template extends "base.html", which holds the stylesheet, and fills its blocks `title`, `style`
(for rules of its own) and `body`. Every value is escaped.
"""

from __future__ import annotations

import base64
import io
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from vericlust import wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(template: str, package: str = __name__.rpartition(".")[0], /, **values: object) -> str:
    """Render a template from the folder `templates` of `package`."""
    return _environment(package).get_template(template).render(values)


def inline_image(figure: Figure) -> str:
    """A matplotlib figure as the `src` of an `img`."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package), jinja2.PackageLoader("vericlust.reports")]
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
