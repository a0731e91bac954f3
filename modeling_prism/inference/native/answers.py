"""A tagger's answers, built by the core. They equal those of `Tagging.answers`."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.spans import SplitText, split_tag
from ...core.task_kind import Answer, AnswerOptions
from ...core.task_tagging import BestTags, Tagging
from . import compiled

_NAMES = ("tokens", "tags", "entities", "entity_group", "word", "start", "end", "score", "O")


class TaggerAnswers:
    """Only for our own token patterns, whose words can be found again in the text without matching."""

    def __init__(self, kind: Tagging) -> None:
        self._labels = np.array(kind.labels, dtype=object)
        self._has_spans = kind.has_spans
        self._parts = self._span_parts(kind.labels)

    def __call__(self, best: BestTags, texts: list[SplitText], options: AnswerOptions) -> list[Answer]:
        tags, confidences, parts = self._labels[best.labels].tolist(), best.confidences, self._parts
        if options.correct is not None:
            confidences = confidences.copy()
            _correct(options.correct, texts, tags, memoryview(confidences))  # type: ignore[arg-type]
            parts = self._span_parts(set(tags))  # a rule may bring a type of its own
        return compiled.tagger_answers(texts, tags, confidences, parts, options.min_score or 0, _NAMES)

    def _span_parts(self, tags: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """For each tag of a span, its type and whether it may continue one. The core compares types by identity."""
        parts = {tag: split_tag(tag) for tag in tags} if self._has_spans else {}
        return {tag: (sys.intern(kind), prefix == "I") for tag, (prefix, kind) in parts.items() if prefix != "O"}


def _correct(correct: Any, texts: list[SplitText], tags: list[str], confidences: memoryview) -> None:
    end = 0
    for text in texts:
        start = end
        end += len(text.words)
        own_tags = tags[start:end]
        correct(text.words, own_tags, confidences[start:end])
        tags[start:end] = own_tags
