"""`--unlabeled-file`: an even sample of its lines, within a budget of words, read as a stream."""

import heapq
import os
import re
import textwrap
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from statistics import fmean
from typing import NamedTuple

from datasets import Dataset

from ...core.errors import InputError
from ...core.task_kinds import kind_for
from ...core.words import LINE_BREAK, plain_spelling
from ...data.base import Kind
from ...data.language import RECUT_SHARE, UNSPACED_LETTER
from ...data.patterns import WordFinder
from ...data.splits import example_keys
from ...files.hub import local_path
from ...files.streams import open_stream
from ...files.text import decoded, lines
from .pieces import Text

SLOW_BUDGET, FAST_BUDGET = 300_000, 1_000_000  # words: a quarter of an hour of one core, for either kind of teacher
# In characters. A longer line is cut into sentences for a tagger, and a longer sentence at a space.
_LONGEST_LINE, _LONGEST_SENTENCE = 700, 2000
_SENTENCE_END = re.compile(r"(?<=[^\s.]{4}[.!?])\s+|(?<=[。！？])")  # not after Mr. or U.S.
_HEAD_LINES = 1000
# In characters. Chinese and Japanese words have under two on average, and the runs between ordinary spaces far more.
_MEAN_WORD_LIMIT, _LONGEST_WORD = 3, 12


class RawFile(NamedTuple):
    """`limit` is the budget that the user gave, as in raw.txt,limit=1000000."""

    source: str
    encoding: str | None
    limit: int | None = None

    @classmethod
    def from_spec(cls, spec: str | os.PathLike[str], encoding: str | None) -> "RawFile":
        source, limit = os.fspath(spec), None
        if ",limit=" in source and not local_path(source).exists():
            source, _, number = source.rpartition(",limit=")
            if not re.fullmatch(r"[1-9](_?[0-9]){0,18}", number):
                raise InputError(f"The limit of {source} must be a number of words above 0, not {number!r}.")
            limit = int(number)
        if local_path(source).is_dir():
            raise InputError(f"{source} is a folder. Give a file, with one text a line.")
        if not local_path(source).exists():
            raise InputError(f"{source} doesn't exist. Check the path.")
        return cls(source, encoding, limit)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        try:
            with open_stream(local_path(self.source), self.source, None) as stream:
                for number, line in enumerate(lines(decoded(stream, self.encoding)), 1):
                    if line.startswith(('{"', '[{"')) and line.rstrip().endswith(("}", "]")):
                        raise InputError(
                            f"{self.source}, line {number}: this is JSON. Give plain text, one text a line."
                        )
                    if line and not line.isspace():
                        yield number, line
        except OSError as error:
            raise InputError(f"{self.source} can't be read ({error}). Check the path and its permissions.") from error

    def holds_pairs(self) -> bool:
        head = [line for _, line in islice(self.lines(), _HEAD_LINES)]
        return 2 * sum(line.count("\t") == 1 for line in head) > len(head)


class RawText(NamedTuple):
    """
    Attributes:
        texts: distinct, in the file's order.
        words: in all of `texts`.
        budget: the most words that there could have been.
        is_sample: whether the file holds more than the budget.
        repeats: the lines left out because the labelled data has them.
        in_words: whether the file's own Chinese or Japanese words were kept.
    """

    texts: list[Text]
    words: int
    budget: int
    is_sample: bool
    repeats: int
    in_words: bool = False


def read_raw_text(
    file: RawFile,
    *,
    kind: Kind,
    token_pattern: str,
    documents: bool,
    labelled: Iterable[Dataset],
    budget: int,
    keep_words: bool = False,
) -> RawText:
    """Keep the texts with the lowest hashes. That sample is even, the same in every run, and grows with the budget.

    Args:
        keep_words: keep a segmented file's Chinese or Japanese words whole. Some lines are still cut into characters,
            so that the tagger learns both.
    """
    finder = WordFinder(token_pattern)
    per_word = kind_for(kind).per_word
    known = _known_keys(labelled, per_word)
    kept: dict[Text, int] = {}  # each text's place in the file
    highest_first: list[tuple[int, int, Text]] = []  # a heap of each one's negated hash, its words and itself
    words = repeats = 0
    too_high = None  # the lowest hash that has been dropped

    passages = _passages(file, pairs=kind == "pair", in_sentences=per_word and not documents, known=known)
    head = list(islice(passages, _HEAD_LINES)) if keep_words else []  # a pipe can be read only once
    in_words = _is_segmented(head)
    for place, passage in enumerate(chain(head, passages)):
        rank = zlib.crc32(passage.encode())
        if too_high is not None and rank >= too_high:
            continue
        is_recut = rank % 100 < 100 * RECUT_SHARE
        found = list(_words_as_spaced(passage, finder)) if in_words and not is_recut else finder.words(passage)
        text = tuple(found) if per_word else _parts(passage, kind)
        if _key(text, per_word) in known:
            repeats += 1
        elif found and text not in kept:
            kept[text] = place
            heapq.heappush(highest_first, (-rank, len(found), text))
            words += len(found)
        while words > budget and len(kept) > 1:
            negated_rank, size, dropped = heapq.heappop(highest_first)
            del kept[dropped]
            words -= size
            too_high = -negated_rank
    if not kept:
        raise InputError(f"{file.source} holds no text that the labelled data lacks. Give other text, one text a line.")
    return RawText(list(kept), words, budget, too_high is not None, repeats, in_words)


def _passages(file: RawFile, *, pairs: bool, in_sentences: bool, known: set[Text]) -> Iterator[str]:
    for number, line in file.lines():
        if pairs and line.count("\t") != 1:
            raise InputError(f"{file.source}, line {number}: the task has pairs. Separate the two texts with one tab.")
        # A labelled example stays whole, or its sentences would pass for new text.
        if not in_sentences or len(line) <= _LONGEST_LINE or _key((line,), per_word=True) in known:
            yield line
            continue
        for sentence in _SENTENCE_END.split(line):
            if len(sentence) <= _LONGEST_SENTENCE:
                yield sentence
            else:
                yield from textwrap.wrap(sentence, _LONGEST_SENTENCE)


def _is_segmented(passages: list[str]) -> bool:
    """Whether they are Chinese or Japanese with spaces between the words."""
    stretches = (stretch for passage in passages for stretch in passage.split())
    lengths = [len(stretch) for stretch in stretches if UNSPACED_LETTER.search(stretch)]
    return bool(lengths) and 1 < fmean(lengths) < _MEAN_WORD_LIMIT


def _words_as_spaced(line: str, finder: WordFinder) -> Iterator[str]:
    """The finder's words, with the characters of each Chinese or Japanese word joined again, but no punctuation."""
    for stretch in line.split():
        parts = finder.words(stretch)
        if len(stretch) > _LONGEST_WORD or not UNSPACED_LETTER.search(stretch):
            yield from parts
            continue
        for is_word, run in groupby(parts, key=str.isalnum):
            words = list(run)
            yield from ["".join(words)] if is_word else words


def _parts(line: str, kind: Kind) -> Text:
    return tuple(line.split("\t")) if kind == "pair" else (line,)


def _key(text: Text, per_word: bool) -> Text:
    """The same however the text is spaced or cut into words."""
    parts = ["".join(text)] if per_word else text
    return tuple(plain_spelling("".join(part.split())) for part in parts)


def _known_keys(labelled: Iterable[Dataset], per_word: bool) -> set[Text]:
    examples = [text for dataset in labelled for text in example_keys(dataset)]
    if per_word:  # and each sentence of a document
        examples += [(line,) for text in examples for line in "".join(text).split(LINE_BREAK)]
    return {_key(text, per_word) for text in examples}
