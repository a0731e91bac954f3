"""What the rest of a document says about a word's tag."""

import torch
from torch import Tensor, nn

from .batches import WordBatch

HASH_RANGE = 2**31
DAMPING = 0.5  # added to a count, so that one other mention weighs less than many, and none gives 0


class Mentions(nn.Module):
    """Tag scores from the word's other mentions in its text, in any letter case, and from the text as a whole."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.same_word = nn.Linear(width, outputs, bias=False)
        self.same_text = nn.Linear(width, outputs, bias=False)

    def forward(self, states: Tensor, batch: WordBatch) -> Tensor:
        texts = torch.repeat_interleave(batch.lengths.sum(1))
        words = (texts * HASH_RANGE + batch.hashes()).unique(return_inverse=True)[1]
        return _mean_of_others(self.same_word(states), words) + _mean_of_others(self.same_text(states), texts)


def _mean_of_others(values: Tensor, groups: Tensor) -> Tensor:
    values, counts = values.float(), groups.bincount()
    totals = values.new_zeros(len(counts), values.shape[1]).index_add(0, groups, values)
    return (totals.index_select(0, groups) - values) / (counts[groups, None] - 1 + DAMPING)
