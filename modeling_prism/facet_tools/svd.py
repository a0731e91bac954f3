"""Fitting counts by SVD, and the sparse matrices that it shares with gradient descent."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag
from tqdm import trange

from .counts import Counts
from .settings import Job

# Sparse matrices in torch, on any device, and a store that keeps them in memory or on disk.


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


# Positive pointwise mutual information, reduced by a truncated SVD (Levy, Goldberg and Dagan 2015).


SMOOTHING = 0.75
ROUNDS = 8  # of subspace iteration, by default
SPARE = 20  # columns beyond the width, which speed the convergence of the last ones
_ROUNDING = 1e-6  # of the largest singular value: one under this share of it is float32's error
_BYTES_PER_CELL, _MOST_CELLS = 40, 1 << 23


def smoothed(sums: np.ndarray) -> np.ndarray:
    """The contexts' shares, flattened so that rare ones do not get the highest PMI."""
    return sums**SMOOTHING / (sums**SMOOTHING).sum()


def ppmi(panel: csr_array, row_sums: np.ndarray, shares: np.ndarray) -> csr_array:
    """`max(0, log(N_ij / (N_i q_j)))`, in place of the counts."""
    panel.data /= np.repeat(row_sums.astype(np.float32), np.diff(panel.indptr))
    panel.data /= shares.astype(np.float32)[panel.indices]
    np.log(np.maximum(panel.data, 1, out=panel.data), out=panel.data)
    panel.eliminate_zeros()
    return panel


def fit_svd(counts: Counts, job: Job) -> np.ndarray:
    """`U sqrt(S)` of the PPMI matrix M, by `job.epochs` rounds of subspace iteration from a random start."""
    height, width = counts.shape
    cells = min(_MOST_CELLS, job.room // 2 // _BYTES_PER_CELL)
    store, places = SparseStore(job.folder, job.room // 2, job.device), []
    shares = smoothed(counts.column_sums)
    for rows, panel in counts.panels(cells):
        panel = ppmi(panel, counts.row_sums[rows], shares).copy()
        store.append(Sparse.of(panel), Sparse.of(panel.T.tocsr()))
        places.append(rows)
    del panel

    def times(basis: Tensor, transposed: bool) -> Tensor:
        product = basis.new_zeros(width if transposed else height, basis.shape[1])
        for number, rows in enumerate(places):
            matrix, its_transpose = store[number]
            if transposed:
                its_transpose.add_product(basis[rows], product)
            else:
                matrix.add_product(basis, product[rows])
        return product

    generator = torch.Generator().manual_seed(job.seed)
    basis = torch.randn(height, min(job.dim + SPARE, height, width), generator=generator).to(job.device)
    for _ in trange(job.epochs, desc=job.name, leave=False, disable=None):
        basis = times(basis, transposed=True)
        _orthonormalize(basis)
        basis = times(basis, transposed=False)  # M V, which tends to U S
        values = _orthonormalize(basis)
    return (basis[:, : job.dim] * values[: job.dim].sqrt()).cpu().numpy()


def _orthonormalize(tall: Tensor) -> Tensor:
    """Replace a matrix by its left singular vectors, and return its singular values.

    The Gram matrix costs a fraction of a QR decomposition, and in float64 it is as exact as the float32 input.
    """
    parts = tall.split(4096)
    gram = torch.zeros(tall.shape[1], tall.shape[1], dtype=torch.float64, device=tall.device)
    for part in map(Tensor.double, parts):
        gram.addmm_(part.T, part)
    squares, axes = torch.linalg.eigh(gram)
    values, axes = squares.flip(0).clamp(min=0).sqrt(), axes.flip(1)
    real = values > _ROUNDING * values[0]  # fewer than the width, where the rank is lower
    rotation = torch.where(real, axes / values, 0).float()
    for part in parts:
        part.copy_(part @ rotation)
    return (values * real).float()
