"""`--unlabeled-file`: an even sample of its texts, read once as a stream, without those that the run is scored on."""

import heapq
import os
import re
import textwrap
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby, islice, pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from datasets import Dataset

from ..core.errors import InputError
from ..core.words import LINE_BREAK
from ..data.base import Kind
from ..data.language import RECUT_SHARE, UNSPACED_LETTER, segmented_words
from ..data.patterns import WordFinder
from ..data.reading import labelled_format
from ..data.splits import example_keys
from ..files.messages import count, quote, say
from ..files.streams import local_path, read_lines
from .encoder import Text

_HEAD_LINES = 1000
# In characters. A longer line is cut into sentences for a tagger, and a longer sentence at a space.
_LONGEST_LINE, _LONGEST_SENTENCE = 700, 2000
_SENTENCE_END = re.compile(r"(?<=[^\s.]{4}[.!?])\s+|(?<=[。！？])")  # not after Mr. or U.S.
# In characters. Chinese and Japanese words have under two on average, and the runs between ordinary spaces far more.
_MEAN_WORD_LIMIT, _LONGEST_WORD = 3, 12


class RawFile:
    """A file or a pipe of one text a line. It can be read only once.

    Attributes:
        limit: the budget of words that the user gave, as in raw.txt,limit=1000000.
        format: its name, if the file is a table or has labels.
        head: its first lines that are not blank.
        lines: all those, with their numbers.
    """

    def __init__(self, spec: str | os.PathLike[str], encoding: str | None) -> None:
        self.source, self.limit = os.fspath(spec), None
        if ",limit=" in self.source and not local_path(self.source).exists():
            self.source, _, number = self.source.rpartition(",limit=")
            if not re.fullmatch(r"[1-9](_?[0-9]){0,18}", number):
                raise InputError(f"The limit of {self.source} must be a number of words above 0, not {number!r}.")
            self.limit = int(number)

        lines = read_lines(self.source, encoding)
        first = list(islice(lines, _HEAD_LINES))
        self.format = labelled_format(first)
        if ".csv" in Path(self.source.lower()).suffixes and re.search('[,;"]', "".join(first)):
            self.format = "CSV"  # even if it has no header, or one column
        self.head = [line for line in first if line.strip()]
        self.lines = ((number, line) for number, line in enumerate(chain(first, lines), 1) if line.strip())

    @property
    def has_pairs(self) -> bool:
        return 2 * sum(line.count("\t") == 1 for line in self.head) > len(self.head)


class RawText(NamedTuple):
    """Distinct `texts`, in the file's order, that have so many `words`. A sample is of a file that has more."""

    texts: list[Text]
    words: int
    is_sample: bool


def read_raw_text(
    file: RawFile, labelled: Mapping[str, Dataset], *, kind: Kind, token_pattern: str, documents: bool, budget: int
) -> RawText:
    """Keep the texts with the lowest hashes. That sample is even, the same in every run, and grows with the budget."""
    are_known_pairs = kind == "pair" and labelled and file.has_pairs  # whose first texts may repeat, as labels do
    if file.format and not (file.format == "TSV" and are_known_pairs):
        raise InputError(
            f"{file.source} is {file.format}, and --unlabeled-file takes plain text. Give its texts alone, one a line."
        )
    finder, known = WordFinder(token_pattern), LabelledTexts(labelled)
    keeps_words = kind == "tagging" and "train" in labelled and _both_are_segmented(file.head, labelled["train"])
    if keeps_words:
        say(f"{file.source} is cut into words, as the training data is, so most of its lines keep those words.")

    kept: dict[Text, None] = {}
    highest_first: list[tuple[int, int, Text]] = []  # a heap of each text's negated hash, its words and itself
    words = left_out = 0
    too_high = float("inf")  # the lowest hash that has been dropped
    for number, line in file.lines:
        if kind == "pair" and line.count("\t") != 1:
            raise InputError(f"{file.source}, line {number}: the task has pairs. Separate the two texts with one tab.")
        parts = _sentences(line) if kind == "tagging" and not documents else [line]
        ranks = [zlib.crc32(part.encode()) for part in parts]
        if min(ranks) >= too_high:
            continue
        for part, rank, is_known in zip(parts, ranks, known.overlap(parts), strict=True):
            # Some segmented lines are still cut into characters, so that the tagger learns both.
            is_recut = rank % 100 < 100 * RECUT_SHARE
            found = list(_spaced_words(part, finder)) if keeps_words and not is_recut else finder.words(part)
            text = tuple(found if kind == "tagging" else part.split("\t") if kind == "pair" else [part])
            left_out += is_known
            if is_known or not found or text in kept or rank >= too_high:
                continue
            kept[text] = None
            heapq.heappush(highest_first, (-rank, len(found), text))
            words += len(found)
            while words > budget and len(kept) > 1:
                negated_rank, size, dropped = heapq.heappop(highest_first)
                del kept[dropped]
                words -= size
                too_high = -negated_rank

    if not kept:
        raise InputError(f"{file.source} holds no text that the labelled data lacks. Give other text, one text a line.")
    is_sample = too_high < float("inf")
    if is_sample:
        say(
            f"{file.source} holds more than the budget of {budget:,} words, so the teacher labels an even sample. "
            f"For more, name it as {file.source},limit={2 * budget}"
        )
    elif left_out:
        say(f"Left out {count(left_out, 'text')} of {file.source} that the labelled data has too.")
    return RawText(list(kept), words, is_sample)


def _sentences(line: str) -> list[str]:
    """Cut a long line into sentences. A short one stays whole."""
    if len(line) <= _LONGEST_LINE:
        return [line]
    parts: list[str] = []
    for sentence in _SENTENCE_END.split(line):
        parts += textwrap.wrap(sentence, _LONGEST_SENTENCE) if len(sentence) > _LONGEST_SENTENCE else [sentence]
    return parts


class LabelledTexts:
    """Finds labelled examples in raw text, by their letters and digits alone.

    A training example counts where it is a whole line. One that the run is scored on also counts as a part of a
    line, and so does a line that is a part of it.
    """

    phrase_words, phrase_letters = 3, 8  # a shorter example, such as a name, counts only as a sentence of its own
    run_words = 8  # so many words in a row are seldom shared by chance

    def __init__(self, labelled: Mapping[str, Dataset]) -> None:
        self._lines: set[str] = set()
        self._sentences: set[str] = set()
        self._phrases: defaultdict[str, set[str]] = defaultdict(set)  # by their first letters
        self._runs: set[int] = set()
        for split, dataset in labelled.items():
            for example in map(" ".join, example_keys(dataset)):
                for line in {example, *example.split(LINE_BREAK)}:
                    words = _plain_words(line)
                    self._lines.add("".join(words))
                    if split != "train":
                        self._add_held_out(line, words)

    def _add_held_out(self, line: str, words: list[str]) -> None:
        self._sentences.add("".join(words))
        self._runs.update(self._runs_of(words))
        phrases = [each for each in map(_plain_words, _ANY_END.split(line)) if len(each) >= self.run_words]
        if len(words) >= self.phrase_words:
            phrases.append(words)
        for phrase in map("".join, phrases):
            self._phrases[phrase[: self.phrase_letters]].add(phrase)

    def _runs_of(self, words: list[str]) -> list[int]:
        starts = range(len(words) - self.run_words + 1)
        return [hash(tuple(words[start : start + self.run_words])) for start in starts]

    def overlap(self, parts: Sequence[str]) -> list[bool]:
        """Tell for each part of a line whether it has text of a labelled example, which may run over several."""
        words = list(map(_plain_words, parts))
        letters = ["".join(each) for each in words]
        line = "".join(letters)
        if line in self._lines:
            return [True] * len(parts)

        is_covered = bytearray(len(line))
        for start in accumulate(map(len, chain.from_iterable(words)), initial=0):
            for phrase in self._phrases.get(line[start : start + self.phrase_letters], ()):
                if line.startswith(phrase, start):
                    is_covered[start : start + len(phrase)] = b"\1" * len(phrase)

        found = []
        bounds = pairwise(accumulate(map(len, letters), initial=0))
        for part, its_words, (start, stop) in zip(parts, words, bounds, strict=True):
            runs = self._runs_of(its_words)
            sentences = filter(None, ("".join(_plain_words(each)) for each in _ANY_END.split(part)))
            is_excerpt = bool(runs) and self._runs.issuperset(runs)
            has_example = any(is_covered[start:stop]) or not self._sentences.isdisjoint(sentences)
            found.append(is_excerpt or has_example or line[start:stop] in self._lines)
        return found


_ANY_END = re.compile(r"[.!?](?!\w)|[。！？]")
_PLAIN_WORD = re.compile(rf"{UNSPACED_LETTER.pattern}|\d+|(?:(?!{UNSPACED_LETTER.pattern})[^\W\d_])+")


def _plain_words(text: str) -> list[str]:
    """Return the runs of letters and of digits, in lower case. They are the same however the text was tokenised."""
    return _PLAIN_WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace(" n't", "n't"))


def _both_are_segmented(lines: Iterable[str], train: Dataset) -> bool:
    """Whether the lines and the training data are Chinese or Japanese that has been cut into words."""
    lengths = [len(stretch) for line in lines for stretch in line.split() if UNSPACED_LETTER.search(stretch)]
    if not (lengths and 1 < fmean(lengths) < _MEAN_WORD_LIMIT):
        return False
    return bool(segmented_words(list(chain.from_iterable(train["tokens"][:]))))


def _spaced_words(line: str, finder: WordFinder) -> Iterator[str]:
    """Yield the finder's words, with the characters of each Chinese or Japanese word joined again."""
    for stretch in line.split():
        parts = finder.words(stretch)
        if len(stretch) > _LONGEST_WORD or not UNSPACED_LETTER.search(stretch):
            yield from parts
            continue
        for is_word, run in groupby(parts, key=str.isalnum):
            words = list(run)
            yield from ["".join(words)] if is_word else words


def read_classes(path: str | os.PathLike[str], encoding: str | None) -> Dataset:
    """Read `--classes` as training examples: each class's name in words, and its description if it has one."""
    source = os.fspath(path)
    rows: list[dict[str, str]] = []
    names: set[str] = set()
    for number, line in enumerate(read_lines(source, encoding), 1):
        name, _, description = (cell.strip() for cell in line.partition("\t"))
        if not line.strip():
            continue
        if not name or name in names:
            problem = f"the class {quote(name)} is named twice" if name else "the name before the tab is empty"
            raise InputError(f"{source}, line {number}: {problem}. Give each class one line.")
        names.add(name)
        in_words = re.sub(r"_+|(?<=[a-z])(?=[A-Z][a-z])", " ", name)  # card_arrival, cardArrival
        texts = [text for text in (in_words, description) if any(map(str.isalpha, text))]
        if not texts:
            raise InputError(f"{source}, line {number}: {quote(name)} says nothing. Add a tab and a description.")
        rows += [{"text": text, "label": name} for text in texts]
    if len(names) < 2:
        raise InputError(f"{source} names {count(len(names), 'class')}. Give two or more, one a line.")
    return Dataset.from_list(rows)
