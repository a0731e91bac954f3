"""Losses over a matrix of counts N, in the scores `s_ij = v_i . w_j` of words and contexts.

Each has the form `sum over seen pairs of seen(s_ij) + sum over all pairs of r_i c_j everywhere(s_ij)`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from .counts import Counts
from .svd import smoothed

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
