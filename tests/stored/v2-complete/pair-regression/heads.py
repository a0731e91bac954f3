"""The parts of the heads: for a tagger, a CRF and the rest of a document; for a classifier, pooled features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .batches import WordBatch
from .crf_loss import CrfLoss
from .decoding import Chain
from .errors import InputError
from .task_kind import check_label_count


class Crf(nn.Module):
    """`transitions[i, j]` scores tag j after tag i. The last row is for a text's start, and the last column its end."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        check_label_count(len(labels), crf=True)
        self.chain = Chain(labels)
        self.transitions = nn.Parameter(torch.empty(len(self.chain.tags) + 1, len(self.chain.tags) + 1))

    def steps(self) -> np.ndarray:
        """The transitions as `Chain.max_marginals` takes them."""
        return self.transitions.detach().float().cpu().numpy()

    def by_label(self, scores: Tensor) -> Tensor:
        """(words, labels): for each label, the higher score of its tags."""
        label_of = torch.from_numpy(self.chain.label_of).to(scores.device)
        return scores[:, : self.chain.labels].scatter_reduce(1, label_of.expand_as(scores), scores, "amax")

    def loss(self, scores: Tensor, labels: Tensor, lengths: Tensor, evidence: Tensor | None = None) -> Tensor:
        """The negative log-likelihood of all tag sequences that agree with `labels`, for each labelled word.

        Args:
            scores: (words, tags), the texts one after another.
            labels: (words,) a word with a negative label may have any tag.
            evidence: (words, labels) log-probabilities, such as a teacher's, by which those sequences are weighed.
        """
        if not len(scores):
            return scores.sum() + 0 * self.transitions.sum()
        if labels.max() >= self.chain.labels:
            raise InputError(f"The label {int(labels.max())} is not in id2label. Its last is {self.chain.labels - 1}.")
        sizes = lengths.cpu().numpy()
        by_tag = np.where(self.chain.agreeing(labels.cpu().numpy(), sizes), 0.0, -np.inf)
        if evidence is not None:
            by_tag += evidence.cpu().numpy()[:, self.chain.label_of]
        total: Tensor = CrfLoss.apply(scores, self.transitions, self.chain.legal, by_tag, sizes)
        return total / (labels >= 0).sum().clamp(min=1)


HASH_RANGE = 2**31  # every word's hash is below it
DAMPING = 0.5  # added to a count, so that one other mention weighs less than many, and none gives 0


class Mentions(nn.Module):
    """Tag scores from the word's other mentions in its text, in any letter case, and from the text as a whole."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.same_word = nn.Linear(width, outputs, bias=False)
        self.same_text = nn.Linear(width, outputs, bias=False)

    def forward(self, states: Tensor, batch: WordBatch) -> Tensor:
        texts = torch.repeat_interleave(batch.lengths.sum(1))
        keys = texts * HASH_RANGE + batch.hashes()  # the same for a word's mentions within one text
        # In NumPy, since on Apple's MPS torch's `unique` keeps only 32 bits of a key.
        _, key_numbers = np.unique(keys.cpu().numpy(), return_inverse=True)
        words = torch.from_numpy(key_numbers).to(keys.device)
        return _mean_of_others(self.same_word(states), words) + _mean_of_others(self.same_text(states), texts)


def _mean_of_others(values: Tensor, groups: Tensor) -> Tensor:
    """For each row of `values`, the damped mean of the other rows of its group."""
    values = values.float()
    sizes = groups.bincount()
    totals = values.new_zeros(len(sizes), values.shape[1]).index_add(0, groups, values)
    others = totals.index_select(0, groups) - values
    return others / (sizes[groups, None] - 1 + DAMPING)


def pool(values: Tensor, index: Tensor | None, lengths: Tensor, mode: str) -> Tensor:
    """(texts, 2, width): the "max", "mean" or "sum" of `values[index]` over each part of each text, or zeros."""
    if index is None:
        index = torch.arange(len(values), device=values.device)
    sizes = lengths.flatten()
    starts = sizes.cumsum(0) - sizes
    return nn.functional.embedding_bag(index, values, starts, mode=mode).unflatten(0, lengths.shape)


SMALLEST_DIVISOR = 1e-6  # an empty text's sums are zero, and so is its cosine
MAP_GAIN = 0.2  # the matrix has many weights, and at full speed it would fit a few thousand pairs by heart
COSINE_GAIN = 20.0  # so that one weight of the head can soon grow to what the best single feature deserves


class Similarity(nn.Module):
    """The cosine of two texts' mean meta-embeddings, with a learned weight for each word and a learned linear map.

    It starts as the plain cosine. Most of what it learns is to pass over function words.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.empty(dim))
        self.matrix = nn.Parameter(torch.empty(dim, dim))

    def forward(self, vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
        """(pairs, 1), for the words `vectors[index]` in texts of these `lengths` (pairs, 2)."""
        weights = (vectors @ self.gate).sigmoid()
        sums = pool(vectors * weights[:, None], index, lengths, "sum")
        mapped = sums + MAP_GAIN * sums @ self.matrix.T
        first, second = nn.functional.normalize(mapped, dim=2, eps=SMALLEST_DIVISOR).unbind(1)
        cosine = (first * second).sum(dim=1, keepdim=True)
        return COSINE_GAIN * (cosine - 0.5)
