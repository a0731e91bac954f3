"""Minimising a `Loss` with Adam, one tile of the count matrix at a time.

Words are dealt into groups like cards, and so are contexts, so that every tile is a fair sample of the matrix. Within a
tile the seen pairs are scored exactly, and the unseen ones, which are nearly all, through a weighted sample. A step
therefore costs time in proportion to the seen pairs and not to the square of the vocabulary.
"""

import math
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from tqdm import tqdm

from ...files.workspace import replacing
from .checkpoints import CheckpointTimer
from .counts import Counts
from .job import Job
from .losses import Loss
from .sparse import Sparse, SparseStore

SAMPLED = 128  # contexts, and words, drawn at each step for the unseen pairs
_TILE_CELLS = 400_000  # seen pairs in a step, at most about
_UPDATES = 8  # the fewest that a vector gets in an epoch
_FIRST_LENGTH = 0.1  # of the random vectors at the start
_BETAS = (0.9, 0.99)
_SMALLEST_GROUP = 256  # words: a smaller tile would be a poor sample of the matrix
_CELL = np.dtype([("row", "i4"), ("column", "i4"), ("coefficient", "f4")])
_BYTES_PER_CELL, _MOST_CELLS = 100, 1 << 21
_CHECKPOINT = "checkpoint.pt"


def descend(counts: Counts, loss: Loss, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of the words and of the contexts, whose products are the scores. Biases take two more columns."""
    groups = max(_UPDATES, round(math.sqrt(counts.cells / _TILE_CELLS)))
    groups = max(1, min(groups, min(counts.shape) // _SMALLEST_GROUP))
    tiles = _deal(counts, loss, groups, job)
    generator = torch.Generator().manual_seed(job.seed)
    sides = [_start(size, groups, side, loss, job, generator) for side, size in enumerate(counts.shape)]
    weights = [
        [torch.from_numpy(values[group::groups]).float().to(job.device) for group in range(groups)]
        for values in (loss.row_weights, loss.column_weights)
    ]
    tables = [*sides[0], *sides[1]]
    optimizer = torch.optim.Adam(tables, betas=_BETAS, fused=True)
    done = _restore(job.folder / _CHECKPOINT, tables, optimizer)
    steps = groups**2 * math.ceil(_UPDATES / groups)
    # Biases do not decay, nor does the first coordinate where it stands in for them.
    first_is_bias = loss.start is not None and not loss.biases
    decaying = slice(1 if first_is_bias else 0, job.dim)
    timer = CheckpointTimer()
    for epoch in tqdm(range(done, job.epochs), job.name, job.epochs, leave=False, initial=done, disable=None):
        random = np.random.default_rng([job.seed, epoch])
        for step, tile in enumerate(random.permutation(steps) % groups**2, epoch * steps):
            row, column = divmod(int(tile), groups)
            words, contexts = sides[0][row], sides[1][column]
            cells, transposed = tiles[tile]
            words.grad, contexts.grad = gradients(
                loss, cells, transposed, words, contexts, weights[0][row], weights[1][column], random
            )
            if loss.biases:
                words.grad[:, -1] = contexts.grad[:, -2] = 0  # the constant 1 opposite each bias
            remaining = 1 - step / (steps * job.epochs)
            rate = loss.rate * min(1, 2 * remaining)  # constant for half of the run, then falling to 0
            optimizer.param_groups[0]["lr"] = rate
            for table in (words, contexts):
                table[:, decaying] *= 1 - rate * loss.decay
            optimizer.step()
            words.grad = contexts.grad = None
        if timer.is_due():
            with replacing(job.folder / _CHECKPOINT) as stream:
                torch.save({"epochs": epoch + 1, "tables": tables, "optimizer": optimizer.state_dict()}, stream)
    del optimizer, tiles
    return _gather(sides[0]), _gather(sides[1])


def gradients(
    loss: Loss,
    tile: Sparse,
    transposed: Sparse,
    words: Tensor,
    contexts: Tensor,
    row_weights: Tensor,
    column_weights: Tensor,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Unbiased gradients of one tile's loss. The values of `transposed` are its cells' places in `tile`."""
    rows, scores = tile.rows(), tile.dots(words, contexts)
    slopes = _slopes(lambda s: loss.seen(s, tile.values), scores)
    for_words, for_contexts = torch.zeros_like(words), torch.zeros_like(contexts)
    if loss.everywhere is not None:
        weights = row_weights.index_select(0, rows) * column_weights.index_select(0, tile.columns)
        if loss.spared is not None:
            weights.masked_fill_(loss.spared(tile.values), 0)
        slopes += weights * _slopes(loss.everywhere, scores)
        for_words = _unseen(loss.everywhere, transposed, words, contexts, row_weights, column_weights, random)
        for_contexts = _unseen(loss.everywhere, tile, contexts, words, column_weights, row_weights, random)
    tile.with_values(slopes).add_product(contexts, for_words)
    transposed.with_values(slopes.index_select(0, transposed.values)).add_product(words, for_contexts)
    return for_words, for_contexts


def _slopes(function: Callable[[Tensor], Tensor], scores: Tensor) -> Tensor:
    with torch.enable_grad():
        scores = scores.detach().requires_grad_()
        return torch.autograd.grad(function(scores).sum(), scores)[0].contiguous()


def _unseen(
    everywhere: Callable[[Tensor], Tensor],
    seen: Sparse,
    own: Tensor,
    others: Tensor,
    own_weights: Tensor,
    other_weights: Tensor,
    random: np.random.Generator,
) -> Tensor:
    """The unseen pairs' gradient for `own`, from a sample of `others`. `seen` has a row for each of those."""
    chances = torch.ones_like(other_weights)
    if len(others) > SAMPLED:
        chances = (SAMPLED * other_weights / other_weights.sum()).clamp(max=1)
    # Evenly spaced ticks along the running total: each row keeps its chance, and every range of frequency its share.
    ticks = (chances.double().cumsum(0) + random.random()).floor()
    drawn = ticks.diff(prepend=ticks.new_zeros(1)) > 0
    sample = others[drawn]
    slopes = _slopes(everywhere, sample @ own.T)
    slopes *= (other_weights / chances)[drawn, None]
    # The seen pairs among these were scored exactly. `places` lists the stored cells of the drawn rows, end to end.
    lengths = seen.pointers.diff()[drawn]
    sample_rows = torch.repeat_interleave(lengths)
    shifts = seen.pointers[1:][drawn] - lengths.cumsum(0)
    places = torch.arange(len(sample_rows), device=own.device) + shifts[sample_rows]
    slopes[sample_rows, seen.columns[places]] = 0
    return (slopes.T @ sample).mul_(own_weights[:, None])


def _deal(counts: Counts, loss: Loss, groups: int, job: Job) -> SparseStore:
    """Cut the counts into tiles by way of a file for each: row i and column j go to (i % groups, j % groups)."""
    files = [job.folder / f"tile-{tile}.cells" for tile in range(groups**2)]
    for file in files:
        file.write_bytes(b"")
    for rows, panel in counts.panels(min(_MOST_CELLS, job.room // _BYTES_PER_CELL)):
        i, j = panel.tocoo().coords
        i = i + rows.start
        cells = np.empty(panel.nnz, dtype=_CELL)
        cells["row"], cells["column"] = i // groups, j // groups
        cells["coefficient"] = loss.coefficients(panel.data, i, j)
        tiles = (i % groups * groups + j % groups).astype(np.min_scalar_type(len(files)))
        ends = np.cumsum(np.bincount(tiles, minlength=len(files)))
        for file, part in zip(files, np.split(cells[np.argsort(tiles, kind="stable")], ends[:-1]), strict=True):
            with file.open("ab") as stream:
                stream.write(part.tobytes())
    store = SparseStore(job.folder, job.room // 2, job.device)
    for file, place in zip(files, product(range(groups), repeat=2), strict=True):
        cells = np.fromfile(file, dtype=_CELL)
        file.unlink()
        shape = tuple(len(range(group, size, groups)) for group, size in zip(place, counts.shape, strict=True))
        store.append(*with_transpose(csr_array((cells["coefficient"], (cells["row"], cells["column"])), shape=shape)))
    return store


def with_transpose(tile: csr_array) -> tuple[Sparse, Sparse]:
    places = csr_array((np.arange(tile.nnz, dtype=np.int32), tile.indices, tile.indptr), shape=tile.shape)
    return Sparse.of(tile), Sparse.of(places.T.tocsr())


def _start(size: int, groups: int, side: int, loss: Loss, job: Job, generator: torch.Generator) -> list[Tensor]:
    """Small random vectors for one side. With biases, words (side 0) end in (b, 1) and contexts in (1, c)."""
    width = job.dim + 2 if loss.biases else job.dim
    table = torch.randn(size, width, generator=generator).mul_(_FIRST_LENGTH / math.sqrt(job.dim))
    bias_column = 0
    if loss.biases:
        bias_column, constant_column = (-2, -1) if side == 0 else (-1, -2)
        table[:, constant_column] = 1
    if loss.start is not None:
        table[:, bias_column] = torch.as_tensor(loss.start[side])
    return [table[group::groups].contiguous().to(job.device) for group in range(groups)]


def _restore(path: Path, tables: list[Tensor], optimizer: torch.optim.Optimizer) -> int:
    if not path.exists():
        return 0
    saved = torch.load(path, map_location="cpu", weights_only=True)
    for table, values in zip(tables, saved["tables"], strict=True):
        table.copy_(values)
    optimizer.load_state_dict(saved["optimizer"])
    return int(saved["epochs"])


def _gather(groups: list[Tensor]) -> np.ndarray:
    table = np.empty((sum(map(len, groups)), groups[0].shape[1]), dtype=np.float32)
    for number, group in enumerate(groups):
        table[number :: len(groups)] = group.cpu().numpy()
    return table
