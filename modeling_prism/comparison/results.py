"""From finished runs to a row for each model and the verdicts, as results.json and as text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median, stdev
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import printable
from ..evaluation.bootstrap import (
    BETTER,
    CONFIDENCE,
    WORSE,
    Difference,
    resample_examples,
    resample_seeds,
    seed_margin,
    tally,
)
from ..evaluation.scoring import PREFIXES, Measure, gold_labels
from ..facets.facet import Facet
from ..files.folders import read_json
from ..files.messages import format_table
from .experiment import SINGLE, Variant
from .trials import PREDICTIONS_FILE, ComparedTask, RunRecord, Trial

# From a task's finished runs to a row for each model, and the verdicts.


_FEW_EXAMPLES = 100  # with fewer, one example is more than a point, and percentile intervals are too narrow
_FEW_SEEDS = 3  # two seeds give Welch's interval about one degree of freedom
_ANSWERS = {BETTER: "Yes.", WORSE: "No, it is worse."}


@dataclass(frozen=True, eq=False)
class ModelRow:
    """A model's runs on one task. `resampled` is its mean score in each resample of the bootstrap."""

    variant: Variant
    runs: dict[Trial, RunRecord]
    measure: Measure
    scores: list[float]
    validation: float
    resampled: np.ndarray

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def deviation(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def merit(self) -> float:
        """Higher for a better validation score."""
        return self.measure.merit(self.validation)

    @property
    def cost(self) -> dict[str, int]:
        """The median over the seeds. Only the speed varies."""
        costs = [record.cost for record in self.runs.values()]
        return {name: round(median(cost[name] for cost in costs)) for name in costs[0]}

    def against(self, other: "ModelRow") -> Difference:
        return Difference.of(
            self.mean - other.mean,
            self.resampled - other.resampled,
            seed_margin(self._seed_scores, other._seed_scores),
            lower_is_better=self.measure.lower_is_better,
        )

    @property
    def _seed_scores(self) -> list[float]:
        """TF-IDF runs once because a second seed would give the same score."""
        return self.scores if self.variant.is_neural else self.scores * 2


class ComparisonVerdict(NamedTuple):
    question: str
    model: ModelRow
    against: ModelRow
    answer: str
    evidence: str

    @property
    def outcome(self) -> str:
        return self.model.against(self.against).outcome


@dataclass(frozen=True, eq=False)
class TaskSummary:
    """`baseline` is what every row is set against. It is None only if no run finished."""

    task: ComparedTask
    rows: list[ModelRow]
    baseline: ModelRow | None
    verdicts: list[ComparisonVerdict]
    cautions: list[str]

    def difference(self, row: ModelRow) -> Difference | None:
        if self.baseline is None or self.baseline is row:
            return None
        return row.against(self.baseline)


def best_of(rows: Iterable[ModelRow]) -> ModelRow | None:
    """By validation scores: picking on the test scores would favour whichever was lucky there."""
    return max(rows, key=lambda row: row.merit, default=None)


def summarise(task: ComparedTask, trials: Sequence[Trial], records: Mapping[Trial, RunRecord]) -> TaskSummary:
    """`trials` are all that were planned for the task, and `records` has those that finished."""
    rows = _rows(task, trials, records)
    prisms = [row for row in rows if row.variant.method == "prism"]
    baseline = best_of(row for row in rows if row not in prisms)
    single = best_of(row for row in rows if row.variant.method == SINGLE)
    combined = best_of(row for row in rows if len(row.variant.facets) > 1)
    first = best_of(prisms or rows)
    second = best_of(row for row in prisms or rows if row is not first)
    noun = "prism" if prisms else "model"
    questions = {
        "Did combining help?": (combined, single),
        "Is the prism better than the best baseline?": (best_of(prisms), baseline),
        f"Is the best {noun} better than the next?": (first, second),
    }
    verdicts: list[ComparisonVerdict] = []
    for question, (model, against) in questions.items():
        if model is not None and against is not None:
            verdicts.append(_verdict(task, question, model, against, verdicts))
    cautions = list(_cautions(task, rows, trials, records))
    return TaskSummary(task, rows, baseline or second or first, verdicts, cautions)


def _rows(task: ComparedTask, trials: Sequence[Trial], records: Mapping[Trial, RunRecord]) -> list[ModelRow]:
    finished = [trial for trial in trials if trial in records]
    if not finished:
        return []
    gold = gold_labels(task.dataset("test"))
    tallies = [tally(task.metric, read_json(trial.folder / PREDICTIONS_FILE), gold) for trial in finished]
    resampled = dict(zip(finished, resample_examples(tallies), strict=True))
    finished.sort(key=lambda trial: trial.seed or 0)
    rows = []
    for name in dict.fromkeys(trial.variant.name for trial in trials):
        runs = {trial: records[trial] for trial in finished if trial.variant.name == name}
        if not runs:
            continue
        row = ModelRow(
            variant=next(iter(runs)).variant,
            runs=runs,
            measure=task.measure,
            scores=[record.metrics[PREFIXES["test"] + task.metric] for record in runs.values()],
            validation=fmean(record.metrics[PREFIXES["validation"] + task.metric] for record in runs.values()),
            resampled=resample_seeds(np.stack([resampled[trial] for trial in runs]), name),
        )
        rows.append(row)
    return rows


def _verdict(
    task: ComparedTask, question: str, model: ModelRow, against: ModelRow, earlier: Sequence[ComparisonVerdict]
) -> ComparisonVerdict:
    difference = model.against(against)
    answer = _ANSWERS.get(difference.outcome, "No real difference.")
    if any((verdict.model, verdict.against) == (model, against) for verdict in earlier):
        return ComparisonVerdict(question, model, against, answer, f"These are again {model.name} and {against.name}.")
    measure = task.measure
    gap = measure.text(difference.value, signed=True)
    if measure.in_percent:
        gap += " points"
    interval = interval_text(difference, measure)
    sizes = [size_text(row.cost["bytes"]) for row in (model, against)]
    speeds = [speed_text(row.cost["words_per_second"]) for row in (model, against)]
    evidence = (
        f"In test {task.metric}, {model.name} has {measure.text(model.mean)} and {against.name} has "
        f"{measure.text(against.mean)}: {gap}, with a {CONFIDENCE:.0%} interval of {interval}. "
        f"It takes {sizes[0]} against {sizes[1]}, and reads {speeds[0]} words a second against {speeds[1]}."
    )
    return ComparisonVerdict(question, model, against, answer, evidence)


def _cautions(
    task: ComparedTask, rows: Sequence[ModelRow], trials: Sequence[Trial], records: Mapping[Trial, RunRecord]
) -> Iterator[str]:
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
    if max((len(trial.variant.facets) for trial in trials), default=0) == 1:
        yield "Every model has one facet, so nothing here shows whether combining helps. Give more with --facets."
    failed = sum(trial not in records for trial in trials)
    if failed:
        yield f"{failed} of {len(trials)} runs failed, and are left out."


# A finished comparison, as results.json and as text for a terminal.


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
        "split": "test",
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
    yield f"{task.name}: {task.metric} {unit} on {len(task.dataset('test')):,} test examples"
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


# Numbers as the terminal and the report both show them.


def interval_text(difference: Difference, measure: Measure) -> str:
    return f"{measure.text(difference.low, signed=True)} to {measure.text(difference.high, signed=True)}"


def size_text(size: float) -> str:
    if size >= 1e9:
        amount, unit = size / 1e9, "GB"
    elif size >= 1e6:
        amount, unit = size / 1e6, "MB"
    else:
        amount, unit = size / 1e3, "kB"
    decimals = 1 if amount < 100 else 0
    return f"{amount:.{decimals}f} {unit}"


def speed_text(speed: float) -> str:
    """To two digits, since timings vary by more than the third."""
    rounded = float(f"{speed:.2g}")
    return f"{rounded:,.0f}"
