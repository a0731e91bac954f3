"""A paired bootstrap over test examples, which also resamples the seeds. Needs no torch.

A resample is written as how often each example was drawn. A run's predictions are tallied once, and a tally then
scores thousands of resamples in a few matrix products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import variance
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from ..core.spans import tags_to_spans
from ..core.tables import chunks

RESAMPLES = 5000
CONFIDENCE = 0.95
BETTER, WORSE, NO_DIFFERENCE = "better", "worse", "no real difference"

_CELLS = 4_000_000  # of the matrix of draws that is held at once: 32 MB
_ROUNDING = 1e-12  # a smaller difference is float64's error in summing the same scores in another order


class RatioTally(NamedTuple):
    """A ratio of two sums over the examples, or the mean of such ratios over the classes.

    Both fields are (classes, examples), and hold each example's share of the sum.
    """

    numerators: sparse.csr_array
    denominators: sparse.csr_array

    @property
    def examples(self) -> int:
        return int(self.numerators.shape[1])

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """The metric for each column of `draws` (examples, resamples), over the classes that occur in it."""
        numerators = self.numerators @ draws
        denominators = self.denominators @ draws
        occurs = denominators > 0
        ratios = np.divide(numerators, denominators, out=np.zeros_like(numerators), where=occurs)
        return ratios.sum(axis=0) / np.maximum(1, occurs.sum(axis=0))


class CorrelationTally(NamedTuple):
    """Pearson's correlation of two (examples,) arrays, or with `ranked` Spearman's."""

    predicted: np.ndarray
    gold: np.ndarray
    ranked: bool

    @property
    def examples(self) -> int:
        return len(self.gold)

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """The correlation for each column of `draws` (examples, resamples), or 0 where one side is constant."""
        predicted = self._centred(self.predicted, draws)
        gold = self._centred(self.gold, draws)
        covariance = (draws * predicted * gold).sum(axis=0)
        spread = np.sqrt((draws * predicted**2).sum(axis=0) * (draws * gold**2).sum(axis=0))
        return np.divide(covariance, spread, out=np.zeros_like(covariance), where=spread > 0)

    def _centred(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        shifted = values - values[0]  # so that constant values are exactly zero
        columns = _ranks(shifted, draws) if self.ranked else shifted[:, None]
        return columns - (draws * columns).sum(axis=0) / draws.sum(axis=0)


def _ranks(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Each example's rank within each resample. Equal values share the middle of their ranks."""
    distinct, groups = np.unique(values, return_inverse=True)
    group_sizes = _one_hot(groups[:, None].tolist(), range(len(distinct))) @ draws
    middles = group_sizes.cumsum(axis=0) - group_sizes / 2
    return middles[groups]


Tally = RatioTally | CorrelationTally


def _spans(tags: Sequence[str]) -> set[Any]:
    return set(tags_to_spans(tags))


def _tags_outside_o(tags: Sequence[str]) -> set[Any]:
    return {(place, tag) for place, tag in enumerate(tags) if tag != "O"}


def _label_set(answer: Sequence[str] | str) -> set[Any]:
    return {answer} if isinstance(answer, str) else set(answer)


def _answers(answer: Sequence[str] | str) -> set[Any]:
    return {answer} if isinstance(answer, str) else set(enumerate(answer))


class _Ratio(NamedTuple):
    """What a metric counts in an example, and the weights of the predicted and the gold ones in its denominator."""

    units: Callable[[Any], set[Any]]
    predicted_weight: float
    gold_weight: float


_RATIOS = {
    "f1": _Ratio(_spans, 0.5, 0.5),
    "precision": _Ratio(_spans, 1, 0),
    "recall": _Ratio(_spans, 0, 1),
    "token_f1": _Ratio(_tags_outside_o, 0.5, 0.5),
    "accuracy": _Ratio(_answers, 0, 1),
    "micro_f1": _Ratio(_label_set, 0.5, 0.5),
}


def tally(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> Tally:
    """An answer is a list of tags, a label, a list of labels or a number."""
    if metric in ("pearson", "spearman"):
        return CorrelationTally(np.array(predictions, float), np.array(references, float), ranked=metric == "spearman")
    if metric == "mse":
        squared_errors = (np.array(predictions, float) - np.array(references, float)) ** 2
        return RatioTally(_one_row(squared_errors), _one_row(np.ones(len(references))))
    if metric == "macro_f1":
        return _macro_f1_tally(predictions, references)
    ratio = _RATIOS[metric]
    numerators, denominators = [], []
    for prediction, reference in zip(predictions, references, strict=True):
        predicted, gold = ratio.units(prediction), ratio.units(reference)
        numerators.append(len(predicted & gold))
        denominators.append(ratio.predicted_weight * len(predicted) + ratio.gold_weight * len(gold))
    return RatioTally(_one_row(numerators), _one_row(denominators))


def plain_score(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> float:
    """The metric with each example drawn once."""
    each_once = np.ones((len(references), 1))
    return float(tally(metric, predictions, references).scores(each_once)[0])


def _macro_f1_tally(predictions: Sequence[Any], references: Sequence[Any]) -> RatioTally:
    predicted_sets = [_label_set(answer) for answer in predictions]
    gold_sets = [_label_set(answer) for answer in references]
    classes = sorted(set().union(*predicted_sets, *gold_sets))
    predicted = _one_hot(predicted_sets, classes)
    gold = _one_hot(gold_sets, classes)
    return RatioTally(predicted.multiply(gold), (predicted + gold) / 2)


def _one_row(values: Any) -> sparse.csr_array:
    return sparse.csr_array(np.array([values], dtype=np.float64))


def _one_hot(examples: Sequence[Any], classes: Sequence[Any]) -> sparse.csr_array:
    """(classes, examples), with a one for each class that an example holds."""
    row_of = {label: row for row, label in enumerate(classes)}
    rows = [row_of[label] for labels in examples for label in labels]
    columns = [column for column, labels in enumerate(examples) for _ in labels]
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(classes), len(examples)))


def resample_examples(tallies: Sequence[Tally], resamples: int = RESAMPLES) -> np.ndarray:
    """(runs, resamples) scores. All runs get the same draws of examples, which is what pairs them."""
    examples = tallies[0].examples
    random = np.random.default_rng(0)
    scores = np.empty((len(tallies), resamples))
    for part in chunks(resamples, max(1, _CELLS // examples)):
        drawn = random.integers(examples, size=(part.stop - part.start, examples))
        counts = [np.bincount(row, minlength=examples) for row in drawn]
        draws = np.stack(counts, axis=1).astype(np.float64)
        scores[:, part] = [each.scores(draws) for each in tallies]
    return scores


def resample_seeds(scores: np.ndarray, name: str) -> np.ndarray:
    """(resamples,) means of one model's (seeds, resamples) scores. Its name sets the draws, so each has its own."""
    random = np.random.default_rng(list(name.encode(errors="replace")))
    drawn_seeds = random.integers(len(scores), size=scores.shape)
    return np.take_along_axis(scores, drawn_seeds, axis=0).mean(axis=0)


def seed_margin(ones: Sequence[float], others: Sequence[float]) -> float:
    """Half of Welch's t interval for the difference of two models' means over their seeds, or 0 with a single seed.

    Resampling a few seeds understates their luck, so this is the least margin that a difference gets.
    """
    if min(len(ones), len(others)) < 2:
        return 0.0
    seeds = np.array([len(ones), len(others)])
    squared_errors = np.array([variance(ones), variance(others)]) / seeds
    standard_error = np.sqrt(squared_errors.sum())
    if standard_error < _ROUNDING:
        return 0.0
    degrees_of_freedom = squared_errors.sum() ** 2 / (squared_errors**2 / (seeds - 1)).sum()
    return float(special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2) * standard_error)


@dataclass(frozen=True)
class Difference:
    """One model's score less another's, with its percentile interval, widened to at least a margin."""

    value: float
    low: float
    high: float
    lower_is_better: bool = False

    @classmethod
    def of(
        cls, value: float, resampled: np.ndarray, margin: float = 0.0, *, lower_is_better: bool = False
    ) -> "Difference":
        low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
        if margin:
            low = min(low, value - margin)
            high = max(high, value + margin)
        return cls(_denoised(value), _denoised(low), _denoised(high), lower_is_better)

    @property
    def outcome(self) -> str:
        if self.low <= 0 <= self.high:
            return NO_DIFFERENCE
        is_lower = self.high < 0
        return BETTER if is_lower == self.lower_is_better else WORSE


def _denoised(value: float) -> float:
    return 0.0 if abs(value) < _ROUNDING else value
