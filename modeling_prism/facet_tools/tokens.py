"""The corpus as numbers on disk. Text is read, split and parsed once, and every later pass reads these.

One file has each word's number, with the marks that end lines and documents between them. Another has three numbers
for each dependency arc: the dependent's, the governor's and the label's.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..core.errors import InputError
from ..core.words import plain_spelling
from ..data.patterns import TOKEN_PATTERN, WordFinder, check_pattern_finds_words
from ..files.folders import flush, read_json, write_json
from ..files.messages import import_extra
from ..files.tables import chunks
from .corpus import DOCUMENT_END, LINE_END, Passage, Tree
from .settings import CheckpointTimer, Settings

RARE = -1  # in place of the rank of a word that is not in the vocabulary. The marks are below it

_TOKENS, _ARCS, _STATE = "tokens.int32", "arcs.int32", "stored.json"
_BATCH = 1 << 20
_CHECKED_PASSAGES = 400  # on which a user's token pattern is tried
_UNUSED_PIPES = ("ner", "lemmatizer", "attribute_ruler", "tagger", "morphologizer", "senter", "textcat")


def spelling(word: str, settings: Settings) -> str:
    """The word as the vocabulary lists it. Forms that a model takes for one word, such as NFC and NFD, are one."""
    plain = plain_spelling(word) or word
    return plain.lower() if settings.lowercase else plain


def store_tokens(
    passages: Iterator[Passage], folder: Path, settings: Settings, *, trees: bool = False, parsers: int = 1
) -> None:
    """Write the passages into `folder`, going on from the last checkpoint there.

    With `trees`, the arcs are kept too, and raw text is parsed for them in `parsers` processes.
    """
    state = read_json(folder / _STATE)
    if state is None or state["trees"] < trees:
        state = {"trees": trees, "passages": 0, "sizes": [0, 0], "last": DOCUMENT_END, "words": [], "labels": []}
    if state.get("done"):
        return

    if settings.token_pattern != TOKEN_PATTERN:
        first = list(islice(passages, _CHECKED_PASSAGES))
        check_pattern_finds_words(settings.token_pattern, (text for text in first if isinstance(text, str)))
        passages = chain(first, passages)
    split = WordFinder(settings.token_pattern).words
    passages = islice(passages, state["passages"], None)
    if state["trees"]:
        passages = with_trees(passages, split, settings.parser, parsers)

    words, labels = _numbering(state["words"]), _numbering(state["labels"])
    number_of = cache(lambda word: words[spelling(word, settings)])
    timer = CheckpointTimer()
    with (folder / _TOKENS).open("ab") as tokens, (folder / _ARCS).open("ab") as arcs:

        def checkpoint(done: bool) -> None:
            flush(tokens)
            flush(arcs)
            state.update(done=done, sizes=[tokens.tell(), arcs.tell()], words=list(words), labels=list(labels))
            write_json(folder / _STATE, state)

        # What was written after the last checkpoint is written again.
        for stream, size in zip((tokens, arcs), state["sizes"], strict=True):
            stream.seek(stream.truncate(size))
        for passage in tqdm(passages, "Reading", unit=" passages", unit_scale=True, disable=None):
            if isinstance(passage, str):
                numbers = list(map(number_of, split(passage)))
            elif isinstance(passage, Tree):
                numbers = list(map(number_of, passage.words))
                if state["trees"]:
                    for dependent, governor, label in passage.arcs:
                        arcs.write(array("i", [numbers[dependent], numbers[governor], labels[label]]))
            else:  # an empty line or document gets no mark
                numbers = [passage] if passage < state["last"] else []
            if numbers:
                tokens.write(array("i", numbers))
                state["last"] = numbers[-1]
            state["passages"] += 1
            if timer.is_due():
                checkpoint(done=False)
        checkpoint(done=True)


def _numbering(known: list[str]) -> dict[str, int]:
    """A dictionary that numbers strings in the order in which they are first looked up, after the `known` ones."""
    return defaultdict(count(len(known)).__next__, zip(known, count()))


def with_trees(
    passages: Iterable[Passage], split: Callable[[str], list[str]], name: str, processes: int = 1
) -> Iterator[Passage]:
    """The passages with raw text parsed by spaCy's pipeline `name`. A corpus of trees never loads spaCy.

    The parser is given the words of `split`, so that the facet's words are the model's and not spaCy's.
    """
    passages = iter(passages)
    for passage in passages:
        if isinstance(passage, str):
            break
        yield passage
    else:
        return
    pipeline = _load_parser(name)
    from spacy.tokens import Doc

    # Marks and trees pass through the parser's queue beside an empty text, which keeps them in their order.
    docs = (
        (Doc(pipeline.vocab, words=split(each) if isinstance(each, str) else []), each)
        for each in chain([passage], passages)
    )
    for doc, each in pipeline.pipe(docs, as_tuples=True, batch_size=128, n_process=processes):
        arcs = [(token.i, token.head.i, token.dep_) for token in doc if token.head.i != token.i]
        yield Tree([token.text for token in doc], arcs) if isinstance(each, str) else each


def _load_parser(name: str) -> Any:
    spacy = import_extra("spacy", "spacy", "Finding dependency contexts in raw text")
    try:
        pipeline = spacy.load(name, exclude=_UNUSED_PIPES)
        pipeline.get_pipe("parser")
    except Exception as error:  # loading runs the code of any package of that name, and of a pipeline's plug-ins
        raise InputError(
            f"spaCy could not load {name!r} with a parser ({error!s:.200}). Run `python -m spacy download {name}`, "
            "name another pipeline with --parser, or give the corpus as CoNLL-U."
        ) from error
    return pipeline


class Tokens:
    """A stored corpus and its vocabulary. It is read as ranks: a word's place in `words`, or `RARE`, or a mark.

    Attributes:
        words, frequencies: the most frequent first.
        length: the number of words and marks.
        total, lines: the number of words, rare ones too, and of lines.
        document_end: the highest mark that ends a document. A corpus of one document has one on each line instead.
    """

    def __init__(self, folder: Path, min_count: int = 1, max_vocab: int | None = None) -> None:
        state = read_json(folder / _STATE)
        self.folder = folder
        self.length: int = state["sizes"][0] // 4

        # In `counts` and `_ranks`, the marks index from the back.
        counts = np.zeros(len(state["words"]) - DOCUMENT_END, dtype=np.int64)
        for part in chunks(self.length, _BATCH):
            np.add.at(counts, self._numbers(part.start, part.stop), 1)
        self.lines = int(counts[LINE_END])
        self.document_end = DOCUMENT_END if counts[DOCUMENT_END] > 1 else LINE_END
        counts[DOCUMENT_END:] = 0
        self.total = int(counts.sum())

        by_frequency = np.argsort(-counts, kind="stable")
        kept = by_frequency[counts[by_frequency] >= min_count][:max_vocab]
        self.words: list[str] = [state["words"][number] for number in kept]
        self.frequencies = counts[kept]
        self._ranks = np.full(len(counts), RARE, dtype=np.int32)
        self._ranks[kept] = np.arange(len(kept))
        self._ranks[DOCUMENT_END:] = DOCUMENT_END, LINE_END, RARE

    def _numbers(self, start: int, stop: int) -> np.ndarray:
        return np.fromfile(self.folder / _TOKENS, np.int32, count=stop - start, offset=4 * start)

    def segments(self, size: int = _BATCH, margin: int = 0) -> Iterator[np.ndarray]:
        """The corpus in stretches of `size` ranks, each with `margin` more on either side."""
        for part in chunks(self.length, size):
            before, after = min(margin, part.start), min(margin, self.length - part.stop)
            ranks = self._ranks[self._numbers(part.start - before, part.stop + after)]
            yield np.pad(ranks, (margin - before, margin - after), constant_values=LINE_END)

    def arcs(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The dependents' ranks, the governors' and the labels of the arcs between listed words, `size` at a time."""
        path = self.folder / _ARCS
        for offset in range(0, path.stat().st_size + 1, 12 * size):
            arcs = np.fromfile(path, np.int32, count=3 * size, offset=offset).reshape(-1, 3)
            arcs[:, :2] = self._ranks[arcs[:, :2]]
            yield tuple(arcs[(arcs != RARE).all(axis=1)].T.astype(np.int64))

    def texts(self, *, documents: bool = False, longest: int = _BATCH) -> Iterator[np.ndarray]:
        """The ranks of each line's (or document's) words, without the rare ones, in runs of up to `longest`."""
        end = self.document_end if documents else LINE_END
        pending = np.zeros(0, dtype=np.int32)
        for segment in self.segments():
            ranks = np.concatenate([pending, segment])
            *whole, pending = np.split(ranks, np.flatnonzero(ranks <= end) + 1)
            if len(pending) >= _BATCH:  # a text is cut, and not held, however long it is
                whole.append(pending)
                pending = pending[:0]
            for text in whole:
                listed = text[text >= 0]
                for run in chunks(len(listed), longest):
                    yield listed[run]


def window_width(tokens: Tokens, context: str) -> int:
    """The N of the context wN. Without a pair of words to learn from, a model would return its random start."""
    if not any(len(text) > 1 for text in tokens.texts()):
        raise InputError(
            f"The corpus is too small for the context {context}: no two of its words share a line. "
            "A window ends with its line, so put a whole paragraph on each line."
        )
    return int(context.removeprefix("w"))
