"""What the HTML reports share: their charts' coordinates, which templates/charts.html.jinja draws, and rendering.

A report is one file that needs no network, runs no script and escapes all that it shows.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ..files.messages import count
from .scoring import measure_of

TEMPLATES = Path(__file__).with_name("templates")
# They stay apart on a light and on a dark page.
_COLOURS = (
    *("#2f6fde", "#e8821e", "#1b9e77", "#d6455d", "#9467d8", "#8a8f98", "#b8a019"),
    *("#22b2cf", "#e377c2", "#a0613c", "#7cb531", "#5b5fa8", "#f0a58c", "#3d7f86"),
)

WIDTH, HEIGHT = 480, 270
LEFT, RIGHT, TOP, BOTTOM = 46, 468, 10, 228  # the plot within a chart

_NO_RANGE = 1e-9  # values that span less are taken to be one

Point = tuple[float, float]
Tick = tuple[float, str]


class Scale(NamedTuple):
    """Maps the values from `low` to `high` onto the positions from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float, margin: float = 0.05) -> "Scale":
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        size = max(1, abs(high))
        room = (high - low) * margin if high - low > _NO_RANGE * size else size / 2
        return cls(low - room, high + room, start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 6, least_step: float = 0) -> list[Tick]:
        """The positions and labels of round values: the multiples of 1, 2 or 5 times a power of ten."""
        rough_step = max(least_step, (self.high - self.low) / most)
        power = 10.0 ** math.floor(math.log10(rough_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough_step)
        first = math.ceil(self.low / step)
        last = math.floor(self.high / step)
        values = [step * multiple for multiple in range(first, last + 1)]
        if not 1e-4 <= step <= 1e4:  # written out, such labels would not fit beside the plot
            return [(self(value), f"{value:.3g}") for value in values]
        digits = max(0, -math.floor(math.log10(step)))
        return [(self(value), f"{value:.{digits}f}") for value in values]


class Curve(NamedTuple):
    """A line, perhaps within a shaded band, which is given as the corners of a polygon."""

    name: str
    line: Sequence[Point]
    band: Sequence[Point] = ()


class Chart(NamedTuple):
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    curves: Sequence[Curve]
    dots: Sequence[Point] = ()


def render_page(template: Path, values: Mapping[str, Any], filters: Mapping[str, Callable[..., Any]]) -> str:
    """Fill a template that extends page.html.jinja. It may import the shared templates, and those beside it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"count": count, "thousands": "{:,}".format, "colour": _colour, "measure": measure_of}
    environment.filters |= filters
    layout = {"WIDTH": WIDTH, "HEIGHT": HEIGHT, "LEFT": LEFT, "RIGHT": RIGHT, "TOP": TOP, "BOTTOM": BOTTOM}
    environment.globals |= {"layout": layout, **values}
    return environment.get_template(template.name).render()


def write_page(path: Path, html: str) -> None:
    path.write_text(html, encoding="utf-8", errors="replace")  # a file's name may hold half of a surrogate pair


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
