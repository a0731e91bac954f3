"""Spans given by character offsets, as annotation tools export them, turned into tags."""

from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.words import LINE_BREAK, TOKEN_PATTERN, word_splitter
from .examples import Examples, Origin, count, quote

_KEYS = (
    ("start", "start_offset", "startOffset", "start_char", "begin"),
    ("end", "end_offset", "endOffset", "end_char"),
    ("label", "labels", "type", "tag", "entity", "entity_group"),
)


class _Span(NamedTuple):
    start: int
    end: int
    label: str


def tag_by_offsets(texts: list[Any], all_spans: list[Any], origin: Origin, token_pattern: str | None) -> Examples:
    """Cut each text as the tokenizer will, and tag every token that a span touches."""
    splitter = word_splitter(token_pattern or TOKEN_PATTERN)
    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    kept: list[int] = []
    empty: list[int] = []
    widened: list[tuple[int, str]] = []
    dropped: list[tuple[int, str]] = []
    for row, (text, written) in enumerate(zip(texts, all_spans, strict=True)):
        try:
            text = "" if text is None else text
            spans = _spans(text, written or [])
            words = splitter.pre_tokenize_str(text)
        except ValueError as error:
            raise origin.error(row, str(error)) from error
        if not words:
            empty.append(row)
            continue
        starts, ends = [start for _, (start, _) in words], [end for _, (_, end) in words]
        if not text.isascii() and max(text) > "\uffff" and not _on_borders(spans, starts, ends):
            shifted = {_Span(*_from_utf16(text, start, end), label) for start, end, label in spans}
            if _on_borders(shifted, starts, ends) or any(span.end > len(text) for span in spans):
                spans = shifted
        tags = ["O"] * len(words)
        for start, end, label in sorted(spans, key=lambda span: (span.start - span.end, span)):
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            inside = [place for place in range(first, stop) if words[place][0] != LINE_BREAK]
            first, stop = (inside[0], inside[-1] + 1) if inside else (first, first)
            if first >= stop or any(tags[place] != "O" for place in range(first, stop)):
                dropped.append((row, quote(text[start:end])))
                continue
            if starts[first] < start or ends[stop - 1] > end:
                widened.append((row, f"{quote(text[start:end])} to {quote(text[starts[first] : ends[stop - 1]])}"))
            tags[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
        columns["tokens"].append([word for word, _ in words])
        columns["tags"].append(tags)
        kept.append(row)

    if not kept:
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    origin.warn(empty, f"skipped {count(len(empty), 'empty text')}.")
    if widened:
        origin.warn(
            list(dict(widened)),
            f"widened {count(len(widened), 'span')} that didn't fall on token borders, such as {widened[0][1]}. "
            "Mend the offsets, or cut the text another way with --token-pattern.",
        )
    if dropped:
        origin.warn(
            list(dict(dropped)),
            f"left out {count(len(dropped), 'span')} overlapping a longer one or holding no token, such as "
            f"{dropped[0][1]}. A token can have only one tag.",
        )
    return Examples(columns, origin.select(kept))


def _on_borders(spans: set[_Span], starts: list[int], ends: list[int]) -> bool:
    return {span.start for span in spans} <= set(starts) and {span.end for span in spans} <= set(ends)


def _from_utf16(text: str, start: int, end: int) -> tuple[int, int]:
    """The characters behind the offsets of a tool written in JavaScript, which counts an emoji as two."""
    units = text.encode("utf-16-le")
    return len(units[: 2 * start].decode("utf-16-le", "ignore")), len(units[: 2 * end].decode("utf-16-le", "ignore"))


def _spans(text: Any, written: Any) -> set[_Span]:
    if not isinstance(text, str):
        raise ValueError(f"character offsets need a text, not {quote(text)}. Check --text-column.")
    if not isinstance(written, list):
        raise ValueError(f"{quote(written)} is not a list of spans, as other rows have. Give each row a list.")
    text.encode()  # half a surrogate pair raises here, with a message that shows it
    return {_span(text, span) for span in written}


def _span(text: str, written: Any) -> _Span:
    fields, excerpt = written, None
    if isinstance(written, dict):
        fields = [next((written[key] for key in keys if written.get(key) is not None), None) for keys in _KEYS]
        excerpt = written.get("text")
    match fields:
        case [int(start), int(end), str(label) | int(label) | [str(label)], *_] if str(label).strip():
            pass
        case [int(), int(), [_, _, *_], *_]:
            raise ValueError(f"the span {quote(written)} has several labels, which is not supported. Keep one.")
        case _:
            raise ValueError(f"{quote(written)} is not a span. Give each a start, an end and a label.")

    if isinstance(excerpt, str) and not _same_words(text[start:end], excerpt):
        start, end = _from_utf16(text, start, end)
        if not _same_words(text[start:end], excerpt):
            raise ValueError(
                f"the span {quote(excerpt)} has the offsets of {quote(text[start:end])}. "
                "Export the data again, without changing its texts."
            )
    if not 0 <= start <= end or (end > len(text) and 2 * end > len(text.encode("utf-16-le"))):
        raise ValueError(
            f"the span from {start} to {end} is not within its text of {count(len(text), 'character')}. "
            "Count characters from 0, and end after the span's last one."
        )
    return _Span(start, end if end > start else 0, str(label).strip())


def _same_words(found: str, excerpt: str) -> bool:
    return found == excerpt or found.split() == excerpt.replace("\\n", "\n").split()
