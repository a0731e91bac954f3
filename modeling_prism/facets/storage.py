"""The folder that a facet is saved as. docs/formats.md describes it."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, check_format_version
from ..core.saving import staged_folder
from ..core.splitters import splitter_from_dict, splitter_to_dict
from ..core.tables import PieceTable, Table, WordTable, chunks, map_safetensors
from ..core.words import check_fallbacks
from ..files.names import FACET_FILE, TABLES_FILE, VOCABULARY_FILE

FORMAT_VERSION = 1


class FacetParts(NamedTuple):
    """The keywords of `Facet`."""

    name: str
    word_table: WordTable | None
    piece_tables: tuple[PieceTable, ...]
    origin: dict[str, Any]


def write_facet(facet: FacetParts, folder: str | os.PathLike[str]) -> None:
    arrays: dict[str, np.ndarray | None] = {}
    vocabulary: dict[str, Any] = {"pieces": [splitter_to_dict(pieces.splitter) for pieces in facet.piece_tables]}
    tables = {f"pieces.{number}": pieces.table for number, pieces in enumerate(facet.piece_tables)}
    if (listed := facet.word_table) is not None:
        tables["words"] = listed.table
        arrays |= {"words.rows": listed.rows, "words.unknown": listed.unknown}
        vocabulary |= {"fallbacks": listed.fallbacks, "words": listed.words}
    for key, table in tables.items():
        arrays |= {f"{key}.values": table.values, f"{key}.scales": table.scales}
    dim = next(iter(tables.values())).dim
    about = {"format_version": FORMAT_VERSION, "name": facet.name, "dim": dim, "origin": facet.origin}
    with staged_folder(folder) as staging:
        (staging / FACET_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        (staging / VOCABULARY_FILE).write_text(json.dumps(vocabulary), encoding="utf-8")
        save_arrays({key: array for key, array in arrays.items() if array is not None}, staging / TABLES_FILE)


def save_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    from safetensors import SafetensorError  # here, since an ONNX export reads its facet without this library
    from safetensors.numpy import save_file

    try:
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(f"Could not write {path.name}: {error}") from error


def _are_rows(rows: np.ndarray, words: int, table_rows: int) -> bool:
    return rows.dtype.kind == "i" and rows.shape == (words,) and bool(((rows >= 0) & (rows < table_rows)).all())


def read_facet(folder: Path) -> FacetParts:
    """Read a saved facet, with its tables memory-mapped."""
    try:
        about = json.loads((folder / FACET_FILE).read_bytes())
        check_format_version(f"The facet in {folder}", about.get("format_version"), FORMAT_VERSION)
        vocabulary = json.loads((folder / VOCABULARY_FILE).read_bytes())
        arrays = map_safetensors(folder / TABLES_FILE)
        for key, array in arrays.items():
            if array.dtype.kind == "f" and not all(np.isfinite(array[part]).all() for part in chunks(len(array), 1024)):
                raise ValueError(f"{key} has a non-finite value")

        def table(key: str, rows: int | None) -> Table:
            found = Table(arrays[f"{key}.values"], arrays.get(f"{key}.scales"))
            if found.values.shape != (len(found) if rows is None else rows, about["dim"]):
                raise ValueError(f"the table {key} has shape {found.values.shape}, not ({rows}, {about['dim']})")
            if found.values.dtype == np.int8 and np.shape(arrays[f"{key}.scales"]) != (len(found),):
                raise ValueError(f"the table {key} lacks a scale for each row")
            return found

        word_table = None
        if "words" in vocabulary:
            words, rows = vocabulary["words"], arrays.get("words.rows")
            values = table("words", len(words) if rows is None else None)
            if not isinstance(words, list) or set(map(type, words)) - {str}:
                raise ValueError("its words are not a list of strings")
            if rows is not None and not _are_rows(rows, len(words), len(values)):
                raise ValueError("its words and rows do not match")
            fallbacks = check_fallbacks(vocabulary["fallbacks"])
            word_table = WordTable(words, values, rows, arrays["words.unknown"].reshape(values.dim), fallbacks)
        splitters = [splitter_from_dict(saved) for saved in vocabulary["pieces"]]
        pieces = tuple(PieceTable(each, table(f"pieces.{n}", each.size)) for n, each in enumerate(splitters))
        if word_table is None and not pieces:
            raise ValueError("it has no table")
        return FacetParts(str(about["name"]), word_table, pieces, dict(about["origin"]))
    except InputError:
        raise
    except Exception as error:  # damaged JSON can hold any type, and tokenizers raises a bare Exception
        raise InputError(f"The facet in {folder} is damaged ({error!r}). Download or save it again.") from error
