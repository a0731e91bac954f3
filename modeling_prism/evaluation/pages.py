"""What the HTML reports share. Each is one file that needs no network, runs no script and escapes all that it shows."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from ..data.examples import count
from . import charts
from .measures import measure_of

_SHARED_TEMPLATES = Path(__file__).with_name("templates")
# They stay apart on a light and on a dark page.
_COLOURS = (
    *("#2f6fde", "#e8821e", "#1b9e77", "#d6455d", "#9467d8", "#8a8f98", "#b8a019"),
    *("#22b2cf", "#e377c2", "#a0613c", "#7cb531", "#5b5fa8", "#f0a58c", "#3d7f86"),
)


def render_page(template: Path, values: Mapping[str, Any], filters: Mapping[str, Callable[..., Any]]) -> str:
    """Fill a template that extends page.html.jinja. It may import the shared templates, and those beside it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, _SHARED_TEMPLATES]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"count": count, "thousands": "{:,}".format, "colour": _colour, "measure": measure_of}
    environment.filters |= filters
    environment.globals |= {"layout": charts, **values}
    return environment.get_template(template.name).render()


def write_page(path: Path, html: str) -> None:
    path.write_text(html, encoding="utf-8", errors="replace")  # a file's name may hold half of a surrogate pair


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
