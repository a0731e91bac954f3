"""Exponential family embeddings (Rudolph, Ruiz, Mandt and Blei 2016).

A word's datum x, given its context, has the natural parameter `s = rho_word . sum of the context's alpha`. The word in
the middle of a window has x > 0. All others have x = 0, and `ZEROS` sampled words stand for them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from .job import Job
from .losses import capped_exp
from .minibatches import Noise, WindowBatches, Windows, minimize, seeded
from .tokens import Tokens

ZEROS = 5
RATE = 0.1  # Adagrad's
_SHARED_NOISE = 128  # words drawn for a whole batch, so that one matrix product scores them; each weighs that much less


class Family(NamedTuple):
    """`log p(x | s) = x s - log_partition(s)`, up to a term in x. With `counts`, x may be over 1."""

    log_partition: Callable[[Tensor], Tensor]
    counts: bool


BERNOULLI = Family(softplus, counts=False)
POISSON = Family(capped_exp, counts=True)


def word_table(words: int, dim: int) -> nn.Embedding:
    """Short random vectors, whose gradient has only the rows that a batch used."""
    table = nn.Embedding(words, dim, sparse=True)
    nn.init.normal_(table.weight, std=0.1 / dim**0.5)
    return table


def as_counts(batch: Windows) -> tuple[Tensor, Tensor]:
    """How often each word is in its own window, and which slots hold other words, which are then its context."""
    repeats = batch.filled & (batch.contexts == batch.words[:, None])
    return 1 + repeats.sum(dim=1), batch.filled & ~repeats


class ExponentialFamilyEmbedding(nn.Module):
    def __init__(self, words: int, dim: int, family: Family, noise: Noise) -> None:
        super().__init__()
        self.rho, self.alpha = word_table(words, dim), word_table(words, dim)
        self.family, self.noise = family, noise

    def forward(self, batch: Windows) -> Tensor:
        """The batch's negative log likelihood."""
        data, in_context = as_counts(batch) if self.family.counts else (torch.ones_like(batch.words), batch.filled)
        weights = in_context.float()
        if self.family.counts:  # the mean, as the exponential of a sum gives gradients too wild to follow
            weights /= weights.sum(dim=1, keepdim=True).clamp(min=1)
        distinct, index = batch.contexts.unique(return_inverse=True)
        contexts = nn.functional.embedding_bag(index, self.alpha(distinct), per_sample_weights=weights, mode="sum")
        present = (self.rho(batch.words) * contexts).sum(dim=1)
        absent = contexts @ self.rho(self.noise.draw(_SHARED_NOISE)).T
        loss_of_present = (self.family.log_partition(present) - data * present).sum()
        return loss_of_present + ZEROS / _SHARED_NOISE * self.family.log_partition(absent).sum()


def word_vectors(rho: nn.Embedding, alpha: nn.Embedding) -> np.ndarray:
    """The mean of each word's two vectors, less the centroid, which would make all cosines high."""
    vectors = ((rho.weight + alpha.weight) / 2).detach().numpy()
    return vectors - vectors.mean(axis=0)


def fit_exponential_family(family: Family, tokens: Tokens, width: int, job: Job) -> np.ndarray:
    batches = WindowBatches(tokens, width)
    with seeded(job.seed):
        model = ExponentialFamilyEmbedding(len(tokens.words), job.dim, family, batches.noise)
    minimize(model, torch.optim.Adagrad(model.parameters(), RATE), batches, job)
    return word_vectors(model.rho, model.alpha)
