"""The coordinates of the learning curves and the t-SNE plots."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from ..evaluation.charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale
from ..evaluation.measures import measure_of
from .summary import ModelRow

SCATTER_SIZE = 400

_SCATTER_MARGIN = 12
_TURNS = 8  # how often the groups of a scatter plot take turns at being drawn


def learning_curves(rows: Sequence[ModelRow], metric: str) -> Chart | None:
    """A validation metric or the loss by epoch, or None if training never evaluated.

    A line is the mean over the seeds, and its band is their range.
    """
    logged = {row.name: _values_by_epoch(row, metric) for row in rows}
    epochs = [epoch for by_epoch in logged.values() for epoch in by_epoch]
    if not epochs:
        return None
    all_values = [value for by_epoch in logged.values() for values in by_epoch.values() for value in values]
    x = Scale.around(epochs, LEFT, RIGHT, margin=0.02)
    y = Scale.around(all_values, BOTTOM, TOP)
    curves = []
    for name, by_epoch in logged.items():
        steps = sorted(by_epoch.items())
        means = [(x(epoch), y(fmean(values))) for epoch, values in steps]
        highest = [(x(epoch), y(max(values))) for epoch, values in steps]
        lowest = [(x(epoch), y(min(values))) for epoch, values in steps]
        curves.append(Curve(name, means, band=highest + lowest[::-1]))
    least_step = 1 if all(epoch == round(epoch) for epoch in epochs) else 0
    return Chart("epoch", x.ticks(10, least_step), y.ticks(), curves)


def _values_by_epoch(row: ModelRow, metric: str) -> dict[float, list[float]]:
    by_epoch = defaultdict(list)
    for record in row.runs.values():
        for entry in record.curve:
            value = entry.get(f"eval_{metric}", math.nan)
            if math.isfinite(value):
                by_epoch[entry["epoch"]].append(measure_of(metric).scaled(value))
    return by_epoch


def scatter_paths(groups: Sequence[Sequence[Sequence[float]]]) -> list[tuple[int, str]]:
    """SVG paths of dots for groups of points from 0 to 1, with each one's group.

    The groups take turns, since the last to be drawn would hide the others wherever they mix.
    """
    place = Scale(0, 1, _SCATTER_MARGIN, SCATTER_SIZE - _SCATTER_MARGIN)
    paths = []
    for turn in range(_TURNS):
        for number, points in enumerate(groups):
            dots = "".join(f"M{place(x):.0f} {place(y):.0f}h0" for x, y in points[turn::_TURNS])
            if dots:
                paths.append((number, dots))
    return paths
