"""A finished comparison, as results.json and as text for a terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ..core.errors import printable
from ..evaluation.bootstrap import CONFIDENCE
from ..facets.facet import Facet
from ..files.text_tables import format_table
from .inputs import Trial
from .plan import Variant
from .summary import ModelRow, TaskSummary
from .wording import interval_text, size_text, speed_text


@dataclass(frozen=True)
class Comparison:
    """`failures` has the error of each run that failed."""

    summaries: list[TaskSummary]
    failures: dict[Trial, str]
    facets: dict[str, Facet]


def results_json(comparison: Comparison) -> dict[str, Any]:
    runs = []
    for summary in comparison.summaries:
        for row in summary.rows:
            for trial, record in row.runs.items():
                runs.append(_trial(trial) | {"metrics": record.metrics, "facet_weights": record.facet_weights})
    return {
        "runs": runs,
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


def _against(row: ModelRow, other: ModelRow) -> dict[str, Any]:
    difference = row.against(other)
    return {
        "against": other.name,
        "difference": difference.value,
        "interval": [difference.low, difference.high],
        "outcome": difference.outcome,
    }


def _model(row: ModelRow, baseline: ModelRow | None) -> dict[str, Any]:
    scores = {"mean": row.mean, "deviation": row.deviation, "validation": row.validation}
    comparison = None if baseline is None or row is baseline else _against(row, baseline)
    return {**_variant(row.variant), **scores, **row.cost, "comparison": comparison}


def _task(summary: TaskSummary) -> dict[str, Any]:
    task = summary.task
    verdicts = [
        {"question": verdict.question, "model": verdict.model.name, **_against(verdict.model, verdict.against)}
        for verdict in summary.verdicts
    ]
    return {
        "task": task.name,
        "stand_in": task.splits.stand_in,
        "metric": task.metric,
        "split": task.split,
        "trivial_baseline": task.trivial_baseline.to_json(),
        "models": [_model(row, summary.baseline) for row in summary.rows],
        "verdicts": verdicts,
        "pairs": [{"model": row.name, **_against(row, other)} for other, row in combinations(summary.rows, 2)],
        "cautions": summary.cautions,
    }


def results_text(comparison: Comparison) -> str:
    sections = [map(printable, _lines(summary)) for summary in comparison.summaries]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _cells(summary: TaskSummary, row: ModelRow) -> list[str]:
    measure = row.measure
    deviation = "" if row.deviation is None else measure.text(row.deviation)
    scores = [measure.text(row.mean), deviation, measure.text(row.validation)]
    difference = summary.difference(row)
    if difference is not None:
        versus = [measure.text(difference.value, signed=True), interval_text(difference, measure), difference.outcome]
    else:
        versus = ["", "", "baseline" if len(summary.rows) > 1 else ""]
    cost = [f"{row.cost['width']:,}", size_text(row.cost["bytes"]), speed_text(row.cost["words_per_second"])]
    return [row.name, *scores, *versus, *cost]


def _lines(summary: TaskSummary) -> Iterator[str]:
    task = summary.task
    unit = "in percent" if task.measure.in_percent else "(lower is better)"
    yield f"{task.name}: {task.metric} {unit} on {len(task.dataset(task.split)):,} {task.split} examples"
    if summary.rows:
        header = ["model", "mean", "sd", "validation", "difference", f"{CONFIDENCE:.0%} interval", "verdict"]
        header += ["width", "size", "words/s"]
        trivial = task.trivial_baseline
        table = [header, *(_cells(summary, row) for row in summary.rows)]
        table.append([trivial.name, task.measure.text(trivial.metrics[task.metric])])
        yield from format_table(table, indent=2).split("\n")
    for verdict in summary.verdicts:
        yield from ("", f"{verdict.question} {verdict.answer}")
        yield from textwrap.wrap(
            verdict.evidence, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
    if summary.cautions:
        yield from ("", *(f"Note: {caution}" for caution in summary.cautions))
