"""A word as a Gaussian (Vilnis and McCallum 2015), or as a mixture of them (Athiwaratkun and Wilson 2017).

The Gaussians are spherical. Two words' energy is the log of the inner product of their densities, and a word's energy
with its context should exceed that with a sampled word by a margin.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .job import Job, Vectors
from .minibatches import Noise, WindowBatches, Windows, minimize, seeded
from .tokens import Tokens

MARGIN = 2.0
RATE = 0.15  # Adagrad's
FIRST_MEAN, LONGEST_MEAN = 0.1, 3.0  # lengths. A long random start would outlast a few epochs, as noise
FIRST_VARIANCE, LEAST_VARIANCE, MOST_VARIANCE = 0.05, 0.01, 5.0
FILE = "gaussians.safetensors"


class Mixtures(NamedTuple):
    """`means` (batch, words, components, dim). The others are (batch, words, components)."""

    means: Tensor
    squared_lengths: Tensor
    variances: Tensor
    log_weights: Tensor


def energies(first: Mixtures, second: Mixtures) -> Tensor:
    """`log of the integral of f(x) g(x)` for each word f of `first` and g of `second`: (batch, words, words)."""
    means, other_means = first.means.flatten(1, 2), second.means.flatten(1, 2)

    def outer_sum(left: Tensor, right: Tensor) -> Tensor:
        return left.flatten(1)[:, :, None] + right.flatten(1)[:, None, :]

    squares = outer_sum(first.squared_lengths, second.squared_lengths) - 2 * means @ other_means.mT
    variances = outer_sum(first.variances, second.variances)
    overlaps = -(means.shape[2] * torch.log(2 * math.pi * variances) + squares / variances) / 2
    weighted = overlaps + outer_sum(first.log_weights, second.log_weights)
    # (batch, words, components, words, components), and then the sum over both words' components
    return weighted.view(*first.variances.shape, *second.variances.shape[1:]).logsumexp(dim=(2, 4))


class GaussianEmbedding(nn.Module):
    """One table serves for words and for contexts."""

    def __init__(self, words: int, dim: int, components: int, noise: Noise) -> None:
        super().__init__()
        self.noise, self.components = noise, components
        self.means = nn.Embedding(words * components, dim, sparse=True)
        nn.init.normal_(self.means.weight, std=FIRST_MEAN / math.sqrt(dim))
        self.log_variances = nn.Parameter(torch.full((words, components), math.log(FIRST_VARIANCE)))
        self.weight_scores = nn.Parameter(torch.zeros(words, components))

    def look_up(self, words: Tensor) -> Mixtures:
        """The mixtures of `words` (batch, words). What the last step moved out of bounds is first put back."""
        self.log_variances.data.clamp_(math.log(LEAST_VARIANCE), math.log(MOST_VARIANCE))
        distinct, index = words.unique(return_inverse=True)
        rows = self.components * distinct[:, None] + torch.arange(self.components)
        self.means.weight.data[rows.flatten()] = self.means.weight.data[rows.flatten()].renorm(2, 0, LONGEST_MEAN)
        means = self.means(rows)
        variances, log_weights = self.log_variances[distinct].exp(), self.weight_scores[distinct].log_softmax(dim=1)
        parts = (means, means.square().sum(dim=2), variances, log_weights)
        return Mixtures(*(part.index_select(0, index.flatten()).unflatten(0, words.shape) for part in parts))

    def forward(self, batch: Windows) -> Tensor:
        others = torch.column_stack([self.noise.draw(len(batch.words)), batch.contexts])
        found = energies(self.look_up(batch.words[:, None]), self.look_up(others))[:, 0]
        sampled, contexts = found[:, :1], found[:, 1:]
        return ((MARGIN - contexts + sampled).relu() * batch.filled).sum()


def fit_gaussians(components: int, tokens: Tokens, width: int, job: Job) -> Vectors:
    """A word's vector is the mean of its density. The densities themselves are saved beside the facet."""
    batches = WindowBatches(tokens, width)
    with seeded(job.seed):
        model = GaussianEmbedding(len(tokens.words), job.dim, components, batches.noise)
    minimize(model, torch.optim.Adagrad(model.parameters(), RATE), batches, job)
    with torch.no_grad():
        means, _, variances, log_weights = (each[0] for each in model.look_up(torch.arange(len(tokens.words))[None]))
    weights = log_weights.exp()
    arrays = {"means": means.numpy(), "variances": variances.numpy(), "weights": weights.numpy()}
    return Vectors((weights[:, :, None] * means).sum(dim=1).numpy(), {FILE: arrays})
