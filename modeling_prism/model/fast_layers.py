"""Faster ways to compute what the plain code in core/ does, which is saved with a model."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.decoding import time_major
from ..core.layers import ILLEGAL_WEIGHT, Crf

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "piece_ids", "piece_counts")


def with_native_engine(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A model's `forward` that asks the native engine first, where only a collapsed model's logits are wanted."""

    @wraps(forward)
    def native_or_torch(model: Any, *args: Any, **inputs: Any) -> Any:
        is_recorded = torch.is_grad_enabled() or torch.jit.is_tracing() or torch.compiler.is_compiling()
        is_altered = torch.is_autocast_enabled("cpu") or nn.modules.module._global_forward_hooks
        # A regressor's value has no bound, so 16-bit products would show in it.
        suits_engine = model.config.collapsed and model.config.problem_type != "regression"
        if suits_engine and not (args or is_recorded or is_altered) and inputs.keys() == set(_INPUTS):
            from ..inference.native.live import native_output

            output = native_output(model, *(inputs[name] for name in _INPUTS))
            if output is not None:
                return output
        return forward(model, *args, **inputs)

    # A pipeline reads the signature for each text.
    native_or_torch.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]
    return native_or_torch


class FastDropout(nn.Dropout):
    """Dropout by 16-bit random numbers, drawn four at a time. On a CPU, torch's can cost as much as the LSTM does."""

    def forward(self, input: Tensor) -> Tensor:
        levels = 2**16
        dropped = round(self.p * levels)
        if not (self.training and input.is_cpu and 0 < dropped < levels) or torch.compiler.is_compiling():
            return super().forward(input)
        bits = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)  # all 64 are random
        draws = bits.view(torch.int16)[: input.numel()]  # from -levels / 2 on
        kept = draws.ge_(dropped - levels // 2).view(input.shape)
        return input * kept.to(input.dtype).mul_(levels / (levels - dropped))


class FastCrf(Crf):
    """A CRF whose gradient comes from the forward-backward algorithm, in a tenth of autograd's time."""

    def _log_ratio(self, scores: Tensor, evidence: np.ndarray, lengths: np.ndarray) -> Tensor:
        ratio: Tensor = _LogRatio.apply(scores, self.transitions, self.chain.legal, evidence, lengths)
        return ratio


class _LogRatio(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, transitions: Tensor, legal: np.ndarray, evidence: np.ndarray, lengths: np.ndarray
    ) -> Tensor:
        order, steps = time_major(lengths)
        all_scores = scores.detach().cpu().double().numpy()[order]
        legal_weights = np.exp(transitions.detach().cpu().double().numpy()) * legal
        with np.errstate(all="ignore"):  # weights that have diverged give a loss of NaN, as in torch
            both = np.stack([all_scores, all_scores + evidence[order]])  # the two sums are worked out together
            log_sums, marginals, d_weights = _forward_backward(both, legal_weights + ILLEGAL_WEIGHT, steps)
            d_scores = np.empty_like(all_scores)
            d_scores[order] = marginals[0] - marginals[1]
            d_transitions = (d_weights[0] - d_weights[1]) * legal_weights
        d_scores[np.abs(d_scores) < 1e-20] = 0  # products of such numbers underflow, which slows a CPU many times over
        ctx.save_for_backward(torch.from_numpy(d_scores).to(scores), torch.from_numpy(d_transitions).to(transitions))
        return scores.new_tensor(log_sums[0] - log_sums[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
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
