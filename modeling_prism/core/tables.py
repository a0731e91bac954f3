"""Frozen tables as NumPy arrays, which may be memory maps, and how a model describes them. Needs no torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict

import numpy as np

from .errors import InputError
from .facet_lstm import FacetLstm
from .words import DEFAULT_FALLBACKS, Splitter, find_row, plain_spelling

TABLE_DTYPES = ("float32", "float16", "int8")
_CHUNK_ROWS = 16384  # 20 MB of vectors that are 300 wide
_INT8_PEAK = 127  # what the largest value of a row is scaled to
_SAFETENSORS_DTYPES = {
    **{"F16": "<f2", "F32": "<f4", "F64": "<f8", "BOOL": "?"},
    **{"I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8", "U8": "u1", "U32": "<u4"},
    **{"BF16": "<u2", "F8_E4M3": "u1", "F8_E5M2": "u1", "F8_E8M0": "u1"},  # NumPy lacks these, so they come as bits
}


def arrays_under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def chunks(length: int, size: int = _CHUNK_ROWS) -> Iterator[slice]:
    """Slices for walking a table without holding a second copy of it."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The length of each row, as a column that is safe to divide by."""
    return np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True, eq=False)
class Table:
    """`values` (rows, dim) in float32 or float16, or in int8 with one of `scales` for each row.

    Read vectors with `take`: in a `CodedTable`, `values` holds codes.
    """

    values: np.ndarray
    scales: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dim(self) -> int:
        return int(self.values.shape[1])

    @property
    def dtype(self) -> str:
        return self.values.dtype.name

    def arrays(self) -> dict[str, np.ndarray]:
        """What a file holds of it, by name."""
        return {"values": self.values} if self.scales is None else {"values": self.values, "scales": self.scales}

    def fits(self, rows: int, dim: int) -> bool:
        """Whether what a file held is a whole table of this size."""
        if self.values.shape != (rows, dim):
            return False
        if self.scales is None:
            return self.values.dtype.kind == "f"
        return self.values.dtype.kind == "i" and self.scales.shape == (rows,)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        """A float32 copy of these rows."""
        is_view = isinstance(rows, slice)  # indexing by an array has made a copy already
        taken = self.values[rows].astype(np.float32, copy=is_view, subok=False)
        return taken if self.scales is None else taken * self.scales[rows, None]

    def mean(self, bags: Sequence[Sequence[int]]) -> np.ndarray:
        """The mean of each bag of rows, and zeros for an empty one: (len(bags), dim)."""
        counts = np.fromiter(map(len, bags), dtype=np.int64, count=len(bags))
        means = np.zeros((len(bags), self.dim), dtype=np.float32)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for part in chunks(len(alike), max(1, _CHUNK_ROWS // count)):
                rows = np.fromiter(chain.from_iterable(bags[bag] for bag in alike[part]), dtype=np.int64)
                means[alike[part]] = self.take(rows).reshape(-1, count, self.dim).mean(axis=1)
        return means

    def select(self, rows: np.ndarray) -> "Table":
        return Table(self.values[rows], None if self.scales is None else self.scales[rows])

    def astype(self, dtype: str) -> "Table":
        if self.dtype == dtype:
            return self
        values = np.empty((len(self), self.dim), dtype=dtype)
        scales = np.empty(len(self), dtype=np.float32) if dtype == "int8" else None
        for part in chunks(len(self)):
            block = self.take(part)
            peaks = np.abs(block).max(axis=1, initial=0)
            if scales is not None:
                scales[part] = np.where(peaks > 0, peaks / _INT8_PEAK, 1)
                block = np.rint(block / scales[part, None])
            elif peaks.max() > np.finfo(dtype).max:
                raise InputError(f"A table holds the value {peaks.max():g}, too large for {dtype}. Use int8 instead.")
            values[part] = block
        return Table(values, scales)


@dataclass(frozen=True, eq=False)
class WordTable:
    """One row for each word.

    Args:
        words: distinct, the most frequent first.
        rows: the row of each word, where words share rows. By default word i has row i.
        default: the vector of a word that is not listed under any fallback. By default the centroid of the rows.
    """

    words: list[str]
    table: Table
    rows: np.ndarray | None = None
    default: np.ndarray | None = None
    fallbacks: tuple[str, ...] = DEFAULT_FALLBACKS

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)) if self.rows is None else self.rows.tolist(), strict=True))

    @cached_property
    def unknown(self) -> np.ndarray:
        if self.default is not None:
            return self.default
        total = np.zeros(self.table.dim)
        for part in chunks(len(self.table)):
            total += self.table.take(part).sum(axis=0, dtype=np.float64)
        return (total / max(1, len(self.table))).astype(np.float32)

    def find(self, words: Sequence[str]) -> np.ndarray:
        """The row of each word, or -1."""
        index, tried = self.index, self.fallbacks
        return np.fromiter((find_row(word, index, tried) for word in words), dtype=np.int64, count=len(words))

    def embed(self, words: Sequence[str]) -> np.ndarray:
        rows = self.find(words)
        found = rows >= 0
        vectors = np.empty((len(words), self.table.dim), dtype=np.float32)
        vectors[found] = self.table.take(rows[found])
        if not found.all():
            vectors[~found] = self.unknown
        return vectors


@dataclass(frozen=True, eq=False)
class PieceTable:
    """A word is the mean of its pieces' rows, so no word is unknown."""

    splitter: Splitter
    table: Table

    def embed(self, words: Sequence[str]) -> np.ndarray:
        return self.table.mean(self.splitter.split([plain_spelling(word) for word in words]))


class FacetLike(Protocol):
    """What a model reads of a `Facet`, a class that does not travel to the Hub with the model's code."""

    name: str
    word_table: WordTable | None
    piece_tables: tuple[PieceTable, ...]
    origin: dict[str, Any]
    lstm: FacetLstm | None

    @property
    def dim(self) -> int: ...

    @property
    def words(self) -> list[str]: ...


def check_facets(facets: Sequence[FacetLike]) -> list[FacetLike]:
    if not isinstance(facets, list | tuple) or not facets or not all(hasattr(each, "word_table") for each in facets):
        raise InputError(f"Expected a list of one or more facets, not {facets!r:.200}. Get each from load_facet.")
    return list(facets)


def safetensors_header(path: Path) -> tuple[int, dict[str, Any]]:
    """Where the file's data starts, and each tensor's entry, whose `data_offsets` count from there."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if 8 + length > path.stat().st_size:
            raise ValueError("its header is longer than the file")
        entries = json.loads(file.read(length))
    entries.pop("__metadata__", None)
    return 8 + length, entries


def map_safetensors(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file as copy-on-write memory maps. The library's NumPy reader would copy them."""
    try:
        data = np.memmap(path, dtype=np.uint8, mode="c").view(np.ndarray)
        data_start, entries = safetensors_header(path)
        arrays = {}
        for name, entry in entries.items():
            start, end = entry["data_offsets"]
            values = data[data_start + start : data_start + end].view(_SAFETENSORS_DTYPES[entry["dtype"]])
            arrays[name] = values.reshape(entry["shape"])
        return arrays
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing, damaged or cut short ({error}). Download or save it again.") from error


FORMAT_VERSION = 2  # the newest config.json that this release reads. A model is saved with the lowest that fits it
PIECES_FILE = "pieces.json"
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-?????-of-?????.safetensors")


class TableSpec(TypedDict):
    """A table's entry in the configuration.

    It adds `scale * (row - centre)` to the columns from `start` on of the vector of facet number `facet`.
    """

    kind: str  # "words" or "pieces"
    facet: int
    rows: int
    dim: int
    start: int
    dtype: str
    scale: float
    refined: NotRequired[int]  # only a `CodedTable` has such rows


class TableData(NamedTuple):
    """What fills a `FrozenTable`. Only a word table has `rows` (-1 for a word that it lacks) and `unknown`."""

    table: Table
    facet: int = 0
    start: int = 0
    scale: float = 1.0
    centre: np.ndarray | None = None
    rows: np.ndarray | None = None
    unknown: np.ndarray | None = None

    @property
    def spec(self) -> TableSpec:
        spec = TableSpec(
            kind="pieces" if self.rows is None else "words",
            facet=self.facet,
            rows=len(self.table),
            dim=self.table.dim,
            start=self.start,
            dtype=self.table.dtype,
            scale=self.scale,
        )
        if "refined" in (arrays := self.table.arrays()):
            spec["refined"] = len(arrays["refined"])
        return spec
