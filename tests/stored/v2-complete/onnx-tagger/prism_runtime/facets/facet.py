"""The Facet: a frozen map from any word to a vector."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.tables import PieceTable, Table, WordTable, chunks
from ..core.words import valid_unicode
from .storage import FacetParts, write_facet

if TYPE_CHECKING:
    from ..core.facet_lstm import FacetLstm


class Facet:
    """A frozen word embedding. Get one from `load_facet`, `Facet.from_vectors` or a model's `to_facet`.

    A word's vector is the sum of what each of the facet's tables gives it. Most facets have one table, of words or
    of pieces; one made from a collapsed prism has a word table and a piece table for each of its subword facets.

    `origin` is JSON for model cards: `source` (a Hub id or a file's name, never a local path), `license` if it is
    known, and how the facet was made.

    A contextual facet also has an `lstm`, a frozen BiLSTM over its vectors, whose states a prism uses in their place.
    `dim`, `words` and `embed` are always those of the vectors.
    """

    def __init__(
        self,
        name: str,
        *,
        word_table: WordTable | None = None,
        piece_tables: Sequence[PieceTable] = (),
        origin: dict[str, Any] | None = None,
        lstm: "FacetLstm | None" = None,
    ) -> None:
        self.name = name
        self.word_table = word_table
        self.piece_tables = tuple(piece_tables)
        self.origin = dict(origin or {})
        self.lstm = lstm

    @classmethod
    def from_vectors(cls, name: str, words: Iterable[str], vectors: ArrayLike) -> "Facet":
        """A word facet from distinct words, best with the most frequent first, and a (words, dim) array."""
        if not isinstance(name, str) or not name:
            raise InputError(f"A facet's name must be a string that is not empty, not {name!r}.")
        words = _list_words(name, words)
        try:
            values = np.array(vectors, dtype=np.float32, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"Facet {name!r}: the vectors must be a 2-D array of numbers ({error}).") from error
        if values.ndim != 2 or len(values) != len(words) or not values.size:
            raise InputError(
                f"Facet {name!r} has {len(words)} words and vectors of shape {values.shape}. "
                "Give one row of numbers for each word, and at least one word."
            )
        if len(set(words)) < len(words):
            repeated = Counter(words).most_common(1)[0][0]
            raise InputError(f"Facet {name!r} lists the word {repeated!r} more than once. Keep one row for it.")
        for part in chunks(len(values)):
            bad = np.flatnonzero(~np.isfinite(values[part]).all(axis=1))
            if bad.size:
                word = words[part.start + bad[0]]
                raise InputError(f"Facet {name!r} has a non-finite value for the word {word!r}. Remove that row.")
        return cls(name, word_table=WordTable([str(word) for word in words], Table(values)))

    @property
    def dim(self) -> int:
        return tables_of(self)[0].table.dim

    @property
    def words(self) -> list[str]:
        """The words in file order. For a subword facet, those that have a row of their own."""
        if self.word_table is not None and (self.word_table.words or not self.piece_tables):
            return self.word_table.words
        return words_among_pieces(self)

    def embed(self, words: Iterable[str]) -> np.ndarray:
        """The float32 vectors (len(words), dim) of any words, listed or not."""
        words = list(map(valid_unicode, _list_words(self.name, words)))
        vectors = np.zeros((len(words), self.dim), dtype=np.float32)
        for part in chunks(len(words)):
            for table in tables_of(self):
                vectors[part] += table.embed(words[part])
        return vectors

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the facet as safetensors and JSON, which `load_facet` reads."""
        write_facet(FacetParts(self.name, self.word_table, self.piece_tables, self.origin, self.lstm), folder)

    def __repr__(self) -> str:
        rows = sum(len(table.table) for table in tables_of(self))
        return f"Facet(name={self.name!r}, dim={self.dim}, rows={rows})"


def tables_of(facet: Facet) -> tuple[WordTable | PieceTable, ...]:
    """The tables whose vectors add up to a word's."""
    if facet.word_table is None:
        return facet.piece_tables
    return facet.word_table, *facet.piece_tables


def words_among_pieces(facet: Facet) -> list[str]:
    """The whole words that have a row of their own in a piece table. A word table beside it may lack common ones."""
    if len(facet.piece_tables) == 1:
        return facet.piece_tables[0].splitter.words
    return list(dict.fromkeys(word for pieces in facet.piece_tables for word in pieces.splitter.words))


def _list_words(name: str, words: Iterable[str]) -> list[str]:
    if isinstance(words, str):
        raise InputError(f"Facet {name!r} takes a list of words, not one string. Pass [{words!r:.60}].")
    words = list(words)
    others = [word for word in words if not isinstance(word, str)]
    if others:
        raise InputError(f"Facet {name!r}: words must be strings, but one is {others[0]!r}.")
    return words
