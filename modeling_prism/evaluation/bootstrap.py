"""The interval of a difference between two models, paired over examples and resampling the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import variance

import numpy as np
from scipy import special

from .scoring import CONFIDENCE, TAILS

BETTER, WORSE, NO_DIFFERENCE = "better", "worse", "no real difference"

_ROUNDING = 1e-12  # a smaller difference is float64's error in summing the same scores in another order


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
        low, high = np.quantile(resampled, TAILS).tolist()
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
