"""Facets from our own folders: a saved facet, and a collapsed model's meta-embeddings. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import CHECKSUMS_FILE, PQ, InputError
from ..core.words import UNK_ID, Splitter, check_fallbacks
from ..files.names import FACET_FILE, FACET_FILES
from ..files.saved_model import SavedModel
from ..files.tables import PieceTable, Table, TableData, WordTable
from .facet import Facet, read_facet
from .folder import Folder, first_words
from .rows import FacetOptions

# A collapsed model's meta-embeddings as a facet.


def collapsed_facet(
    name: str,
    config: Mapping[str, Any],
    tables: Sequence[TableData],
    *,
    vocabulary: Sequence[str],
    fallbacks: Sequence[str],
    splitters: Sequence[Splitter],
) -> Facet:
    """The facet that gives every word the vector which the collapsed model with these parts gives it."""
    words, *pieces = tables
    if words.rows is None or words.unknown is None or len(words.rows) != len(vocabulary):
        raise ValueError("its word table does not match its vocabulary")
    width = max(data.start + data.table.dim for data in tables)

    def widened(array: np.ndarray, start: int) -> np.ndarray:
        """Only concat's tables are narrower than the result."""
        margins = (start, width - start - array.shape[-1])
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [margins]) if any(margins) else array

    def full_table(data: TableData) -> Table:
        if data.table.dim == width:
            return data.table
        table = data.table.astype("float32") if data.table.dtype == PQ else data.table  # codes cannot be padded
        return Table(widened(table.values, data.start), table.scales)

    word_values, *piece_values = map(full_table, tables)
    if [splitter.size for splitter in splitters] != [len(data.table) for data in pieces]:
        raise ValueError("its piece tables do not match its tokenizer")
    listed, unknown = slice(UNK_ID + 1, None), widened(words.unknown, words.start).astype(np.float32)
    origin = {"format": "word prism", "method": config["method"], "facets": config["facets"]}
    if "data" in (config.get("provenance") or {}):
        origin["data"] = config["provenance"]["data"]
    return Facet(
        name,
        word_table=WordTable(list(vocabulary[listed]), word_values, words.rows[listed], unknown, tuple(fallbacks)),
        piece_tables=[PieceTable(*parts) for parts in zip(splitters, piece_values, strict=True)],
        origin=origin,
    )


def read_model_facet(folder: Path) -> Facet:
    """The facet of a saved, collapsed model, with its tables memory-mapped."""
    saved = SavedModel(folder)
    with saved.explaining_damage():
        if not saved.config["collapsed"]:
            raise InputError(
                f"The model in {folder} is not collapsed, so it is no facet yet. "
                f"Run: prism export {folder} --format facet --output-dir D"
            )
        return collapsed_facet(
            folder.resolve().name,
            saved.config,
            saved.tables,
            vocabulary=sorted(saved.vocabulary, key=saved.vocabulary.__getitem__),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=saved.splitters,
        )


# Our own folders: a saved facet, and a collapsed model.


def is_facet(folder: Folder) -> bool:
    return folder.has(FACET_FILE)


def is_model(folder: Folder) -> bool:
    return folder.has("config.json") and folder.json("config.json").get("model_type") == "prism"


def read_saved_facet(folder: Folder, options: FacetOptions) -> Facet:
    return _cut(read_facet(folder.fetch(*FACET_FILES, CHECKSUMS_FILE)), folder, options.limit)


def read_model(folder: Folder, options: FacetOptions) -> Facet:
    facet = read_model_facet(folder.fetch("*.json", "*.safetensors"))
    facet.name = folder.name
    return _cut(facet, folder, options.limit)


def _cut(facet: Facet, folder: Folder, limit: int | None) -> Facet:
    if facet.word_table is not None:
        facet.word_table = first_words(facet.word_table, limit)
    elif limit is not None:
        raise InputError(f"limit= does not apply to {folder.label}, which holds only word pieces. Leave it out.")
    return facet
