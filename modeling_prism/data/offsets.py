"""Spans given by character offsets, as annotation tools export them, turned into tags."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from ..core.errors import InputError
from ..core.words import LINE_BREAK, TOKEN_PATTERN, WordFinder
from ..files.messages import count, quote
from .base import Examples, Origin
from .counting import Span, Word, recount
from .span_fields import read_span

# In CoNLL-2003 a fifth of the sentences have no entity. A few texts say nothing either way.
_MANY_WITHOUT_SPANS, _FEWEST_TO_WARN = 1 / 4, 3
_LONG_UNTAGGED_END = 20  # texts without spans at a file's end, where the annotator may have stopped


def tag_by_offsets(
    texts: list[Any], written: list[Any], origin: Origin, token_pattern: str | None, *, reviewed: bool = False
) -> Examples:
    """Cut each text as the tokenizer will, and tag every token that a span touches."""
    split = WordFinder(token_pattern or TOKEN_PATTERN).spans
    texts = ["" if text is None else text for text in texts]
    all_spans = []
    for row, (text, spans) in enumerate(zip(texts, written, strict=True)):
        try:
            all_spans.append(_read_spans(text, spans or []))
        except ValueError as error:
            raise origin.error(row, str(error)) from error
    all_spans = recount(texts, all_spans, split, origin)

    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    kept, empty = [], []
    repairs = SpanRepairs()
    for row, (text, spans) in enumerate(zip(texts, all_spans, strict=True)):
        words = split(text)
        if words:
            columns["tokens"].append([word for word, _ in words])
            columns["tags"].append(_tags(text, words, spans, repairs, row))
            kept.append(row)
        else:
            empty.append(row)
    if not kept:
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    origin.warn(empty, f"skipped {count(len(empty), 'empty text')}.")
    repairs.warn(origin, " Fix the offsets, or cut the text another way with --token-pattern.")
    if not reviewed:
        _warn_of_texts_without_spans([written[row] for row in kept], origin.select(kept))
    return Examples(columns, origin.select(kept), cut_by_pattern=True)


class SpanRepairs:
    """The spans that could not become tags as they were, each with its row."""

    def __init__(self) -> None:
        self.widened: list[tuple[int, str]] = []
        self.dropped: list[tuple[int, str]] = []

    def warn(self, origin: Origin, remedy: str = "") -> None:
        if self.widened:
            origin.warn(
                sorted({row for row, _ in self.widened}),
                f"widened {count(len(self.widened), 'span')} that didn't fall on token borders, such as "
                f"{self.widened[0][1]}.{remedy}",
            )
        if self.dropped:
            origin.warn(
                sorted({row for row, _ in self.dropped}),
                f"left out {count(len(self.dropped), 'span')} overlapping a longer one or holding no token, such as "
                f"{self.dropped[0][1]}. A token can have only one tag.",
            )


def place_span(tags: list[str], first: int, stop: int, label: str) -> bool:
    """Tag the tokens from `first` to before `stop`, unless there are none or one is taken."""
    if first >= stop or any(tag != "O" for tag in tags[first:stop]):
        return False
    tags[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
    return True


def _tags(text: str, words: Sequence[Word], spans: list[Span], repairs: SpanRepairs, row: int) -> list[str]:
    starts = [start for _, (start, _) in words]
    ends = [end for _, (_, end) in words]
    tags = ["O"] * len(words)
    distinct = {(span.start, span.end, span.label) for span in spans}
    for start, end, label in sorted(distinct, key=lambda span: (span[0] - span[1], span)):  # the longest first
        touched = range(bisect_right(ends, start), bisect_left(starts, end)) if start < end else range(0)
        inside = [place for place in touched if words[place][0] != LINE_BREAK]
        if not inside or not place_span(tags, inside[0], inside[-1] + 1, label):
            repairs.dropped.append((row, quote(text[start:end])))
        elif starts[inside[0]] < start or ends[inside[-1]] > end:
            whole = text[starts[inside[0]] : ends[inside[-1]]]
            repairs.widened.append((row, f"{quote(text[start:end])} to {quote(whole)}"))
    return tags


def _warn_of_texts_without_spans(written: list[Any], origin: Origin) -> None:
    """Doccano exports the texts that nobody has opened as it does those in which there was nothing to mark."""
    without = [row for row, spans in enumerate(written) if not spans]
    at_end = len(list(takewhile(lambda spans: not spans, reversed(written))))
    if len(without) >= max(_FEWEST_TO_WARN, _MANY_WITHOUT_SPANS * len(written)):
        doubtful = without
    elif at_end >= _LONG_UNTAGGED_END:
        doubtful = without[-at_end:]
    elif [] in written:  # where that is how a file says "none", a missing list may well say "not yet"
        doubtful = [row for row in without if written[row] is None]
    else:
        doubtful = []
    origin.warn(
        doubtful,
        f"{len(without):,} of {len(written):,} texts have no spans, and will teach the model that they hold no "
        "entities. If nobody has annotated them, remove them (in Doccano, export only approved documents).",
    )


def _read_spans(text: Any, written: Any) -> list[Span]:
    if not isinstance(text, str):
        raise ValueError(f"character offsets need a text, not {quote(text)}. Check --text-column.")
    if not isinstance(written, list):
        raise ValueError(f"{quote(written)} is not a list of spans, as other rows have. Give each row a list.")
    text.encode()  # half a surrogate pair raises here, with a message that shows it
    return [read_span(span) for span in written]
