"""A tagger's answers, built by the core. They equal those of `Tagging.answers`."""

import sys
from collections.abc import Iterable

import numpy as np

from ...core.spans import SplitText, split_tag
from ...core.task_kind import Answer, AnswerOptions, Correction
from ...core.task_tagging import BestTags, Tagging
from . import compiled

_NAMES = ("tokens", "tags", "entities", "entity_group", "word", "start", "end", "score", "O")


class TaggerAnswers:
    """Only for our own token patterns, whose words can be found again in the text without matching."""

    def __init__(self, kind: Tagging) -> None:
        self._kind = kind
        self._parts = self._span_parts(kind.labels)

    def __call__(self, best: BestTags, texts: list[SplitText], options: AnswerOptions) -> list[Answer]:
        min_score = options.min_score or 0
        if not isinstance(min_score, float | int):  # such as NumPy's float32, which compares in its own precision
            return self._kind.answers(best, texts, options)
        tags, confidences, parts = self._kind.tags_of(best), best.confidences, self._parts
        if options.correct is not None:
            tags, confidences = _corrected(options.correct, texts, tags, confidences.tolist())
            parts = self._span_parts(set(tags))  # a rule may bring a type of its own
        return compiled.tagger_answers(texts, tags, confidences, parts, min_score, _NAMES)

    def _span_parts(self, tags: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """For each tag of a span, its type and whether it may continue one. The core compares types by identity."""
        parts = {tag: split_tag(tag) for tag in tags} if self._kind.has_spans else {}
        return {tag: (sys.intern(kind), prefix == "I") for tag, (prefix, kind) in parts.items() if prefix != "O"}


def _corrected(
    correct: Correction, texts: list[SplitText], tags: list[str], confidences: list[float]
) -> tuple[list[str], np.ndarray]:
    end = 0
    for text in texts:
        own = slice(end, end + len(text.words))
        own_tags, own_confidences = tags[own], confidences[own]
        correct(text.words, own_tags, own_confidences)
        tags[own], confidences[own] = own_tags, own_confidences
        end = own.stop
    return tags, np.array(confidences, dtype=np.float32)
