"""A table in a quarter of a byte a number, by product quantisation (Jégou et al. 2011). Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .tables import Table

PQ = "pq"
CODES = 256  # the values of a byte
GROUP = 4  # the numbers that a byte stands for
CORRECTIONS = 2  # the further rows of codes that a refined row has. Each leaves about a third of the error


def group_count(dim: int) -> int:
    return -(-dim // GROUP)


@dataclass(frozen=True, eq=False, kw_only=True)
class CodedTable(Table):
    """Each byte of `values` names a row of `codebook`. Side by side, cut to `width` and scaled, they give a vector.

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
    return np.ascontiguousarray(groups.reshape(len(codes), codes.shape[1] * GROUP)[:, :dim])


def table_from_arrays(arrays: Mapping[str, np.ndarray], dim: int) -> Table:
    """The reverse of `Table.arrays`. A reader must then check that it `fits`."""
    if "codebook" not in arrays:
        return Table(arrays["values"], arrays.get("scales"))
    return CodedTable(
        arrays["values"], scales=arrays["scales"], codebook=arrays["codebook"], refined=arrays["refined"], width=dim
    )
