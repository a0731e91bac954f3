"""Regression: a number for a text or a pair. Needs no torch."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from .counts import Scores
from .errors import InputError
from .spans import SplitText
from .task_kind import Answer, AnswerOptions, Baseline, TaskKind, TaskSpec, Tensor, as_targets


class Regression(TaskKind):
    problem_type = "regression"
    noun = "a regressor"
    reference_type = float
    metric_names = ("spearman", "pearson", "mse")
    options = ()

    def __init__(self, spec: TaskSpec) -> None:
        if len(spec.labels) > 1:
            raise InputError(
                f"This regressor gives {len(spec.labels)} numbers for a text, and an answer holds one. "
                "Run it with transformers' pipeline(), or train a model for each number."
            )
        super().__init__(spec)

    @staticmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        return (scores - as_targets(labels, scores, Regression.noun)).square().mean()

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return scores[:, 0]

    def answers(self, decoded: np.ndarray, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        # By way of float32's shortest digits, since rounding to fixed places would lose values on a small scale.
        return [{"value": float(str(value))} for value in decoded]

    def prediction(self, answer: Answer) -> float:
        return answer["value"]

    def score(self, predictions: Sequence[float], references: Sequence[float]) -> Scores:
        predicted, gold = np.array(predictions, dtype=np.float64), np.array(references, dtype=np.float64)
        metrics = {
            "spearman": _correlation(_ranks(predicted), _ranks(gold)),
            "pearson": _correlation(predicted, gold),
            "mse": float(np.square(predicted - gold).mean()),
        }
        return Scores(metrics, classes={})

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[float], inputs: Sequence[Any]) -> Baseline:
        return Baseline("the mean value", [fmean(known)] * len(inputs))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's. Where one side is constant it is 0, as NaN could neither be compared nor be written as JSON."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the middle of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    middles = sizes.cumsum() - sizes / 2
    return middles[groups]
