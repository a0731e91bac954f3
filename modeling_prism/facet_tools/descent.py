"""Fitting counts by gradient descent: Hilbert-MLE, skip-gram, GloVe and dict2vec."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor
from torch.nn.functional import softplus
from tqdm import tqdm

from ..core.errors import InputError
from ..core.words import plain_spelling
from ..data.patterns import WordFinder
from ..files.folders import replacing
from .counts import Counts
from .settings import CheckpointTimer, Job, Settings
from .svd import Sparse, SparseStore, smoothed

# Losses over a matrix of counts N, in the scores `s_ij = v_i . w_j` of words and contexts.
# Each has the form `sum over seen pairs of seen(s_ij) + sum over all pairs of r_i c_j everywhere(s_ij)`.


TEMPERATURE = 2
NEGATIVES, SUBSAMPLE = 5, 1e-5
GLOVE_SATURATION, GLOVE_EXPONENT = 100, 0.75
_STEEPEST = 20.0  # exp goes on as a straight line from here: no PMI is as high, and float32 cannot overflow


@dataclass(frozen=True, kw_only=True)
class Loss:
    """One loss for one matrix.

    Args:
        coefficients: from the seen pairs' counts, rows and columns, the number that `seen` needs for each.
        seen: from those pairs' scores and coefficients, their losses.
        everywhere: the loss of every pair, seen or not, before `row_weights` (r) and `column_weights` (c).
        spared: from the seen pairs' coefficients, whether each is left out of `everywhere`.
        biases: whether a score also has a term for its word and one for its context.
        start: the first values of the words' and the contexts' biases, else of their first coordinates. They give the
            best scores for words and contexts that are independent, which every coordinate would otherwise chase.
        rate, decay: AdamW's learning rate and weight decay.
    """

    coefficients: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    seen: Callable[[Tensor, Tensor], Tensor]
    everywhere: Callable[[Tensor], Tensor] | None = None
    row_weights: np.ndarray
    column_weights: np.ndarray
    spared: Callable[[Tensor], Tensor] | None = None
    biases: bool = False
    start: tuple[np.ndarray | float, np.ndarray | float] | None = None
    rate: float
    decay: float


def capped_exp(scores: Tensor) -> Tensor:
    capped = scores.clamp(max=_STEEPEST)
    return capped.exp() * (1 + (scores - capped))


def hilbert_mle(counts: Counts) -> Loss:
    """`(p_i p_j)^(1/t - 1) (p_i p_j exp(s) - p_ij s)`, which is least at the PMI (Newell et al. 2019)."""
    row_sums, column_sums, total = counts.row_sums, counts.column_sums, counts.row_sums.sum()
    rows, columns = ((sums / total) ** (1 / TEMPERATURE) for sums in (row_sums, column_sums))
    return Loss(
        coefficients=lambda n, i, j: total * rows[i] * columns[j] * n * total / (row_sums[i] * column_sums[j]),
        seen=lambda scores, coefficients: -coefficients * scores,
        everywhere=capped_exp,
        row_weights=total * rows,
        column_weights=columns,
        rate=0.02,
        decay=1.0,
    )


def sgns(counts: Counts) -> Loss:
    """Skip-gram's expected loss, with k negatives from q. Least at `log(N_ij / (k N_i q_j))` (Mikolov et al. 2013).

    N is first thinned to what word2vec's subsampling leaves on average: a word or a context whose share f is over
    `SUBSAMPLE` is kept with the chance `sqrt(SUBSAMPLE / f)`.
    """
    row_kept, column_kept = (
        np.sqrt(SUBSAMPLE / np.maximum(sums / sums.sum(), SUBSAMPLE)) for sums in (counts.row_sums, counts.column_sums)
    )
    row_sums, column_sums = np.zeros_like(row_kept), np.zeros_like(column_kept)
    for rows, block in counts.panels(1):
        row_sums[rows] = row_kept[rows] * (block @ column_kept)
        column_sums += column_kept * (row_kept[rows] @ block)
    shares = smoothed(column_sums)
    ratios = np.divide(column_sums, column_sums.sum() * shares, out=np.ones_like(shares), where=shares > 0)
    return Loss(
        coefficients=lambda n, i, j: n * row_kept[i] * column_kept[j],
        seen=lambda scores, times: times * softplus(-scores),
        everywhere=softplus,
        row_weights=NEGATIVES * row_sums,
        column_weights=shares,
        start=(1.0, np.log(ratios / NEGATIVES)),
        rate=0.02,
        decay=0.5,
    )


def glove(counts: Counts) -> Loss:
    """Weighted squares over the seen pairs alone, least at `log N_ij` (Pennington et al. 2014)."""

    def seen(scores: Tensor, times: Tensor) -> Tensor:
        weights = torch.clamp(times / GLOVE_SATURATION, max=1) ** GLOVE_EXPONENT
        return weights * (scores - times.log()).square()

    row_sums, column_sums = counts.row_sums, counts.column_sums
    rows, columns = (np.log(np.maximum(sums, 1) / np.sqrt(sums.sum())) for sums in (row_sums, column_sums))
    return Loss(
        coefficients=lambda n, i, j: n,
        seen=seen,
        row_weights=row_sums,
        column_weights=column_sums,
        biases=True,
        start=(rows, columns),
        rate=0.15,
        decay=0.5,
    )


# Dict2vec (Tissier et al. 2017): skip-gram, plus a pull between words that occur in each other's definitions.


STRONG, WEAK = 0.8, 0.45  # beta, where each word is in the other's definition, and where only one is
DRAWN = 4  # pairs of each kind for every context that a word is seen with
_COMMON_SHARE, _COMMON_COUNT = 0.01, 100  # a word in more definitions than both is a function word


def dictionary_pairs(definitions: Sequence[tuple[str, str]], words: Sequence[str], settings: Settings) -> csr_array:
    """(words, words): the weight of each pair's term, for each context that its first word is seen with."""
    index = {word: number for number, word in enumerate(words)}
    finder = WordFinder(settings.token_pattern)

    def spell(word: str) -> str:
        return plain_spelling(word).lower() if settings.lowercase else plain_spelling(word)

    links: set[tuple[int, int | None]] = set()
    for word, definition in definitions:
        head = index.get(spell(word))
        if head is not None:
            others = (index.get(spell(other)) for other in finder.words(definition) if any(map(str.isalpha, other)))
            links.update((head, tail) for tail in others if tail not in (None, head))
    heads, tails = np.array(list(links), dtype=np.int32).reshape(-1, 2).T
    common = np.bincount(tails, minlength=len(words)) > max(_COMMON_COUNT, _COMMON_SHARE * len(set(heads)))
    useful = ~common[heads] & ~common[tails]
    if not useful.any():
        raise InputError(
            f"No word of the corpus is defined by another in {settings.definitions}. "
            "Check that the two are of one language, and try --lowercase."
        )
    defined = csr_array((np.ones(useful.sum()), (heads[useful], tails[useful])), shape=(len(words),) * 2)
    ways = defined + defined.T
    kinds = ((STRONG, ways == 2), (WEAK, ways == 1))
    strong, weak = (diags_array(DRAWN * beta / np.maximum(kind.sum(axis=1), 1)) @ kind for beta, kind in kinds)
    return (strong + weak).tocsr()


@dataclass(frozen=True)
class _WithPairs(Counts):
    """The counts, with a cell for each pair too. A pair's cell holds `-1 - count`, so that none is an unstored 0."""

    pairs: csr_array

    def panels(self, cells: int) -> Iterator[tuple[slice, csr_array]]:
        for rows, panel in super().panels(cells):
            paired = (self.pairs[rows] > 0).astype(np.float32)
            yield rows, panel - 2 * panel.multiply(paired) - paired


def dict2vec(counts: Counts, pairs: csr_array) -> tuple[Counts, Loss]:
    """The cells to visit, and `sgns` plus `-beta log sigmoid(s_ij)` for each pair, which is never a negative.

    A pair's coefficient is marked by its minus sign.
    """
    plain = sgns(counts)
    pulls = (diags_array(plain.row_weights / NEGATIVES) @ pairs).tocsr()

    def coefficients(n: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        paired = n < 0
        values = plain.coefficients(np.where(paired, -1 - n, n), i, j)
        if paired.any():
            values[paired] = -values[paired] - pulls[i[paired], j[paired]]
        return values

    return _WithPairs(counts.folder, pairs), replace(
        plain,
        coefficients=coefficients,
        seen=lambda scores, times: times.abs() * softplus(-scores),
        spared=lambda times: times.signbit(),
    )


# Minimising a `Loss` with Adam, one tile of the count matrix at a time.
# Words are dealt into groups like cards, and so are contexts, so that every tile is a fair sample of the matrix. Within
# a tile the seen pairs are scored exactly, and the unseen ones, which are nearly all, through a weighted sample. A step
# therefore costs time in proportion to the seen pairs and not to the square of the vocabulary.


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
