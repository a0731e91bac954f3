"""Entities as tools and language models write them, turned into tags.

Every form is read as spans that have a label, and offsets or their own text or both. The offsets are counted in the
way that fits the file best. A span whose offsets are missing, or disagree with its text, is looked for in the text.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, product
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.words import APOSTROPHES, LINE_BREAK
from ..files.messages import count, quote
from .base import Examples, NoLabelsError, Origin
from .patterns import CHARACTER_PATTERN, TOKEN_PATTERN, WordFinder

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
# These, Japanese and Chinese have no spaces, and Korean joins its particles to a name.
_UNSPACED = re.compile(f"[{_SOUTHEAST_ASIAN}\u3040-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]")
_DOUBLE_PREFIX = re.compile(r"^(?:B-([BI]-)|(I-)[BI]-)")
_IMPOSSIBLE = 4  # the misfit of a span that can't be, which equals that of one with both its ends inside words
_SAMPLED_TEXTS = 300
_CHANCE = 0.01  # a run of texts without spans that is less likely than this was never annotated
_MANY_WITHOUT_SPANS = 1 / 3  # in CoNLL-2003 a fifth of the sentences have no entity

Extent = tuple[int, int]


class Span(NamedTuple):
    """An entity as a file gives it: with its offsets, its own text, or both."""

    label: str
    extent: tuple[int, int] | None = None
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
    """A text with its words. `tokens` are the file's own, which its offsets may count."""

    def __init__(self, text: str | list[str], finder: WordFinder, tokens: Any = None) -> None:
        if isinstance(text, str):
            found = finder.spans(text)
            self.text, self.words = text, [word for word, _ in found]
            self.starts, self.ends = [start for _, (start, _) in found], [end for _, (_, end) in found]
        else:
            self.text, self.words, tokens = " ".join(text), text, text
            self.starts = list(accumulate((len(word) + 1 for word in text), initial=0))[:-1]
            self.ends = [start + len(word) for start, word in zip(self.starts, text, strict=True)]
        self._tokens = tokens if isinstance(tokens, list) and all(isinstance(each, str) for each in tokens) else None

    @cached_property
    def _token_extents(self) -> list[Extent]:
        extents, end = [], 0
        for token in self._tokens or self.text.split():
            start = self.text.find(token, end)
            if start < 0:
                return []
            end = start + len(token)
            extents.append((start, end))
        return extents

    def recount(self, spans: list[Span], counting: _Counting) -> list[Span]:
        """The spans with Python's offsets, if theirs are by this counting. One outside the text starts at -1."""
        if counting == _Counting():
            return spans
        counted: Sequence[int] = range(len(self.text) + 1)  # the offset that each character has by this counting
        if counting.by_token:
            counted = range(len(self._token_extents) + 1)
        elif "\n" in self.text or _ASTRAL.search(self.text):
            widths = [1] * len(self.text)
            for emoji in _ASTRAL.finditer(self.text):
                widths[emoji.start()] = counting.emoji
            if counting.line_break is not None:
                for line_break in re.finditer("\r?\n", self.text):
                    widths[line_break.start()] = 0  # the CR, if there is one
                    widths[line_break.end() - 1] = counting.line_break
            counted = list(accumulate(widths, initial=0))

        moved = []
        for span in spans:
            if span.extent is not None:
                start, end = span.extent[0], span.extent[1] + counting.inclusive
                if not 0 <= start < end <= counted[-1]:
                    start = -1
                elif counting.by_token:
                    start, end = self._token_extents[start][0], self._token_extents[end - 1][1]
                else:
                    start, end = bisect_right(counted, start) - 1, bisect_left(counted, end)
                span = span._replace(extent=(start, end))
            moved.append(span)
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
        starts, ends = (start, end - len(marked.lstrip())), (end, start + len(marked.rstrip()))
        return sum(not _holds(self.starts, each) for each in starts) + sum(not _holds(self.ends, each) for each in ends)

    def mentions(self, mention: str, *, within_words: bool = False) -> list[Extent]:
        """Each place where a string stands as whole words: in its own letter case, or else in any."""
        for flags in (re.NOFLAG, re.IGNORECASE):
            found = [match.span() for match in _mention_pattern(mention, flags).finditer(self.text)]
            whole = [(start, end) for start, end in found if self._is_border(start) and self._is_border(end)]
            if whole and not _UNSPACED.search(mention):  # "Ann" stands in "Ann-Marie" only if it does nowhere else
                return [each for each in whole if _holds(self.starts, each[0]) and _holds(self.ends, each[1])] or whole
            if whole or (found and within_words):
                return whole or found
        return []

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
    cut = []
    for row, text in enumerate(texts):
        try:
            "".join(text).encode()
        except UnicodeEncodeError as error:
            raise origin.error(row, half_character_message(error)) from error
        cut.append(_Text(text, finder, None if tokens is None else tokens[row]))
    are_words = any(isinstance(text, list) for text in texts)
    by_token = _BY_TOKEN[::-1] if prefers_inclusive else _BY_TOKEN
    counting = _find_counting(cut, all_spans, by_token, has_tokens=tokens is not None, are_words=are_words)

    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    kept, empty, moved = [], [], []
    left_out: dict[int, str] = {}
    repairs = SpanRepairs()
    for row, (text_of_row, written) in enumerate(zip(cut, all_spans, strict=True)):
        if not text_of_row.words:
            empty.append(row)
            continue
        spans = _recount(text_of_row, written, counting, origin, row)
        try:
            located = _locate(text_of_row, spans)
        except LookupError as error:
            left_out[row] = str(error)
            continue
        if any(span.text is not None and text_of_row.misfit(span) for span in spans):
            moved.append(row)
        columns["tokens"].append(text_of_row.words)
        columns["tags"].append(_tags(text_of_row, located, repairs, row))
        kept.append(row)

    # A pipeline without an aggregation strategy gives each token a span, with its tag as the label.
    labels = {span.label for spans in all_spans for span in spans}
    if all(label.startswith(("B-", "I-")) for label in labels) and any(label[0] == "I" for label in labels):
        columns["tags"] = [[_DOUBLE_PREFIX.sub(r"\1\2", tag) for tag in tags] for tags in columns["tags"]]

    if len(empty) == len(cut):
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    origin.warn(empty, f"skipped {count(len(empty), 'empty text')}.")
    leave_out(left_out, origin, are_all=not any(all_spans[row] for row in kept))
    origin.warn(
        moved, f"in {count(len(moved), 'example')}, offsets that missed their span's own text were moved to it."
    )
    repairs.warn(origin, " Fix the offsets, or cut the text another way with --token-pattern.")
    return Examples(columns, origin.select(kept), texts=None if are_words else [cut[row].text for row in kept])


def needs_characters(texts: Sequence[str | list[str]]) -> bool:
    """Whether these texts are mostly in a script such as Thai, of which the default pattern makes a phrase one word."""
    sample = "".join("".join(text)[:1000] for text in texts[:100])
    return 2 * len(re.findall(f"[{_SOUTHEAST_ASIAN}]", sample)) > len(sample)


def half_character_message(error: UnicodeEncodeError) -> str:
    return f"{quote(error.object[error.start])} is half of a character, cut from its other half. Delete it."


def leave_out(reasons: dict[int, str], origin: Origin, *, are_all: bool) -> None:
    """Warn of the rows whose entities can't be known, or refuse the file if they `are_all` that have any."""
    if not reasons:
        return
    row, reason = next(iter(reasons.items()))
    if are_all:
        message = f"{reason} No example with entities is left. Check --text-column and --label-column."
        raise NoLabelsError(f"{origin.source}, {origin.unit} {origin.numbers[row]}: {message}")
    origin.warn(
        list(reasons), f"left out {count(len(reasons), 'example')} whose entities are unknown. The first: {reason}"
    )


def _find_counting(
    texts: list[_Text], all_spans: Sequence[list[Span]], by_token: list[_Counting], *, has_tokens: bool, are_words: bool
) -> _Counting:
    """The counting under which the spans fit their texts best. Of equals, the more usual."""
    rows = [(text, spans) for text, spans in zip(texts, all_spans, strict=True) if spans]
    sample = rows[:: 1 + len(rows) // _SAMPLED_TEXTS]
    if len(sample) < len(rows):  # only these show how a line break counts, and they may be few
        sample += [row for row in rows if "\n" in row[0].text][:_SAMPLED_TEXTS]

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


def _recount(text: _Text, spans: list[Span], counting: _Counting, origin: Origin, row: int) -> list[Span]:
    """A text's spans with Python's offsets. A file may join the exports of tools that count an emoji differently."""
    readings = [text.recount(spans, counting)]
    if spans and _ASTRAL.search(text.text):
        readings.append(text.recount(spans, counting._replace(emoji=3 - counting.emoji)))
    best = min(readings, key=lambda reading: sum(map(text.misfit, reading)))
    for written, span in zip(spans, best, strict=True):
        if span.text is None and span.extent and not 0 <= span.extent[0] <= span.extent[1] <= len(text.text):
            raise origin.error(
                row,
                f"the span {list(written.extent or ())} is not within its text of "
                f"{count(len(text.text), 'character')}. Count characters from 0, and end after the span's last one.",
            )
    # Where a span's own text shows its offsets to be wrong, those that were written are the best hint.
    return [given if span.text and text.misfit(span) else span for given, span in zip(spans, best, strict=True)]


def _locate(text: _Text, spans: list[Span]) -> list[tuple[int, int, str, bool]]:
    """Each span's start, end and label, and whether the file gave its place. A LookupError says why one has none."""
    placed = [span for span in spans if span.extent and (span.text is None or not text.misfit(span))]
    located = [(*span.extent, span.label, True) for span in placed if span.extent]
    taken = {span.extent for span in placed}
    labels: dict[str, str] = {}
    for span in spans:
        if span.text is None or (span.extent and not text.misfit(span)):
            continue
        found = text.mentions(span.text, within_words=span.extent is not None)
        if not found:
            raise LookupError(f"{quote(span.text)} is not in its text.")
        if span.extent is not None:
            given = span.extent[0]
            found = [min(found, key=lambda extent: (extent in taken, abs(extent[0] - given)))]
            taken.add(found[0])
        elif labels.setdefault(span.text, span.label) != span.label:
            raise LookupError(f"{quote(span.text)} has two types, and no offsets to tell them apart.")
        located += [(start, end, span.label, span.extent is not None) for start, end in found]
    return located


def _tags(text: _Text, spans: Iterable[tuple[int, int, str, bool]], repairs: "SpanRepairs", row: int) -> list[str]:
    tags = ["O"] * len(text.words)
    tagged: list[Extent] = []
    for start, end, label, was_placed in sorted(
        set(spans), key=lambda span: (span[0] - span[1], span)
    ):  # longest first
        touched = range(bisect_right(text.ends, start), bisect_left(text.starts, end)) if start < end else range(0)
        inside = [place for place in touched if text.words[place] != LINE_BREAK]
        marked = quote(text.text[start:end])
        if not inside or not place_span(tags, inside[0], inside[-1] + 1, label):
            # A string may well recur within a longer one.
            if was_placed or not any(first <= start and end <= last for first, last in tagged):
                repairs.dropped.append((row, marked))
            continue
        tagged.append((start, end))
        if text.starts[inside[0]] < start or text.ends[inside[-1]] > end:
            whole = text.text[text.starts[inside[0]] : text.ends[inside[-1]]]
            repairs.widened.append((row, f"{marked} to {quote(whole)}"))
    return tags


def place_span(tags: list[str], first: int, stop: int, label: str) -> bool:
    """Tag the tokens from `first` to before `stop`, unless there are none or one is taken."""
    if first >= stop or any(tag != "O" for tag in tags[first:stop]):
        return False
    tags[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
    return True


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


def unlikely_runs(is_empty: Sequence[bool], *, anywhere: bool) -> set[int]:
    """The texts that nobody annotated, which Doccano exports just as it does those with nothing to mark.

    They show as a run of empty ones that is too long for chance: at the file's end, or else `anywhere`.
    """
    runs = [list(rows) for empty, rows in groupby(range(len(is_empty)), key=is_empty.__getitem__) if empty]
    annotated, others = is_empty.count(False), sum(is_empty)
    unopened: set[int] = set()
    for run in sorted(runs, key=len, reverse=True):
        is_last = run[-1] == len(is_empty) - 1
        share = (others - len(run) + 1) / (annotated + others - len(run) + 2)  # among the rest, by Laplace's rule
        places = 1 if is_last else 10 * annotated  # where it might have begun, and more, as texts come in groups
        if annotated and len(run) > 1 and (is_last or anywhere) and places * share ** len(run) < _CHANCE:
            unopened.update(run)
            others -= len(run)
    return unopened


def unopened_rows(is_empty: Sequence[bool], origin: Origin, *, anywhere: bool) -> set[int]:
    """`unlikely_runs` of texts without spans, with a warning about them and about many others."""
    unopened = unlikely_runs(is_empty, anywhere=anywhere)
    annotated, others = is_empty.count(False), sum(is_empty) - len(unopened)
    origin.warn(
        sorted(unopened),
        f"left out {count(len(unopened), 'text')} in a long run without spans, as nobody seems to have annotated them. "
        "If they do hold no entities, shuffle the file.",
    )
    if others > max(2, _MANY_WITHOUT_SPANS * (annotated + others)):
        origin.warn(
            [row for row, empty in enumerate(is_empty) if empty and row not in unopened],
            f"{others:,} of {annotated + others:,} texts have no spans, and will teach the model that they hold no "
            "entities. If nobody has annotated them, remove them (in Doccano, export only approved documents).",
        )
    return unopened
