"""Intervals by the bootstrap: for one score, and for a difference, paired over examples and resampling the seeds.

A resample is written as how often each example was drawn. A run's predictions are tallied once, and a tally then
scores thousands of resamples in a few matrix products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import variance
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from ..tasks.metrics import COUNTING_METRICS, Counts, match_items, regression_metric

RESAMPLES = 5000
CONFIDENCE = 0.95
BETTER, WORSE, NO_DIFFERENCE = "better", "worse", "no real difference"

_TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
_QUICK_RESAMPLES = 1000  # for one score's interval
_CELLS = 4_000_000  # of the matrix of draws that is held at once: 32 MB
_ROUNDING = 1e-12  # a smaller difference is float64's error in summing the same scores in another order


class Tally(NamedTuple):
    """One run's predictions, ready to be scored.

    Attributes:
        scores: gives the metric for each column of draws (examples, resamples).
    """

    examples: int
    scores: Callable[[np.ndarray], np.ndarray]


def tally(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> Tally:
    examples = len(references)
    if metric not in COUNTING_METRICS:
        predicted, gold = np.array([predictions, references], dtype=np.float64)
        return Tally(examples, partial(regression_metric, metric, predicted, gold))
    items, formula = COUNTING_METRICS[metric]
    classes, fields = match_items(items, predictions, references)
    shape = len(classes), examples
    matrices = [sparse.csr_array((np.ones(cells.shape[1]), tuple(cells)), shape=shape) for cells in fields]
    return Tally(examples, lambda draws: formula(Counts(*(matrix @ draws for matrix in matrices))))


def interval(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> tuple[float, float]:
    """The range in which the score on other examples of the same kind is likely to lie, at `CONFIDENCE`."""
    tallied = tally(metric, predictions, references)
    [scores] = resample_examples([tallied], _QUICK_RESAMPLES)
    [score] = tallied.scores(np.ones((tallied.examples, 1)))
    # A resample lacks some rare classes, which shifts macro-F1. The interval is put back around the score itself.
    shift = score - np.median(scores)
    low, high = (np.quantile(scores, _TAILS) + shift).tolist()
    if metric == "mse":
        return max(low, 0.0), high
    if metric not in COUNTING_METRICS:  # a correlation
        return max(low, -1.0), min(high, 1.0)
    # No resample has a kind of outcome that the data lacks. The rule of three says how common that may still be.
    unseen = min(1.0, 3 / len(references))
    return max(0.0, min(low, 1 - unseen)), min(1.0, max(high, unseen))


def resample_examples(tallies: Sequence[Tally], resamples: int = RESAMPLES) -> np.ndarray:
    """(runs, resamples) scores. All runs get the same draws of examples, which is what pairs them."""
    examples = tallies[0].examples
    random = np.random.default_rng(0)
    at_once = max(1, _CELLS // examples)
    parts = []
    for start in range(0, resamples, at_once):
        drawn = random.integers(examples, size=(min(at_once, resamples - start), examples))
        counts = [np.bincount(row, minlength=examples) for row in drawn]
        draws = np.stack(counts, axis=1).astype(np.float64)
        parts.append([each.scores(draws) for each in tallies])
    return np.concatenate(parts, axis=1)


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
        low, high = np.quantile(resampled, _TAILS).tolist()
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
