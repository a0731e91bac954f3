"""Turning spans into tags.

A file's offsets are counted in the way that fits it best. A span whose offsets are missing, or disagree with its own
text, is looked for in the text.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, product, repeat
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.words import APOSTROPHES, LINE_BREAK
from ..files.messages import count, quote
from .base import Examples, NoLabelsError, Origin
from .cells import first_filled
from .patterns import CHARACTER_PATTERN, SOUTHEAST_ASIAN, TOKEN_PATTERN, WordFinder, needs_characters

_EMOJI = "[\U00010000-\U0010ffff]"
_LINE_BREAK_OR_EMOJI = re.compile(f"\r?\n|(?P<emoji>{_EMOJI})")
# Southeast Asian scripts, Japanese and Chinese have no spaces, and Korean joins its particles to a name.
_UNSPACED = re.compile(f"[{SOUTHEAST_ASIAN}\u3040-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]")
_DOUBLE_PREFIX = re.compile(r"^(?:B-([BI]-)|(I-)[BI]-)")
_IMPOSSIBLE = 4  # the misfit of a span that can't be, which equals that of one with both its ends inside words
_SAMPLED_TEXTS = 300
_REPAIRS = {
    "moved": "moved {} whose offsets missed their own text, such as {}.",
    "widened": "widened {} that didn't fall on token borders, such as {}. Fix the offsets, or set --token-pattern.",
    "dropped": "left out {} overlapping a longer one or holding no token, such as {}. A token can have only one tag.",
}

Extent = tuple[int, int]


class Span(NamedTuple):
    """An entity as a file gives it: with its offsets, its own text, or both."""

    label: str
    extent: Extent | None = None
    text: str | None = None


class _Counting(NamedTuple):
    """How a file counts its offsets.

    Args:
        inclusive: whether the end is the span's last character or token, and not the one after.
        line_break: what one counts as. None for the characters that it has, and 2 in a text that has lost its CRs.
        emoji: what one counts as, which is 2 in JavaScript.
    """

    inclusive: bool = False
    line_break: int | None = None
    emoji: int = 1
    by_token: bool = False


_BY_CHARACTER = [_Counting(*each) for each in product((False, True), (None, 1, 2), (1, 2))]  # Python's own is first
_BY_TOKEN = [_Counting(inclusive, by_token=True) for inclusive in (False, True)]


class _Text:
    """A text with its words. `tokens` are the file's own, which its offsets may count.

    Tagging it notes the spans that had to be `moved`, `widened` or `dropped`.
    """

    def __init__(self, text: str | list[str], tokens: Any, finder: WordFinder) -> None:
        self.text = text if isinstance(text, str) else " ".join(text)
        self.text.encode()  # which refuses half of a character
        if isinstance(text, str):
            self.words = finder.words(text)
            self.starts = finder.starts(text, self.words)
        else:
            self.words = tokens = text
            self.starts = list(accumulate((len(word) + 1 for word in text[:-1]), initial=0))
        self.ends = [start + len(word) for start, word in zip(self.starts, self.words, strict=False)]
        self._tokens = tokens if isinstance(tokens, list) and all(isinstance(each, str) for each in tokens) else None
        self.moved: list[str] = []
        self.widened: list[str] = []
        self.dropped: list[str] = []

    def _units(self, counting: _Counting) -> tuple[list[int], list[int]]:
        """Where each token or character that the offsets count starts, and where it ends."""
        if counting.by_token:
            starts, ends = [], [0]
            for token in self._tokens or self.text.split():
                starts.append(self.text.find(token, ends[-1]))
                ends.append(starts[-1] + len(token))
            return ([], []) if -1 in starts else (starts, ends[1:])
        borders = list(range(len(self.text) + 1))
        for match in reversed(list(_LINE_BREAK_OR_EMOJI.finditer(self.text))):
            start, end = match.span()
            width = counting.emoji if match["emoji"] else counting.line_break or end - start
            borders[start:end] = [start] * width
        return borders[:-1], borders[1:]

    def recount(self, spans: list[Span], counting: _Counting) -> list[Span]:
        """The spans with Python's offsets, if theirs are by this counting. One outside the text starts at -1."""
        if counting == _Counting():
            return spans
        starts, ends = self._units(counting)
        moved = []
        for label, extent, own in spans:
            if extent is not None:
                first, last = extent[0], extent[1] - (not counting.inclusive)
                extent = (starts[first], ends[last]) if 0 <= first <= last < len(starts) else (-1, 0)
            moved.append(Span(label, extent, own))
        return moved

    def misfit(self, span: Span) -> int:
        """How badly a span's offsets fit: 0 if they give its own text, or else lie on the borders of words."""
        if span.extent is None:
            return 0
        start, end = span.extent
        if not 0 <= start < end <= len(self.text):
            return _IMPOSSIBLE
        marked = self.text[start:end]
        if span.text is not None:
            unescaped = span.text.replace("\\r", "\r").replace("\\n", "\n")  # as Label Studio writes line breaks
            return 0 if marked.split() in (span.text.split(), unescaped.split()) else _IMPOSSIBLE
        # Annotators often select a space too, which is half as bad as an end inside a word.
        fits = (
            _holds(self.starts, start),
            _holds(self.starts, end - len(marked.lstrip())),
            _holds(self.ends, end),
            _holds(self.ends, start + len(marked.rstrip())),
        )
        return fits.count(False)

    def tags(self, spans: list[Span]) -> list[str]:
        """Tag each word that a span touches, the longest span first. A LookupError says why one has no place."""
        tags = ["O"] * len(self.words)
        located = self._locate(spans)
        for start, end, label in sorted(located, key=lambda span: (span[0] - span[1], span)):
            marked = quote(self.text[start:end])
            touched = range(bisect_right(self.ends, start), bisect_left(self.starts, end))
            inside = [place for place in touched if self.words[place] != LINE_BREAK]
            if not inside or start == end:
                self.dropped.append(marked)
                continue
            first, last = inside[0], inside[-1]
            present = set(tags[first : last + 1])
            if present == {"O"}:
                tags[first] = f"B-{label}"
                tags[first + 1 : last + 1] = [f"I-{label}"] * (last - first)
                left, right = self.starts[first], self.ends[last]
                if left < start or right > end:
                    self.widened.append(f"{marked} to {quote(self.text[left:right])}")
            elif "O" in present or located[start, end, label]:  # a string may well recur within a longer one
                self.dropped.append(marked)
        return tags

    def _locate(self, spans: list[Span]) -> dict[tuple[int, int, str], bool]:
        """Each span's start, end and label, and whether the file gave it offsets."""
        located = {}
        taken = {span.extent for span in spans if not self.misfit(span)}
        labels: dict[str, str] = {}
        for span in spans:
            label, extent, own = span
            if extent is None:
                if labels.setdefault(str(own), label) != label:
                    raise LookupError(f"{quote(own)} has two types, and no offsets to tell them apart.")
                for found in self._mentions(str(own), within_words=False):
                    located[*found, label] = False
                continue
            if own is not None and self.misfit(span):
                mentions = self._mentions(own, within_words=True)
                *_, extent = min((each in taken, abs(each[0] - extent[0]), each) for each in mentions)
                taken.add(extent)
                self.moved.append(quote(own))
            located[*extent, label] = True
        return located

    def _mentions(self, mention: str, *, within_words: bool) -> list[Extent]:
        """Each place where a string stands as whole words: in its own letter case, or else in any."""
        for flags in (re.NOFLAG, re.IGNORECASE):
            found = [match.span() for match in _mention_pattern(mention, flags).finditer(self.text)]
            whole = [extent for extent in found if all(map(self._is_border, extent))]
            if not _UNSPACED.search(mention):  # "Ann" stands in "Ann-Marie" only if it does nowhere else
                whole = [extent for extent in whole if not self.misfit(Span("", extent))] or whole
            if whole or (found and within_words):
                return whole or found
        raise LookupError(f"{quote(mention)} is not in its text.")

    def _is_border(self, offset: int) -> bool:
        around = self.text[max(0, offset - 1) : offset + 1]
        are_letters = len(around) == 2 and all(unicodedata.category(each)[0] in "LMN" for each in around)
        return not are_letters or bool(_UNSPACED.search(around)) or _holds(self.starts, offset)


def _holds(ordered: list[int], offset: int) -> bool:
    place = bisect_left(ordered, offset)
    return place < len(ordered) and ordered[place] == offset


@lru_cache(maxsize=4096)
def _mention_pattern(mention: str, flags: re.RegexFlag) -> re.Pattern[str]:
    """Matches a string however it is spaced, and whichever accents and apostrophes it is written with."""
    forms = []
    for form in dict.fromkeys([mention, unicodedata.normalize("NFC", mention), unicodedata.normalize("NFD", mention)]):
        pieces = re.findall(r"\w+|\S", form)
        forms.append(r"\s*".join(f"[{APOSTROPHES}]" if each in APOSTROPHES else re.escape(each) for each in pieces))
    return re.compile("|".join(forms), flags)


def tag_spans(
    texts: Sequence[str | list[str]],
    all_spans: Sequence[list[Span]],
    origin: Origin,
    token_pattern: str | None,
    *,
    tokens: Sequence[Any] | None = None,
    prefers_inclusive: bool = False,
) -> Examples:
    """Cut each text as the tokenizer will, and tag every word that a span touches.

    Args:
        texts: strings, or lists of words, which stay as they are.
        tokens: the file's own tokens of each text, which its offsets may count.
        prefers_inclusive: whether a span of tokens ends with its last one, where the file fits both readings.
    """
    finder = WordFinder(token_pattern or (CHARACTER_PATTERN if needs_characters(texts) else TOKEN_PATTERN))
    cut: list[_Text] = origin.map(_Text, texts, tokens or repeat(None), repeat(finder))
    if not any(text.words for text in cut):
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    are_words = any(isinstance(text, list) for text in texts)
    by_token = _BY_TOKEN[::-1] if prefers_inclusive else _BY_TOKEN
    counting = _find_counting(cut, all_spans, by_token, has_tokens=tokens is not None, are_words=are_words)

    tags: dict[int, list[str]] = {}
    left_out: dict[int, str] = {}
    for row, spans in enumerate(origin.map(_recount, cut, all_spans, repeat(counting))):
        try:
            if cut[row].words:
                tags[row] = cut[row].tags(spans)
        except LookupError as error:
            left_out[row] = str(error)
    empty = [row for row, text in enumerate(cut) if not text.words]
    origin.warn(empty, "skipped {}.", "empty text")
    leave_out(left_out, origin, are_all=not any(all_spans[row] for row in tags))
    kept = [cut[row] for row in tags]
    origin = origin.select(list(tags))
    for repair, message in _REPAIRS.items():
        rows = [row for row, text in enumerate(kept) if getattr(text, repair)]
        shown = [span for row in rows for span in getattr(kept[row], repair)]
        origin.warn(rows, message.format(count(len(shown), "span"), first_filled(shown)))

    columns = {"tokens": [text.words for text in kept], "tags": list(tags.values())}
    # A pipeline without an aggregation strategy gives each token a span, with its tag as the label.
    if {span.label[:2] for spans in all_spans for span in spans} <= {"B-", "I-"}:
        columns["tags"] = [[_DOUBLE_PREFIX.sub(r"\1\2", tag) for tag in each] for each in columns["tags"]]
    return Examples(columns, origin, texts=None if are_words else [text.text for text in kept])


def leave_out(reasons: dict[int, str], origin: Origin, *, are_all: bool) -> None:
    """Warn of the rows whose entities can't be known, or refuse the file if they `are_all` that have any."""
    if not reasons:
        return
    row, reason = next(iter(reasons.items()))
    if are_all:
        message = f"{reason} No example with entities is left. Check --text-column and --label-column."
        raise origin.error(row, message, NoLabelsError)
    origin.warn(list(reasons), f"left out {{}} whose entities are unknown. The first: {reason}", "example")


def _find_counting(
    texts: list[_Text], all_spans: Sequence[list[Span]], by_token: list[_Counting], *, has_tokens: bool, are_words: bool
) -> _Counting:
    """The counting under which the spans fit their texts best. Of equals, the more usual."""
    rows = [(text, spans) for text, spans in zip(texts, all_spans, strict=True) if spans]
    sample = rows[:: 1 + len(rows) // _SAMPLED_TEXTS]
    if len(sample) < len(rows):  # the texts that show how these count may be few
        for sign in ("\n", _EMOJI):
            sample += [row for row in rows if re.search(sign, row[0].text)][:_SAMPLED_TEXTS]

    def misfit(counting: _Counting) -> int:
        return sum(text.misfit(span) for text, spans in sample for span in text.recount(spans, counting))

    candidates = by_token + _BY_CHARACTER if are_words else _BY_CHARACTER
    if misfit(candidates[0]) == 0:
        return candidates[0]
    best = min(candidates, key=misfit)
    # Any numbers below a text's length in words fit as tokens, so they are taken so only where characters fail.
    number = sum(len(spans) for _, spans in sample)
    if not are_words and (has_tokens or (number > 3 and misfit(best) > number)):
        return min([best, *by_token], key=misfit)
    return best


def _recount(text: _Text, spans: list[Span], counting: _Counting) -> list[Span]:
    """A text's spans with Python's offsets, which must lie within it unless the span has its own text."""
    result = []
    for written, span in zip(spans, text.recount(spans, counting), strict=True):
        start, end = span.extent or (0, 0)
        if text.words and span.text is None and not 0 <= start <= end <= len(text.text):
            raise ValueError(
                f"the span {written.extent} is not within its text of {count(len(text.text), 'character')}. "
                "Count characters from 0, and end after the span's last one."
            )
        # Where a span's own text shows its offsets to be wrong, those that were written are the best hint.
        result.append(written if span.text and text.misfit(span) else span)
    return result
