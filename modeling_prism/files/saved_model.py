"""The files of a saved model, read without torch or transformers. docs/formats.md describes them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.checksums import check_saved
from ..core.coded_table import PQ, table_from_arrays
from ..core.errors import InputError, check_format_version
from ..core.tables import FORMAT_VERSION, PIECES_FILE, TableData, TableSpec, arrays_under, map_safetensors
from ..core.words import Splitter, splitter_from_dict


class SavedModel:
    """Reads each file when it is first needed. Use it inside `explaining_damage`.

    Args:
        source: what messages call the model.
    """

    def __init__(self, folder: Path, source: object = None) -> None:
        self.folder = folder
        self.source = source or folder
        try:
            self.config: dict[str, Any] = self._read("config.json")
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.source} has no readable config.json. "
                "Give the output folder of `prism train`, or a prism's Hub id."
            ) from error
        if not isinstance(self.config, dict) or self.config.get("model_type") != "prism":
            raise InputError(f"{self.source} is not a word prism. To train one on its embeddings, pass it to --facets.")
        check_format_version(f"The model in {self.source}", self.config.get("format_version"), FORMAT_VERSION)
        check_saved(folder)

    def _read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    @contextmanager
    def explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # damaged JSON can hold any type, and tokenizers raises a bare Exception
            raise InputError(
                f"The model in {self.source} is damaged or lacks its tokenizer ({type(error).__name__}: {error}). "
                "Download or save it again."
            ) from error

    @property
    def class_name(self) -> str:
        """The class that it was saved from, which says what head it has."""
        return next(iter(self.config.get("architectures") or ()), "")

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights and the tables, memory-mapped."""
        files = [self.folder / "model.safetensors"]
        if not files[0].exists():
            files = sorted(self.folder.glob("model-*-of-*.safetensors")) or files
        return {name: array for file in files for name, array in map_safetensors(file).items()}

    def weight(self, name: str, *shape: int) -> np.ndarray:
        """A float32 copy of a weight, which must have this shape."""
        if name not in self.arrays:
            raise InputError(f"{self.source} lacks the weights {name}. Download or save it again.")
        if self.arrays[name].dtype.kind != "f":
            raise ValueError(f"{name} is not in float32 or float16")
        weight = self.arrays[name].astype(np.float32)
        if weight.shape != shape:
            raise ValueError(f"{name} has the shape {weight.shape}, and config.json says {shape}")
        if not np.isfinite(weight).all():
            raise ValueError(f"{name} is not finite")
        return weight

    @cached_property
    def tables(self) -> list[TableData]:
        """Each table, checked against its entry in the configuration."""
        arrays = {name.partition("embeddings.tables.")[2]: array for name, array in self.arrays.items()}
        tables = []
        for number, spec in enumerate(self.config["tables"]):
            own = arrays_under(f"{number}.", arrays)
            table = table_from_arrays(own, spec["dim"])
            data = TableData(table, spec["facet"], spec["start"], spec["scale"], own["centre"])
            if spec["kind"] == "words":
                data = data._replace(rows=own["rows"], unknown=own["unknown"])
            if not _fits(data, spec, self.config["vocab_size"]):
                raise ValueError(f"table {number} does not match config.json")
            tables.append(data)
        return tables

    @cached_property
    def tokenizer_settings(self) -> dict[str, Any]:
        return self._read("tokenizer_config.json")

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Each word's id."""
        ids = self._read("tokenizer.json")["model"]["vocab"]
        if len(ids) != self.config["vocab_size"] or not all(type(number) is int for number in ids.values()):
            raise ValueError("its vocabulary was made for other facets")
        return ids

    @cached_property
    def saved_splitters(self) -> list[dict[str, Any]]:
        saved = self._read(PIECES_FILE)
        check_format_version(f"The tokenizer in {self.source}", saved.get("format_version"), FORMAT_VERSION)
        return list(saved["pieces"])

    @cached_property
    def splitters(self) -> list[Splitter]:
        splitters = list(map(splitter_from_dict, self.saved_splitters))
        sizes = [spec["rows"] for spec in self.config["tables"] if spec["kind"] == "pieces"]
        if [splitter.size for splitter in splitters] != sizes:
            raise ValueError("its tokenizer was made for other facets")
        return splitters


def _fits(data: TableData, spec: TableSpec, vocab_size: int) -> bool:
    rows, dim = spec["rows"], spec["dim"]
    is_scaled = spec["dtype"] in ("int8", PQ)
    if not data.table.fits(rows, dim) or data.start < 0 or is_scaled != (data.table.scales is not None):
        return False
    if data.spec.get("refined") != spec.get("refined"):
        return False
    if data.rows is None or data.unknown is None:
        return True
    if data.rows.shape != (vocab_size,) or data.rows.dtype.kind != "i" or data.unknown.shape != (dim,):
        return False
    return bool(data.rows.min() >= -1 and data.rows.max() < rows)
