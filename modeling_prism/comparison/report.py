"""report.html: one file that needs no network and runs no script."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from .. import __version__
from ..data.base import KIND_NAMES
from ..evaluation.pages import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale, render_page
from ..evaluation.scoring import CONFIDENCE, RESAMPLES, measure_of
from .geometry import Geometry
from .results import Comparison, ModelRow, TaskSummary, best_of, interval_text, size_text, speed_text

_TEMPLATE = Path(__file__).with_name("templates") / "report.html.jinja"
_MOST_CURVES = 8  # more lines cannot be told apart
_MOST_PAIRED = 30  # models in the table of each against every other
_HIDDEN_SETTINGS = ("method", "projection", "seed")
_TURNS = 8  # how often the groups of a scatter plot take turns at being drawn
# Where the marks lie in the plots of tables.html.jinja and figures.html.jinja, in pixels.
_INTERVAL_PLOT = (4, 156)
_WEIGHT_PLOT = (0, 220)
_SCATTER_SIZE, _SCATTER_MARGIN = 400, 12


def report_html(comparison: Comparison, figures: Mapping[TaskSummary, Sequence[Geometry]]) -> str:
    values = {
        "tasks": [_task_view(summary, figures.get(summary, ())) for summary in comparison.summaries],
        "failures": comparison.failures,
        "facets": comparison.facets.values(),
        "version": __version__,
        "resamples": RESAMPLES,
        "confidence": f"{CONFIDENCE:.0%}",
        "scatter_size": _SCATTER_SIZE,
    }
    filters = {"interval": interval_text, "size": size_text, "speed": speed_text, "scatter": _scatter_paths}
    return render_page(_TEMPLATE, values, filters)  # type: ignore[arg-type]


def _task_view(summary: TaskSummary, figures: Sequence[Geometry]) -> dict[str, Any]:
    task, rows = summary.task, summary.rows
    differences = filter(None, map(summary.difference, rows))
    ends = [end for difference in differences for end in (difference.low, difference.value, difference.high)]

    # A chart has room for those in the verdicts, and then for the best on validation. The first gets blue.
    prism = best_of(row for row in rows if row.variant.method == "prism")
    judged = [row for verdict in summary.verdicts for row in (verdict.against, verdict.model)]
    order = filter(None, [prism, summary.baseline, *judged, *sorted(rows, key=lambda row: -row.merit)])
    leading = list(dict.fromkeys(order))[:_MOST_CURVES]
    return {
        "summary": summary,
        "name": task.name,
        "kind": KIND_NAMES[task.splits.kind],
        "sizes": {split: len(dataset) for split, dataset in task.splits.present().items()},
        "measure": task.measure,
        "trivial": task.trivial_baseline,
        "seeds": sorted({trial.seed for row in rows for trial in row.runs if trial.seed is not None}),
        "ranked": sorted(rows, key=lambda row: -task.measure.merit(row.mean)),
        "paired": 2 < len(rows) <= _MOST_PAIRED,
        "interval_scale": Scale.around([0, *ends], *_INTERVAL_PLOT),
        "leading": leading,
        "score_curves": _learning_curves(leading, task.metric),
        "loss_curves": _learning_curves(leading, "loss"),
        "weights": [_weights(row) for row in rows if row.variant.method == "prism" and len(row.variant.facets) > 1],
        "classes": _classes(leading) if rows else [],
        "figures": figures,
        "settings": _shared_settings(rows),
    }


def _weights(row: ModelRow) -> dict[str, Any]:
    names = row.variant.facets
    weights = np.array([[(record.facet_weights or {})[name] for record in row.runs.values()] for name in names])
    start = 1 / len(names)
    return {
        "name": row.name,
        "bars": zip(names, weights.mean(axis=1), weights, strict=True),
        "start": start,
        "scale": Scale.around([0, start, *weights.flat], *_WEIGHT_PLOT, margin=0.03),
    }


def _classes(rows: Sequence[ModelRow]) -> list[tuple[str, int, list[float]]]:
    """Each label that occurs, the commonest first, with how often and with each row's mean F1."""
    table = []
    for label, scores in next(iter(rows[0].runs.values())).classes.items():
        if scores["support"]:
            means = [fmean(record.classes[label]["f1"] for record in row.runs.values()) for row in rows]
            table.append((label, int(scores["support"]), means))
    return sorted(table, key=lambda line: -line[1])


def _shared_settings(rows: Sequence[ModelRow]) -> dict[str, Any]:
    """Those of the model with the fewest of its own. The others' own are listed with them."""
    trials = [trial for row in rows for trial in row.runs if trial.plan]
    trial = min(trials, key=lambda trial: len(trial.variant.settings), default=None)
    if trial is None or trial.plan is None:
        return {}
    settings = {name: value for name, value in trial.plan.settings().items() if name not in _HIDDEN_SETTINGS}
    if "token_pattern" not in trial.task.settings:  # the default ones are long
        del settings["token_pattern"]
    return settings


def _learning_curves(rows: Sequence[ModelRow], metric: str) -> Chart | None:
    """A validation metric or the loss by epoch, or None if training never evaluated.

    A line is the mean over the seeds, and its band is their range.
    """
    logged = {row.name: _by_epoch(row, metric) for row in rows if row.variant.is_neural}
    points = np.array([point for curve in logged.values() for point in curve])
    if not len(points):
        return None
    epochs = points[:, 0]
    x = Scale.around(epochs, LEFT, RIGHT, margin=0.02)
    y = Scale.around(points[:, 1:].flat, BOTTOM, TOP)
    curves = []
    for name, curve in logged.items():
        line = [(x(epoch), y(mean)) for epoch, _, mean, _ in curve]
        lower = [(x(epoch), y(lowest)) for epoch, lowest, _, _ in curve]
        upper = [(x(epoch), y(highest)) for epoch, _, _, highest in curve]
        curves.append(Curve(name, line, band=upper + lower[::-1]))
    least_step = 0 if any(epochs % 1) else 1
    return Chart("epoch", x.ticks(10, least_step), y.ticks(), curves)


def _by_epoch(row: ModelRow, metric: str) -> list[tuple[float, ...]]:
    """Each epoch with its lowest, its mean and its highest value over the seeds."""
    found = defaultdict(list)
    for record in row.runs.values():
        for entry in record.curve:
            value = entry.get(f"eval_{metric}", math.nan)
            if math.isfinite(value):
                found[entry["epoch"]].append(measure_of(metric).scaled(value))
    return [(epoch, min(values), fmean(values), max(values)) for epoch, values in sorted(found.items())]


def _scatter_paths(groups: np.ndarray) -> Iterator[tuple[int, str]]:
    """SVG paths of dots for groups of points from 0 to 1, with each one's group.

    The groups take turns, since the last to be drawn would hide the others wherever they mix.
    """
    place = Scale(0, 1, _SCATTER_MARGIN, _SCATTER_SIZE - _SCATTER_MARGIN)
    for turn in range(_TURNS):
        for number, points in enumerate(groups):
            dots = [f"M{place(x):.0f} {place(y):.0f}h0" for x, y in points[turn::_TURNS]]
            yield number, "".join(dots)
