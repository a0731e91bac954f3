"""Regression: a number for a text or a pair. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .spans import SplitText
from .task_kind import Answer, AnswerOptions, TaskKind


class Regression(TaskKind):
    problem_type = "regression"
    noun = "a regressor"
    options = ()

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return scores[:, 0]

    def answers(self, decoded: np.ndarray, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        # By way of float32's shortest digits, since rounding to fixed places would lose values on a small scale.
        return [{"value": float(str(value))} for value in decoded]

    def prediction(self, answer: Answer) -> float:
        return answer["value"]
