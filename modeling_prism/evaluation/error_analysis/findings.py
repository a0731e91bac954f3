"""What an analysis of errors is given, what it finds, and the steps that all kinds of task share."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from datasets import Dataset

from ...inference.predictor import Predictor
from ..charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale

CHECK_THE_LABELS = "Check the labels here first: where a good model is sure and disagrees, the label is often wrong."

_MOST_MISTAKES = 100  # of a list: about as many as someone checks at one sitting
_TABLE_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

Candidate = TypeVar("Candidate", bound=tuple[Any, ...])
# How often each labelled class got each predicted one. None is no mention, or no label.
Confusions = Counter[tuple[str | None, str | None]]


@dataclass(frozen=True)
class ScoredSplit:
    """Each example of `dataset` with its labels, the predictor's object, and the part of that which is scored."""

    predictor: Predictor
    dataset: Dataset
    gold: list[Any]
    answers: list[dict[str, Any]]
    predictions: list[Any]
    train: Dataset | None


class Stretch(NamedTuple):
    """Part of a text. One with a `label` is highlighted."""

    text: str
    label: str | None = None


class Mistake(NamedTuple):
    """`example` counts from 1. `lines` are the text in one or two versions, or the two texts of a pair, by caption."""

    example: int
    gold: str | None
    predicted: str | None
    remark: str
    lines: dict[str, list[Stretch]]


class MistakeList(NamedTuple):
    title: str
    note: str
    total: int
    shown: list[Mistake]


class Breakdown(NamedTuple):
    """A table. Its first column names the rows."""

    title: str
    note: str
    header: Sequence[str]
    rows: list[list[str]]


class Figure(NamedTuple):
    title: str
    chart: Chart
    table: Breakdown


@dataclass(frozen=True, kw_only=True)
class Findings:
    """
    Attributes:
        kinds: the kinds of mistake, where there are several.
        familiarity: the scores on what the training data holds and on the rest. None without training data.
        confusions_note: says what the confusions count.
    """

    kinds: Breakdown | None = None
    familiarity: Breakdown | None
    confusions: Confusions = field(default_factory=Counter)
    confusions_note: str = ""
    figure: Figure
    mistakes: list[MistakeList]


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if whole else "–"


def precision_recall_f1(right: int, predicted: int, gold: int) -> list[str]:
    return [percent(right, predicted), percent(right, gold), percent(2 * right, predicted + gold)]


def worst_mistakes(
    title: str, note: str, candidates: Sequence[Candidate], describe: Callable[[Candidate], Mistake]
) -> MistakeList:
    """The candidates whose first item is highest, in the order of the data where it is equal."""
    worst = heapq.nlargest(_MOST_MISTAKES, candidates, key=lambda candidate: candidate[0])
    return MistakeList(title, note, len(candidates), [describe(candidate) for candidate in worst])


def threshold_figure(scores: Sequence[float], is_right: Sequence[bool], gold: int, note: str) -> Figure:
    """Precision and recall if only the predictions that reach a threshold are kept. `gold` counts the labelled ones."""
    all_scores = np.array(scores, dtype=np.float64)
    right_scores = all_scores[np.array(is_right, dtype=bool)]

    def counts(threshold: float) -> tuple[int, int]:
        return int((right_scores >= threshold).sum()), int((all_scores >= threshold).sum())

    x = Scale(0, 1, LEFT, RIGHT)
    y = Scale(0, 100, BOTTOM, TOP)
    precision, recall = [], []
    for threshold in np.linspace(0, 1, 201)[:-1].tolist():
        right, kept = counts(threshold)
        if kept:
            precision.append((x(threshold), y(100 * right / kept)))
        recall.append((x(threshold), y(100 * right / max(1, gold))))
    chart = Chart("threshold", x.ticks(), y.ticks(), [Curve("precision", precision), Curve("recall", recall)])

    rows = []
    for threshold in _TABLE_THRESHOLDS:
        right, kept = counts(threshold)
        rows.append([f"{threshold:.2f}", f"{kept:,}", *precision_recall_f1(right, kept, gold)])
    header = ["Threshold", "Kept", "Precision", "Recall", "F1"]
    return Figure("Percent", chart, Breakdown("Precision and recall against the threshold", note, header, rows))
