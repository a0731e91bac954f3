"""The folder that a facet is saved as. docs/formats.md describes it."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.checksums import check_saved
from ..core.coded_table import PQ, table_from_arrays
from ..core.errors import InputError, check_format_version
from ..core.saving import staged_folder
from ..core.splitters import lowest_format_version, splitter_from_dict, splitter_to_dict
from ..core.tables import PieceTable, Table, WordTable, arrays_under, chunks, map_safetensors
from ..core.words import check_fallbacks
from ..files.names import FACET_FILE, FACET_FILES, TABLES_FILE, VOCABULARY_FILE

if TYPE_CHECKING:
    from ..core.facet_lstm import FacetLstm

FORMAT_VERSION = 2  # the newest that this release reads. Only an LSTM, shapes or codes need more than version 1
_LSTM_PREFIX = "lstm."


class FacetParts(NamedTuple):
    """The keywords of `Facet`."""

    name: str
    word_table: WordTable | None
    piece_tables: tuple[PieceTable, ...]
    origin: dict[str, Any]
    lstm: "FacetLstm | None" = None


def write_facet(facet: FacetParts, folder: str | os.PathLike[str]) -> None:
    arrays: dict[str, np.ndarray | None] = {}
    vocabulary: dict[str, Any] = {"pieces": [splitter_to_dict(pieces.splitter) for pieces in facet.piece_tables]}
    tables = {f"pieces.{number}": pieces.table for number, pieces in enumerate(facet.piece_tables)}
    listed = facet.word_table
    if listed is not None:
        tables["words"] = listed.table
        arrays |= {"words.rows": listed.rows, "words.unknown": listed.unknown}
        vocabulary |= {"fallbacks": listed.fallbacks, "words": listed.words}
    for key, table in tables.items():
        arrays |= {f"{key}.{name}": array for name, array in table.arrays().items()}
    if facet.lstm is not None:
        arrays |= {_LSTM_PREFIX + name: array for name, array in facet.lstm.arrays().items()}
    dim = next(iter(tables.values())).dim
    splitters = [pieces.splitter for pieces in facet.piece_tables]
    has_codes = any(table.dtype == PQ for table in tables.values())
    version = FORMAT_VERSION if has_codes or facet.lstm is not None else lowest_format_version(splitters)
    about = {"format_version": version, "name": facet.name, "dim": dim, "origin": facet.origin}
    with staged_folder(folder) as staging:
        (staging / FACET_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        compact = json.dumps(vocabulary, ensure_ascii=False, separators=(",", ":"))
        # A lone surrogate, which UTF-8 cannot hold, comes out as JSON's own escape.
        (staging / VOCABULARY_FILE).write_text(compact, encoding="utf-8", errors="backslashreplace")
        save_arrays({key: array for key, array in arrays.items() if array is not None}, staging / TABLES_FILE)


def save_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    from safetensors import SafetensorError  # here, since an ONNX export reads its facet without this library
    from safetensors.numpy import save_file

    try:
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(f"Could not write {path.name}: {error}") from error


def read_facet(folder: Path) -> FacetParts:
    """Read a saved facet, with its tables memory-mapped."""
    try:
        about = json.loads((folder / FACET_FILE).read_bytes())
        check_format_version(f"The facet in {folder}", about.get("format_version"), FORMAT_VERSION)
        check_saved(folder, FACET_FILES)
        vocabulary = json.loads((folder / VOCABULARY_FILE).read_bytes())
        arrays = map_safetensors(folder / TABLES_FILE)
        for key, array in arrays.items():
            holds_codes = array.dtype == np.uint8 and key.endswith(".values")
            if array.dtype.kind not in "fi" and not holds_codes:
                raise ValueError(f"{key} is of a type that no facet has")
            if array.dtype.kind == "f" and not all(np.isfinite(array[part]).all() for part in chunks(len(array), 1024)):
                raise ValueError(f"{key} has a non-finite value")

        dim = about["dim"]
        word_table = _word_table(vocabulary, arrays, dim) if "words" in vocabulary else None
        piece_tables = []
        for number, saved in enumerate(vocabulary["pieces"]):
            splitter = splitter_from_dict(saved)
            piece_tables.append(PieceTable(splitter, _table(arrays, f"pieces.{number}", splitter.size, dim)))
        if word_table is None and not piece_tables:
            raise ValueError("it has no table")
        return FacetParts(
            str(about["name"]), word_table, tuple(piece_tables), dict(about["origin"]), _lstm(arrays, dim)
        )
    except InputError:
        raise
    except Exception as error:  # damaged JSON can hold any type, and tokenizers raises a bare Exception
        raise InputError(f"The facet in {folder} is damaged ({error!r}). Download or save it again.") from error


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


def _lstm(arrays: dict[str, np.ndarray], dim: int) -> "FacetLstm | None":
    own = arrays_under(_LSTM_PREFIX, arrays)
    if not own:
        return None
    from ..core.facet_lstm import FacetLstm  # here, since an ONNX export reads its facet without that file

    lstm = FacetLstm.from_arrays(own)
    if lstm.input_dim != dim:
        raise ValueError(f"its LSTM reads vectors of width {lstm.input_dim}, not {dim}")
    return lstm
