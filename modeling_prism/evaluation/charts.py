"""The coordinates of a report's charts. templates/charts.html.jinja draws them as SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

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
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = [step * multiple for multiple in multiples]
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
