"""Multi-label classification: any number of labels for a text or a pair. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .spans import SplitText
from .task_kind import Answer, AnswerOptions, TaskKind, TaskSpec

DEFAULT_THRESHOLD = 0.5


class MultiLabel(TaskKind):
    problem_type = "multi_label_classification"
    noun = "a multi-label classifier"

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.thresholds = np.array(spec.thresholds or [DEFAULT_THRESHOLD] * len(spec.labels))

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -scores))  # the sigmoid, in a form that cannot overflow

    def answers(self, decoded: np.ndarray, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        chosen = decoded >= np.maximum(self.thresholds, options.min_score or 0)
        return [
            {"labels": self.ranked(probabilities, np.flatnonzero(is_chosen), options.top_k)}
            for probabilities, is_chosen in zip(decoded, chosen, strict=True)
        ]

    def prediction(self, answer: Answer) -> list[str]:
        return [entry["label"] for entry in answer["labels"]]
