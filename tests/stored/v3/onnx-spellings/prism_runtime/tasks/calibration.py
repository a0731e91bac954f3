"""Turning a model's scores on validation data into a temperature, a bias for rare classes, and thresholds.

Validation data is often small, so each choice has few free numbers, and leans to a default where evidence is scarce.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .metrics import Counts

_SCALES = np.geomspace(1 / 16, 16, 113)  # 5% apart
# The weight, in nats, of the squared log of a scale. Ten answers hardly move it from 1, and a thousand decide alone.
_SCALE_PRIOR = 2.0

# The share of the log of each class's frequency that is taken off its score: logit adjustment (Menon et al. 2021).
_STRENGTHS = np.linspace(0, 1.5, 31)
_USUAL_STRENGTH = 0.5  # about what maximises the F1 of a class that is both rare and hard
_STRENGTH_BLUR = 0.1  # F1 is averaged over strengths this near, as single answers make it jump
_STRENGTH_PRIOR = 0.005  # the macro-F1 that must be gained to move one unit away from the usual strength

_PRIOR_COUNT = 5  # a label's F1 is shrunk to the mean of all labels', with the weight of this many examples
_LOWEST_THRESHOLD = 0.05  # or a label that was never learned would go on every text


class Calibration(NamedTuple):
    """The model's scores are to become `scale * scores + bias + offset`.

    Attributes:
        thresholds: those of a multi-label model.
        offset: a regressor's mean, where that is too large beside its spread to go into float32 weights.
    """

    scale: float = 1.0
    bias: float | np.ndarray = 0.0
    thresholds: list[float] | None = None
    offset: float = 0.0

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.bias + self.offset


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def sigmoid(scores: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -scores))  # this form cannot overflow


def fit_scale(confidences: Callable[[float], np.ndarray], right: np.ndarray) -> float:
    """One over the temperature at which `confidences(scale)` best predicts which answers are `right`."""
    # Platt's (1999) targets, which keep a validation set without mistakes from asking for certainty.
    hits, misses = right.sum(), (~right).sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(scale: float) -> float:
        sure = confidences(scale).astype(np.float64).clip(1e-6, 1 - 1e-6)
        cross_entropy = -(targets * np.log(sure) + (1 - targets) * np.log1p(-sure)).sum()
        return float(cross_entropy + _SCALE_PRIOR * np.log(scale) ** 2)

    coarse = 8  # the loss is smooth, so look at every eighth scale, and then around the best of those
    middle = coarse * int(np.argmin([loss(scale) for scale in _SCALES[::coarse]]))
    return float(min(_SCALES[max(0, middle - coarse) : middle + coarse], key=loss))


def rare_class_bias(logits: np.ndarray, gold: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """What to add to each class's score for the best macro-F1. A `gold` class below 0 is one that the model lacks."""
    rarity = -np.log(np.maximum(frequencies, 1))
    rarity -= rarity.mean()
    scores = []
    for strength in _STRENGTHS:
        predicted = (logits + strength * rarity).argmax(axis=1)
        found = predicted, gold[gold >= 0], predicted[predicted == gold]
        scores.append(Counts(*(np.bincount(classes, minlength=len(rarity)) for classes in found)).macro_f1())
    nearness = np.exp(-0.5 * ((_STRENGTHS[:, None] - _STRENGTHS) / _STRENGTH_BLUR) ** 2)
    smoothed = nearness @ np.array(scores) / nearness.sum(axis=1)
    merit = smoothed - _STRENGTH_PRIOR * np.abs(_STRENGTHS - _USUAL_STRENGTH)
    return _STRENGTHS[merit.argmax()] * rarity


def f1_thresholds(probabilities: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """For each label of (texts, labels), half of the best F1 that it can reach.

    That threshold maximises F1 where probabilities are calibrated (Lipton et al. 2014), and it varies far less from
    one sample to the next than does the threshold at which the sample's own F1 peaks.
    """
    best_first = np.take_along_axis(gold, np.argsort(-probabilities, axis=0), axis=0)
    examples = gold.sum(axis=0)
    at_each_cut = Counts(np.arange(1, len(gold) + 1)[:, None], examples, best_first.cumsum(axis=0))
    best_f1 = at_each_cut.f1().max(axis=0)
    usual_f1 = best_f1[examples > 0].mean() if examples.any() else 1.0
    shrunk = (examples * best_f1 + _PRIOR_COUNT * usual_f1) / (examples + _PRIOR_COUNT)
    return np.maximum(shrunk / 2, _LOWEST_THRESHOLD)
