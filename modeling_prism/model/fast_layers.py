"""Faster ways to compute what the plain code in core/ does, which is saved with a model."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import ModelOutput, SequenceClassifierOutput, TokenClassifierOutput

from ..core.decoding import time_major
from ..core.layers import ILLEGAL_WEIGHT, Crf, WordBatch, sequence_lengths
from ..core.words import PAD_ID

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "piece_ids", "piece_counts")
_FEW_WORDS = 200  # in a batch: finding those that repeat would take longer than reading them again


def with_native_engine(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A model's `forward` that asks the native engine first, where only logits are wanted, without a gradient."""

    @wraps(forward)
    def native_or_torch(model: Any, *args: Any, **inputs: Any) -> Any:
        output = None
        if not args and inputs.keys() == set(_INPUTS) and _is_plain_prediction(model):
            output = _native_output(model, *(inputs[name] for name in _INPUTS))
        return forward(model, *args, **inputs) if output is None else output

    native_or_torch.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]  # a pipeline reads it each time
    return native_or_torch


def _is_plain_prediction(model: Any) -> bool:
    """Whether nothing would notice that the model's torch modules are not run."""
    if model.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return False
    if torch.jit.is_tracing() or torch.compiler.is_compiling() or nn.modules.module._global_forward_hooks:
        return False
    settings = vars(model.config)  # its attributes are slow to read one by one
    if not settings["collapsed"] or settings["output_hidden_states"] or not settings["return_dict"]:
        return False
    parts = list(model._modules.values())
    for part in parts:  # which grows to all the modules
        if part is not None:
            if part.training or part._forward_hooks or part._forward_pre_hooks:
                return False
            parts += part._modules.values()
    return True


def _native_output(model: Any, *tensors: Any) -> ModelOutput | None:
    """None if torch must run the model, or say what is wrong with the inputs."""
    from ..inference.native.live import fast_logits

    if not all(isinstance(tensor, Tensor) and tensor.is_cpu and tensor.dim() == 2 for tensor in tensors):
        return None
    ids, mask, types, pieces, counts = (tensor.numpy().astype(np.int64, copy=False) for tensor in tensors)
    if not ids.shape == mask.shape == types.shape == counts.shape or len(pieces) != len(ids):
        return None
    mask, is_piece = mask.astype(bool), pieces != PAD_ID
    if ((counts * mask).sum(1) != is_piece.sum(1)).any():
        return None

    model._follow_labels()
    is_tagger = hasattr(model, "chain")
    words, break_flag = ids[mask], model._break_flag if is_tagger else 0
    if len(words) < _FEW_WORDS:
        lengths = sequence_lengths(mask, tensors[2], break_flag)
        batch = [words, pieces[is_piece], counts[mask], np.arange(len(words)), lengths]
    else:
        distinct = WordBatch.from_inputs(tensors[0], torch.from_numpy(mask), *tensors[2:], break_flag)
        batch = [tensor.numpy() for tensor in distinct]
    logits = fast_logits(model, *batch)
    if logits is None:
        return None
    if not is_tagger:
        offset = model.config.label_offset
        return SequenceClassifierOutput(logits=torch.from_numpy(logits.astype(float) + offset if offset else logits))
    by_place = np.zeros((*mask.shape, logits.shape[1]), dtype=np.float32)
    by_place[mask] = logits
    return TokenClassifierOutput(logits=torch.from_numpy(by_place))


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
