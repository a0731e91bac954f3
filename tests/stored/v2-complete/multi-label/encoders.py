"""Encoders give each word a vector that knows its neighbours. To add one, subclass `Encoder` and list it below."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .batches import WordBatch
from .lstm import BiLstm


class Encoder(nn.Module):
    """Maps the words `vectors[index]`, or `vectors` if `index` is None, to (words, output_dim)."""

    pooling: ClassVar[str] = "max"  # how a classifier makes one vector of a text's: "max" or "mean"
    linear_head: ClassVar[bool] = False  # whether that classifier does without its ReLU
    needs_hashes: ClassVar[bool] = False
    output_dim: int


class LstmEncoder(Encoder):
    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.lstm = BiLstm(**settings)
        self.output_dim = self.lstm.output_dim

    def forward(self, vectors: Tensor, index: Tensor | None, batch: WordBatch) -> Tensor:
        return self.lstm(vectors, index, batch.lengths)


class BagEncoder(Encoder):
    """The bag of tricks (Joulin et al. 2017): a linear classifier on the mean of word and hashed word-bigram vectors.

    Use it where speed matters most. Beside its meta-embedding, a word gets the sum of two learned vectors: its own,
    and that of the bigram which it ends.
    """

    pooling = "mean"
    linear_head = True
    needs_hashes = True
    buckets = 2**20
    bigram_dim = 4
    multiplier = 116049371  # fastText's, for hashing a bigram
    gain = 10.0  # a row is updated only when its word occurs, so it needs larger steps than the other weights

    def __init__(self, *, input_dim: int, **_: Any) -> None:
        super().__init__()
        self.output_dim = input_dim + self.bigram_dim
        self.bigrams = nn.Embedding(self.buckets, self.bigram_dim)

    def forward(self, vectors: Tensor, index: Tensor | None, batch: WordBatch) -> Tensor:
        hashes, lengths = batch.hashes(), batch.lengths.flatten()
        first_words = (lengths.cumsum(0) - lengths)[lengths > 0]
        previous = hashes.roll(1).index_fill(0, first_words, 0)
        bigram_hashes = (previous + 1) * self.multiplier + hashes
        rows = torch.stack([hashes, bigram_hashes]) % self.buckets
        learned = self.gain * self.bigrams(rows).sum(dim=0)
        return torch.cat([vectors if index is None else vectors.index_select(0, index), learned], dim=1)


ENCODERS: dict[str, type[Encoder]] = {"lstm": LstmEncoder, "bag": BagEncoder}
