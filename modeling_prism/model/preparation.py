"""From facets to a model's frozen tables: match their words to the vocabulary, reduce, centre and scale them."""

import copy
from collections.abc import Sequence
from itertools import chain, count, repeat
from operator import eq
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.words import FALLBACKS, UNK_ID, plain_spelling
from ..facets.facet import Facet
from ..files.tables import FacetLstm, PieceTable, Table, TableData, WordTable, chunks

_SAMPLE_WORDS = 30_000  # a facet's mean, scale and axes are those of its first words; later ones are mostly noise
_UNLISTED = -2  # a table may list a word with the row -1


class Vocabulary:
    """A model's words. Their other spellings are worked out once, so that a facet costs only its own length."""

    def __init__(self, words: Sequence[str], fallbacks: Sequence[str]) -> None:
        self.size = len(words)
        plain = [plain_spelling(word) for word in words]
        spellings = chain(plain, *(map(FALLBACKS[name], plain) for name in fallbacks))
        self._numbers: dict[str, int] = {}  # for every spelling, the place where it first occurs among them
        numbers = np.fromiter(map(self._numbers.setdefault, spellings, count()), np.int64)
        self._tries = numbers.reshape(-1, self.size)  # the words as they are, and then by each fallback

    def rows_in(self, table: WordTable) -> np.ndarray:
        """Each word's row in the table, or else that of its first fallback spelling there, or else -1."""
        plain = [plain_spelling(word) for word in table.words]
        elsewhere = self._tries.size  # the number of all spellings that no word of the model reaches
        numbers = np.fromiter(map(self._numbers.get, plain, repeat(elsewhere)), np.int64)
        table_rows = np.arange(len(plain)) if table.rows is None else table.rows
        row_of_spelling = np.full(elsewhere + 1, _UNLISTED, dtype=np.int32)
        row_of_spelling[numbers[::-1]] = table_rows[::-1]  # of several variants, the first is written last
        is_plain = np.fromiter(map(eq, plain, table.words), bool)
        row_of_spelling[numbers[is_plain]] = table_rows[is_plain]  # and the plain spelling itself goes before all

        rows = np.full(self.size, _UNLISTED, dtype=np.int32)
        for spelled in self._tries:
            np.copyto(rows, row_of_spelling[spelled], where=rows == _UNLISTED)
        rows[: UNK_ID + 1] = -1
        return rows.clip(min=-1)


def check_facets(facets: Sequence[Facet]) -> list[Facet]:
    if not isinstance(facets, list | tuple) or not facets or not all(hasattr(each, "word_table") for each in facets):
        raise InputError(f"Expected a list of one or more facets, not {facets!r:.200}. Get each from load_facet.")
    return list(facets)


def describe_facets(facets: Sequence[Facet]) -> list[dict[str, Any]]:
    """The facets' entries in the configuration. A name that is taken gets a number."""
    entries: dict[str, dict[str, Any]] = {}
    for facet in facets:
        name, number = facet.name, 1
        while name in entries:
            number += 1
            name = f"{facet.name}-{number}"
        entries[name] = {"name": name, "dim": facet.dim, "origin": facet.origin}
    return list(entries.values())


def prepare_tables(
    facets: Sequence[Facet], *, vocabulary: Vocabulary, max_dim: int | None, norm: float | None
) -> list[TableData]:
    """The tables of all facets. Those of a contextual one stay as they are, since its LSTM was trained on them."""
    tables: list[TableData] = []
    for number, facet in enumerate(facets):
        options: dict[str, Any] = {"max_dim": max_dim, "norm": norm} if facet.lstm is None else {}
        for data in _prepare_facet(facet, number, vocabulary, **options):
            if any(np.may_share_memory(data.table.values, other.table.values) for other in tables):
                data = data._replace(table=copy.deepcopy(data.table))  # safetensors refuses tensors that share memory
            tables.append(data)
    return tables


def _prepare_facet(
    facet: Facet, number: int, vocabulary: Vocabulary, *, max_dim: int | None = None, norm: float | None = None
) -> list[TableData]:
    """The tables of facet `number`, reduced to `max_dim`, and with `norm` centred and scaled to that mean length."""
    sources: list[WordTable | PieceTable] = [facet.word_table] if facet.word_table is not None else []
    sources += facet.piece_tables
    centres: Sequence[np.ndarray | None] = [None] * len(sources)
    axes, scale = None, 1.0
    dim = min(facet.dim, max_dim or facet.dim)
    if dim < facet.dim or norm is not None:
        words = facet.words[:_SAMPLE_WORDS]
        samples = [source.embed(words) if words else source.table.take(slice(_SAMPLE_WORDS)) for source in sources]
        means = [sample.mean(axis=0, dtype=np.float64).astype(np.float32) for sample in samples]
        centred = samples[0]  # summed in place, as a sample may take 100 MB
        centred -= means[0]
        for sample, mean in zip(samples[1:], means[1:], strict=True):
            centred += sample - mean
        if dim < facet.dim:
            axes = principal_axes(centred.T @ centred, dim)
            centred = centred @ axes
            means = [mean @ axes for mean in means]
        if norm is not None:
            length = float(np.linalg.norm(centred, axis=1).mean())
            centres = means
            scale = norm / length if length else 1.0

    tables = []
    for source, centre in zip(sources, centres, strict=True):
        data = TableData(_reduced(source.table, axes), facet=number, scale=scale, centre=centre)
        if isinstance(source, WordTable):
            unknown = source.unknown.copy() if axes is None else source.unknown @ axes
            data = data._replace(rows=vocabulary.rows_in(source), unknown=unknown)
        tables.append(data)
    return tables


def prepare_lstm(lstm: FacetLstm, *, dim: int, norm: float | None) -> dict[str, np.ndarray]:
    """The arrays of a `FrozenLstm`. With `norm`, its states are centred, and their root mean square length is that."""
    width = 2 * lstm.hidden_size
    axes = principal_axes(lstm.covariance, dim) if dim < width else np.eye(width)
    centre = np.zeros(width)
    if norm is not None:
        length = np.sqrt(np.trace(axes.T @ lstm.covariance @ axes))
        centre, axes = lstm.mean, axes * (norm / length if length else 1.0)
    return {**lstm.weights, "centre": centre, "axes": axes}


def principal_axes(covariance: np.ndarray, count: int) -> np.ndarray:
    """(dim, count): the directions of most variance. Each one's largest entry is positive, as its sign is arbitrary."""
    _, rising = np.linalg.eigh(covariance.astype(np.float64))
    axes = rising[:, ::-1][:, :count]
    largest_entries = axes[np.abs(axes).argmax(axis=0), np.arange(count)]
    return (axes * np.sign(largest_entries)).astype(np.float32)


def _reduced(table: Table, axes: np.ndarray | None) -> Table:
    if axes is None:
        return table
    values = np.empty((len(table), axes.shape[1]), dtype=np.float32)
    for part in chunks(len(table)):
        np.matmul(table.take(part), axes, out=values[part])
    return Table(values)
