"""Turning a model's scores on validation data into a temperature, a bias for rare classes, and thresholds.

Validation data is often small, so each choice has few free numbers, and leans to a default where evidence is scarce.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.head_weights import fold_calibration
from ..core.pretrained import PrismPreTrainedModel
from ..core.task_kind import softmax

_SCALES = np.geomspace(1 / 16, 16, 113)  # 5% apart
# The weight, in nats, of the squared log of a scale. Ten answers hardly move it from 1, and a thousand decide alone.
_SCALE_PRIOR = 2.0

# The share of the log of each class's frequency that is taken off its score: logit adjustment (Menon et al. 2021).
_STRENGTHS = np.linspace(0, 1.5, 31)
_USUAL_STRENGTH = 0.5  # about what maximises the F1 of a class that is both rare and hard
_STRENGTH_BLUR = 0.1  # F1 is averaged over strengths this near, as single answers make it jump
_STRENGTH_PRIOR = 0.005  # the macro-F1 that must be gained to move one unit away from the usual strength

_IMAGINED_EXAMPLES = 5  # a label's F1 is shrunk to the mean of all labels', with the weight of this many examples
_LOWEST_THRESHOLD = 0.05  # or a label that was never learned would go on every text


class Calibration(NamedTuple):
    """The model's scores are to become `scale * scores + bias`. Only a multi-label model has `thresholds`."""

    scale: float = 1.0
    bias: float | np.ndarray = 0.0
    thresholds: list[float] | None = None

    def applied(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.bias

    def fold_into(self, model: PrismPreTrainedModel) -> None:
        fold_calibration(model, scale=self.scale, bias=self.bias)
        if self.thresholds is not None:
            model.config.thresholds = self.thresholds


def scale_for_confidences(confidences: Callable[[float], np.ndarray], right: np.ndarray) -> float:
    """One over the temperature at which `confidences(scale)` best foretells which answers are `right`."""
    # Platt's (1999) targets, which keep a validation set without mistakes from asking for certainty.
    hits, misses = right.sum(), (~right).sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(scale: float) -> float:
        sure = confidences(scale).astype(np.float64).clip(1e-6, 1 - 1e-6)
        surprise = -(targets * np.log(sure) + (1 - targets) * np.log1p(-sure)).sum()
        return float(surprise + _SCALE_PRIOR * np.log(scale) ** 2)

    coarse = 8  # the loss is smooth, so look at every eighth scale, and then around the best of those
    middle = coarse * int(np.argmin([loss(scale) for scale in _SCALES[::coarse]]))
    return float(min(_SCALES[max(0, middle - coarse) : middle + coarse], key=loss))


def scale_for_classes(logits: np.ndarray, gold: np.ndarray) -> float:
    """For (texts, classes), and the number of each text's class."""
    return scale_for_confidences(lambda scale: softmax(scale * logits).max(axis=1), logits.argmax(axis=1) == gold)


def rare_class_bias(logits: np.ndarray, gold: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What to add to each class's score for the best macro-F1, given how often each occurs in training."""
    rarity = -np.log(np.maximum(counts, 1))
    rarity -= rarity.mean()
    scores = np.array([_macro_f1((logits + each * rarity).argmax(axis=1), gold, len(counts)) for each in _STRENGTHS])
    nearness = np.exp(-0.5 * ((_STRENGTHS[:, None] - _STRENGTHS) / _STRENGTH_BLUR) ** 2)
    smoothed = nearness @ scores / nearness.sum(axis=1)
    merit = smoothed - _STRENGTH_PRIOR * np.abs(_STRENGTHS - _USUAL_STRENGTH)
    return _STRENGTHS[merit.argmax()] * rarity


def _macro_f1(predicted: np.ndarray, gold: np.ndarray, classes: int) -> float:
    """A gold class below 0 is one that the model lacks."""
    right = np.bincount(predicted[predicted == gold], minlength=classes)
    total = np.bincount(predicted, minlength=classes) + np.bincount(gold[gold >= 0], minlength=classes)
    return float((2 * right / np.maximum(total, 1)).sum() / np.count_nonzero(total))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def scale_for_label_sets(logits: np.ndarray, gold: np.ndarray) -> float:
    """For (texts, labels), and whether each text has each label."""
    return scale_for_confidences(lambda scale: sigmoid(scale * logits).ravel(), gold.ravel())


def f1_thresholds(probabilities: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """For each label, half of the best F1 that it can reach.

    That threshold maximises F1 where probabilities are calibrated (Lipton et al. 2014), and it varies far less from
    one sample to the next than does the threshold at which the sample's own F1 peaks.
    """
    best_first = np.take_along_axis(gold, np.argsort(-probabilities, axis=0), axis=0)
    examples, answers = gold.sum(axis=0), np.arange(1, len(gold) + 1)[:, None]
    best_f1 = (2 * best_first.cumsum(axis=0) / (answers + examples)).max(axis=0)
    usual_f1 = best_f1[examples > 0].mean() if examples.any() else 1.0
    shrunk = (examples * best_f1 + _IMAGINED_EXAMPLES * usual_f1) / (examples + _IMAGINED_EXAMPLES)
    return np.maximum(shrunk / 2, _LOWEST_THRESHOLD)
