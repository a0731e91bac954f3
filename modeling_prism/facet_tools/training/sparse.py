"""Sparse matrices in torch, on any device, and a store that keeps them in memory or on disk."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

_STRIPE = 64  # a dense matrix this narrow stays in the processor's cache


class Sparse(NamedTuple):
    """Compressed rows."""

    pointers: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> "Sparse":
        pointers, columns = (array.astype(np.int32, copy=False) for array in (matrix.indptr, matrix.indices))
        return cls(*map(torch.from_numpy, (pointers, columns, matrix.data)))

    def to(self, device: torch.device) -> "Sparse":
        return Sparse(*(tensor.to(device) for tensor in self))

    def with_values(self, values: Tensor) -> "Sparse":
        return Sparse(self.pointers, self.columns, values)

    def rows(self) -> Tensor:
        """The row of each stored cell."""
        return torch.repeat_interleave(self.pointers.diff(), output_size=len(self.columns))

    def add_product(self, dense: Tensor, out: Tensor) -> None:
        """`out += self @ dense`. embedding_bag does this several times faster than torch's or SciPy's own product."""
        for stripe, target in zip(dense.split(_STRIPE, dim=1), out.split(_STRIPE, dim=1), strict=True):
            target += embedding_bag(
                self.columns,
                stripe.contiguous(),
                self.pointers,
                mode="sum",
                per_sample_weights=self.values,
                include_last_offset=True,
            )

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[i] . right[j]` for each stored cell (i, j)."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            pattern = torch.sparse_csr_tensor(*self, size=(len(left), len(right)), check_invariants=False)
            return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()


class SparseStore:
    """A list of groups of sparse matrices. Those that exceed `room` bytes are spilled to files in `folder`."""

    def __init__(self, folder: Path, room: int, device: torch.device) -> None:
        self._folder, self._room, self._device = folder, room, device
        self._items: list[list[Sparse] | Path] = []

    def append(self, *matrices: Sparse) -> None:
        size = sum(tensor.nbytes for matrix in matrices for tensor in matrix)
        if size <= self._room:
            self._room -= size
            self._items.append([matrix.to(self._device) for matrix in matrices])
            return
        path = self._folder / f"spilled-{len(self._items)}.arrays"
        with path.open("wb") as stream:
            np.save(stream, len(matrices))
            for tensor in (tensor for matrix in matrices for tensor in matrix):
                np.save(stream, tensor.numpy())
        self._items.append(path)

    def __getitem__(self, number: int) -> list[Sparse]:
        item = self._items[number]
        if isinstance(item, list):
            return item
        with item.open("rb") as stream:
            matrices = []
            for _ in range(np.load(stream)):
                pointers, columns, values = (torch.from_numpy(np.load(stream)) for _ in range(3))
                matrices.append(Sparse(pointers, columns, values).to(self._device))
            return matrices
