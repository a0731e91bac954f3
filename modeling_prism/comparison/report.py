"""report.html: one file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2

from .. import __version__
from ..data.examples import KIND_NAMES, count
from ..evaluation.bootstrap import CONFIDENCE, RESAMPLES
from . import charts
from .charts import Scale, learning_curves, scatter_paths
from .geometry import Geometry
from .results import Comparison
from .summary import Row, Summary, best_of
from .wording import points, size_text, speed_text

_METRIC_NAMES = {"f1": "span F1", "token_f1": "token F1", "macro_f1": "macro F1"}
# The first is the best prism's. They stay apart on a light and on a dark page.
_COLOURS = (
    *("#2f6fde", "#e8821e", "#1b9e77", "#d6455d", "#9467d8", "#8a8f98", "#b8a019"),
    *("#22b2cf", "#e377c2", "#a0613c", "#7cb531", "#5b5fa8", "#f0a58c", "#3d7f86"),
)
_MOST_CURVES, _MOST_PAIRED = 8, 30


def report_html(comparison: Comparison, figures: Mapping[str, Sequence[Geometry]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"points": points, "size": size_text, "speed": speed_text, "count": count}
    environment.filters |= {"thousands": "{:,}".format, "scatter": scatter_paths, "colour": _colour}
    environment.globals |= {"charts": charts, "confidence": f"{CONFIDENCE:.0%}"}
    return environment.get_template("report.html.jinja").render(
        tasks=[_task_view(summary, figures.get(summary.task.name, ())) for summary in comparison.summaries],
        failures=comparison.failures,
        facets=comparison.facets.values(),
        resamples=RESAMPLES,
        version=__version__,
    )


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _task_view(summary: Summary, figures: Sequence[Geometry]) -> dict[str, Any]:
    task, rows = summary.task, summary.rows
    differences = [end for each in map(summary.difference, rows) if each for end in (each.value, each.low, each.high)]
    leading = _leading(summary)
    return {
        "summary": summary,
        "name": task.name,
        "kind": KIND_NAMES[task.splits.kind],
        "sizes": {split: len(dataset) for split, dataset in task.splits.present().items()},
        "split": task.split,
        "metric": _METRIC_NAMES.get(task.metric, task.metric),
        "seeds": sorted({trial.seed for row in rows for trial in row.runs}),
        "ranked": sorted(rows, key=lambda row: -row.mean),
        "paired": 2 < len(rows) <= _MOST_PAIRED,
        "interval_scale": Scale.around([0, *differences], 4, 156),
        "leading": leading,
        "score_curves": learning_curves(leading, f"eval_{task.metric}", 100),
        "loss_curves": learning_curves(leading, "eval_loss"),
        "weights": [_weights(row) for row in rows if row.variant.method == "prism" and len(row.variant.facets) > 1],
        "classes": _classes(leading),
        "figures": figures,
        "settings": _shared_settings(rows),
    }


def _leading(summary: Summary) -> list[Row]:
    """The few that a chart has room for: those in the verdicts, then the best on validation."""
    prism = best_of(row for row in summary.rows if row.variant.method == "prism")
    judged = [row for verdict in summary.verdicts for row in (verdict.against, verdict.model)]
    order = [prism, summary.baseline, *judged, *sorted(summary.rows, key=lambda row: -row.validation)]
    return [row for row in dict.fromkeys(order) if row is not None][:_MOST_CURVES]


def _weights(row: Row) -> dict[str, Any]:
    learned = [record.facet_weights or {} for record in row.runs.values()]
    by_facet = {name: [weights[name] for weights in learned] for name in row.variant.facets}
    start = 1 / len(by_facet)
    scale = Scale.around([0, start, *(value for values in by_facet.values() for value in values)], 0, 220, 0.03)
    bars = [(name, fmean(values), values) for name, values in by_facet.items()]
    return {"name": row.name, "bars": bars, "start": start, "scale": scale}


def _classes(rows: Sequence[Row]) -> list[tuple[str, int, list[float]]]:
    """Each label that occurs, the commonest first, with how often and with each row's mean F1."""
    runs = [[record.classes for record in row.runs.values()] for row in rows]
    supports = {label: int(scores["support"]) for label, scores in runs[0][0].items()} if runs else {}
    return [
        (label, support, [fmean(classes[label]["f1"] for classes in own) for own in runs])
        for label, support in sorted(supports.items(), key=lambda item: -item[1])
        if support
    ]


def _shared_settings(rows: Sequence[Row]) -> dict[str, str]:
    """Those of the model with the fewest of its own. The others' own are listed with them."""
    if not rows:
        return {}
    trial = next(iter(min(rows, key=lambda row: len(row.variant.settings)).runs))
    hidden = ("data", "method", "projection", "seed", "token_pattern" * (trial.recipe.token_pattern is None))
    shown = {name: str(value) for name, value in trial.fingerprint.items() if name not in hidden}
    return {name: value for name, value in shown.items() if not name.startswith("facet ")}
