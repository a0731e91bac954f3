"""Frozen tables as NumPy arrays, which may be memory maps, and the files that hold them. Needs no torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.errors import CODES, CORRECTIONS, GROUP, PQ, InputError
from ..core.words import DEFAULT_FALLBACKS, Splitter, find_row, plain_spelling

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


def first_non_finite(values: np.ndarray) -> int | None:
    """The first row that holds a NaN or an infinity, if any does."""
    for part in chunks(len(values), 1024):
        is_finite = np.isfinite(values[part])
        if not is_finite.all():
            return part.start + int(np.argwhere(~is_finite)[0, 0])
    return None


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
                vectors = self.take(rows).reshape(-1, count, self.dim)
                means[alike[part]] = vectors.mean(axis=1)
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


def group_count(dim: int) -> int:
    return -(-dim // GROUP)


@dataclass(frozen=True, eq=False, kw_only=True)
class CodedTable(Table):
    """A table in a quarter of a byte a number, by product quantisation (Jégou et al. 2011).

    Each byte of `values` names a row of `codebook`. Side by side, cut to `width` and scaled, they give a vector.

    Args:
        refined: the rows that are kept more exactly, in rising order. `values` and `scales` end with `CORRECTIONS`
            more rows for each of them, whose vectors are added to theirs.
    """

    scales: np.ndarray
    codebook: np.ndarray
    refined: np.ndarray
    width: int

    def __len__(self) -> int:
        return len(self.values) - CORRECTIONS * len(self.refined)

    @property
    def dim(self) -> int:
        return self.width

    @property
    def dtype(self) -> str:
        return PQ

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"codebook": self.codebook, "refined": self.refined}

    def fits(self, rows: int, dim: int) -> bool:
        stored_rows = rows + CORRECTIONS * self.refined.size
        found = [(array.dtype.kind, array.shape) for array in (self.scales, self.codebook, self.refined)]
        if found != [("f", (stored_rows,)), ("f", (CODES, GROUP)), ("i", (self.refined.size,))]:
            return False
        if self.values.dtype != np.uint8 or self.values.shape != (stored_rows, group_count(dim)):
            return False
        return bool((np.diff(self.refined, prepend=-1, append=rows) > 0).all())  # rising, and in range

    @cached_property
    def first_corrections(self) -> np.ndarray:
        """For each row, where its corrections start in `values`, or -1."""
        found = np.full(len(self), -1, dtype=np.int64)
        found[self.refined] = np.arange(len(self), len(self.values), CORRECTIONS)
        return found

    def _corrections(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The places of the refined ones among `rows`, and their corrections' rows: (places, CORRECTIONS)."""
        firsts = self.first_corrections[rows]
        places = np.flatnonzero(firsts >= 0).astype(np.int32)
        return places, firsts[places, None] + np.arange(CORRECTIONS)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        vectors = decoded(self.values[: len(self)][rows], self.codebook, self.width)
        vectors *= self.scales[: len(self)][rows, None]
        refined, corrections = self._corrections(rows)
        for added in corrections.T:
            vectors[refined] += decoded(self.values[added], self.codebook, self.width) * self.scales[added, None]
        return vectors

    def select(self, rows: np.ndarray) -> "CodedTable":
        refined, corrections = self._corrections(rows)
        kept = np.concatenate([rows, corrections.ravel()])
        return CodedTable(
            self.values[kept], scales=self.scales[kept], codebook=self.codebook, refined=refined, width=self.width
        )


def decoded(codes: np.ndarray, codebook: np.ndarray, dim: int) -> np.ndarray:
    """(len(codes), dim) in float32, before their scales."""
    groups = codebook.astype(np.float32).take(codes, axis=0)
    vectors = groups.reshape(len(codes), codes.shape[1] * GROUP)
    return np.ascontiguousarray(vectors[:, :dim])


def table_from_arrays(arrays: Mapping[str, np.ndarray], dim: int) -> Table:
    """The reverse of `Table.arrays`. A reader must then check that it `fits`."""
    if "codebook" not in arrays:
        return Table(arrays["values"], arrays.get("scales"))
    return CodedTable(
        arrays["values"], scales=arrays["scales"], codebook=arrays["codebook"], refined=arrays["refined"], width=dim
    )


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
        rows = range(len(self.words)) if self.rows is None else self.rows.tolist()
        return dict(zip(self.words, rows, strict=True))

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
        rows = [find_row(word, self.index, self.fallbacks) for word in words]
        return np.array(rows, dtype=np.int64)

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


class TableData(NamedTuple):
    """One of a model's tables. It adds `scale * (row - centre)` to the vector of a facet, from the column `start` on.

    Only a word table has `rows` (-1 for a word that it lacks) and `unknown`.
    """

    table: Table
    facet: int = 0
    start: int = 0
    scale: float = 1.0
    centre: np.ndarray | None = None
    rows: np.ndarray | None = None
    unknown: np.ndarray | None = None

    @classmethod
    def from_arrays(cls, spec: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """From the table's entry in the configuration, and its tensors by name."""
        table = table_from_arrays(arrays, spec["dim"])
        data = cls(table, spec["facet"], spec["start"], spec["scale"], arrays["centre"])
        if spec["kind"] == "words":
            return data._replace(rows=arrays["rows"], unknown=arrays["unknown"])
        return data

    @property
    def spec(self) -> dict[str, Any]:
        """Its entry in the configuration."""
        spec = {
            "kind": "pieces" if self.rows is None else "words",
            "facet": self.facet,
            "rows": len(self.table),
            "dim": self.table.dim,
            "start": self.start,
            "dtype": self.table.dtype,
            "scale": self.scale,
        }
        return spec | {"refined": len(self.table.refined)} if isinstance(self.table, CodedTable) else spec


def lstm_shapes(input_dim: int, hidden_size: int, layers: int) -> dict[str, tuple[int, ...]]:
    """The names and shapes of the weights of a bidirectional `torch.nn.LSTM`, in torch's order."""
    gates = 4 * hidden_size
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in range(layers):
        width = input_dim if layer == 0 else 2 * hidden_size
        for suffix in (f"l{layer}", f"l{layer}_reverse"):
            shapes[f"weight_ih_{suffix}"] = (gates, width)
            shapes[f"weight_hh_{suffix}"] = (gates, hidden_size)
            shapes[f"bias_ih_{suffix}"] = (gates,)
            shapes[f"bias_hh_{suffix}"] = (gates,)
    return shapes


@dataclass(frozen=True, eq=False)
class FacetLstm:
    """What makes a facet contextual: a frozen BiLSTM over its raw vectors, whose last states stand in for them.

    Attributes:
        weights: the `state_dict` of a bidirectional `torch.nn.LSTM`, in float32.
        mean, covariance: of those states on running text. A prism centres, scales and reduces the states by them.
    """

    weights: Mapping[str, np.ndarray]
    mean: np.ndarray
    covariance: np.ndarray

    def __post_init__(self) -> None:
        shapes = {name: array.shape for name, array in self.weights.items()}
        if shapes != lstm_shapes(self.input_dim, self.hidden_size, self.layers):
            raise ValueError("the weights are not those of a bidirectional LSTM")
        width = 2 * self.hidden_size
        if self.mean.shape != (width,) or self.covariance.shape != (width, width):
            raise ValueError(f"the mean and the covariance of the LSTM's states are not {width} wide")

    @classmethod
    def from_states(cls, weights: Mapping[str, np.ndarray], states: np.ndarray) -> Self:
        """`states` (words, 2 * hidden_size) are the LSTM's output for some thousands of words of running text."""
        covariance = np.cov(states, rowvar=False, bias=True)
        return cls(weights, states.mean(axis=0, dtype=np.float32), covariance.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        weights = {name: array for name, array in arrays.items() if name not in ("mean", "covariance")}
        return cls(weights, arrays["mean"], arrays["covariance"])

    def arrays(self) -> dict[str, np.ndarray]:
        """All that is to be saved."""
        return {**self.weights, "mean": self.mean, "covariance": self.covariance}

    @property
    def input_dim(self) -> int:
        return int(self.weights["weight_ih_l0"].shape[1])

    @property
    def hidden_size(self) -> int:
        return int(self.weights["weight_hh_l0"].shape[1])

    @property
    def layers(self) -> int:
        return sum(name.startswith("weight_hh") for name in self.weights) // 2


def read_safetensors(data: bytes | np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file, as views of its bytes. The library's NumPy reader would copy them."""
    content = np.frombuffer(data, dtype=np.uint8)
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if data_start > len(content):
        raise ValueError("its header is longer than the file")
    entries = json.loads(content[8:data_start].tobytes())
    entries.pop("__metadata__", None)
    arrays = {}
    for name, entry in entries.items():
        start, end = entry["data_offsets"]
        values = content[data_start + start : data_start + end].view(_SAFETENSORS_DTYPES[entry["dtype"]])
        arrays[name] = values.reshape(entry["shape"])
    return arrays


def map_safetensors(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file as copy-on-write memory maps."""
    return read_safetensors(np.memmap(path, dtype=np.uint8, mode="c"))
