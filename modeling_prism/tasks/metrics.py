"""The metrics. All but a regressor's count the items that an answer holds: its spans, its tags or its labels."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..core.decoding import split_tag

Items = set[tuple[Any, ...]]  # each is a class, and then its place in the text


class Scores(NamedTuple):
    """All are fractions, but for a regressor's `mse` and a class's `support`."""

    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]  # the f1, precision, recall and support of each


class Counts(NamedTuple):
    """How many items were predicted, how many there are, and how many were found. The first axis is the classes."""

    predicted: np.ndarray
    gold: np.ndarray
    right: np.ndarray

    def precision(self) -> np.ndarray:
        return self.right / np.maximum(self.predicted, 1)

    def recall(self) -> np.ndarray:
        return self.right / np.maximum(self.gold, 1)

    def f1(self) -> np.ndarray:
        return 2 * self.right / np.maximum(self.predicted + self.gold, 1)

    def macro_f1(self) -> np.ndarray:
        """The mean over the classes that occur or are predicted."""
        classes = np.count_nonzero(self.predicted + self.gold, axis=0)
        return self.f1().sum(axis=0) / np.maximum(classes, 1)

    def total(self) -> "Counts":
        return Counts(*(each.sum(axis=0) for each in self))


def tags_to_spans(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """(type, first word, last word + 1) of each span. As in conlleval, an I tag that continues nothing opens one."""
    spans: list[tuple[str, int, int]] = []
    for position, tag in enumerate(tags):
        if tag == "O":
            continue
        prefix, kind = split_tag(tag)
        last_kind, start, end = spans[-1] if spans else (None, 0, 0)
        if prefix == "I" and last_kind == kind and end == position:
            spans[-1] = (kind, start, position + 1)
        elif prefix != "O":
            spans.append((kind, position, position + 1))
    return spans


def _spans(tags: Sequence[str]) -> Items:
    return set(tags_to_spans(tags))


def _tags_outside_o(tags: Sequence[str]) -> Items:
    return {(tag, place) for place, tag in enumerate(tags) if tag != "O"}


def _labels(answer: Sequence[str] | str | None) -> Items:
    if isinstance(answer, str):
        return {(answer,)}
    return {(label,) for label in answer or ()}


def _tags_or_label(answer: Sequence[str] | str | None) -> Items:
    if isinstance(answer, str):
        return {(answer,)}
    return {(tag, place) for place, tag in enumerate(answer or ())}


class CountingMetric(NamedTuple):
    items: Callable[[Any], Items]
    formula: Callable[[Counts], np.ndarray]


COUNTING_METRICS = {
    "f1": CountingMetric(_spans, lambda counts: counts.total().f1()),
    "precision": CountingMetric(_spans, lambda counts: counts.total().precision()),
    "recall": CountingMetric(_spans, lambda counts: counts.total().recall()),
    "token_f1": CountingMetric(_tags_outside_o, lambda counts: counts.total().f1()),
    "accuracy": CountingMetric(_tags_or_label, lambda counts: counts.total().recall()),
    "macro_f1": CountingMetric(_labels, Counts.macro_f1),
    "micro_f1": CountingMetric(_labels, lambda counts: counts.total().f1()),
}


def match_items(
    items: Callable[[Any], Items], predictions: Sequence[Any], references: Sequence[Any]
) -> tuple[list[str], list[np.ndarray]]:
    """The classes, and for each field of `Counts` an array (2, items): each item's class number and its example."""
    fields: list[list[tuple[str, int]]] = [[], [], []]
    for example, (prediction, reference) in enumerate(zip(predictions, references, strict=True)):
        predicted, gold = items(prediction), items(reference)
        for field, found in zip(fields, (predicted, gold, predicted & gold), strict=True):
            field += [(item[0], example) for item in found]
    classes = sorted({name for field in fields for name, _ in field})
    number_of = {name: number for number, name in enumerate(classes)}
    numbered = [[(number_of[name], example) for name, example in field] for field in fields]
    return classes, [np.array(pairs, dtype=np.int64).reshape(-1, 2).T for pairs in numbered]


def count_scores(names: Sequence[str], predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
    """These `COUNTING_METRICS`, and a row for each class of the first one's items."""

    @cache  # several metrics count the same items
    def counted(items: Callable[[Any], Items]) -> tuple[list[str], Counts]:
        classes, fields = match_items(items, predictions, references)
        totals = [np.bincount(numbers, minlength=len(classes)) for numbers, _ in fields]
        return classes, Counts(*totals)

    metrics = {}
    for name in names:
        items, formula = COUNTING_METRICS[name]
        _, counts = counted(items)
        metrics[name] = float(formula(counts))

    classes, counts = counted(COUNTING_METRICS[names[0]].items)
    columns = {"f1": counts.f1(), "precision": counts.precision(), "recall": counts.recall(), "support": counts.gold}
    rows = {}
    for row, label in enumerate(classes):
        rows[label] = {name: column[row].item() for name, column in columns.items()}
    return Scores(metrics, rows)


def regression_metric(name: str, predicted: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`mse`, `pearson` or `spearman`, for each column of `weights` (examples, samples): how often each one counts.

    Where one side is constant a correlation is 0, as NaN could neither be compared nor be written as JSON. A text
    that has no prediction, being empty, counts as if it had the labels' mean.
    """
    predicted = np.where(np.isnan(predicted), gold.mean(), predicted)
    if name == "mse":
        return np.square(predicted - gold) @ weights / weights.sum(axis=0)
    centred = []
    for values in (predicted, gold):
        shifted = values - values[0]  # so that constant values are exactly zero
        columns = _ranks(shifted, weights) if name == "spearman" else shifted[:, None]
        centred.append(columns - (weights * columns).sum(axis=0) / weights.sum(axis=0))
    first, second = centred
    covariance = (weights * first * second).sum(axis=0)
    variances = [(weights * side**2).sum(axis=0) for side in centred]
    spread = np.sqrt(variances[0] * variances[1])
    return np.divide(covariance, spread, out=np.zeros_like(covariance), where=spread > 0)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each example's rank within each sample. Equal values share the middle of their ranks."""
    order = np.argsort(values)
    _, firsts, groups = np.unique(values[order], return_index=True, return_inverse=True)
    sizes = np.add.reduceat(weights[order], firsts)
    ranks = np.empty_like(weights)
    ranks[order] = (sizes.cumsum(axis=0) - sizes / 2)[groups]
    return ranks
