"""Classification: one label for a text or a pair. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .spans import SCORE_DIGITS, SplitText
from .task_kind import Answer, AnswerOptions, TaskKind, softmax


class SingleLabel(TaskKind):
    problem_type = "single_label_classification"
    noun = "a classifier"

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
