"""From a task's finished runs to a row for each model, and the verdicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import NamedTuple

import numpy as np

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
from ..evaluation.scoring import PREFIXES, gold_labels
from .inputs import Task, Trial
from .plan import SINGLE, Variant
from .store import PREDICTIONS_FILE, Record, read_json
from .wording import points, size_text, speed_text

_FEW_EXAMPLES, _FEW_SEEDS = 100, 3


@dataclass(frozen=True, eq=False)
class Row:
    """A model's runs on one task. `resampled` is its mean score in each resample of the bootstrap."""

    variant: Variant
    runs: dict[Trial, Record]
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
    def cost(self) -> dict[str, int]:
        """The median over the seeds. Only the speed varies."""
        costs = [record.cost for record in self.runs.values()]
        return {name: round(median(cost[name] for cost in costs)) for name in costs[0]}

    def against(self, other: "Row") -> Difference:
        margin = seed_margin(self.scores, other.scores)
        return Difference.of(self.mean - other.mean, self.resampled - other.resampled, margin)


class Verdict(NamedTuple):
    question: str
    model: Row
    against: Row
    answer: str
    evidence: str

    @property
    def outcome(self) -> str:
        return self.model.against(self.against).outcome


@dataclass(frozen=True, eq=False)
class Summary:
    """`baseline` is what every row is set against. It is None only if no run finished."""

    task: Task
    rows: list[Row]
    baseline: Row | None
    verdicts: list[Verdict]
    cautions: list[str]

    def difference(self, row: Row) -> Difference | None:
        return None if self.baseline is None or self.baseline is row else row.against(self.baseline)


def best_of(rows: Iterable[Row]) -> Row | None:
    """By validation scores: picking on the test scores would favour whichever was lucky there."""
    return max(rows, key=lambda row: row.validation, default=None)


def summarise(task: Task, trials: Sequence[Trial], records: Mapping[Trial, Record]) -> Summary:
    """`trials` are all that were planned for the task, and `records` has those that finished."""
    rows = _rows(task, trials, records)
    prisms = [row for row in rows if row.variant.method == "prism"]
    baseline = best_of(row for row in rows if row not in prisms)
    single = best_of(row for row in rows if row.variant.method == SINGLE)
    combined = best_of(row for row in rows if len(row.variant.facets) > 1)
    first = best_of(prisms or rows)
    second = best_of(row for row in prisms or rows if row is not first)
    questions = {
        "Did combining help?": (combined, single),
        "Is the prism better than the best baseline?": (best_of(prisms), baseline),
        f"Is the best {'prism' if prisms else 'model'} better than the next?": (first, second),
    }
    verdicts: list[Verdict] = []
    for question, (model, against) in questions.items():
        if model is not None and against is not None:
            verdicts.append(_verdict(task, question, model, against, verdicts))
    return Summary(task, rows, baseline or second or first, verdicts, list(_cautions(task, rows, trials, records)))


def _rows(task: Task, trials: Sequence[Trial], records: Mapping[Trial, Record]) -> list[Row]:
    if not (finished := [trial for trial in trials if trial in records]):
        return []
    gold = gold_labels(task.dataset(task.split))
    tallies = [tally(task.metric, read_json(trial.folder / PREDICTIONS_FILE), gold) for trial in finished]
    resampled = dict(zip(finished, resample_examples(tallies), strict=True))
    rows = []
    for name in dict.fromkeys(trial.variant.name for trial in trials):
        if own := sorted((trial for trial in finished if trial.variant.name == name), key=lambda trial: trial.seed):
            scores, validation = (
                [records[trial].metrics[PREFIXES[split] + task.metric] for trial in own]
                for split in (task.split, "validation")
            )
            means = resample_seeds(np.stack([resampled[trial] for trial in own]), name)
            rows.append(Row(own[0].variant, {trial: records[trial] for trial in own}, scores, fmean(validation), means))
    return rows


def _verdict(task: Task, question: str, model: Row, against: Row, earlier: Sequence[Verdict]) -> Verdict:
    difference = model.against(against)
    answer = {BETTER: "Yes.", WORSE: "No, it is worse."}.get(difference.outcome, "No real difference.")
    if any((verdict.model, verdict.against) == (model, against) for verdict in earlier):
        return Verdict(question, model, against, answer, f"These are again {model.name} and {against.name}.")
    value, low, high = (points(each, signed=True) for each in (difference.value, difference.low, difference.high))
    sizes = [size_text(row.cost["bytes"]) for row in (model, against)]
    speeds = [speed_text(row.cost["words_per_second"]) for row in (model, against)]
    evidence = (
        f"In {task.split} {task.metric}, {model.name} has {points(model.mean)} and {against.name} has "
        f"{points(against.mean)}: {value} points, with a {CONFIDENCE:.0%} interval of {low} to {high}. "
        f"It takes {sizes[0]} against {sizes[1]}, and reads {speeds[0]} words a second against {speeds[1]}."
    )
    return Verdict(question, model, against, answer, evidence)


def _cautions(
    task: Task, rows: Sequence[Row], trials: Sequence[Trial], records: Mapping[Trial, Record]
) -> Iterator[str]:
    if task.splits.stand_in:
        yield "This data is a stand-in for the benchmark. Its scores can't be compared with published ones."
    if task.split != "test":
        yield (
            "There is no test split, so these are the validation scores that also picked each epoch and the baseline. "
            "They are too high, and the verdicts too sure. Give --test-file."
        )
    if (examples := len(task.dataset(task.split))) < _FEW_EXAMPLES:
        yield f"The {task.split} split has only {examples} examples, so the intervals themselves are rough."
    if rows and (seeds := min(len(row.runs) for row in rows)) < _FEW_SEEDS:
        how = "one seed the intervals leave out" if seeds == 1 else "two seeds the intervals are very rough about"
        yield f"With {how} the luck of training. Give {_FEW_SEEDS} or more with --seeds."
    if all(len(trial.variant.facets) == 1 for trial in trials):
        yield "Every model has one facet, so nothing here shows whether combining helps. Give more with --facets."
    if failed := sum(trial not in records for trial in trials):
        yield f"{failed} of {len(trials)} runs failed, and are left out."
