"""Muon (Jordan et al. 2024) for the LSTM's matrices, and AdamW for the other weights.

Muon takes steps of one size in every direction of a matrix, so the directions that only rare words use are learned
as soon as the others. torch's own Muon computes in bfloat16, which most processors only emulate.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainingArguments

_GATES = 4  # an LSTM's matrix has a block of rows for each
_MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 4
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # a polynomial that soon takes every singular value near 1
_ADAM_SIZE = 0.2  # the usual root mean square of Adam's step, which Muon's is scaled to (Liu et al. 2025)
# Multiples of the learning rate. A CRF has few weights that must grow large, and a rotation is soon far enough.
_LSTM_RATE = 3.0
_ADAM_RATES = {"crf.transitions": 5.0, "method.matrices": 0.5}  # by a part of the weight's name


class MuonWithAdam(torch.optim.AdamW):
    """A group with `muon` set takes Muon's steps."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"] if group.get("muon") else ():
                if matrix.grad is not None:
                    self._muon_step(matrix, group["lr"], group["weight_decay"])
                    matrix.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _muon_step(self, matrix: Any, rate: float, weight_decay: float) -> None:
        state = self.state[matrix]
        if not state:
            state.update(momentum=torch.zeros_like(matrix), step=torch.zeros(()))  # AdamW loads no state without a step
        state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
        nesterov = matrix.grad.lerp(state["momentum"], _MOMENTUM)
        matrix.mul_(1 - rate * weight_decay)
        # Each gate's rows are orthogonalized by themselves, where that makes the products smaller.
        rows, columns = matrix.shape
        blocks = nesterov.view(_GATES if rows < _GATES * columns else 1, -1, columns)
        step_size = rate * _ADAM_SIZE * max(blocks.shape[1:]) ** 0.5
        matrix.sub_(orthogonalize(blocks).reshape_as(matrix), alpha=step_size)


def orthogonalize(matrices: Tensor) -> Tensor:
    """(matrices, rows, columns): each with the same singular vectors, and singular values of roughly 1.

    A Newton-Schulz step multiplies X by a polynomial in X X^T. That small square is all that the steps need to follow,
    so X itself is multiplied only once, by the product of the polynomials.
    """
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalize(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    gram = matrices @ matrices.mT
    polynomials: list[Tensor] = []
    for _ in range(_NEWTON_SCHULZ_STEPS):
        if polynomials:
            gram = polynomials[-1] @ gram @ polynomials[-1]
        polynomials.append(torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic))
        polynomials[-1].diagonal(dim1=1, dim2=2).add_(linear)
    return reduce(torch.bmm, reversed(polynomials)) @ matrices


def muon_optimizer(model: nn.Module, decaying: list[str], arguments: TrainingArguments) -> MuonWithAdam:
    """`decaying` names the weights that weight decay applies to."""
    alike = defaultdict(list)
    for name, weight in model.named_parameters():
        is_lstm_matrix = "encoder.lstm." in name and weight.ndim == 2
        adam_rate = next((rate for part, rate in _ADAM_RATES.items() if part in name), 1.0)
        rate = arguments.learning_rate * (_LSTM_RATE if is_lstm_matrix else adam_rate)
        decay = arguments.weight_decay if name in decaying and "crf." not in name else 0.0
        alike[is_lstm_matrix, rate, decay].append(weight)
    groups = [
        {"params": weights, "muon": muon, "lr": rate, "weight_decay": decay}
        for (muon, rate, decay), weights in alike.items()
    ]
    betas = arguments.adam_beta1, arguments.adam_beta2
    # A fused optimiser is itself left to skip a step whose float16 gradients overflowed, which Muon's part does not.
    fused = not arguments.fp16
    # Each group has its own rate, but schedulers measure their final rate against this one.
    return MuonWithAdam(groups, lr=arguments.learning_rate, betas=betas, eps=arguments.adam_epsilon, fused=fused)
