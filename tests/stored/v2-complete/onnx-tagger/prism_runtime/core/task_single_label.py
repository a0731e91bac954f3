"""Classification: one label for a text or a pair. Needs no torch."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .counts import ClassCounts, Scores
from .errors import InputError
from .spans import SCORE_DIGITS, SplitText
from .task_kind import Answer, AnswerOptions, Baseline, TaskKind, Tensor, cross_entropy, softmax


class SingleLabel(TaskKind):
    problem_type = "single_label_classification"
    noun = "a classifier"
    reference_type = str
    metric_names = ("accuracy", "macro_f1")

    @staticmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        """For class ids (texts,), or for soft labels: probabilities (texts, labels)."""
        if labels.is_floating_point() and labels.shape == scores.shape:
            return -(scores.log_softmax(dim=1) * labels).sum(dim=1).mean()
        if labels.is_floating_point() or labels.numel() != len(scores):
            raise InputError(
                "This model learns one class for each text. Give labels as whole numbers of shape (batch,), or build "
                "it with problem_type='regression' or 'multi_label_classification'."
            )
        return cross_entropy(scores, labels.flatten())

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return softmax(scores)

    def answers(self, decoded: np.ndarray, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        answers: list[Answer] = []
        for best, probability in zip(decoded.argmax(axis=1).tolist(), decoded.max(axis=1).tolist(), strict=True):
            score = round(probability, SCORE_DIGITS)
            is_sure = options.min_score is None or score >= options.min_score
            answers.append({"label": self.labels[best] if is_sure else None, "score": score})
        if options.top_k is not None:
            every_label = np.arange(len(self.labels))
            for answer, probabilities in zip(answers, decoded, strict=True):
                answer["labels"] = self.ranked(probabilities, every_label, options.top_k)
        return answers

    def prediction(self, answer: Answer) -> str:
        return answer["label"]

    def score(self, predictions: Sequence[str], references: Sequence[str]) -> Scores:
        counts = ClassCounts.of_labels(predictions, references)
        return Scores({"accuracy": counts.micro()["recall"], "macro_f1": counts.macro_f1()}, counts.classes())

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[str], inputs: Sequence[Any]) -> Baseline:
        [(majority, _)] = Counter(known).most_common(1)
        return Baseline("the majority class", [majority] * len(inputs))

    def claims(self, answer: Answer, reference: str) -> list[tuple[float, bool]]:
        return [(answer["score"], answer["label"] == reference)]
