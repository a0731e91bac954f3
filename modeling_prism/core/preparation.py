"""From facets to a model's frozen tables: match their words to the vocabulary, reduce, centre and scale them."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from .lookup import UNK_ID
from .tables import FacetLike, PieceTable, Table, TableData, WordTable, chunks
from .words import FALLBACKS

_SAMPLE_WORDS = 30_000
_UNLISTED = -2  # a table may list a word with the row -1


class Vocabulary:
    """A model's words. Their fallback spellings are worked out once, so that a facet costs only its own length."""

    def __init__(self, words: Sequence[str], fallbacks: Sequence[str]) -> None:
        self.size = len(words)
        self._numbers = numbers = dict(zip(words, range(self.size), strict=True))  # and then the other spellings
        self._spelled = [
            np.fromiter((numbers.setdefault(each, len(numbers)) for each in map(FALLBACKS[name], words)), np.int64)
            for name in fallbacks
        ]

    def rows_in(self, table: WordTable) -> np.ndarray:
        """Each word's row in the table, or else that of its first fallback spelling there, or else -1."""
        places = np.fromiter(map(self._numbers.get, table.words, repeat(len(self._numbers))), np.int64)
        listed = np.full(len(self._numbers) + 1, _UNLISTED, dtype=np.int32)
        listed[places] = np.arange(len(table.words)) if table.rows is None else table.rows
        rows = listed[: self.size].copy()
        for spelled in self._spelled:
            np.copyto(rows, listed[spelled], where=rows == _UNLISTED)
        rows[: UNK_ID + 1] = -1
        return rows.clip(min=-1)


def describe_facets(facets: Sequence[FacetLike]) -> list[dict[str, Any]]:
    """The facets' entries in the configuration. A name that is taken gets a number."""
    entries: dict[str, dict[str, Any]] = {}
    for facet in facets:
        name, number = facet.name, 1
        while name in entries:
            number += 1
            name = f"{facet.name}-{number}"
        entries[name] = {"name": name, "dim": facet.dim, "origin": facet.origin}
    return list(entries.values())


def prepare_facet(
    facet: FacetLike, number: int, *, vocabulary: Vocabulary, max_dim: int | None, norm: float | None
) -> list[TableData]:
    """The tables of facet `number`. Its mean, scale and principal axes are those of its first words."""
    sources: list[WordTable | PieceTable] = [facet.word_table] if facet.word_table is not None else []
    sources += facet.piece_tables
    centres: Sequence[np.ndarray | None] = [None] * len(sources)
    axes, scale = None, 1.0
    too_wide = max_dim is not None and facet.dim > max_dim
    if too_wide or norm is not None:
        words = facet.words[:_SAMPLE_WORDS]
        parts = [source.embed(words) if words else source.table.take(slice(_SAMPLE_WORDS)) for source in sources]
        means = [part.mean(axis=0, dtype=np.float64).astype(np.float32) for part in parts]
        centred = np.sum([part - mean for part, mean in zip(parts, means, strict=True)], axis=0)
        if too_wide:
            axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, ::-1][:, :max_dim]
            axes = (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])).astype(np.float32)
            centred, means = centred @ axes, [mean @ axes for mean in means]
        if norm is not None:
            length = float(np.linalg.norm(centred, axis=1).mean())
            centres, scale = means, norm / length if length else 1.0

    tables = []
    for source, centre in zip(sources, centres, strict=True):
        data = TableData(_reduced(source.table, axes), facet=number, scale=scale, centre=centre)
        if isinstance(source, WordTable):
            rows = vocabulary.rows_in(source)
            data = data._replace(rows=rows, unknown=source.unknown.copy() if axes is None else source.unknown @ axes)
        tables.append(data)
    return tables


def _reduced(table: Table, axes: np.ndarray | None) -> Table:
    if axes is None:
        return table
    values = np.empty((len(table), axes.shape[1]), dtype=np.float32)
    for part in chunks(len(table)):
        np.matmul(table.take(part), axes, out=values[part])
    return Table(values)
