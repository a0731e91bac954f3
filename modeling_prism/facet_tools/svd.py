"""Fitting counts by a truncated SVD of their positive pointwise mutual information (Levy, Goldberg and Dagan 2015).

The matrix stays on disk, in files that are mapped for each product. Gradient descent keeps its tiles in the same way.
"""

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

SMOOTHING = 0.75
ROUNDS = 8  # of subspace iteration, by default
SPARE = 20  # columns beyond the width, which speed the convergence of the last ones
_ROUNDING = 1e-6  # of the largest singular value: one under this share of it is float32's error
_BYTES_PER_CELL, _MOST_CELLS = 80, 1 << 23  # of a panel
_STRIPE = 64  # a dense matrix this narrow stays in the processor's cache


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Sparse(NamedTuple):
    """A matrix of compressed rows, in torch."""

    pointers: Tensor
    columns: Tensor
    values: Tensor

    @staticmethod
    def save(matrix: csr_array, path: Path) -> None:
        arrays = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32, copy=False), matrix.data
        torch.save(list(map(torch.from_numpy, arrays)), path)

    @classmethod
    def load(cls, path: Path) -> "Sparse":
        return cls(*torch.load(path, device(), weights_only=True, mmap=True))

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


def smoothed(sums: np.ndarray) -> np.ndarray:
    """The contexts' shares, flattened so that rare ones do not get the highest PMI."""
    flattened = sums**SMOOTHING
    return flattened / flattened.sum()


def fit_svd(counts: Counts, job: Job) -> np.ndarray:
    """`U sqrt(S)` of the PPMI matrix M, by `job.epochs` rounds of subspace iteration from a random start."""
    height, width = counts.shape
    panels = _save_ppmi(counts, job)
    generator = torch.Generator().manual_seed(job.seed)
    left = torch.randn(height, min(job.dim + SPARE, height, width), generator=generator).to(device())
    for _ in trange(job.epochs, desc=job.context, leave=False, disable=None):
        right = left.new_zeros(width, left.shape[1])
        for rows in panels:
            Sparse.load(job.folder / f"columns-{rows.start}").add_product(left[rows], right)
        _orthonormalize(right)

        left.zero_()  # to become M V, which tends to U S
        for rows in panels:
            Sparse.load(job.folder / f"rows-{rows.start}").add_product(right, left[rows])
        del right
        values = _orthonormalize(left)
    return (left * values.sqrt())[:, : job.dim].cpu().numpy()


def _save_ppmi(counts: Counts, job: Job) -> list[slice]:
    """Save `max(0, log(N_ij / (N_i q_j)))` in panels, each also transposed, and return the rows of each."""
    shares = smoothed(counts.column_sums).astype(np.float32)
    panels = []
    for rows, panel in counts.panels(min(_MOST_CELLS, job.room // _BYTES_PER_CELL)):
        panel.data /= counts.row_sums[rows].astype(np.float32).repeat(np.diff(panel.indptr))
        panel.data /= shares[panel.indices]
        panel.data = np.log(panel.data.clip(min=1))
        panel.eliminate_zeros()
        Sparse.save(panel, job.folder / f"rows-{rows.start}")
        Sparse.save(panel.T.tocsr(), job.folder / f"columns-{rows.start}")
        panels.append(rows)
    return panels


def _orthonormalize(tall: Tensor) -> Tensor:
    """Replace a matrix by its left singular vectors, and return its singular values.

    The Gram matrix costs a fraction of a QR decomposition, and in float64 it is as exact as the float32 input.
    """
    parts = tall.split(4096)
    gram = sum(part.T @ part for part in map(Tensor.double, parts))
    squares, axes = torch.linalg.eigh(gram)
    values = squares.flip(0).clamp(min=0).sqrt()
    real = values > _ROUNDING * values[0]  # fewer than the width, where the rank is lower
    rotation = torch.where(real, axes.flip(1) / values, 0).float()
    for part in parts:
        part.copy_(part @ rotation)
    return (values * real).float()
