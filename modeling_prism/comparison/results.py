"""A finished comparison, as results.json and as text for a terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ..evaluation.bootstrap import CONFIDENCE
from ..facets.facet import Facet
from ..inspection.text import _printable, _table
from .inputs import Trial
from .plan import Variant
from .summary import Row, Summary
from .wording import points, size_text, speed_text


@dataclass(frozen=True)
class Comparison:
    """`failures` has the error of each run that failed."""

    summaries: list[Summary]
    failures: dict[Trial, str]
    facets: dict[str, Facet]


def results_json(comparison: Comparison) -> dict[str, Any]:
    runs = {trial: record for each in comparison.summaries for row in each.rows for trial, record in row.runs.items()}
    return {
        "runs": [
            _trial(trial) | {"metrics": record.metrics, "facet_weights": record.facet_weights}
            for trial, record in runs.items()
        ],
        "failures": [_trial(trial) | {"error": error} for trial, error in comparison.failures.items()],
        "tasks": list(map(_task, comparison.summaries)),
    }


def _variant(variant: Variant) -> dict[str, Any]:
    return {
        "model": variant.name,
        "facets": list(variant.facets),
        "method": variant.method,
        "projection": variant.projection,
    }


def _trial(trial: Trial) -> dict[str, Any]:
    folder = "/".join(trial.folder.parts[-2:])
    return {"task": trial.task.name, **_variant(trial.variant), "seed": trial.seed, "folder": folder}


def _against(row: Row, other: Row) -> dict[str, Any]:
    difference = row.against(other)
    return {
        "against": other.name,
        "difference": difference.value,
        "interval": [difference.low, difference.high],
        "outcome": difference.outcome,
    }


def _task(summary: Summary) -> dict[str, Any]:
    task, baseline = summary.task, summary.baseline
    models = [
        _variant(row.variant)
        | {"mean": row.mean, "deviation": row.deviation, "validation": row.validation, **row.cost}
        | {"comparison": None if baseline is None or row is baseline else _against(row, baseline)}
        for row in summary.rows
    ]
    verdicts = [
        {"question": verdict.question, "model": verdict.model.name, **_against(verdict.model, verdict.against)}
        for verdict in summary.verdicts
    ]
    return {
        "task": task.name,
        "stand_in": task.splits.stand_in,
        "metric": task.metric,
        "split": task.split,
        "models": models,
        "verdicts": verdicts,
        "pairs": [{"model": row.name, **_against(row, other)} for other, row in combinations(summary.rows, 2)],
        "cautions": summary.cautions,
    }


def results_text(comparison: Comparison) -> str:
    return "\n\n".join("\n".join(map(_printable, _lines(summary))) for summary in comparison.summaries)


def _lines(summary: Summary) -> Iterator[str]:
    task = summary.task
    yield f"{task.name}: {task.metric} in percent on {len(task.dataset(task.split)):,} {task.split} examples"
    header = ["model", "mean", "sd", "validation", "difference", f"{CONFIDENCE:.0%} interval", "verdict"]
    table = [[*header, "width", "size", "words/s"]]
    for row in summary.rows:
        versus = ["", "", "baseline" * (len(summary.rows) > 1)]
        if (difference := summary.difference(row)) is not None:
            value, low, high = (
                points(each, signed=True) for each in (difference.value, difference.low, difference.high)
            )
            versus = [value, f"{low} to {high}", difference.outcome]
        scores = [points(row.mean), "" if row.deviation is None else points(row.deviation), points(row.validation)]
        cost = [f"{row.cost['width']:,}", size_text(row.cost["bytes"]), speed_text(row.cost["words_per_second"])]
        table.append([row.name, *scores, *versus, *cost])
    if summary.rows:
        yield from _table(table)
    for verdict in summary.verdicts:
        yield from ("", f"{verdict.question} {verdict.answer}")
        yield from textwrap.wrap(
            verdict.evidence, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
    if summary.cautions:
        yield from ("", *(f"Note: {caution}" for caution in summary.cautions))
