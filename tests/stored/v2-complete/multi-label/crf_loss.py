"""A CRF's loss and its gradient, by the forward-backward algorithm. Autograd takes several times as long over it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .packing import time_major

_TINY = 1e-20  # the weight of an illegal step. It is not 0, so that gold tags which break the scheme still give a loss


class CrfLoss(torch.autograd.Function):
    """The log of the summed weight of all tag sequences, less the same with the `evidence` added to the scores.

    `apply` takes:
        scores: (words, tags), the texts one after another.
        transitions: (tags + 1, tags + 1), whose last row is for a text's start, and last column for its end.
        legal: which of the transitions may be taken.
        evidence: (words, tags) the log of each tag's weight. A label gives 0 to the tags that agree, else -inf.
        lengths: the number of words in each text.
    """

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, transitions: Tensor, legal: np.ndarray, evidence: np.ndarray, lengths: np.ndarray
    ) -> Tensor:
        order, steps = time_major(lengths)
        all_scores = scores.detach().cpu().double().numpy()[order]
        legal_weights = np.exp(transitions.detach().cpu().double().numpy()) * legal
        with np.errstate(all="ignore"):  # weights that have diverged give a loss of NaN, as in torch
            both = np.stack([all_scores, all_scores + evidence[order]])  # the two sums are worked out together
            log_sums, marginals, d_weights = _forward_backward(both, legal_weights + _TINY, steps)
            d_scores = np.empty_like(all_scores)
            d_scores[order] = marginals[0] - marginals[1]
            d_transitions = (d_weights[0] - d_weights[1]) * legal_weights
        d_scores[np.abs(d_scores) < _TINY] = 0  # products of such numbers underflow, which slows a CPU many times over
        ctx.save_for_backward(torch.from_numpy(d_scores).to(scores), torch.from_numpy(d_transitions).to(transitions))
        return scores.new_tensor(log_sums[0] - log_sums[1])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        d_scores, d_transitions = ctx.saved_tensors
        return given * d_scores, given * d_transitions, None, None, None


def _forward_backward(
    scores: np.ndarray, weights: np.ndarray, steps: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For (2, words, tags) in the order of `time_major`: each log of the sum over paths, and its gradients.

    Those are by the scores, which are the tags' marginals, and by the transitions' `weights`.
    """
    inner = weights[:-1, :-1]  # from a word to the next
    opening = weights[-1, :-1]  # from a text's start
    closing = weights[:-1, -1]  # to its end
    peaks = scores.max(axis=2, keepdims=True)  # taken out before the exponential, and put back in `log_sums`
    own = np.exp(scores - peaks)

    # The weight of the paths up to and with each word, rescaled by `totals` so that it sums to 1.
    before, totals = np.empty_like(own), np.empty_like(peaks)
    last = 0
    for start, count in steps:
        now = slice(start, start + count)
        incoming = opening if start == 0 else before[:, last : last + count] @ inner
        paths = own[:, now] * incoming
        totals[:, now] = paths.sum(axis=2, keepdims=True)
        before[:, now] = paths / totals[:, now]
        last = start

    # A step's words follow the first words of the step before it. The others there end their texts.
    counts = np.array([count for _, count in steps])
    texts, words = counts[0], counts.sum()
    distances = np.repeat(counts[:-1], counts[1:])  # back to the word before, for all but the texts' first words
    previous = np.arange(texts, words) - distances
    is_end = np.ones(words, dtype=bool)
    is_end[previous] = False
    end_totals = before[:, is_end] @ closing[:, None]

    # The weight of the paths from the next word on, on such a scale that `before * after` is the marginal.
    after = np.empty_like(own)
    after[:, is_end] = closing / end_totals
    arriving = own / totals  # and then times `after`
    for step in reversed(range(len(steps))):
        start, count = steps[step]
        now = slice(start, start + count)
        arriving[:, now] *= after[:, now]
        if step:
            last = steps[step - 1][0]
            after[:, last : last + count] = arriving[:, now] @ inner.T

    d_weights = np.zeros((len(scores), *weights.shape))
    d_inner = before[:, previous].swapaxes(1, 2) @ arriving[:, texts:]
    d_weights[:, :-1, :-1] = d_inner
    d_weights[:, -1, :-1] = arriving[:, :texts].sum(axis=1)
    d_weights[:, :-1, -1] = (before[:, is_end] / end_totals).sum(axis=1)
    log_sums = (np.log(totals) + peaks).sum(axis=(1, 2)) + np.log(end_totals).sum(axis=(1, 2))
    return log_sums, before * after, d_weights
