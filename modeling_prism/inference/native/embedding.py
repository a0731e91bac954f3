"""A collapsed model's meta-embeddings, summed from its memory-mapped tables."""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ...core.coded_table import CodedTable
from ...core.tables import Table
from ...core.words import UNK_ID, Lookup, check_fallbacks, plain_spelling
from ...files.saved_model import SavedModel
from . import compiled
from .pieces import NativeSplitter, PieceRows


class TableRows(NamedTuple):
    """Where the vectors of some words are."""

    size: int  # the number of words
    words: np.ndarray | None  # in the word table, or -1. None for a model of pieces alone
    pieces: list[PieceRows]  # for each piece table


class NativeEmbedding:
    def __init__(self, saved: SavedModel) -> None:
        words, *pieces = saved.tables
        if words.rows is None or words.unknown is None:
            raise ValueError("its first table is not of words")
        self.dim = max(data.start + data.table.dim for data in saved.tables)
        self._has_words = len(words.table) > 0
        self._add_words, self._word_start = _mean_adder(words.table), words.start
        self._word_rows = words.rows.astype(np.int64)
        self._unknown = np.zeros(self.dim, dtype=np.float32)
        self._unknown[words.start : words.start + words.table.dim] = words.unknown

        self._piece_tables = [(_mean_adder(data.table), data.start) for data in pieces]
        self._splitters = list(map(NativeSplitter, saved.splitters, saved.saved_splitters))
        self._vocabulary = saved.vocabulary
        self._lookup = Lookup(
            word_id=saved.vocabulary.get,
            vocab_size=len(self._word_rows),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=(),
            hashes=False,
        )

    def rows(self, words: list[str]) -> TableRows:
        plain = list(map(plain_spelling, words))
        pieces = [split(plain) for split in self._splitters]
        if not self._has_words:
            return TableRows(len(words), None, pieces)
        size = len(self._word_rows)
        exact_ids = map(self._vocabulary.get, plain, repeat(UNK_ID))  # most words need no more
        word_ids = [
            word_id if UNK_ID < word_id < size else self._id_of_other_spelling(word)
            for word, word_id in zip(words, exact_ids, strict=True)
        ]
        return TableRows(len(words), self._word_rows[word_ids], pieces)

    def _id_of_other_spelling(self, word: str) -> int:
        word_id, bag = self._lookup.listed(word)
        return bag[0] if bag else word_id

    def vectors(self, rows: TableRows) -> np.ndarray:
        """(words, dim) in float32."""
        vectors = np.zeros((rows.size, self.dim), dtype=np.float32)
        if rows.words is None:
            vectors[:] = self._unknown
        else:
            vectors[rows.words < 0] = self._unknown
            one_each = np.ones_like(rows.words)
            self._add_words(rows.words, one_each, vectors, self._word_start)  # passes over -1
        for (add_means, start), (piece_rows, counts) in zip(self._piece_tables, rows.pieces, strict=True):
            add_means(piece_rows, counts, vectors, start)
        return vectors


def _mean_adder(table: Table) -> Callable[..., None]:
    """The core's `add_means` for this table. It stays a memory map, unless the file has it misaligned."""
    if isinstance(table, CodedTable):
        floats = table.scales.astype(np.float32), table.codebook.astype(np.float32)
        return partial(compiled.add_coded_means, (table.values, *floats, table.first_corrections), table.dim)
    if table.values.dtype not in (np.float32, np.float16, np.int8):
        raise ValueError(f"a table holds {table.values.dtype}")
    scales = None if table.scales is None else table.scales.astype(np.float32)
    return partial(compiled.add_means, (np.require(table.values, requirements="A"), scales))
