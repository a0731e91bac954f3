"""Fitting counts by gradient descent: Hilbert-MLE, skip-gram, GloVe and dict2vec.

Each loss is over a matrix of counts N, in the scores `s_ij = v_i . w_j` of words and contexts, and has the form
`sum over seen pairs of seen(s_ij) + sum over all pairs of r_i c_j everywhere(s_ij)`.

Adam minimises it one tile of the matrix at a time. Row i and column j go to the tile (i % groups, j % groups), so that
every tile is a fair sample. Within a tile the seen pairs are scored exactly, and the unseen ones, which are nearly all,
through a weighted sample. A step therefore costs time in proportion to the seen pairs, and not to the square of the
vocabulary.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, vstack
from torch import Tensor, nn

from ..core.errors import InputError
from ..data.patterns import WordFinder
from ..files.messages import say
from .counts import Counts
from .minibatches import checkpointed_epochs
from .settings import Job
from .svd import Sparse, device, smoothed
from .tokens import spelling

TEMPERATURE = 2  # Hilbert-MLE's
STEEPEST = 20.0  # exp goes on as a straight line from here: no PMI is as high, and float32 cannot overflow
NEGATIVES, SUBSAMPLE = 5, 1e-5  # skip-gram's
GLOVE_SATURATION, GLOVE_EXPONENT = 100, 0.75
STRONG, WEAK = 0.8, 0.45  # dict2vec's beta, where each word is in the other's definition, and where only one is
DRAWN = 4  # dict2vec's pairs of each kind, for every context that a word is seen with
_COMMON_SHARE, _COMMON_COUNT = 0.01, 100  # a word in more definitions than both is a function word

SAMPLED = 128  # contexts, and words, drawn at each step for the unseen pairs
_TILE_CELLS = 400_000  # seen pairs in a step, at most about
_UPDATES = 8  # the fewest that a vector gets in an epoch
_SMALLEST_GROUP = 256  # words: a smaller tile would be a poor sample of the matrix
_FIRST_LENGTH = 0.1  # of the random vectors at the start
_BETAS = (0.9, 0.99)

Sides = tuple[np.ndarray, np.ndarray]  # a number for each word, and one for each context


@dataclass(frozen=True, kw_only=True)
class Loss:
    """One loss for one matrix, given by its derivatives.

    Attributes:
        scales: a and b. A seen pair's coefficient is `a_i N_ij b_j`.
        seen: the derivative for seen pairs, from their scores and coefficients.
        everywhere: the derivative for every pair, seen or not, before it is weighted.
        weights: r and c.
        pulls: added to the coefficients. Such a pair is left out of `everywhere`, and a minus sign marks it.
        biases: whether a score also has a term for its word and one for its context.
        start: the first values of the biases, else of the first coordinates. They give the best scores for words and
            contexts that are independent, which every coordinate would otherwise chase.
        rate, decay: AdamW's learning rate and weight decay.
    """

    scales: Sides
    seen: Callable[[Tensor, Tensor], Tensor]
    everywhere: Callable[[Tensor], Tensor] | None = None
    weights: Sides
    pulls: csr_array | None = None
    biases: bool = False
    start: Sides | None = None
    rate: float = 0.02
    decay: float = 0.5


def hilbert_mle(counts: Counts, job: Job) -> Loss:
    """`(p_i p_j)^(1/t - 1) (p_i p_j exp(s) - p_ij s)`, which is least at the PMI (Newell et al. 2019)."""
    total = counts.row_sums.sum()
    rows = total * (counts.row_sums / total) ** (1 / TEMPERATURE)
    columns = (counts.column_sums / total) ** (1 / TEMPERATURE)
    return Loss(
        scales=(_ratio(total * rows, counts.row_sums), _ratio(columns, counts.column_sums)),
        seen=lambda scores, coefficients: -coefficients,
        everywhere=lambda scores: scores.clamp(max=STEEPEST).exp(),
        weights=(rows, columns),
        decay=1.0,
    )


def sgns(counts: Counts, job: Job) -> Loss:
    """Skip-gram's expected loss, with k negatives from q. Least at `log(N_ij / (k N_i q_j))` (Mikolov et al. 2013).

    N is first thinned to what word2vec's subsampling leaves on average: a word or a context whose share f is over
    `SUBSAMPLE` is kept with the chance `sqrt(SUBSAMPLE / f)`.
    """
    threshold = SUBSAMPLE * counts.row_sums.sum()
    row_kept = np.sqrt(threshold / counts.row_sums.clip(min=threshold))
    column_kept = np.sqrt(threshold / counts.column_sums.clip(min=threshold))
    row_sums, column_sums = map(np.zeros, counts.shape)
    for rows, block in counts.panels():
        row_sums[rows] = row_kept[rows] * (block @ column_kept)
        column_sums += column_kept * (row_kept[rows] @ block)
    shares = smoothed(column_sums)
    independent = np.log(_ratio(column_sums / column_sums.sum(), shares) / NEGATIVES)
    return Loss(
        scales=(row_kept, column_kept),
        seen=lambda scores, times: -times.abs() * (-scores).sigmoid(),
        everywhere=torch.sigmoid,
        weights=(NEGATIVES * row_sums, shares),
        start=(np.ones_like(row_sums), independent),
    )


def glove(counts: Counts, job: Job) -> Loss:
    """Weighted squares over the seen pairs alone, least at `log N_ij` (Pennington et al. 2014)."""

    def seen(scores: Tensor, times: Tensor) -> Tensor:
        weights = (times / GLOVE_SATURATION).clamp(max=1) ** GLOVE_EXPONENT
        return 2 * weights * (scores - times.log())

    ones = np.ones(counts.shape[0]), np.ones(counts.shape[1])
    root = np.sqrt(counts.row_sums.sum())
    rows = np.log(counts.row_sums.clip(min=1) / root)
    columns = np.log(counts.column_sums.clip(min=1) / root)
    return Loss(scales=ones, seen=seen, weights=ones, biases=True, start=(rows, columns), rate=0.15)


def dict2vec(counts: Counts, job: Job) -> Loss:
    """`sgns` plus `-beta log sigmoid(s_ij)` for words that occur in each other's definitions (Tissier et al. 2017)."""
    pairs = dictionary_pairs(job)
    say(f"The definitions give {pairs.nnz // 2:,} pairs of those words")
    loss = sgns(counts, job)
    return replace(loss, pulls=diags_array(loss.weights[0] / NEGATIVES) @ pairs)


def dictionary_pairs(job: Job) -> csr_array:
    """(words, words): the weight of each pair's term, for each context that its first word is seen with."""
    index = {word: rank for rank, word in enumerate(job.words)}
    split = WordFinder(job.token_pattern).words
    links: set[tuple[int, int | None]] = set()
    for word, definition in job.own_input:
        head = index.get(spelling(word, job))
        if head is not None:
            tails = {index.get(spelling(other, job)) for other in split(definition) if any(map(str.isalpha, other))}
            links.update((head, tail) for tail in tails - {None, head})

    heads, others = np.array(list(links), dtype=np.int32).reshape(-1, 2).T
    is_common = np.bincount(others, minlength=len(index)) > max(_COMMON_COUNT, _COMMON_SHARE * len(set(heads)))
    is_useful = ~is_common[heads] & ~is_common[others]
    if not is_useful.any():
        raise InputError(
            f"No word of the corpus is defined by another in {job.definitions}. "
            "Check that the two are of one language, and try --lowercase."
        )
    defined = csr_array((is_useful, (heads, others)), (len(index), len(index)), np.int8)

    def shared_out(beta: float, ways: int) -> csr_array:
        pairs = defined + defined.T == ways
        return diags_array(DRAWN * beta / pairs.sum(axis=1).clip(min=1)) @ pairs

    return shared_out(STRONG, 2) + shared_out(WEAK, 1)


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """The quotients, with 1 for a word or a context that was never seen."""
    return np.divide(numerators, denominators, out=np.ones_like(numerators), where=denominators > 0)


def fit_by_descent(make_loss: Callable[[Counts, Job], Loss], counts: Counts, job: Job) -> np.ndarray:
    """The words' vectors, less their centroid: it holds the constant in the optimum, and makes all cosines high."""
    vectors, contexts = descend(counts, make_loss(counts, job), job)
    if job.context.startswith(("w", "far")):  # in a symmetric window the two estimate one vector, and their mean better
        vectors = (vectors + contexts) / 2
    vectors = vectors[:, : job.dim]  # without the biases
    seen = counts.row_sums[:, None] > 0  # the other words get zeros
    return seen * (vectors - vectors.mean(axis=0, where=seen))


def descend(counts: Counts, loss: Loss, job: Job) -> list[np.ndarray]:
    """The vectors of the words and of the contexts, whose products are the scores. Biases take two more columns."""
    groups = max(_UPDATES, round(math.sqrt(counts.cells / _TILE_CELLS)))
    groups = max(1, min(groups, min(counts.shape) // _SMALLEST_GROUP))
    save_tiles(counts, loss, groups, job.folder)

    # Each group of words and of contexts is a parameter, so that Adam steps only the two of a tile.
    generator = torch.Generator().manual_seed(job.seed)
    tables = [_first_vectors(loss, side, job.dim, generator) for side in (0, 1)]
    parts = nn.ParameterList(table[group::groups].contiguous() for table in tables for group in range(groups))
    del tables
    parts.requires_grad_(False).to(device())
    row_weights, column_weights = (torch.from_numpy(each).float().to(device()) for each in loss.weights)
    optimizer = torch.optim.Adam(parts, betas=_BETAS, fused=True)

    # Biases do not decay, nor does the first coordinate where it stands in for them.
    decaying = slice(0 if loss.start is None or loss.biases else 1, job.dim)
    steps = groups**2 * math.ceil(_UPDATES / groups)
    for epoch in checkpointed_epochs(parts, optimizer, job):
        random = np.random.default_rng([job.seed, epoch])
        for step, tile in enumerate(random.permutation(steps) % groups**2, epoch * steps):
            row, column = divmod(int(tile), groups)
            words, contexts = parts[row], parts[groups + column]
            weights = row_weights[row::groups], column_weights[column::groups]
            words.grad, contexts.grad = gradients(loss, job.folder / f"tile-{tile}", words, contexts, *weights, random)
            if loss.biases:
                words.grad[:, -1] = contexts.grad[:, -2] = 0  # the constant 1 opposite each bias
            remaining = 1 - step / (steps * job.epochs)
            rate = loss.rate * min(1, 2 * remaining)  # constant for half of the run, then falling to 0
            words[:, decaying] *= 1 - rate * loss.decay
            contexts[:, decaying] *= 1 - rate * loss.decay
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()

    del optimizer
    results = [np.empty((size, parts[0].shape[1]), dtype=np.float32) for size in counts.shape]
    for number, part in enumerate(parts):
        results[number // groups][number % groups :: groups] = part.cpu()
    return results


def _first_vectors(loss: Loss, side: int, dim: int, generator: torch.Generator) -> Tensor:
    """Small random vectors for words (side 0) or contexts. With biases, words end in (b, 1) and contexts in (1, c)."""
    table = torch.randn(len(loss.weights[side]), dim + 2 * loss.biases, generator=generator)
    table *= _FIRST_LENGTH / math.sqrt(dim)
    table[:, dim:] = 1
    if loss.start is not None:
        table[:, dim + side if loss.biases else 0] = torch.from_numpy(loss.start[side])
    return table


def save_tiles(counts: Counts, loss: Loss, groups: int, folder: Path) -> None:
    """Save each tile's coefficients, and beside them its transpose, whose values are its cells' places in the tile."""
    row_scales, column_scales = loss.scales
    for row in range(groups):
        band = vstack([block[(row - rows.start) % groups :: groups] for rows, block in counts.panels()], format="csr")
        band.data *= row_scales[row::groups].repeat(np.diff(band.indptr)) * column_scales[band.indices]
        if loss.pulls is not None:
            pulls = loss.pulls[row::groups].astype(np.float32)
            band = band - 2 * band.multiply(pulls > 0) - pulls
        band = band.tocsc()
        for column in range(groups):
            path = folder / f"tile-{row * groups + column}"
            tile = band[:, column::groups].tocsr()
            Sparse.save(tile, path)
            tile.data = np.arange(tile.nnz, dtype=np.int32)
            Sparse.save(tile.T.tocsr(), path.with_suffix(".transposed"))


def gradients(
    loss: Loss,
    path: Path,
    words: Tensor,
    contexts: Tensor,
    row_weights: Tensor,
    column_weights: Tensor,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Unbiased gradients of the loss of the tile at `path`, for its words and for its contexts."""
    tile, transposed = Sparse.load(path), Sparse.load(path.with_suffix(".transposed"))
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        pattern = torch.sparse_csr_tensor(*tile, size=(len(words), len(contexts)), check_invariants=False)
        scores = torch.sparse.sampled_addmm(pattern, words, contexts.T, beta=0).values()
    slopes = loss.seen(scores, tile.values)

    if loss.everywhere is None:
        for_words, for_contexts = torch.zeros_like(words), torch.zeros_like(contexts)
    else:
        weights = row_weights.repeat_interleave(tile.pointers.diff()) * column_weights.index_select(0, tile.columns)
        slopes += (tile.values >= 0) * weights * loss.everywhere(scores)
        for_words = row_weights[:, None] * _unseen(loss.everywhere, transposed, words, contexts, column_weights, random)
        for_contexts = column_weights[:, None] * _unseen(loss.everywhere, tile, contexts, words, row_weights, random)
    tile._replace(values=slopes).add_product(contexts, for_words)
    transposed._replace(values=slopes.index_select(0, transposed.values)).add_product(words, for_contexts)
    return for_words, for_contexts


def _unseen(
    everywhere: Callable[[Tensor], Tensor],
    seen: Sparse,
    own: Tensor,
    others: Tensor,
    weights: Tensor,
    random: np.random.Generator,
) -> Tensor:
    """The unseen pairs' gradient for `own`, from a sample of `others`. `seen` and `weights` are by those."""
    chances = torch.ones_like(weights)
    if len(others) > SAMPLED:
        chances = (SAMPLED * weights / weights.sum()).clamp(max=1)
    # Evenly spaced ticks along the running total: each row keeps its chance, and every range of frequency its share.
    ticks = (chances.double().cumsum(0) + random.random()).floor()
    drawn = ticks.diff(prepend=ticks.new_zeros(1)) > 0
    sample = others[drawn]
    slopes = everywhere(sample @ own.T) * (weights / chances)[drawn, None]

    # The seen pairs among these were scored exactly. `places` lists the stored cells of the drawn rows, end to end.
    lengths = seen.pointers.diff()[drawn]
    sample_rows = torch.repeat_interleave(lengths)
    shifts = seen.pointers[1:][drawn] - lengths.cumsum(0)
    places = torch.arange(len(sample_rows), device=own.device) + shifts[sample_rows]
    slopes[sample_rows, seen.columns[places]] = 0
    return slopes.T @ sample
