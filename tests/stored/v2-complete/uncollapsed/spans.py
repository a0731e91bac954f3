"""Span tags in the IOB2 scheme, and the entities that they mark in a text. Needs no torch.

inference/native/c/python/answers.c finds the same entities for the native engine.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from .words import WordFinder

SCORE_DIGITS = 6
UNTYPED = "ENTITY"  # the type of a span whose tags are a bare B and I


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """("B", "PER") for "B-PER", and ("O", "") for a tag that is no part of a span."""
    if tag in ("B", "I"):
        return tag, UNTYPED
    return (tag[0], tag[2:]) if tag.startswith(("B-", "I-")) else ("O", "")


def is_span_scheme(labels: Iterable[str]) -> bool:
    """Whether these labels are IOB2 tags, and not plain ones such as parts of speech."""
    inside = [label for label in labels if label != "O"]
    return bool(inside) and all(split_tag(label)[0] != "O" for label in inside)


def tags_to_spans(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """(type, first word, last word + 1) of each span. As in conlleval, an I tag that continues nothing opens one."""
    spans: list[tuple[str, int, int]] = []
    for position, tag in enumerate(tags):
        if tag == "O":
            continue
        prefix, kind = split_tag(tag)
        if prefix == "I" and spans and spans[-1][0] == kind and spans[-1][2] == position:
            spans[-1] = (kind, spans[-1][1], position + 1)
        elif prefix != "O":
            spans.append((kind, position, position + 1))
    return spans


class SplitText(NamedTuple):
    """A text as a model reads it."""

    text: str
    words: list[str]
    second: list[str]  # the words of a pair's second text
    finder: WordFinder | None  # None if the words were given, and `text` is those with spaces between


def find_entities(
    split: SplitText, tags: list[str], confidences: Sequence[float], min_score: float = 0
) -> list[dict[str, Any]]:
    """The entities as `pipeline()` gives them. One under `min_score` is left out, and its `tags` are set to O."""
    spans = tags_to_spans(tags)
    if not spans:
        return []
    text, words, _, finder = split
    if finder is None:
        starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    else:
        starts = finder.starts(text, words[: spans[-1][2]])  # no offset is needed beyond the last entity
    entities = []
    for kind, first, stop in spans:
        score = round(sum(confidences[first:stop]) / (stop - first), SCORE_DIGITS)
        if score < min_score:
            tags[first:stop] = ["O"] * (stop - first)
            continue
        start = starts[first]
        end = starts[stop - 1] + len(words[stop - 1])
        entities.append({"entity_group": kind, "word": text[start:end], "start": start, "end": end, "score": score})
    return entities
