"""report.html: one file that needs no network and runs no script."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import __version__
from ..data.base import KIND_NAMES
from ..evaluation.bootstrap import CONFIDENCE, RESAMPLES
from ..evaluation.pages import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale, render_page
from ..evaluation.scoring import measure_of
from .geometry import Geometry
from .results import Comparison, ModelRow, TaskSummary, best_of, interval_text, size_text, speed_text

_TEMPLATE = Path(__file__).with_name("templates") / "report.html.jinja"
_MOST_CURVES = 8  # more lines cannot be told apart
_MOST_PAIRED = 30  # models in the table of each against every other
# Where the marks lie in the small plots of tables.html.jinja and figures.html.jinja, in pixels.
_INTERVAL_PLOT = (4, 156)
_WEIGHT_PLOT = (0, 220)


def report_html(comparison: Comparison, figures: Mapping[str, Sequence[Geometry]]) -> str:
    values = {
        "tasks": [_task_view(summary, figures.get(summary.task.name, ())) for summary in comparison.summaries],
        "failures": comparison.failures,
        "facets": comparison.facets.values(),
        "version": __version__,
        "resamples": RESAMPLES,
        "confidence": f"{CONFIDENCE:.0%}",
        "scatter_size": SCATTER_SIZE,
    }
    filters = {"interval": interval_text, "size": size_text, "speed": speed_text, "scatter": scatter_paths}
    return render_page(_TEMPLATE, values, filters)  # type: ignore[arg-type]


def _task_view(summary: TaskSummary, figures: Sequence[Geometry]) -> dict[str, Any]:
    task, rows = summary.task, summary.rows
    differences = [difference for difference in map(summary.difference, rows) if difference is not None]
    ends = [end for difference in differences for end in (difference.low, difference.value, difference.high)]
    leading = _leading(summary)
    curved = [row for row in leading if row.variant.is_neural]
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
        "score_curves": learning_curves(curved, task.metric),
        "loss_curves": learning_curves(curved, "loss"),
        "weights": [_weights(row) for row in rows if row.variant.method == "prism" and len(row.variant.facets) > 1],
        "classes": _classes(leading),
        "figures": figures,
        "settings": _shared_settings(rows),
    }


def _leading(summary: TaskSummary) -> list[ModelRow]:
    """The few that a chart has room for: those in the verdicts, then the best on validation. The first gets blue."""
    prism = best_of(row for row in summary.rows if row.variant.method == "prism")
    judged = [row for verdict in summary.verdicts for row in (verdict.against, verdict.model)]
    order = [prism, summary.baseline, *judged, *sorted(summary.rows, key=lambda row: -row.merit)]
    return [row for row in dict.fromkeys(order) if row is not None][:_MOST_CURVES]


def _weights(row: ModelRow) -> dict[str, Any]:
    learned = [record.facet_weights or {} for record in row.runs.values()]
    by_facet = {name: [weights[name] for weights in learned] for name in row.variant.facets}
    start = 1 / len(by_facet)
    all_weights = [weight for weights in by_facet.values() for weight in weights]
    scale = Scale.around([0, start, *all_weights], *_WEIGHT_PLOT, margin=0.03)
    bars = [(name, fmean(values), values) for name, values in by_facet.items()]
    return {"name": row.name, "bars": bars, "start": start, "scale": scale}


def _classes(rows: Sequence[ModelRow]) -> list[tuple[str, int, list[float]]]:
    """Each label that occurs, the commonest first, with how often and with each row's mean F1."""
    if not rows:
        return []
    any_run = next(iter(rows[0].runs.values()))
    supports = Counter({label: int(scores["support"]) for label, scores in any_run.classes.items()})
    table = []
    for label, support in supports.most_common():
        if support:
            means = [fmean(record.classes[label]["f1"] for record in row.runs.values()) for row in rows]
            table.append((label, support, means))
    return table


def _shared_settings(rows: Sequence[ModelRow]) -> dict[str, str]:
    """Those of the model with the fewest of its own. The others' own are listed with them."""
    trials = [trial for row in rows for trial in row.runs if row.variant.is_neural]
    if not trials:
        return {}
    trial = min(trials, key=lambda trial: len(trial.variant.settings))
    hidden = {"data", "method", "projection", "seed"}
    if "token_pattern" not in trial.task.settings | trial.variant.settings:
        hidden.add("token_pattern")
    shown = [name for name in trial.fingerprint if name not in hidden and not name.startswith("facet ")]
    return {name: str(trial.fingerprint[name]) for name in shown}


# The coordinates of the learning curves and the t-SNE plots.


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
