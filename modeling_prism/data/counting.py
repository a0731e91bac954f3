"""Tools count a text's characters in different ways. The way that puts a file's spans on its words is the right one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..files.messages import count, quote
from .base import Origin

Word = tuple[str, tuple[int, int]]
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Span(NamedTuple):
    """`excerpt` is the span's text, where the file repeats it."""

    start: int
    end: int
    label: str
    excerpt: str | None = None


class Counting(NamedTuple):
    """What a line break counts as (None: the characters that it has), and an emoji (2 in JavaScript)."""

    line_break: int | None
    emoji: int


# Python's own comes first, and wins a tie. A line break counts as 2 in a text that has since lost its CRs.
_COUNTINGS = [Counting(line_break, emoji) for line_break in (None, 1, 2) for emoji in (1, 2)]


class _Reading(NamedTuple):
    """One text's spans under one counting: how many can't be, and how many of their borders are not those of words."""

    impossible: int
    inside_words: int
    beside_words: int
    spans: list[Span]

    @property
    def faults(self) -> tuple[int, int, int]:
        """The gravest first."""
        return self.impossible, self.inside_words, self.beside_words

    @property
    def is_sound(self) -> bool:
        return not self.impossible and not self.inside_words


def recount(
    texts: list[str], all_spans: list[list[Span]], split: Callable[[str], list[Word]], origin: Origin
) -> list[list[Span]]:
    """The spans with Python's offsets."""
    readings = {}
    for row, (text, spans) in enumerate(zip(texts, all_spans, strict=True)):
        if spans and ("\n" in text or _ASTRAL.search(text)):
            readings[row] = _readings(text, spans, split(text))

    def total_faults(counting: Counting) -> list[int]:
        faults = (by_counting[counting].faults for by_counting in readings.values())
        return [sum(column) for column in zip(*faults, strict=True)]

    usual = min(_COUNTINGS, key=total_faults)
    # A file may mix the exports of several tools, so a text can differ where the usual counting fails it.
    alike = [usual, *(counting for counting in _COUNTINGS if counting.line_break == usual.line_break)]
    recounted = list(all_spans)
    for row, by_counting in readings.items():
        sound = [counting for counting in alike if by_counting[counting].is_sound]
        possible = [counting for counting in (usual, *_COUNTINGS) if not by_counting[counting].impossible]
        if possible:
            recounted[row] = by_counting[(sound or possible)[0]].spans

    for row, (text, spans) in enumerate(zip(texts, recounted, strict=True)):
        for span in spans:
            problem = _impossibility(text, span)
            if problem:
                raise origin.error(row, problem)
    return recounted


def _readings(text: str, spans: list[Span], words: Sequence[Word]) -> dict[Counting, _Reading]:
    starts = {start for _, (start, _) in words}
    ends = {end for _, (_, end) in words}
    readings = {}
    for counting in _COUNTINGS:
        moved = _moved(text, spans, counting)
        possible = [span for span in moved if not _impossibility(text, span)]
        inside_words = beside_words = 0
        for start, end, _, _ in possible:
            marked = text[start:end]
            beside_words += (start not in starts) + (end not in ends)
            # Annotators often select a space too.
            inside_words += (end - len(marked.lstrip()) not in starts) + (start + len(marked.rstrip()) not in ends)
        readings[counting] = _Reading(len(moved) - len(possible), inside_words, beside_words, moved)
    return readings


def _moved(text: str, spans: list[Span], counting: Counting) -> list[Span]:
    """The spans with Python's offsets, if theirs are by this counting."""
    widths = [1] * len(text)
    for emoji in _ASTRAL.finditer(text):
        widths[emoji.start()] = counting.emoji
    if counting.line_break is not None:
        for line_break in re.finditer("\r?\n", text):
            widths[line_break.start()] = 0  # the CR, if there is one
            widths[line_break.end() - 1] = counting.line_break
    counted = list(accumulate(widths, initial=0))  # the offset that each character has by this counting
    moved = []
    for span in spans:
        if 0 <= span.start <= span.end <= counted[-1]:
            end = bisect_left(counted, span.end)
            moved.append(span._replace(start=min(end, bisect_right(counted, span.start) - 1), end=end))
        else:
            moved.append(span._replace(start=-1))
    return moved


def _impossibility(text: str, span: Span) -> str | None:
    """Why this can't be a span of this text."""
    found = text[span.start : span.end]
    if span.excerpt is not None and found != span.excerpt:
        written = span.excerpt.replace("\\r", "\r").replace("\\n", "\n")  # as Label Studio has them
        if found.split() != written.split():
            return (
                f"the span {quote(span.excerpt)} has the offsets of {quote(found)}. "
                "Export the data again, without changing its texts."
            )
    if not 0 <= span.start <= span.end <= len(text):
        return (
            f"the span from {span.start} to {span.end} is not within its text of {count(len(text), 'character')}. "
            "Count characters from 0, and end after the span's last one."
        )
    return None
