"""Multi-label classification: any number of labels for a text or a pair. Needs no torch."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .counts import ClassCounts, Scores
from .spans import SplitText
from .task_kind import Answer, AnswerOptions, Baseline, TaskKind, TaskSpec, Tensor, as_targets

DEFAULT_THRESHOLD = 0.5


class MultiLabel(TaskKind):
    problem_type = "multi_label_classification"
    noun = "a multi-label classifier"
    reference_type = list
    metric_names = ("macro_f1", "micro_f1")

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.thresholds = np.array(spec.thresholds or [DEFAULT_THRESHOLD] * len(spec.labels))

    @staticmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        """The binary cross-entropy, for a number from 0 to 1 for each label."""
        targets = as_targets(labels, scores, MultiLabel.noun)
        softplus = scores.logaddexp(scores.new_zeros(()))
        return (softplus - targets * scores).mean()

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

    def score(self, predictions: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> Scores:
        counts = ClassCounts.of_sets(_placed(predictions), _placed(references))
        return Scores({"macro_f1": counts.macro_f1(), "micro_f1": counts.micro()["f1"]}, counts.classes())

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Sequence[str]], inputs: Sequence[Any]) -> Baseline:
        """As many of the most frequent labels as a text has on average, and at least one."""
        counts = Counter(chain.from_iterable(known))
        usual_number = max(1, round(counts.total() / len(known)))
        frequent = [label for label, _ in counts.most_common(usual_number)]
        return Baseline("the most frequent labels", [frequent] * len(inputs))

    def claims(self, answer: Answer, reference: Sequence[str]) -> list[tuple[float, bool]]:
        return [(entry["score"], entry["label"] in reference) for entry in answer["labels"]]


def _placed(label_sets: Sequence[Sequence[str]]) -> set[tuple[str, object]]:
    return {(label, text) for text, labels in enumerate(label_sets) for label in labels}
