"""How a tagger learns a teacher's hints: a linear layer predicts them from its states, for as long as it trains."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor, nn

HINT_HEAD = "hint_head"


@contextmanager
def with_hint_head(model: Any, hints: Sequence[np.ndarray] | None) -> Iterator[None]:
    """Within this, a training model's last `hidden_states` are its guesses at the hints, if there are any.

    The layer is a part of the model and runs in its `forward`, so that the optimiser, checkpoints and DDP all have it.
    """
    if hints is None:
        yield
        return
    head = nn.Linear(model.prism.encoder.output_dim, hints[0].shape[1] - 1)

    def add_guesses(_: nn.Module, __: Any, output: Any) -> None:
        if model.training:
            output.hidden_states += (head(output.hidden_states[-1]),)

    model.add_module(HINT_HEAD, head)
    try:
        with model.register_forward_hook(add_guesses):
            yield
    finally:
        delattr(model, HINT_HEAD)


def hint_loss(guesses: Tensor, hints: Tensor | None) -> Tensor:
    """The weighted sum of squared errors, for rows of `Taught.hints`. A batch of labelled rows alone has none."""
    if hints is None:
        return guesses.sum()  # of no rows. DDP wants a gradient for every weight
    vectors, weights = hints[:, :-1], hints[:, -1]
    return (guesses.float() - vectors).square().sum(dim=1) @ weights
