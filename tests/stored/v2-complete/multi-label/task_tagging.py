"""Tagging: a tag for each word, and the entities that span tags mark. Needs no torch."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from .counts import ClassCounts, Scores
from .decoding import Chain
from .spans import SplitText, find_entities, is_span_scheme, tags_to_spans
from .task_kind import Answer, AnswerOptions, Baseline, TaskKind, TaskSpec, Tensor, cross_entropy, softmax

Texts = Sequence[Sequence[str]]  # the words, or the tags, of each text


class BestTags(NamedTuple):
    """For each word of a batch, the number of its label on the best path, and the confidence in it."""

    labels: np.ndarray
    confidences: np.ndarray


class Tagging(TaskKind):
    problem_type = "token_classification"
    noun = "a tagger"
    reference_type = list
    per_word = True
    options = ("min_score",)

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.has_spans = is_span_scheme(spec.labels)
        self.metric_names = ("f1", "precision", "recall", "token_f1", "accuracy") if self.has_spans else ("accuracy",)
        self.chain = Chain(spec.labels, crf=spec.transitions is not None)
        self.transitions = None if spec.transitions is None else np.array(spec.transitions, dtype=np.float32)
        self._label_array = np.array(spec.labels, dtype=object)

    @staticmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        """Each word by itself. A model with a CRF asks that instead."""
        return cross_entropy(scores, labels)

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> BestTags:
        marginals = self.chain.max_marginals(scores, lengths, self.transitions)
        return BestTags(marginals.argmax(axis=1), softmax(marginals).max(axis=1))

    def tags_of(self, decoded: BestTags) -> list[str]:
        return self._label_array[decoded.labels].tolist()

    def answers(self, decoded: BestTags, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        all_tags = self.tags_of(decoded)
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

    def score(self, predictions: Texts, references: Texts) -> Scores:
        """Spans are scored whole, as conlleval scores them. `token_f1` is the micro-F1 of the tags other than O."""
        tags = ClassCounts.of_labels(chain.from_iterable(predictions), chain.from_iterable(references))
        accuracy = tags.micro()["recall"]
        if not self.has_spans:
            return Scores({"accuracy": accuracy}, tags.classes())
        spans = ClassCounts.of_sets(_placed_spans(predictions), _placed_spans(references))
        token_f1 = tags.without("O").micro()["f1"]
        return Scores({**spans.micro(), "token_f1": token_f1, "accuracy": accuracy}, spans.classes())

    def baseline(self, known_inputs: Texts, known: Texts, inputs: Texts) -> Baseline:
        """A word that is not known gets the commonest tag of all."""
        pairs = Counter(zip(chain.from_iterable(known_inputs), chain.from_iterable(known), strict=True))
        tag_of: dict[str, str] = {}
        for (word, tag), _ in pairs.most_common():
            tag_of.setdefault(word, tag)
        [(commonest, _)] = Counter(chain.from_iterable(known)).most_common(1)
        predictions = [[tag_of.get(word, commonest) for word in words] for words in inputs]
        return Baseline("each word's commonest tag", predictions)

    def claims(self, answer: Answer, reference: Sequence[str]) -> list[tuple[float, bool]]:
        if not self.has_spans:
            return []
        gold = set(tags_to_spans(reference))
        found = zip(answer["entities"], tags_to_spans(answer["tags"]), strict=True)
        return [(entity["score"], span in gold) for entity, span in found]


def _placed_spans(texts: Texts) -> set[tuple[str, object]]:
    return {(kind, (text, start, stop)) for text, tags in enumerate(texts) for kind, start, stop in tags_to_spans(tags)}
