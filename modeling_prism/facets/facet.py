"""The Facet: a frozen map from any word to a vector, and the folder that it is saved as (see docs/formats.md)."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import FORMAT_VERSION, InputError, check_format_version
from ..core.words import ShapeSplitter, check_fallbacks, splitter_from_dict, splitter_to_dict, valid_unicode
from ..files.saving import FACET_FILE, FACET_FILES, TABLES_FILE, VOCABULARY_FILE, check_saved, staged_folder
from ..files.streams import reporting_damage
from ..files.tables import (
    FacetLstm,
    PieceTable,
    Table,
    WordTable,
    arrays_under,
    chunks,
    first_non_finite,
    map_safetensors,
    table_from_arrays,
)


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
        lstm: FacetLstm | None = None,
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
        row = first_non_finite(values)
        if row is not None:
            raise InputError(f"Facet {name!r} has a non-finite value for the word {words[row]!r}. Remove that row.")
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
        vocabulary: dict[str, Any] = {"pieces": [splitter_to_dict(pieces.splitter) for pieces in self.piece_tables]}
        groups = {f"pieces.{number}": pieces.table.arrays() for number, pieces in enumerate(self.piece_tables)}
        listed = self.word_table
        if listed is not None:
            vocabulary |= {"fallbacks": listed.fallbacks, "words": listed.words}
            groups["words"] = listed.table.arrays() | {"unknown": listed.unknown}
            if listed.rows is not None:
                groups["words"]["rows"] = listed.rows
        if self.lstm is not None:
            groups["lstm"] = self.lstm.arrays()
        arrays = {f"{key}.{name}": array for key, group in groups.items() for name, array in group.items()}
        about = {"format_version": FORMAT_VERSION, "name": self.name, "dim": self.dim, "origin": self.origin}
        with staged_folder(folder) as staging:
            (staging / FACET_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
            compact = json.dumps(vocabulary, ensure_ascii=False, separators=(",", ":"))
            # A lone surrogate, which UTF-8 cannot hold, comes out as JSON's own escape.
            (staging / VOCABULARY_FILE).write_text(compact, encoding="utf-8", errors="backslashreplace")
            save_arrays(arrays, staging / TABLES_FILE)

    def __repr__(self) -> str:
        rows = sum(len(table.table) for table in tables_of(self))
        return f"Facet(name={self.name!r}, dim={self.dim}, rows={rows})"


def tables_of(facet: Facet) -> tuple[WordTable | PieceTable, ...]:
    """The tables whose vectors add up to a word's."""
    if facet.word_table is None:
        return facet.piece_tables
    return facet.word_table, *facet.piece_tables


def has_only_shapes(facet: Any) -> bool:
    """Such a facet lists no words, and tells only a few dozen kinds of them apart."""
    return facet.word_table is None and all(isinstance(pieces.splitter, ShapeSplitter) for pieces in facet.piece_tables)


def words_among_pieces(facet: Facet) -> list[str]:
    """The whole words that have a row of their own in a piece table. A word table beside it may lack common ones."""
    if len(facet.piece_tables) == 1:
        return facet.piece_tables[0].splitter.words
    return list(dict.fromkeys(word for pieces in facet.piece_tables for word in pieces.splitter.words))


def _list_words(name: str, words: Iterable[str]) -> list[str]:
    if isinstance(words, str):
        raise InputError(f"Facet {name!r} takes a list of words, not one string. Pass [{words!r:.60}].")
    words = list(words)
    for word in words:
        if not isinstance(word, str):
            raise InputError(f"Facet {name!r}: words must be strings, but one is {word!r}.")
    return words


def save_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    from safetensors import SafetensorError  # here, since an ONNX export reads its facet without this library
    from safetensors.numpy import save_file

    try:
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(f"Could not write {path.name}: {error}") from error


def read_facet(folder: Path) -> Facet:
    """Read a saved facet, with its tables memory-mapped."""
    with reporting_damage(f"The facet in {folder}"):
        about = json.loads((folder / FACET_FILE).read_bytes())
        check_format_version(f"The facet in {folder}", about.get("format_version"), FORMAT_VERSION)
        check_saved(folder, FACET_FILES)
        vocabulary = json.loads((folder / VOCABULARY_FILE).read_bytes())
        arrays = map_safetensors(folder / TABLES_FILE)
        for key, array in arrays.items():
            holds_codes = array.dtype == np.uint8 and key.endswith(".values")
            if array.dtype.kind not in "fi" and not holds_codes:
                raise ValueError(f"{key} is of a type that no facet has")
            if array.dtype.kind == "f" and first_non_finite(array) is not None:
                raise ValueError(f"{key} has a non-finite value")

        dim = about["dim"]
        word_table = _word_table(vocabulary, arrays, dim) if "words" in vocabulary else None
        piece_tables = []
        for number, saved in enumerate(vocabulary["pieces"]):
            splitter = splitter_from_dict(saved)
            piece_tables.append(PieceTable(splitter, _table(arrays, f"pieces.{number}", splitter.size, dim)))
        if word_table is None and not piece_tables:
            raise ValueError("it has no table")
        lstm_arrays = arrays_under("lstm.", arrays)
        lstm = FacetLstm.from_arrays(lstm_arrays) if lstm_arrays else None
        if lstm is not None and lstm.input_dim != dim:
            raise ValueError(f"its LSTM reads vectors of width {lstm.input_dim}, not {dim}")
        name = str(about["name"])
        return Facet(name, word_table=word_table, piece_tables=piece_tables, origin=about["origin"], lstm=lstm)


def _table(arrays: dict[str, np.ndarray], key: str, rows: int | None, dim: int) -> Table:
    """With None for `rows`, any number will do."""
    table = table_from_arrays(arrays_under(f"{key}.", arrays), dim)
    rows = len(table) if rows is None else rows
    if not table.fits(rows, dim):
        raise ValueError(f"{key} has shape {table.values.shape}, and its arrays make no table of ({rows}, {dim})")
    return table


def _word_table(vocabulary: dict[str, Any], arrays: dict[str, np.ndarray], dim: int) -> WordTable:
    words, rows = vocabulary["words"], arrays.get("words.rows")
    if not isinstance(words, list) or set(map(type, words)) - {str}:
        raise ValueError("its words are not a list of strings")
    table = _table(arrays, "words", len(words) if rows is None else None, dim)
    if rows is not None:
        has_one_each = rows.dtype.kind == "i" and rows.shape == (len(words),)
        if not has_one_each or ((rows < 0) | (rows >= len(table))).any():
            raise ValueError("its words and rows do not match")
    return WordTable(words, table, rows, arrays["words.unknown"].reshape(dim), check_fallbacks(vocabulary["fallbacks"]))
