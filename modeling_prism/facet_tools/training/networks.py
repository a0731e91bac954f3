"""What the language model and the translation model share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ...core.facet_lstm import FacetLstm

UNKNOWN = 0  # among the words that a network predicts. The others follow, the most frequent first
MAX_NORM = 5.0  # of a batch's gradient
_CUTOFFS = (500, 3000, 15_000)
_SAMPLED_STATES = 20_000
_NARROW = 32  # a state narrower than this is not halved again for each group of rarer words


def word_softmax(width: int, words: int) -> nn.AdaptiveLogSoftmaxWithLoss:
    """An exact distribution over `words` classes, which spends little time on the rare ones (Grave et al. 2017)."""
    cutoffs = [cutoff for cutoff in _CUTOFFS if cutoff < words] or [words - 1]
    return nn.AdaptiveLogSoftmaxWithLoss(width, words, cutoffs, div_value=1 if width < _NARROW else 2, head_bias=True)


@torch.no_grad()
def frozen(lstm: nn.LSTM, batches: Iterable[Tensor]) -> FacetLstm:
    """A trained BiLSTM as part of a facet. Its states are measured on the first of `batches` (texts, words, dim)."""
    states: list[Tensor] = []
    for vectors in batches:
        states.append(lstm(vectors)[0].flatten(0, 1))
        if sum(map(len, states)) >= _SAMPLED_STATES:
            break
    weights = {name: weight.numpy() for name, weight in lstm.state_dict().items()}
    return FacetLstm.from_states(weights, torch.cat(states).numpy())


def units(dim: int) -> int:
    """In each direction of a BiLSTM whose states are `dim` wide, or one more if that is odd."""
    return (dim + 1) // 2
