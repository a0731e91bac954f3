"""Probabilistic embeddings that are fitted to windows of text."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from .descent import capped_exp
from .minibatches import Noise, WindowBatches, Windows, minimize, seeded
from .settings import Job, Vectors
from .tokens import Tokens

# Exponential family embeddings (Rudolph, Ruiz, Mandt and Blei 2016).
# A word's datum x, given its context, has the natural parameter `s = rho_word . sum of the context's alpha`. The word
# in the middle of a window has x > 0. All others have x = 0, and `ZEROS` sampled words stand for them.


ZEROS = 5
FAMILY_RATE = 0.1  # Adagrad's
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
    minimize(model, torch.optim.Adagrad(model.parameters(), FAMILY_RATE), batches, job)
    return word_vectors(model.rho, model.alpha)


# Context selection for exponential family embeddings (Liu, Ruiz, Athey and Blei 2017).
# Each slot of a context has a hidden bit b, and at least one is on. A word's count is Poisson with the mean
# `softplus(rho_0 + rho . mean of the selected alpha)`. A small network gives q, the posterior over the bits, and
# training maximises the evidence lower bound `E_q[log p(x, b) - log q(b)]`.


SELECTION_ZEROS = 2  # sampled for each word that is present. Each needs its own posterior, so they are not shared
DRAWS = 8  # of the bits, for each datum
MOST_SELECTED = 10  # beta: in a larger context, the prior's chance falls so that it selects no more than this
NETWORK_RATE = 0.02  # Adagrad's
_CENTRES = 0.2 * (torch.arange(40) - 19.5)  # of the histogram's bins
_BIN_WIDTH, _FULLEST_BIN = 0.1, 10
_FAR = 30.0  # exp(-_FAR) is as good as 0, and a smaller number could be denormal, which is slow


class Data(NamedTuple):
    """`counts` (data,), `biases` (data,), `scores` (data, slots), which are rho . alpha, and the slots `filled`."""

    counts: Tensor
    biases: Tensor
    scores: Tensor
    filled: Tensor


class Bits(NamedTuple):
    """Independent bits with these `logits` (data, slots), given that one or more of the `filled` slots are on."""

    logits: Tensor
    filled: Tensor

    def _log_first(self) -> Tensor:
        """The log chance, before the condition, that each slot is the first one on."""
        off = logsigmoid(-self.logits) * self.filled
        all_off_before = off.cumsum(dim=1) - off
        return (all_off_before + logsigmoid(self.logits)).masked_fill(~self.filled, -torch.inf)

    def log_prob(self, bits: Tensor) -> Tensor:
        """(draws, data) for `bits` (draws, data, slots), each 0 or 1."""
        all_off = (logsigmoid(-self.logits) * self.filled).sum(dim=1)
        return all_off + (bits * self.logits).sum(dim=2) - self._log_first().logsumexp(dim=1)

    @torch.no_grad()
    def sample(self, draws: int) -> Tensor:
        """Draw the first slot that is on. The later ones are then free of the condition."""
        first = torch.multinomial(self._log_first().softmax(dim=1), draws, replacement=True).T[:, :, None]
        slots = torch.arange(self.logits.shape[1])
        free = torch.rand(draws, *self.logits.shape) < self.logits.sigmoid()
        return ((slots == first) | ((slots > first) & free & self.filled)).float()


def log_likelihood(data: Data, bits: Tensor) -> Tensor:
    """log p(x | b), (draws, data)."""
    means = softplus(data.biases + (bits * data.scores).sum(dim=2) / bits.sum(dim=2)) + 1e-8
    return data.counts * means.log() - means - torch.lgamma(data.counts + 1)


class ContextSelection(nn.Module):
    def __init__(self, words: int, dim: int, noise: Noise) -> None:
        super().__init__()
        self.rho, self.alpha, self.noise = word_table(words, dim), word_table(words, dim), noise
        self.rho_0 = nn.Parameter(torch.full((words,), 1 / (1 + SELECTION_ZEROS)).expm1().log())  # fits the mean count
        self.prior_logit = nn.Parameter(torch.zeros(()))
        self.network = nn.Sequential(
            nn.Linear(3 + len(_CENTRES), 30), nn.ReLU(), nn.Linear(30, 15), nn.ReLU(), nn.Linear(15, 1)
        )

    def data(self, batch: Windows) -> Data:
        """For each window, its word and then `ZEROS` sampled words, in the same context."""
        counts, in_context = as_counts(batch)
        usable = in_context.any(dim=1)
        words = torch.column_stack([batch.words, self.noise.draw(len(counts), SELECTION_ZEROS)])[usable]
        counts = nn.functional.pad(counts[usable, None], (0, SELECTION_ZEROS)).float()
        scores = self.rho(words) @ self.alpha(batch.contexts[usable]).mT
        filled = in_context[usable].repeat_interleave(1 + SELECTION_ZEROS, dim=0)
        return Data(counts.flatten(), self.rho_0[words].flatten(), scores.flatten(0, 1), filled)

    def prior(self, data: Data) -> Bits:
        share = (MOST_SELECTED / data.filled.sum(dim=1, keepdim=True)).clamp(max=1)
        return Bits((self.prior_logit.sigmoid() * share).logit(eps=1e-6).expand_as(data.scores), data.filled)

    def posterior(self, data: Data) -> Bits:
        """The network sees a slot's score, the count, the prior and a soft histogram of the other slots' scores."""
        with torch.no_grad():
            prior = self.prior(data).logits
            distances = ((data.scores[:, :, None] - _CENTRES) / _BIN_WIDTH).square_().clamp_(max=_FAR)
            own = distances.neg_().exp_() * data.filled[:, :, None]
            others = (own.sum(dim=1, keepdim=True) - own).clamp_(max=_FULLEST_BIN)
            known = torch.stack([data.scores, data.counts[:, None].expand_as(prior), prior], dim=2)
        return Bits(prior + self.network(torch.cat([known, others], dim=2)).squeeze(2), data.filled)

    def log_joint(self, data: Data, bits: Tensor) -> Tensor:
        return log_likelihood(data, bits) + self.prior(data).log_prob(bits)

    def surrogate(self, data: Data, draws: int) -> Tensor:
        """A number whose gradient is an unbiased estimate of the bound's, by the score function."""
        posterior = self.posterior(data)
        bits = posterior.sample(draws)
        log_joint, log_q = self.log_joint(data, bits), posterior.log_prob(bits)
        bounds = (log_joint - log_q).detach()
        baselines = (bounds.sum(dim=0) - bounds) / (draws - 1)  # the other draws' mean: less variance, and no bias
        return (log_joint + (bounds - baselines) * log_q).mean(dim=0).sum()

    def forward(self, batch: Windows) -> Tensor:
        return -self.surrogate(self.data(batch), DRAWS)

    def optimizer(self) -> torch.optim.Optimizer:
        tables = {"params": [self.rho.weight, self.alpha.weight, self.rho_0], "lr": FAMILY_RATE}
        shared = {"params": [self.prior_logit, *self.network.parameters()], "lr": NETWORK_RATE}
        return torch.optim.Adagrad([tables, shared])


def fit_context_selection(tokens: Tokens, width: int, job: Job) -> np.ndarray:
    batches = WindowBatches(tokens, width)
    with seeded(job.seed):
        model = ContextSelection(len(tokens.words), job.dim, batches.noise)
    minimize(model, model.optimizer(), batches, job)
    return word_vectors(model.rho, model.alpha)


# A word as a Gaussian (Vilnis and McCallum 2015), or as a mixture of them (Athiwaratkun and Wilson 2017).
# The Gaussians are spherical. Two words' energy is the log of the inner product of their densities, and a word's energy
# with its context should exceed that with a sampled word by a margin.


MARGIN = 2.0
GAUSSIAN_RATE = 0.15  # Adagrad's
FIRST_MEAN, LONGEST_MEAN = 0.1, 3.0  # lengths. A long random start would outlast a few epochs, as noise
FIRST_VARIANCE, LEAST_VARIANCE, MOST_VARIANCE = 0.05, 0.01, 5.0
GAUSSIANS_FILE = "gaussians.safetensors"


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
    minimize(model, torch.optim.Adagrad(model.parameters(), GAUSSIAN_RATE), batches, job)
    with torch.no_grad():
        means, _, variances, log_weights = (each[0] for each in model.look_up(torch.arange(len(tokens.words))[None]))
    weights = log_weights.exp()
    arrays = {"means": means.numpy(), "variances": variances.numpy(), "weights": weights.numpy()}
    return Vectors((weights[:, :, None] * means).sum(dim=1).numpy(), {GAUSSIANS_FILE: arrays})
