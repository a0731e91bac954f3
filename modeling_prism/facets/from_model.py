"""A collapsed model's meta-embeddings as a facet. Needs no torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, check_format_version
from ..core.lookup import UNK_ID
from ..core.splitters import Splitter, splitter_from_dict
from ..core.tables import FORMAT_VERSION, PIECES_FILE, PieceTable, Table, TableData, WordTable, map_safetensors
from ..core.words import check_fallbacks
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

    word_values, *piece_values = (Table(widened(data.table.values, data.start), data.table.scales) for data in tables)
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

    def read(name: str) -> Any:
        return json.loads((folder / name).read_bytes())

    try:
        config = read("config.json")
        check_format_version(f"The model in {folder}", config.get("format_version"), FORMAT_VERSION)
        if not config["collapsed"]:
            raise InputError(
                f"The model in {folder} is not collapsed, so it is no facet yet. "
                f"Run: prism export {folder} --format facet --output-dir D"
            )
        arrays = {
            key.partition("embeddings.tables.")[2]: array
            for file in sorted(folder.glob("model*.safetensors"))
            for key, array in map_safetensors(file).items()
        }
        tables = [
            TableData(
                Table(arrays[f"{n}.values"], arrays[f"{n}.scales"] if spec["dtype"] == "int8" else None),
                start=spec["start"],
                rows=arrays.get(f"{n}.rows"),
                unknown=arrays.get(f"{n}.unknown"),
            )
            for n, spec in enumerate(config["tables"])
        ]
        ids = read("tokenizer.json")["model"]["vocab"]
        return collapsed_facet(
            folder.resolve().name,
            config,
            tables,
            vocabulary=sorted(ids, key=ids.get),
            fallbacks=check_fallbacks(read("tokenizer_config.json")["fallbacks"]),
            splitters=[splitter_from_dict(saved) for saved in read(PIECES_FILE)["pieces"]],
        )
    except InputError:
        raise
    except Exception as error:  # damaged JSON can hold any type, and tokenizers raises a bare Exception
        raise InputError(
            f"The model in {folder} is damaged or lacks its tokenizer ({error!r}). Download or save it again."
        ) from error
