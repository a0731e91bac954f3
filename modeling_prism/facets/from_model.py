"""A collapsed model's meta-embeddings as a facet. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import PQ, InputError
from ..core.words import Splitter, check_fallbacks
from ..files.loading import SavedModel
from ..files.tables import PieceTable, Table, TableData, WordTable
from .facet import Facet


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
    listed = np.flatnonzero(words.rows >= 0)  # without [PAD], [UNK] and the words that only `decode` needs
    spellings = [vocabulary[number] for number in listed.tolist()]
    unknown = widened(words.unknown, words.start).astype(np.float32)
    origin = {"format": "word prism", "method": config["method"], "facets": config["facets"]}
    if "data" in (config.get("provenance") or {}):
        origin["data"] = config["provenance"]["data"]
    return Facet(
        name,
        word_table=WordTable(spellings, word_values, words.rows[listed], unknown, tuple(fallbacks)),
        piece_tables=[PieceTable(*parts) for parts in zip(splitters, piece_values, strict=True)],
        origin=origin,
    )


def read_model_facet(folder: Path, name: str) -> Facet:
    """The facet of a saved, collapsed model."""
    saved = SavedModel(folder)
    with saved.explaining_damage():
        if not saved.config["collapsed"]:
            raise InputError(
                f"The model in {folder} is not collapsed, so it is no facet yet. "
                f"Run: prism export {folder} --format facet --output-dir D"
            )
        return collapsed_facet(
            name,
            saved.config,
            saved.tables,
            vocabulary=sorted(saved.vocabulary, key=saved.vocabulary.__getitem__),
            fallbacks=check_fallbacks(saved.tokenizer_settings["fallbacks"]),
            splitters=saved.splitters,
        )
