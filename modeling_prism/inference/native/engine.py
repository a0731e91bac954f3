"""Runs a collapsed LSTM model from its saved files, without torch, and computes what depends on a word alone once."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, filterfalse
from typing import Any

import numpy as np
from numba import float32, float64, int64

from ...core.errors import InputError
from ...core.words import Lookup, check_fallbacks, word_hash
from ...data.patterns import WordFinder, is_spaceless
from ...files.loading import SavedModel
from ...tasks import Tagging
from ..engine import Batch, Engine, Part, Words, find_entities, spec_from_config
from .chunks import LONGEST_TEXT, ChunkTable
from .network import Bags, Classifier, Network, Tagger, WordRows, embed
from .simd import compiled, reads, writes

CACHE_BYTES = 160 << 20  # about 130,000 words of the default tagger
_BYTES_BESIDE_ARRAYS = 200  # of a word: its scales, its string and its entry in the dict
_CHARACTERS_A_WORD = 24  # on average, at most. Long words fill the cache sooner


class WordCache:
    """The words that the engine has met, each in a slot.

    It only grows. A full one is replaced whole, and lives on until the last batch that reads it has ended.

    Attributes:
        unfilled: the work that some listed slots still wait for. Whichever thread needs them first does it.
        chunk_tables: for each token pattern.
    """

    def __init__(self, network: Network, capacity: int) -> None:
        self.slots: dict[str, int] = {}
        self.spellings = np.empty(capacity, dtype=object)
        self.rows = network.empty_rows(capacity)
        self.unfilled: dict[Callable[[], None], None] = {}
        self.chunk_tables: dict[str, ChunkTable] = defaultdict(ChunkTable)
        self.size = self.characters = 0

    def take_slots(self, words: list[str]) -> np.ndarray | None:
        """None if there is no room for these words."""
        size, characters = self.size + len(words), self.characters + sum(map(len, words))
        capacity = len(self.spellings)
        if size > capacity or (self.size and characters > _CHARACTERS_A_WORD * capacity):
            return None
        start, self.size, self.characters = self.size, size, characters
        self.spellings[start:size] = words
        return np.arange(start, size)


class NativeEngine(Engine):
    name = "native"
    find_entities = staticmethod(compiled(writes(int64), reads(float32), *[reads(int64)] * 7, float64)(find_entities))

    def __init__(self, saved: SavedModel, *, threads: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads = threads or cores or 1
        self._source = saved.source
        with saved.explaining_damage():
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
            vocabulary = saved.vocabulary if len(self._tables[0].table) else {}  # without word facets, it says nothing
            self._lookup = Lookup(
                word_id=vocabulary.get,
                vocab_size=len(vocabulary),
                fallbacks=check_fallbacks(settings["fallbacks"]),
                splitters=saved.splitters,
                hashes=False,
            )
        word_bytes = 2 * (self._network.lstm.product_width + self._network.summand_width) + _BYTES_BESIDE_ARRAYS
        self._capacity = max(1, CACHE_BYTES // word_bytes)
        self._cache = WordCache(self._network, self._capacity)
        self._locks: dict[int, threading.Lock] = {}  # by process id, since a fork may copy a lock while it is held

    def prepare(self, parts: Sequence[Part], finder: WordFinder) -> tuple[Batch, Callable[[], Any]]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            cache, words = self._cache, None
            if is_spaceless(finder.pattern) and list not in map(type, parts):
                words = self._find_by_chunks(cache, " ".join(parts), finder)  # type: ignore[arg-type]
            if words is None:
                cache, words = self._find_by_words(cache, Words.cut(parts, finder))
            unfilled = list(cache.unfilled)
        batch = self.batch(parts, words)
        return batch, partial(self._run, cache, unfilled, words.ids, batch.lengths)

    def _run(self, cache: WordCache, unfilled: list[Callable[[], None]], slots: np.ndarray, lengths: np.ndarray) -> Any:
        for fill in reversed(unfilled):  # this batch's own first: other threads have begun the earlier ones
            if fill in cache.unfilled:
                fill()
                cache.unfilled.pop(fill, None)
        outputs = self._network(cache.rows, slots, lengths)
        return outputs if self.task.per_word else self.task.decode(outputs, lengths)

    def _find_by_chunks(self, cache: WordCache, text: str, finder: WordFinder) -> Words | None:
        """The words, with their slots as ids. None if the text is too long for this way, or the cache is full."""
        if len(text) > LONGEST_TEXT:
            return None
        while True:
            table = cache.chunk_tables[finder.pattern]
            found, chunks = table.find(text)
            if not chunks:
                return Words(text, cache.spellings, found[0], found[1], found[2])
            new_text, words = " ".join(chunks), list(chain.from_iterable(finder.cut(chunks)))
            slots = self._slots_of(cache, words)
            if slots is None:
                return None
            if not table.add(new_text, slots, finder.starts(new_text, words), list(map(len, words))):
                del cache.chunk_tables[finder.pattern]

    def _find_by_words(self, cache: WordCache, words: Words) -> tuple[WordCache, Words]:
        """The same words with their slots as ids, and the cache that has them, which is a new one if this is full."""
        distinct = words.spellings.tolist()
        slots = self._slots_of(cache, distinct)
        if slots is None:
            cache = WordCache(self._network, max(self._capacity, len(distinct)))
            slots = self._slots_of(cache, distinct)
            if len(distinct) <= self._capacity:  # or it serves this batch alone
                self._cache = cache
        return cache, words._replace(spellings=cache.spellings, ids=np.array(slots, dtype=np.int64)[words.ids])

    def _slots_of(self, cache: WordCache, words: list[str]) -> list[int] | None:
        """Each word's slot, which a new word gets here. None if the cache is full."""
        new = list(dict.fromkeys(filterfalse(cache.slots.__contains__, words)))
        if new:
            slots = cache.take_slots(new)
            if slots is None:
                return None
            if self._network.needs_hashes:
                cache.rows.hashes[slots] = list(map(word_hash, new))
            cache.unfilled[partial(self._fill, cache.rows, slots, *self._lookup.rows(new))] = None
            cache.slots.update(zip(new, slots.tolist(), strict=True))
        return list(map(cache.slots.__getitem__, words))

    def _fill(self, rows: WordRows, slots: np.ndarray, word_ids: np.ndarray, pieces: list[Bags]) -> None:
        try:
            self._network.fill(rows, slots, embed(self._tables, self._network.dim, word_ids, pieces))
        except FloatingPointError:  # the tables are too large to check on loading
            raise InputError(f"The tables of {self._source} are not finite. Download or save it again.") from None
