"""Keeps matrices orthogonal under any torch optimiser, with no callback to forget."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

EXACT_BETA = 0.5  # at this value Equation 2 is Newton's iteration towards the nearest orthogonal matrix
_TOLERANCE = 0.015  # on the norm of P^T P - I, which bounds each singular value's distance from 1 by about half of it
_NEWTON_REACH = 0.8  # on the norm of (P^T P - I)^2. Beyond it, a singular value may be where Newton crawls or diverges
_MOST_HALLEY_STEPS = 4  # an SVD is cheaper than more
_MOST_HALLEY_ERROR = 1e3  # beyond it, an SVD is more exact

_watched: WeakKeyDictionary[nn.Module, tuple[str, float]] = WeakKeyDictionary()


@torch.no_grad()
def retract(matrices: Tensor, beta: float) -> None:
    """Equation 2 of the paper, in place on (facets, dim, dim): P <- (1 + beta) P - beta P P^T P.

    Below `EXACT_BETA` this is one step. At it, the step is repeated until P is orthogonal.
    """
    with torch.autocast(matrices.device.type, enabled=False):
        for matrix in matrices:
            if beta == EXACT_BETA:
                matrix.copy_(_orthogonalised(matrix.float()))
            else:
                matrix.copy_(_step(matrix.float(), _error(matrix.float()), beta))


def _error(matrix: Tensor) -> Tensor:
    """P^T P - I"""
    error = matrix.T @ matrix
    error.diagonal().sub_(1)
    return error


def _step(matrix: Tensor, error: Tensor, beta: float) -> Tensor:
    """Equation 2, written as P - beta P (P^T P - I)."""
    return torch.addmm(matrix, matrix, error, alpha=-beta)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton's steps once it is near, and by Halley's or an SVD until then."""
    halley_steps = 0
    while True:
        error = _error(matrix)
        size = float(error.norm())
        if not _TOLERANCE < size < torch.inf:  # near enough, or past saving
            return matrix
        is_far = size > 1 and (error @ error).norm() > _NEWTON_REACH  # the first test spares most steps the product
        if not is_far:
            matrix = _step(matrix, error, EXACT_BETA)
            if size**2 <= _TOLERANCE:  # a Newton step at least squares the error
                return matrix
        elif halley_steps == _MOST_HALLEY_STEPS or size > _MOST_HALLEY_ERROR:
            return _nearest_orthogonal(matrix)
        else:
            matrix = _halley_step(matrix, error)
            halley_steps += 1


def _halley_step(matrix: Tensor, error: Tensor) -> Tensor:
    """Takes each singular value s to s (3 + s^2) / (1 + 3 s^2). It converges for any s > 0, and beats an SVD."""
    denominator = 3 * error
    denominator.diagonal().add_(4)
    return matrix / 3 + 8 / 3 * torch.cholesky_solve(matrix.T, torch.linalg.cholesky(denominator)).T


def _nearest_orthogonal(matrix: Tensor) -> Tensor:
    try:
        left, _, right = torch.linalg.svd(matrix)
    except torch.linalg.LinAlgError:  # in float32 it can fail on many equal singular values, which P always has
        left, _, right = torch.linalg.svd(matrix.cpu().double())
    return (left @ right).to(matrix)


def keep_orthogonal(module: nn.Module, name: str, beta: float) -> None:
    """From now on, retract the parameter `name` of `module` after each step of an optimiser that owns it."""
    _register_hook()
    _watched[module] = name, beta


@contextmanager
def unwatched(model: nn.Module) -> Iterator[list[tuple[Tensor, float]]]:
    """The model's matrices, each with its beta, for a training loop that retracts them itself."""
    taken = {module: _watched.pop(module) for module in model.modules() if module in _watched}
    try:
        yield [(getattr(module, name), beta) for module, (name, beta) in taken.items()]
    finally:
        _watched.update(taken)


@cache
def _register_hook() -> None:
    register_optimizer_step_post_hook(_after_step)


def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    for module, (name, beta) in list(_watched.items()):
        matrices = getattr(module, name)
        if any(matrices is owned for group in optimizer.param_groups for owned in group["params"]):
            retract(matrices, beta)
