"""The corpus as numbers on disk. Text is read, split and parsed once, and every later pass reads these."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice, starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from ..core.errors import InputError
from ..core.words import plain_spelling
from ..data.patterns import TOKEN_PATTERN, WordFinder, check_pattern_finds_words
from ..files.folders import flush, write_json
from ..files.messages import import_extra
from ..files.tables import chunks
from .corpus import End, Passage, Tree
from .settings import CheckpointTimer, Settings

ABSENT = -1  # in a Segment: a word under the minimum count, or the end of a line
_TOKENS, _ARCS, _STATE = "tokens.int32", "arcs.int32", "state.json"
_BATCH = 1 << 20
_CHECKED_PASSAGES = 200


class _Numbering(dict[str, int]):
    """Numbers strings in the order that they are first seen."""

    def __missing__(self, key: str) -> int:
        self[key] = number = len(self)
        return number


class _Spellings(dict[str, int]):
    """The number of a word as it is written. Forms that a model takes for one word, such as NFC and NFD, share it."""

    def __init__(self, numbers: _Numbering, lowercase: bool) -> None:
        self._numbers, self._lowercase = numbers, lowercase

    def __missing__(self, word: str) -> int:
        spelling = plain_spelling(word) or word
        self[word] = self._numbers[spelling.lower() if self._lowercase else spelling]
        return self[word]


class _WordEncoder:
    """Turns words into the int32 bytes of their numbers."""

    def __init__(self, settings: Settings, known: Iterable[str]) -> None:
        self.numbers = _Numbering((word, number) for number, word in enumerate(known))
        self.split = WordFinder(settings.token_pattern).words
        self._numbers_as_written = _Spellings(self.numbers, settings.lowercase)

    def words(self, words: Iterable[str]) -> bytes:
        return array("i", map(self._numbers_as_written.__getitem__, words)).tobytes()

    def text(self, text: str) -> bytes:
        return self.words(self.split(text))


def store_tokens(
    passages: Iterable[Passage], folder: Path, settings: Settings, *, trees: bool, parsers: int = 1
) -> None:
    """Write the passages into `folder`, going on from the last checkpoint there.

    With `trees`, each word's arc is kept too, and raw text is parsed for it in `parsers` processes.
    """
    state: dict[str, Any] = {"done": False, "trees": trees, "passages": 0, "length": 0, "words": [], "labels": []}
    if (folder / _STATE).exists():
        saved = json.loads((folder / _STATE).read_bytes())
        if saved["trees"] == trees or (saved["trees"] and saved["done"]):
            state = saved
        else:
            (folder / _STATE).unlink()
    if state["done"]:
        return
    if settings.token_pattern != TOKEN_PATTERN:
        passages = _with_pattern_checked(iter(passages), settings.token_pattern)
    encoder = _WordEncoder(settings, state["words"])
    labels = _Numbering((label, number) for number, label in enumerate(state["labels"]))
    passages = islice(passages, state["passages"], None)
    if trees:
        passages = _with_trees(passages, encoder.split, settings.parser, parsers)
    with (
        (folder / _TOKENS).open("ab") as tokens,
        (folder / _ARCS).open("ab") as arcs,
        tqdm(desc="Reading", unit=" tokens", unit_scale=True, initial=state["length"], disable=None) as progress,
    ):
        tokens.truncate(4 * state["length"])
        arcs.truncate(8 * state["length"] if trees else 0)

        def checkpoint(done: bool) -> None:
            flush(tokens)
            flush(arcs)
            lists = {"done": done, "words": list(encoder.numbers), "labels": list(labels)}
            write_json(folder / _STATE, state | lists)

        timer = CheckpointTimer()
        for content, end in passages:
            encoded = encoder.text(content) if isinstance(content, str) else encoder.words(content.words)
            if end is not None:
                encoded += array("i", [end]).tobytes()
            tokens.write(encoded)
            length = len(encoded) // 4
            if trees and isinstance(content, Tree):
                pairs = np.zeros((length, 2), dtype=np.int32)
                pairs[: len(content.words), 0] = content.heads
                pairs[: len(content.words), 1] = [labels[label] for label in content.labels]
                arcs.write(pairs.tobytes())
            state["passages"] += 1
            state["length"] += length
            progress.update(length)
            if timer.is_due():
                checkpoint(done=False)
        checkpoint(done=True)


def _with_pattern_checked(passages: Iterator[Passage], token_pattern: str) -> Iterator[Passage]:
    first = list(islice(passages, _CHECKED_PASSAGES))
    check_pattern_finds_words(token_pattern, (text for text, _ in first if isinstance(text, str)))
    return chain(first, passages)


def _with_trees(
    passages: Iterable[Passage], split: Callable[[str], list[str]], name: str, processes: int
) -> Iterator[Passage]:
    """The passages with raw text parsed. A corpus of trees never loads spaCy."""
    parser = None
    for raw, run in groupby(passages, key=lambda passage: isinstance(passage.content, str)):
        if raw:
            parser = parser or DependencyParser(name)
            parsed = parser.parse(((split(str(text)), end) for text, end in run), processes)
            yield from starmap(Passage, parsed)
        else:
            yield from run


@dataclass(frozen=True)
class Segment:
    """A stretch of the corpus, `own`, between margins that its contexts may reach into. Arrays are by position."""

    words: np.ndarray  # the rank of the word, or ABSENT
    lines: np.ndarray  # equal within a line
    own: slice
    documents: np.ndarray | None  # numbered through the corpus
    heads: np.ndarray | None  # the signed distance to the governor, 0 for none
    labels: np.ndarray | None


class Tokens:
    """A stored corpus and its vocabulary: `words`, the most frequent first, and their `frequencies`."""

    def __init__(self, folder: Path, min_count: int, max_vocab: int | None = None) -> None:
        state = json.loads((folder / _STATE).read_bytes())
        self._folder = folder
        self.length: int = state["length"]
        self.labels: list[str] = state["labels"]
        self.distinct = len(state["words"])
        counts = np.zeros(self.distinct, dtype=np.int64)
        for part in chunks(self.length, _BATCH):
            numbers = self._read(part.start, part.stop)
            counts += np.bincount(numbers[numbers >= 0], minlength=self.distinct)
        self.total = int(counts.sum())
        by_frequency = np.argsort(-counts, kind="stable")
        kept = by_frequency[counts[by_frequency] >= min_count][:max_vocab]
        self.words: list[str] = [state["words"][number] for number in kept]
        self.frequencies = counts[kept]
        self._ranks = np.full(self.distinct + len(End), ABSENT, dtype=np.int32)  # an End indexes from the back
        self._ranks[kept] = np.arange(len(kept))

    def with_rare_words(self) -> "Tokens":
        """The same corpus with every word in its vocabulary. The words of this one keep their ranks."""
        return Tokens(self._folder, min_count=1)

    def _read(self, start: int, stop: int, name: str = _TOKENS, width: int = 1, beyond: int = End.LINE) -> np.ndarray:
        """These positions of a file that has `width` numbers for each, with `beyond` for those outside the corpus."""
        first, last = max(start, 0), min(stop, self.length)
        values = np.fromfile(self._folder / name, np.int32, count=width * (last - first), offset=4 * width * first)
        return np.pad(values, (width * (first - start), width * (stop - last)), constant_values=beyond)

    @cached_property
    def _document_end(self) -> End:
        """A corpus that would be a single document is taken to have one on each line."""
        ends = sum(int((self._read(p.start, p.stop) == End.DOCUMENT).sum()) for p in chunks(self.length, _BATCH))
        return End.DOCUMENT if ends > 1 else End.LINE

    @cached_property
    def _longest_arc(self) -> int:
        parts = chunks(self.length, _BATCH)
        return max(int(np.abs(self._read(part.start, part.stop, _ARCS, 2)[::2]).max()) for part in parts)

    def segments(self, size: int, *, reach: int = 0, trees: bool = False, documents: bool = False) -> Iterator[Segment]:
        """The corpus in stretches of `size` positions, with margins of `reach`, or of the longest arc."""
        margin = self._longest_arc if trees else reach
        documents_before = 0
        for part in chunks(self.length, size):
            start, stop = part.start - margin, part.stop + margin
            numbers = self._read(start, stop)
            own = slice(margin, len(numbers) - margin)
            numbered = heads = labels = None
            if documents:
                ends = numbers <= self._document_end
                ends[:margin] = False
                numbered = documents_before + np.cumsum(ends)
                documents_before = int(numbered[own.stop - 1])
            if trees:
                heads, labels = self._read(start, stop, _ARCS, 2, beyond=0).reshape(-1, 2).T
            yield Segment(self._ranks[numbers], np.cumsum(numbers < 0, dtype=np.int32), own, numbered, heads, labels)

    def texts(self, *, documents: bool = False, longest: int = _BATCH) -> Iterator[np.ndarray]:
        """The ranks of each line's (or document's) words, without the rare ones, in runs of up to `longest`."""
        end = self._document_end if documents else End.LINE
        pending = np.zeros(0, dtype=np.int32)
        for part in chunks(self.length, _BATCH):
            numbers = np.concatenate([pending, self._read(part.start, part.stop)])
            *whole, pending = np.split(numbers, np.flatnonzero(numbers <= end) + 1)
            if len(pending) >= _BATCH:
                whole, pending = [*whole, pending], pending[:0]
            for text in whole:
                ranks = self._ranks[text]
                ranks = ranks[ranks != ABSENT]
                yield from (ranks[run] for run in chunks(len(ranks), longest))


# Dependency trees for raw text, from a spaCy pipeline.


_UNUSED = ("ner", "lemmatizer", "attribute_ruler", "tagger", "morphologizer", "senter", "textcat")
_PARSED_AT_ONCE = 64

Carried = TypeVar("Carried")


class DependencyParser:
    """Parses words as they are given, so that the facet's words are the model's and not spaCy's."""

    def __init__(self, name: str) -> None:
        self._spacy = import_extra("spacy", "spacy", "Finding dependency contexts in raw text")
        try:
            self._pipeline = self._spacy.load(name, exclude=_UNUSED)
        except OSError as error:
            raise InputError(
                f"spaCy has no pipeline {name!r}. Run `python -m spacy download {name}`, name another with --parser, "
                "or give the corpus as CoNLL-U."
            ) from error
        except Exception as error:  # loading runs the code of any package of that name, and of a pipeline's plug-ins
            raise InputError(
                f"spaCy could not load {name!r} ({' '.join(str(error).split())[:300]}). Name another with --parser."
            ) from error
        if "parser" not in self._pipeline.pipe_names:
            raise InputError(f"spaCy's pipeline {name!r} has no parser. Name one that has with --parser.")

    def parse(
        self, passages: Iterable[tuple[list[str], Carried]], processes: int = 1
    ) -> Iterator[tuple[Tree, Carried]]:
        """The tree (a forest, for several sentences) of each list of words, with what came beside it."""
        docs = ((self._spacy.tokens.Doc(self._pipeline.vocab, words=words), carried) for words, carried in passages)
        for doc, carried in self._pipeline.pipe(docs, as_tuples=True, batch_size=_PARSED_AT_ONCE, n_process=processes):
            heads = [token.head.i - token.i for token in doc]
            yield Tree([token.text for token in doc], heads, [token.dep_ for token in doc]), carried
