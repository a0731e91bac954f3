"""How a tagger learns a teacher's hints: its states should predict them, through a linear map."""

import torch
from torch import Tensor

_RIDGE = 3.0  # a batch of short texts has fewer words than a state has columns


def hint_loss(states: Tensor, hints: Tensor) -> Tensor:
    """The weighted sum of squared errors, for (words, width) states and the rows of `Taught.hints`.

    The map is the batch's own ridge regression. So it has no weights to train, to share between processes or to save.
    """
    scales = hints[:, -1:].sqrt()
    inputs = scales * torch.nn.functional.pad(states, (0, 1), value=1.0)  # a column for the bias
    wanted = scales * hints[:, :-1]
    with torch.no_grad():  # at the best map, the gradient through the map is 0
        gram = inputs.T @ inputs
        gram.diagonal().add_(_RIDGE)
        best = torch.linalg.solve(gram, inputs.T @ wanted)
    return (inputs @ best - wanted).square().sum() + _RIDGE * best.square().sum()
