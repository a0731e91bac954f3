"""A collapsed model's meta-embeddings, summed from its memory-mapped tables."""

from itertools import chain

import numpy as np

from ...core.lookup import PAD_ID, Lookup
from ...core.tables import Table
from ...core.words import check_fallbacks
from ...files.saved_model import SavedModel
from . import compiled


class NativeEmbedding:
    def __init__(self, saved: SavedModel) -> None:
        self._words, *self._pieces = saved.tables
        if self._words.rows is None or self._words.unknown is None:
            raise ValueError("its first table is not of words")
        self._word_rows = self._words.rows.astype(np.int64)
        self._unknown = self._words.unknown.astype(np.float32)
        self._arrays = [_arrays(data.table) for data in saved.tables]
        self.dim = max(data.start + data.table.dim for data in saved.tables)
        self._lookup = Lookup(
            word_id=saved.vocabulary.get,
            vocab_size=len(self._word_rows),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=saved.splitters,
            hashes=False,
        )

    def __call__(self, words: list[str]) -> np.ndarray:
        """(words, dim) in float32."""
        word_ids, bags = zip(*self._lookup.entries(words), strict=True)
        ids = np.fromiter(chain.from_iterable(bags), dtype=np.int64)
        counts = np.fromiter(map(len, bags), dtype=np.int64)
        vectors = np.zeros((len(words), self.dim), dtype=np.float32)
        self._add_word_rows(word_ids, ids, counts, vectors)

        first_id = len(self._word_rows)  # core/lookup.py describes the range of ids
        for data, arrays in zip(self._pieces, self._arrays[1:], strict=True):
            compiled.add_means(arrays, first_id, ids, counts, vectors, data.start)
            first_id += len(data.table)
        return vectors

    def _add_word_rows(
        self, word_ids: tuple[int, ...], ids: np.ndarray, counts: np.ndarray, vectors: np.ndarray
    ) -> None:
        start = self._words.start
        columns = vectors[:, start : start + len(self._unknown)]
        if not len(self._words.table):  # a model of pieces alone
            columns[:] = self._unknown
            return
        entries = np.array(word_ids)
        is_spelling = (ids > PAD_ID) & (ids < len(self._word_rows))
        entries[np.repeat(np.arange(len(counts)), counts)[is_spelling]] = ids[is_spelling]
        rows = self._word_rows[entries]
        columns[rows < 0] = self._unknown
        compiled.add_means(self._arrays[0], 0, rows, np.ones_like(rows), vectors, start)  # which passes over -1


def _arrays(table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """The table as the core takes it. It stays a memory map, unless the file has it misaligned."""
    if table.values.dtype not in (np.float32, np.float16, np.int8):
        raise ValueError(f"a table holds {table.values.dtype}")
    scales = None if table.scales is None else table.scales.astype(np.float32)
    return np.require(table.values, requirements="A"), scales
