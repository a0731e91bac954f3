"""A collapsed model's meta-embeddings, summed from its memory-mapped tables."""

import numpy as np

from ...core.lookup import Entry, Lookup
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

        self._piece_tables = []
        first_id = len(self._word_rows)  # core/lookup.py describes the range of ids
        for data in pieces:
            self._piece_tables.append((first_id, _arrays(data.table), data.start))
            first_id += len(data.table)
        self._lookup = Lookup(
            word_id=saved.vocabulary.get,
            vocab_size=len(self._word_rows),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=saved.splitters,
            hashes=False,
        )

    def __call__(self, words: list[str]) -> np.ndarray:
        """(words, dim) in float32."""
        entries = self._lookup.entries(words)
        vectors = np.zeros((len(words), self.dim), dtype=np.float32)
        self._add_word_rows(entries, vectors)

        ids = np.array([piece for _, bag in entries for piece in bag], dtype=np.int64)
        counts = np.array([len(bag) for _, bag in entries], dtype=np.int64)
        for first_id, arrays, start in self._piece_tables:
            compiled.add_means(arrays, first_id, ids, counts, vectors, start)
        return vectors

    def _add_word_rows(self, entries: list[Entry], vectors: np.ndarray) -> None:
        if not len(self._word_table[0]):  # a model of pieces alone
            vectors[:] = self._unknown
            return
        # A word that is listed under another spelling has that spelling's id first in its bag.
        vocab_size = len(self._word_rows)
        word_ids = [bag[0] if bag and bag[0] < vocab_size else word_id for word_id, bag in entries]
        rows = self._word_rows[word_ids]
        vectors[rows < 0] = self._unknown
        compiled.add_means(self._word_table, 0, rows, np.ones_like(rows), vectors, self._word_start)  # passes over -1


def _arrays(table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """The table as the core takes it. It stays a memory map, unless the file has it misaligned."""
    if table.values.dtype not in (np.float32, np.float16, np.int8):
        raise ValueError(f"a table holds {table.values.dtype}")
    scales = None if table.scales is None else table.scales.astype(np.float32)
    return np.require(table.values, requirements="A"), scales
