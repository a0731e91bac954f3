"""Retracting the projections every few steps, as doing it after each can cost as much as the rest of the step."""

from typing import Any

from torch import Tensor
from transformers import TrainerCallback, TrainerControl

from ..core.orthogonal import EXACT_BETA, retract

_EXACT_STEPS = 8
_MOST_STEPS, _MOST_BETA = 16, 0.016  # this far, n steps of Equation 2 are much the same as one at n times its beta


class Retraction(TrainerCallback):
    """Stands in for the optimiser's hook. It catches up before each evaluation, each checkpoint and the end."""

    def __init__(self, matrices: Tensor, beta: float) -> None:
        self._matrices, self._beta, self._due = matrices, beta, 0
        loose_steps = max((steps for steps in range(1, _MOST_STEPS + 1) if steps * beta <= _MOST_BETA), default=1)
        self._every = _EXACT_STEPS if beta == EXACT_BETA else loose_steps

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **_: Any) -> None:
        self._due += 1
        if self._due == self._every or control.should_evaluate or control.should_save or control.should_training_stop:
            self.on_epoch_end()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        if self._due:
            retract(self._matrices, min(self._due * self._beta, EXACT_BETA))
            self._due = 0
