"""How a tagger learns a teacher's hints: a linear layer predicts them from its states, for as long as it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from .batching import Hints, hint_width

HINT_HEAD = "hint_head"


@contextmanager
def with_hint_head(model: Any, hints: Hints | None) -> Iterator[None]:
    """Within this, a training model's last `hidden_states` are its guesses at the hints, if there are any.

    The layer is a part of the model and runs in its `forward`, so that the optimiser, checkpoints and DDP all have it.
    """
    if hints is None:
        yield
        return
    head = nn.Linear(model.prism.encoder.output_dim, hint_width(hints))

    def add_guesses(_: nn.Module, __: Any, output: Any) -> None:
        if model.training:
            output.hidden_states += (head(output.hidden_states[-1]),)

    model.add_module(HINT_HEAD, head)
    try:
        with model.register_forward_hook(add_guesses):
            yield
    finally:
        delattr(model, HINT_HEAD)


def hint_loss(guesses: Tensor, hints: Tensor) -> Tensor:
    """The weighted sum of squared errors, over the words. The last column of `hints` has their weights."""
    vectors, weights = hints[:, :-1], hints[:, -1]
    return (guesses.float() - vectors).square().sum(dim=1) @ weights
