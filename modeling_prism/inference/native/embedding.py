"""A collapsed model's meta-embeddings, summed from its memory-mapped tables."""

from array import array
from itertools import chain

import numpy as np

from ...core.lookup import Lookup
from ...core.tables import Table
from ...core.words import check_fallbacks
from ...files.saved_model import SavedModel
from . import compiled


class NativeEmbedding:
    def __init__(self, saved: SavedModel) -> None:
        words, *pieces = saved.tables
        if words.rows is None or words.unknown is None:
            raise ValueError("its first table is not of words")
        self.dim = max(data.start + data.table.dim for data in saved.tables)
        self._word_table, self._word_start = _arrays(words.table), words.start
        self._word_rows = words.rows.astype(np.int64)
        self._unknown = np.zeros(self.dim, dtype=np.float32)
        self._unknown[words.start : words.start + words.table.dim] = words.unknown

        self._piece_tables = [(_arrays(data.table), data.start) for data in pieces]
        self._lookup = Lookup(
            word_id=saved.vocabulary.get,
            vocab_size=len(self._word_rows),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=saved.splitters,
            hashes=False,
        )

    def __call__(self, words: list[str]) -> np.ndarray:
        """(words, dim) in float32."""
        vectors = np.zeros((len(words), self.dim), dtype=np.float32)
        self._add_word_rows(words, vectors)
        for (table, start), bags in zip(self._piece_tables, self._lookup.pieces(words), strict=True):
            # For the word or two that one sentence brings, NumPy's arrays take several times as long to make.
            rows, counts = array("q", chain.from_iterable(bags)), array("q", map(len, bags))
            compiled.add_means(table, rows, counts, vectors, start)
        return vectors

    def _add_word_rows(self, words: list[str], vectors: np.ndarray) -> None:
        if not len(self._word_table[0]):  # a model of pieces alone
            vectors[:] = self._unknown
            return
        # A word that is listed under another spelling has that spelling's id in its bag.
        word_ids = [bag[0] if bag else word_id for word_id, bag in map(self._lookup.listed, words)]
        rows = self._word_rows[word_ids]
        vectors[rows < 0] = self._unknown
        compiled.add_means(self._word_table, rows, np.ones_like(rows), vectors, self._word_start)  # passes over -1


def _arrays(table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """The table as the core takes it. It stays a memory map, unless the file has it misaligned."""
    if table.values.dtype not in (np.float32, np.float16, np.int8):
        raise ValueError(f"a table holds {table.values.dtype}")
    scales = None if table.scales is None else table.scales.astype(np.float32)
    return np.require(table.values, requirements="A"), scales
