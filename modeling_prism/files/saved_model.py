"""The files of a saved model, read without torch or transformers. docs/formats.md describes them."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import (
    CHECKSUMS_FILE,
    EARLIER_DEFAULTS,
    FORMAT_VERSION,
    PIECES_FILE,
    PQ,
    InputError,
    check_format_version,
)
from ..core.words import Splitter, splitter_from_dict
from .names import MODEL_TYPE, TASK_FILE
from .saving import EXPORT_FILES, MODEL_FILES, check_saved, finish_save, matches, visible_entries
from .streams import reporting_damage
from .tables import TableData, arrays_under, read_safetensors


def read_model_files(folder: Path) -> dict[str, bytes]:
    """The bytes of a model's or an ONNX export's own files, checked: no code, no card and nothing of the user's."""
    finish_save(folder)
    patterns = (*(EXPORT_FILES if (folder / TASK_FILE).exists() else MODEL_FILES), CHECKSUMS_FILE)
    paths = [path for path in visible_entries(folder) if matches(path.name, patterns) and path.is_file()]
    files = {path.name: path.read_bytes() for path in paths}
    check_saved(folder, patterns, files)
    return files


class SavedModel:
    """A model's files, each parsed when it is first needed. Use it inside `explaining_damage`.

    Args:
        files: a folder, or what `read_model_files` gives for one.
        source: what messages call the model.
    """

    def __init__(self, files: Path | Mapping[str, bytes], source: object = None) -> None:
        self.source = source or (files if isinstance(files, Path) else "the model's folder")
        self.files = read_model_files(files) if isinstance(files, Path) else files
        try:
            config = self._read("config.json")
        except ValueError as error:
            raise InputError(
                f"{self.source} has no readable config.json. "
                "Give the output folder of `prism train`, or a prism's Hub id."
            ) from error
        if not isinstance(config, dict) or config.get("model_type") != MODEL_TYPE:
            raise InputError(f"{self.source} is not a word prism. To train one on its embeddings, pass it to --facets.")
        check_format_version(f"The model in {self.source}", config.get("format_version"), FORMAT_VERSION)
        self.config: dict[str, Any] = EARLIER_DEFAULTS | {"label_offset": 0.0} | config

    def _read(self, name: str) -> Any:
        if name not in self.files:
            raise ValueError(f"it lacks {name}")
        return json.loads(self.files[name])

    def explaining_damage(self) -> AbstractContextManager[None]:
        return reporting_damage(f"The model in {self.source}")

    @property
    def class_name(self) -> str:
        """The class that it was saved from, which says what head it has."""
        return next(iter(self.config.get("architectures") or ()), "")

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights and the tables, as read-only views of the files' bytes."""
        shards = [name for name in self.files if name.endswith(".safetensors")]
        if not shards or "model.safetensors" in shards:
            shards = ["model.safetensors"]
        return {name: array for shard in shards for name, array in read_safetensors(self.files[shard]).items()}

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
            tables.append(TableData.from_arrays(spec, arrays_under(f"{number}.", arrays)))
            if not _fits(tables[-1], spec, self.config["vocab_size"]):
                raise ValueError(f"table {number} does not match config.json")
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
    def splitters(self) -> list[Splitter]:
        saved = self._read(PIECES_FILE)
        check_format_version(f"The tokenizer in {self.source}", saved.get("format_version"), FORMAT_VERSION)
        splitters = list(map(splitter_from_dict, saved["pieces"]))
        sizes = [spec["rows"] for spec in self.config["tables"] if spec["kind"] == "pieces"]
        if [splitter.size for splitter in splitters] != sizes:
            raise ValueError("its tokenizer was made for other facets")
        return splitters


def _fits(data: TableData, spec: dict[str, Any], vocab_size: int) -> bool:
    rows = spec["rows"]
    dim = spec["dim"]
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
