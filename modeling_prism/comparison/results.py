"""From finished runs to a row for each model and the verdicts, as results.json and as text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean, median_low, stdev
from typing import Any, NamedTuple

import numpy as np
from rich.filesize import decimal as size_text

from ..core.errors import printable
from ..evaluation.bootstrap import BETTER, WORSE, Difference, resample_seeds, seed_margin
from ..evaluation.scoring import CONFIDENCE, Measure, gold_labels, resample_examples, tally
from ..facets.facet import Facet
from ..files.folders import read_json
from ..files.messages import format_table
from .experiment import SINGLE, Variant
from .trials import PREDICTIONS_FILE, RUNS_FOLDER, ComparedTask, RunRecord, Trial

_FEW_EXAMPLES = 100  # with fewer, one example is more than a point, and percentile intervals are too narrow
_FEW_SEEDS = 3  # two seeds give Welch's interval about one degree of freedom
_ANSWERS = {BETTER: "Yes.", WORSE: "No, it is worse."}


class ModelRow:
    """A model's runs on one task. `resampled` has each run's score in each resample of the bootstrap.

    Attributes:
        mean, deviation: of the test scores.
        merit: higher for a better validation score.
        cost: the median over the seeds. Only the speed varies.
    """

    def __init__(self, runs: dict[Trial, RunRecord], resampled: Mapping[Trial, np.ndarray]) -> None:
        trial, records = next(iter(runs)), runs.values()
        self.runs = runs
        self.variant = trial.variant
        self.name = trial.variant.name
        self.measure = trial.task.measure
        scores = [record.metrics[f"test_{trial.task.metric}"] for record in records]
        self.mean = fmean(scores)
        self.deviation = stdev(scores) if len(scores) > 1 else None
        self.validation = fmean(record.metrics[f"eval_{trial.task.metric}"] for record in records)
        self.merit = self.measure.merit(self.validation)
        self.cost = {name: median_low(record.cost[name] for record in records) for name in runs[trial].cost}
        self._resampled = resample_seeds(np.stack([resampled[each] for each in runs]), self.name)
        self._seed_scores = scores if trial.plan else scores * 2  # a second seed would give TF-IDF the same score

    def against(self, other: "ModelRow") -> Difference:
        return Difference.of(
            self.mean - other.mean,
            self._resampled - other._resampled,
            seed_margin(self._seed_scores, other._seed_scores),
            lower_is_better=self.measure.lower_is_better,
        )


def best_of(rows: Iterable[ModelRow]) -> ModelRow | None:
    """By validation scores: picking on the test scores would favour whichever was lucky there."""
    return max(rows, key=lambda row: row.merit, default=None)


class Verdict:
    """The `answer` to a question about two models, and its `evidence`."""

    def __init__(self, question: str, model: ModelRow, against: ModelRow, metric: str) -> None:
        self.question, self.model, self.against = question, model, against
        difference, measure = model.against(against), model.measure
        self.outcome = difference.outcome
        self.answer = _ANSWERS.get(difference.outcome, "No real difference.")
        self.evidence = (
            f"In test {metric}, {model.name} has {measure.text(model.mean)} and {against.name} has "
            f"{measure.text(against.mean)}: {measure.text(difference.value, signed=True)}"
            f"{' points' if measure.in_percent else ''}, with a {CONFIDENCE:.0%} interval of "
            f"{interval_text(difference, measure)}. "
            f"It takes {size_text(model.cost['bytes'])} against {size_text(against.cost['bytes'])}, and reads "
            f"{speed_text(model)} words a second against {speed_text(against)}."
        )


class TaskSummary:
    """One task's results, from all the `trials` that were planned and the `records` of those that finished.

    Attributes:
        baseline: what every row is set against. It is None only if no run finished.
    """

    def __init__(self, task: ComparedTask, trials: Sequence[Trial], records: Mapping[Trial, RunRecord]) -> None:
        trials = [trial for trial in trials if trial.task is task]
        self.task = task
        self.rows = rows = _rows(task, {trial: records[trial] for trial in trials if trial in records})
        self.cautions = list(_cautions(task, rows, trials))

        prisms = [row for row in rows if row.variant.method == "prism"]
        other = best_of(row for row in rows if row not in prisms)
        single = best_of(row for row in rows if row.variant.method == SINGLE)
        combined = best_of(row for row in rows if len(row.variant.facets) > 1)
        first = best_of(prisms or rows)
        second = best_of(row for row in prisms or rows if row is not first)
        self.baseline = other or second or first
        questions = [
            ("Did combining help?", combined, single),
            ("Is the prism better than the best baseline?", best_of(prisms), other),
            (f"Is the best {'prism' if prisms else 'model'} better than the next?", first, second),
        ]
        self.verdicts = [Verdict(question, one, two, task.metric) for question, one, two in questions if one and two]

    def difference(self, row: ModelRow) -> Difference | None:
        return None if self.baseline is None or self.baseline is row else row.against(self.baseline)


def _rows(task: ComparedTask, records: dict[Trial, RunRecord]) -> list[ModelRow]:
    if not records:
        return []
    gold = gold_labels(task.dataset("test"))
    tallies = [tally(task.metric, read_json(trial.folder / PREDICTIONS_FILE), gold) for trial in records]
    resampled = dict(zip(records, resample_examples(tallies), strict=True))
    by_name: dict[str, dict[Trial, RunRecord]] = {trial.variant.name: {} for trial in records}
    for trial in sorted(records, key=lambda trial: trial.seed or 0):
        by_name[trial.variant.name][trial] = records[trial]
    return [ModelRow(runs, resampled) for runs in by_name.values()]


def _cautions(task: ComparedTask, rows: Sequence[ModelRow], trials: Sequence[Trial]) -> Iterator[str]:
    if task.splits.stand_in:
        yield "This data is a stand-in for the benchmark. Its scores can't be compared with published ones."
    examples = len(task.dataset("test"))
    if examples < _FEW_EXAMPLES:
        yield f"The test split has only {examples} examples, so the intervals themselves are rough."
    trivial = task.measure.merit(task.trivial_baseline.metrics[task.metric])
    if rows and all(task.measure.merit(row.mean) <= trivial for row in rows):
        yield f"No model does better than {task.trivial_baseline.name}."

    seeds = min((len(row.runs) for row in rows if row.variant.is_neural), default=_FEW_SEEDS)
    if seeds < _FEW_SEEDS:
        how = "one seed the intervals leave out" if seeds == 1 else "two seeds the intervals are very rough about"
        yield f"With {how} the luck of training. Give {_FEW_SEEDS} or more with --seeds."
    if max(len(trial.specs) for trial in trials) == 1:
        yield "Every model has one facet, so nothing here shows whether combining helps. Give more with --facets."
    failed = len(trials) - sum(len(row.runs) for row in rows)
    if failed:
        yield f"{failed} of {len(trials)} runs failed, and are left out."


class Comparison(NamedTuple):
    """`failures` has the error of each run that failed."""

    summaries: list[TaskSummary]
    failures: dict[Trial, str]
    facets: dict[str, Facet]


def results_json(comparison: Comparison) -> dict[str, Any]:
    runs = []
    for summary in comparison.summaries:
        for row in summary.rows:
            for trial, record in row.runs.items():
                runs.append(_trial(trial, metrics=record.metrics, facet_weights=record.facet_weights))
    return {
        "runs": runs,
        "failures": [_trial(trial, error=error) for trial, error in comparison.failures.items()],
        "tasks": list(map(task_json, comparison.summaries)),
    }


def task_json(summary: TaskSummary) -> dict[str, Any]:
    task, baseline = summary.task, summary.baseline
    return {
        "task": task.name,
        "stand_in": task.splits.stand_in,
        "metric": task.metric,
        "split": "test",
        "trivial_baseline": task.trivial_baseline.to_json(),
        "models": [
            {
                **_variant(row.variant),
                "mean": row.mean,
                "deviation": row.deviation,
                "validation": row.validation,
                **row.cost,
                "comparison": None if baseline is None or row is baseline else _against(row, baseline),
            }
            for row in summary.rows
        ],
        "verdicts": [
            {"question": verdict.question, "model": verdict.model.name, **_against(verdict.model, verdict.against)}
            for verdict in summary.verdicts
        ],
        "pairs": [{"model": row.name, **_against(row, other)} for other, row in combinations(summary.rows, 2)],
        "cautions": summary.cautions,
    }


def _variant(variant: Variant) -> dict[str, Any]:
    return {"model": variant.name, "facets": variant.facets, "method": variant.method, "projection": variant.projection}


def _trial(trial: Trial, **more: Any) -> dict[str, Any]:
    folder = f"{RUNS_FOLDER}/{trial.folder.name}"
    return {"task": trial.task.name, **_variant(trial.variant), "seed": trial.seed, "folder": folder, **more}


def _against(row: ModelRow, other: ModelRow) -> dict[str, Any]:
    difference = row.against(other)
    return {
        "against": other.name,
        "difference": difference.value,
        "interval": [difference.low, difference.high],
        "outcome": difference.outcome,
    }


def results_text(comparison: Comparison) -> str:
    return "\n\n".join("\n".join(map(printable, _lines(summary))) for summary in comparison.summaries)


def _lines(summary: TaskSummary) -> Iterator[str]:
    task, measure = summary.task, summary.task.measure
    unit = "in percent" if measure.in_percent else "(lower is better)"
    yield f"{task.name}: {task.metric} {unit} on {len(task.dataset('test')):,} test examples"

    header = ["model", "mean", "sd", "validation", "difference", f"{CONFIDENCE:.0%} interval", "verdict"]
    table = [[*header, "width", "size", "words/s"]]
    for row in summary.rows:
        scores = ["" if score is None else measure.text(score) for score in (row.mean, row.deviation, row.validation)]
        versus = ["", "", "baseline" if len(summary.rows) > 1 else ""]
        if difference := summary.difference(row):
            gap = measure.text(difference.value, signed=True)
            versus = [gap, interval_text(difference, measure), difference.outcome]
        cost = [f"{row.cost['width']:,}", size_text(row.cost["bytes"]), speed_text(row)]
        table.append([row.name, *scores, *versus, *cost])
    table.append([task.trivial_baseline.name, measure.text(task.trivial_baseline.metrics[task.metric])])
    yield from format_table(table, indent=2).split("\n")

    for verdict in summary.verdicts:
        yield ""
        yield f"{verdict.question} {verdict.answer}"
        for line in textwrap.wrap(verdict.evidence, 98, break_on_hyphens=False):
            yield f"  {line}"
    if summary.cautions:
        yield ""
    for caution in summary.cautions:
        yield f"Note: {caution}"


def interval_text(difference: Difference, measure: Measure) -> str:
    return f"{measure.text(difference.low, signed=True)} to {measure.text(difference.high, signed=True)}"


def speed_text(row: ModelRow) -> str:
    """Its words a second, to two digits, since timings vary by more than the third."""
    rounded = float(f"{row.cost['words_per_second']:.2g}")
    return f"{rounded:,.0f}"
