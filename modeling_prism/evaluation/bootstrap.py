"""A paired bootstrap over test examples, which also resamples the seeds. Needs no torch.

Every metric is a ratio of two sums over the examples, or for `macro_f1` the mean of such ratios over the classes.
So each run is tallied once, and a resample is one product of its tally with how often each example was drawn.
"""

from collections.abc import Callable, Sequence
from statistics import variance
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from ..core.spans import tags_to_spans
from ..core.tables import chunks

RESAMPLES, CONFIDENCE = 5000, 0.95
BETTER, WORSE, NO_DIFFERENCE = "better", "worse", "no real difference"

_CELLS = 4_000_000  # of the matrix of draws that is held at once
_ROUNDING = 1e-12


def _spans(tags: Sequence[str]) -> set[Any]:
    return set(tags_to_spans(tags))


def _tokens(tags: Sequence[str] | str) -> set[Any]:
    return {tags} if isinstance(tags, str) else set(enumerate(tags))


def _tokens_inside(tags: Sequence[str]) -> set[Any]:
    return {(place, tag) for place, tag in enumerate(tags) if tag != "O"}


# What a metric counts in an example, and how much the predicted and the gold ones weigh in its denominator.
_RATIOS: dict[str, tuple[Callable[[Any], set[Any]], float, float]] = {
    "f1": (_spans, 0.5, 0.5),
    "precision": (_spans, 1, 0),
    "recall": (_spans, 0, 1),
    "token_f1": (_tokens_inside, 0.5, 0.5),
    "accuracy": (_tokens, 0, 1),
}


class Tally(NamedTuple):
    """Each example's share of a metric's numerators and denominators, both (classes, examples)."""

    above: sparse.csr_array
    below: sparse.csr_array

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """The metric for each column of `draws` (examples, resamples), over the classes that occur in it."""
        above, below = self.above @ draws, self.below @ draws
        ratios = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
        return ratios.sum(axis=0) / np.maximum(1, (below > 0).sum(axis=0))


def tally(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> Tally:
    if metric == "macro_f1":
        classes = {label: number for number, label in enumerate(sorted({*predictions, *references}))}
        one_hot = sparse.eye_array(len(classes), format="csr")
        predicted, gold = (one_hot[[classes[label] for label in each]].T.tocsr() for each in (predictions, references))
        return Tally(predicted.multiply(gold), (predicted + gold) / 2)
    units, predicted_weight, gold_weight = _RATIOS[metric]
    pairs = list(zip(map(units, predictions), map(units, references), strict=True))
    above = [len(predicted & gold) for predicted, gold in pairs]
    below = [predicted_weight * len(predicted) + gold_weight * len(gold) for predicted, gold in pairs]
    return Tally(*(sparse.csr_array(np.array([each], dtype=np.float64)) for each in (above, below)))


def resample_examples(tallies: Sequence[Tally], resamples: int = RESAMPLES) -> np.ndarray:
    """(runs, resamples) scores. All runs get the same draws of examples, which is what pairs them."""
    examples, random = tallies[0].above.shape[1], np.random.default_rng(0)
    scores = np.empty((len(tallies), resamples))
    for part in chunks(resamples, max(1, _CELLS // examples)):
        drawn = random.integers(examples, size=(part.stop - part.start, examples))
        draws = np.stack([np.bincount(row, minlength=examples) for row in drawn], axis=1).astype(np.float64)
        scores[:, part] = [each.scores(draws) for each in tallies]
    return scores


def resample_seeds(scores: np.ndarray, name: str) -> np.ndarray:
    """(resamples,) means of one model's (seeds, resamples) scores. Its name sets the draws, so each has its own."""
    random = np.random.default_rng(list(name.encode(errors="replace")))
    return np.take_along_axis(scores, random.integers(len(scores), size=scores.shape), axis=0).mean(axis=0)


def seed_margin(ones: Sequence[float], others: Sequence[float]) -> float:
    """Half of Welch's t interval for the difference of two models' means over their seeds, or 0 with a single seed.

    Resampling a few seeds understates their luck, so this is the least margin that a difference gets.
    """
    if min(len(ones), len(others)) < 2:
        return 0.0
    errors = np.array([variance(scores) / len(scores) for scores in (ones, others)])
    if errors.sum() < _ROUNDING**2:
        return 0.0
    freedom = errors.sum() ** 2 / (errors**2 / [len(ones) - 1, len(others) - 1]).sum()
    return float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(errors.sum()))


class Difference(NamedTuple):
    """One model's score less another's, with its percentile interval, widened to at least a margin."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, resampled: np.ndarray, margin: float = 0.0) -> "Difference":
        low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
        if margin:
            low, high = min(low, value - margin), max(high, value + margin)
        return cls(*(0.0 if abs(each) < _ROUNDING else each for each in (value, low, high)))

    @property
    def outcome(self) -> str:
        return BETTER if self.low > 0 else WORSE if self.high < 0 else NO_DIFFERENCE
