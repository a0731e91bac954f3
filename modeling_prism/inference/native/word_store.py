"""What depends on a word alone is computed once, and kept in a bounded store that threads share without a lock.

A store only grows: a slot is taken in one step, filled, and only then listed under its word. A full store is replaced
whole, and lives on until the last batch that reads it has ended. Having no lock, it also survives a fork.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from . import compiled
from .layers import Rows, aligned_empty

STORE_BYTES = 160 << 20  # about 85,000 words of the default tagger
_LONGEST_LISTED = 48  # characters; a longer word seldom comes again, and its key would escape the bound
_BYTES_BESIDE_ARRAYS = 200 + 4 * _LONGEST_LISTED  # a slot's scales, hash, key and entry in the dict


class WordStore:
    """
    Attributes:
        products: the first LSTM layer's input products.
        summands: what the head averages over a text, if anything.
        hashes: for a tagger of documents.
    """

    def __init__(self, capacity: int, product_width: int, summand_width: int) -> None:
        self.slots: dict[str, int] = {}
        self.free = iter(range(capacity))
        # The system gives these arrays memory only as their rows are written.
        self.products = Rows(aligned_empty(capacity, product_width), np.empty(capacity, dtype=np.float32))
        self.summands = Rows.empty(capacity, summand_width)
        self.hashes = np.empty(capacity, dtype=np.int64)

    def add(self, slots: dict[str, int]) -> None:
        """List these words, whose slots have been filled."""
        self.slots.update({word: slot for word, slot in slots.items() if len(word) <= _LONGEST_LISTED})


class Found(NamedTuple):
    """A store with a slot for each of some words. The slots of the `new` ones have yet to be filled and added."""

    store: WordStore
    slots: np.ndarray
    new: dict[str, int]


class WordStores:
    """Finds words in the current store, and takes slots for those that it lacks."""

    def __init__(self, product_width: int, summand_width: int) -> None:
        self._widths = product_width, summand_width
        self._capacity = max(1, STORE_BYTES // (2 * sum(self._widths) + _BYTES_BESIDE_ARRAYS))
        self._current = WordStore(self._capacity, *self._widths)

    def find(self, words: list[str]) -> Found:
        store = self._current
        slots = np.empty(len(words), dtype=np.int64)
        missing = compiled.look_up(store.slots, words, slots)
        if not missing:
            return Found(store, slots, {})

        new = dict.fromkeys(missing)
        taken = list(islice(store.free, len(new)))
        if len(taken) < len(new):  # the store is full, so all of the batch goes into a fresh one
            missing, slots[:] = words, -1
            new = dict.fromkeys(words)
            store = WordStore(max(self._capacity, len(new)), *self._widths)
            taken = list(islice(store.free, len(new)))
            if len(new) <= self._capacity:  # or it serves this batch alone
                self._current = store

        new_slots = dict(zip(new, taken, strict=True))
        slots[slots < 0] = [new_slots[word] for word in missing]
        return Found(store, slots, new_slots)
