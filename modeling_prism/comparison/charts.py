"""The coordinates of the report's charts. The templates draw them as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from .summary import Row

WIDTH, HEIGHT = 480, 270
LEFT, RIGHT, TOP, BOTTOM = 46, 468, 10, 228  # the plot within a chart
SCATTER_SIZE = 400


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
        room = (high - low) * margin if high - low > 1e-9 else 0.5
        return cls(low - room, high + room, start, end)

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self, most: int = 6, least_step: float = 0) -> list[tuple[float, str]]:
        """The positions and labels of round values."""
        rough = max(least_step, (self.high - self.low) / most)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        digits = max(0, -math.floor(math.log10(step)))
        values = (step * number for number in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self(value), f"{value:.{digits}f}") for value in values]


class Curve(NamedTuple):
    """`line` is the mean over the seeds and `band` their range, as SVG's `points`."""

    name: str
    line: list[tuple[float, float]]
    band: list[tuple[float, float]]


class Chart(NamedTuple):
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: list[Curve]


def learning_curves(rows: Sequence[Row], key: str, factor: float = 1) -> Chart | None:
    """The logged value `key` by epoch, or None if training never evaluated."""
    values: dict[str, dict[float, list[float]]] = {row.name: defaultdict(list) for row in rows}
    for row in rows:
        for record in row.runs.values():
            for entry in record.curve:
                if math.isfinite(entry.get(key, math.nan)):
                    values[row.name][entry["epoch"]].append(factor * entry[key])
    if not (epochs := [epoch for own in values.values() for epoch in own]):
        return None
    x = Scale.around(epochs, LEFT, RIGHT, margin=0.02)
    y = Scale.around((value for own in values.values() for each in own.values() for value in each), BOTTOM, TOP)
    curves = []
    for name, own in values.items():
        mean, top, bottom = ([(x(epoch), y(pick(own[epoch]))) for epoch in sorted(own)] for pick in (fmean, max, min))
        curves.append(Curve(name, mean, top + bottom[::-1]))
    whole = all(epoch == round(epoch) for epoch in epochs)
    return Chart(x.ticks(10, least_step=whole), y.ticks(), curves)


def scatter_paths(groups: Sequence[Sequence[Sequence[float]]]) -> list[tuple[int, str]]:
    """SVG paths of dots for groups of points from 0 to 1, with each one's group.

    The groups take turns, since the last to be drawn would hide the others wherever they mix.
    """
    place, turns = Scale(0, 1, 12, SCATTER_SIZE - 12), 8
    return [
        (number, "".join(f"M{place(x):.0f} {place(y):.0f}h0" for x, y in points[turn::turns]))
        for turn in range(turns)
        for number, points in enumerate(groups)
        if len(points) > turn
    ]
