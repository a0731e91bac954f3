"""Runs a collapsed LSTM model from its saved files, without torch, and computes what depends on a word alone once."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np
from numba import float32, float64, int64
from tokenizers import Tokenizer, pre_tokenizers

from ...core.errors import InputError
from ...core.words import (
    PAD,
    PRINTABLE_ASCII,
    UNK,
    UNK_ID,
    Splitter,
    TokenizerSplitter,
    check_fallbacks,
    find_row,
    plain_spelling,
    word_hash,
)
from ...data.patterns import WordFinder, is_spaceless
from ...files.loading import SavedModel
from ...tasks import Tagging
from ..engine import Batch, Engine, Part, Words, find_entities, spec_from_config
from .chunks import LONGEST_TEXT, ChunkTable
from .network import Bags, Classifier, Network, Tagger, embed
from .simd import compiled, reads, writes

CACHE_BYTES = 160 << 20  # about 130,000 words of the default tagger
_BYTES_BESIDE_ARRAYS = 200  # of a word: its scales, its string and its entry in the dict
_CHARACTERS_A_WORD = 24  # on average, at most. Long words fill the cache sooner
_MANY_WORDS = 64  # from so many new words on, it pays to split them in one call

_compile_find_entities = compiled(writes(int64), reads(float32), *[reads(int64)] * 7, float64, allocates=True)


class WordCache:
    """The words that the engine has met, each in a slot.

    It only grows. A full one is replaced whole, and lives on until the last batch that reads it has ended.

    Attributes:
        is_empty: for each slot, whether its `rows` are still to be filled. Any thread that needs them does it.
        chunk_tables: for each token pattern.
    """

    def __init__(self, network: Network, capacity: int) -> None:
        self.spellings = np.empty(capacity, dtype=object)
        self.rows = network.empty_rows(capacity)
        self.is_empty = np.ones(capacity, dtype=bool)
        self.chunk_tables: dict[str, ChunkTable] = {}
        self._slots: dict[str, int] = defaultdict(count().__next__)
        self._spare_characters = _CHARACTERS_A_WORD * capacity
        self._is_full = False

    def slots_of(self, words: list[str]) -> np.ndarray | None:
        """Each word's slot, which a new word gets here. None, now and from now on, if there may be no room."""
        known = len(self._slots)
        self._is_full |= known + len(words) > len(self.spellings) or self._spare_characters < 0
        if self._is_full:
            return None
        slots = np.fromiter(map(self._slots.__getitem__, words), np.int64, len(words))
        self.spellings[slots] = words
        new_words = islice(reversed(self._slots), len(self._slots) - known)
        self._spare_characters -= sum(map(len, new_words))
        return slots


def _split(splitter: Splitter, words: list[str]) -> Bags:
    bags = splitter.split(words)
    counts = list(map(len, bags))
    return np.fromiter(chain.from_iterable(bags), np.int64, sum(counts)), np.array(counts, np.int64)


class BulkSplitter:
    """Gives a splitter's model many words in one call, which holds no GIL and makes no object for a piece."""

    def __init__(self, splitter: TokenizerSplitter) -> None:
        self._splitter = splitter
        model = splitter.model
        self._backend = Tokenizer(model)
        self._backend.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
        prefix = getattr(model, "continuing_subword_prefix", None) or ""
        unknown = getattr(model, "unk_token", None)
        pieces = map(model.id_to_token, range(splitter.size))
        self._lengths = np.array([0 if each in (None, unknown) else len(each.removeprefix(prefix)) for each in pieces])
        self._lengths[list(splitter.skip)] = 0

    def __call__(self, words: list[str]) -> Bags:
        """The pieces' lengths tell where each word's pieces end."""
        shortcut = self._splitter.shortcut
        if not (shortcut and all(words) and PRINTABLE_ASCII.fullmatch("".join(words))):
            return _split(self._splitter, words)
        chunks = shortcut.chunks(" ".join(self._splitter.recased(words)))
        (encoding,) = self._backend.encode_batch_fast([" ".join(chunks)], add_special_tokens=False)
        rows = np.array(encoding.ids, dtype=np.int64)
        piece_lengths = self._lengths[rows]
        word_lengths = np.fromiter(map(len, words), np.int64) + len(shortcut.mark)
        if not piece_lengths.all() or piece_lengths.sum() != word_lengths.sum():  # as with an unknown piece
            return _split(self._splitter, words)
        last_pieces = piece_lengths.cumsum().searchsorted(word_lengths.cumsum())
        return rows, np.diff(last_pieces, prepend=-1)


class NativeEngine(Engine):
    name = "native"
    find_entities = staticmethod(_compile_find_entities(find_entities))

    def __init__(self, saved: SavedModel, *, threads: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads = threads or cores or 1
        self._source = saved.source
        with saved.explaining_damage():
            self._load(saved)
        word_bytes = 2 * (self._network.lstm.product_width + self._network.summand_width) + _BYTES_BESIDE_ARRAYS
        self._capacity = max(1, CACHE_BYTES // word_bytes)
        self._cache = WordCache(self._network, self._capacity)
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)  # by process: a fork may copy a held one

    def _load(self, saved: SavedModel) -> None:
        config, settings = saved.config, saved.tokenizer_settings
        is_tagger = saved.class_name == "PrismForTokenClassification"
        super().__init__(spec_from_config(config, is_tagger, settings["token_pattern"], saved.weight))
        self._tables = saved.tables
        if self._tables[0].rows is None:
            raise ValueError("its first table is not of words")
        dim = max(data.start + data.table.dim for data in self._tables)
        self._network: Network
        if isinstance(self.task, Tagging):
            self._network = Tagger(config, saved.weight, dim, self.task.chain)
        else:
            self._network = Classifier(config, saved.weight, dim, len(self.spec.labels))
        self._vocabulary = dict(saved.vocabulary) if len(self._tables[0].table) else {}  # else it says nothing
        ids = self._vocabulary.values()
        if ids and not 0 <= min(ids) <= max(ids) < len(ids):
            raise ValueError("its vocabulary has an id that is out of range")
        for special in (PAD, UNK):
            self._vocabulary.pop(special, None)
        self._fallbacks = check_fallbacks(settings["fallbacks"])
        self._splitters = [partial(_split, each) for each in saved.splitters]
        self._bulk_splitters = [
            BulkSplitter(each) if isinstance(each, TokenizerSplitter) and each.shortcut else partial(_split, each)
            for each in saved.splitters
        ]

    def prepare(self, parts: Sequence[Part], finder: WordFinder) -> tuple[Batch, Callable[[], Any]]:
        with self._locks[os.getpid()]:
            cache, words = self._cache, None
            if is_spaceless(finder.pattern) and list not in map(type, parts):
                words = self._find_by_chunks(cache, " ".join(parts), finder)  # type: ignore[arg-type]
            if words is None:
                cache, words = self._find_by_words(cache, Words.cut(parts, finder))
        batch = self.batch(parts, words)
        return batch, partial(self._run, cache, words.ids, batch.lengths)

    def _find_by_chunks(self, cache: WordCache, text: str, finder: WordFinder) -> Words | None:
        """The words, with their slots as ids. None if the text is too long for this way, or there is no room."""
        if len(text) > LONGEST_TEXT:
            return None
        # The table is put back only when it is whole again, so neither an error nor a fork leaves half an entry.
        table = cache.chunk_tables.pop(finder.pattern, None) or ChunkTable()
        found = table.find(text, finder, cache.slots_of)
        if found is None:
            return None
        cache.chunk_tables[finder.pattern] = table
        return Words(text, cache.spellings, *found)

    def _find_by_words(self, cache: WordCache, words: Words) -> tuple[WordCache, Words]:
        """The same words with their slots as ids, and the cache that has them, which is a new one if this is full."""
        distinct = words.spellings.tolist()
        while (slots := cache.slots_of(distinct)) is None:
            cache = WordCache(self._network, max(self._capacity, len(distinct)))
            if len(distinct) <= self._capacity:  # or it serves this batch alone
                self._cache = cache
        return cache, words._replace(spellings=cache.spellings, ids=slots[words.ids])

    def _run(self, cache: WordCache, slots: np.ndarray, lengths: np.ndarray) -> Any:
        new = slots[cache.is_empty[slots]]
        if len(new) >= _MANY_WORDS:
            new = np.fromiter(dict.fromkeys(new.tolist()), np.int64)
            is_ascii = np.fromiter(map(str.isascii, cache.spellings[new]), bool)
            self._fill(cache, new[is_ascii], self._bulk_splitters)
            new = new[~is_ascii]
        self._fill(cache, new, self._splitters)
        outputs = self._network(cache.rows, slots, lengths)
        return outputs if self.task.per_word else self.task.decode(outputs, lengths)

    def _fill(self, cache: WordCache, slots: np.ndarray, splitters: Sequence[Callable[[list[str]], Bags]]) -> None:
        """Compute the rows of the words in these slots. To do it twice, even at once, does no harm."""
        if not len(slots):
            return
        words = cache.spellings[slots].tolist()
        if self._network.needs_hashes:
            cache.rows.hashes[slots] = list(map(word_hash, words))
        word_ids = [find_row(word, self._vocabulary, self._fallbacks, UNK_ID) for word in words]
        plain = list(map(plain_spelling, words))
        pieces = [split(plain) for split in splitters]
        try:
            vectors = embed(self._tables, self._network.dim, np.array(word_ids), pieces)
        except FloatingPointError:  # the tables are too large to check on loading
            raise InputError(f"The tables of {self._source} are not finite. Download or save it again.") from None
        self._network.fill(cache.rows, slots, vectors)
        cache.is_empty[slots] = False
