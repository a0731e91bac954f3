"""Tagging: a tag for each word, and the entities that span tags mark. Needs no torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .decoding import Chain
from .spans import SplitText, find_entities, is_span_scheme
from .task_kind import Answer, AnswerOptions, TaskKind, TaskSpec, softmax


class BestTags(NamedTuple):
    """For each word of a batch, the number of its label on the best path, and the confidence in it."""

    labels: np.ndarray
    confidences: np.ndarray


class Tagging(TaskKind):
    problem_type = "token_classification"
    noun = "a tagger"
    per_word = True
    options = ("min_score",)

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.has_spans = is_span_scheme(spec.labels)
        self.chain = Chain(spec.labels, crf=spec.transitions is not None)
        self.transitions = None if spec.transitions is None else np.array(spec.transitions, dtype=np.float32)
        self._label_array = np.array(spec.labels, dtype=object)

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> BestTags:
        marginals = self.chain.max_marginals(scores, lengths, self.transitions)
        return BestTags(marginals.argmax(axis=1), softmax(marginals).max(axis=1))

    def answers(self, decoded: BestTags, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        all_tags = self._label_array[decoded.labels].tolist()
        all_confidences = decoded.confidences.tolist()
        has_spans, correct, min_score = self.has_spans, options.correct, options.min_score or 0
        answers = []
        end = 0
        for text in texts:
            start = end
            end += len(text.words)
            tags, confidences = all_tags[start:end], all_confidences[start:end]
            if correct is not None:
                correct(text.words, tags, confidences)
            entities = find_entities(text, tags, confidences, min_score) if has_spans else []
            answers.append({"tokens": text.words, "tags": tags, "entities": entities})
        return answers

    def prediction(self, answer: Answer) -> list[str]:
        return answer["tags"]
