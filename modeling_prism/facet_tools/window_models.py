"""Probabilistic embeddings that are fitted to windows of text: exponential families, context selection, Gaussians."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, logsigmoid, pad, softplus
from torch.optim import Adagrad

from ..facets.facet import save_arrays
from .descent import STEEPEST
from .minibatches import WindowBatches, Windows, minimize
from .settings import Job
from .tokens import Tokens, window_width

Noise = Callable[..., Tensor]  # draws words, given a shape

ZEROS = 5  # sampled words for each one that is present
FAMILY_RATE = 0.1  # Adagrad's
_SHARED_NOISE = 128  # words drawn for a whole batch, so that one matrix product scores them; each weighs that much less

SELECTION_ZEROS = 2  # sampled for each word that is present. Each needs its own posterior, so they are not shared
DRAWS = 8  # of the bits, for each datum
MOST_SELECTED = 10  # beta: in a larger context, the prior's chance falls so that it selects no more than this
NETWORK_RATE = 0.02  # Adagrad's
_CENTRES = torch.linspace(-3.9, 3.9, 40)  # of the histogram's bins
_BIN_WIDTH, _FULLEST_BIN = 0.1, 10
_FAR = 30.0  # exp(-_FAR) is as good as 0, and a smaller number could be denormal, which is slow

MARGIN = 2.0
GAUSSIAN_RATE = 0.15  # Adagrad's
LONGEST_MEAN = 3.0
FIRST_VARIANCE, LEAST_VARIANCE, MOST_VARIANCE = 0.05, 0.01, 5.0
GAUSSIANS_FILE = "gaussians.safetensors"


def word_table(rows: int, dim: int) -> nn.Embedding:
    """Random vectors whose gradient has only the rows that a batch used. Long ones would outlast a few epochs."""
    table = nn.Embedding(rows, dim, sparse=True)
    nn.init.normal_(table.weight, std=0.1 / dim**0.5)
    return table


def as_counts(batch: Windows) -> tuple[Tensor, Tensor]:
    """How often each word is in its own window, and which slots hold other words, which are then its context."""
    repeats = batch.filled & (batch.contexts == batch.words[:, None])
    return 1.0 + repeats.sum(dim=1), batch.filled & ~repeats


def capped_exp(scores: Tensor) -> Tensor:
    """exp, which goes on as a straight line where float32 might overflow."""
    capped = scores.clamp(max=STEEPEST)
    return capped.exp() * (1 + (scores - capped))


class ExponentialFamilyEmbedding(nn.Module):
    """Exponential family embeddings (Rudolph, Ruiz, Mandt and Blei 2016), Bernoulli or Poisson.

    A word's datum x, given its context, has the natural parameter `s = rho_word . sum of the context's alpha`, and
    `log p(x | s) = x s - log_partition(s)`, up to a term in x. The word in the middle of a window has x > 0. All others
    have x = 0, and `ZEROS` sampled words stand for them.
    """

    def __init__(self, words: int, dim: int, noise: Noise, poisson: bool = True) -> None:
        super().__init__()
        self.rho = word_table(words, dim)
        self.alpha = word_table(words, dim)
        self.noise = noise
        self.poisson = poisson

    def forward(self, batch: Windows) -> Tensor:
        """The batch's negative log likelihood."""
        data: Tensor | float = 1.0
        weights = batch.filled.float()
        if self.poisson:  # the context's mean, as the exponential of a sum gives gradients too wild to follow
            data, in_context = as_counts(batch)
            weights = in_context / in_context.sum(dim=1, keepdim=True).clamp(min=1)
        distinct, index = batch.contexts.unique(return_inverse=True)
        contexts = embedding_bag(index, self.alpha(distinct), per_sample_weights=weights, mode="sum")
        present = (self.rho(batch.words) * contexts).sum(dim=1)
        absent = contexts @ self.rho(self.noise(_SHARED_NOISE)).T
        log_partition: Callable[[Tensor], Tensor] = capped_exp if self.poisson else softplus
        return (log_partition(present) - data * present).sum() + ZEROS / _SHARED_NOISE * log_partition(absent).sum()

    def vectors(self) -> np.ndarray:
        """The mean of each word's two vectors, less the centroid, which would make all cosines high."""
        vectors = (self.rho.weight + self.alpha.weight) / 2
        return (vectors - vectors.mean(dim=0)).numpy()


def fit_exponential_family(tokens: Tokens, job: Job, *, poisson: bool) -> np.ndarray:
    batches = WindowBatches(tokens, window_width(tokens, job.context))
    model = ExponentialFamilyEmbedding(len(job.words), job.dim, batches.noise, poisson)
    minimize(model, Adagrad(model.parameters(), FAMILY_RATE), batches, job)
    return model.vectors()


class Data(NamedTuple):
    """`counts` and `biases` (data,); `scores`, which are rho . alpha, and which slots are `filled` (data, slots)."""

    counts: Tensor
    biases: Tensor
    scores: Tensor
    filled: Tensor


class Bits:
    """Independent bits with these `logits` (data, slots), given that one or more of the `filled` slots are on."""

    def __init__(self, logits: Tensor, filled: Tensor) -> None:
        self.logits, self.filled = logits, filled
        self._log_off = logsigmoid(-logits) * filled
        # The log chance, before the condition, that each slot is the first one on. A logit is log on - log off.
        self._log_first = (self._log_off.cumsum(dim=1) + logits).where(filled, -torch.inf)

    def log_prob(self, bits: Tensor) -> Tensor:
        """(draws, data) for `bits` (draws, data, slots), each 0 or 1."""
        return (self._log_off + bits * self.logits).sum(dim=2) - self._log_first.logsumexp(dim=1)

    def sample(self, draws: int) -> Tensor:
        """Draw the first slot that is on. The later ones are then free of the condition."""
        first = self._log_first.softmax(dim=1).multinomial(draws, replacement=True).T[:, :, None]
        slots = torch.arange(self.logits.shape[1])
        free = torch.rand(draws, *self.logits.shape) < self.logits.sigmoid()
        return ((slots == first) | ((slots > first) & free & self.filled)).float()


class ContextSelection(ExponentialFamilyEmbedding):
    """Context selection for exponential family embeddings (Liu, Ruiz, Athey and Blei 2017).

    Each slot of a context has a hidden bit b, and at least one is on. A word's count is Poisson with the mean
    `softplus(rho_0 + rho . mean of the selected alpha)`. A small network gives q, the posterior over the bits, and
    training maximises the evidence lower bound `E_q[log p(x, b) - log q(b)]`.
    """

    def __init__(self, words: int, dim: int, noise: Noise) -> None:
        super().__init__(words, dim, noise)
        self.rho_0 = nn.Parameter(torch.full((words,), 1 / (1 + SELECTION_ZEROS)).expm1().log())  # fits the mean count
        self.prior_logit = nn.Parameter(torch.zeros(()))
        self.network = nn.Sequential(
            nn.Linear(3 + len(_CENTRES), 30), nn.ReLU(), nn.Linear(30, 15), nn.ReLU(), nn.Linear(15, 1)
        )

    def data(self, batch: Windows) -> Data:
        """For each window, its word and then `SELECTION_ZEROS` sampled words, in the same context."""
        counts, in_context = as_counts(batch)
        usable = in_context.any(dim=1)
        words = torch.column_stack([batch.words, self.noise(len(counts), SELECTION_ZEROS)])[usable]
        counts = pad(counts[usable, None], (0, SELECTION_ZEROS))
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
            features = torch.dstack([data.scores, data.counts[:, None].expand_as(prior), prior, others])
        return Bits(prior + self.network(features).squeeze(2), data.filled)

    def log_joint(self, data: Data, bits: Tensor) -> Tensor:
        """log p(x, b), (draws, data)."""
        means = softplus(data.biases + (bits * data.scores).sum(dim=2) / bits.sum(dim=2)) + 1e-8
        likelihood = torch.distributions.Poisson(means, validate_args=False)
        return likelihood.log_prob(data.counts) + self.prior(data).log_prob(bits)

    def surrogate(self, data: Data, draws: int) -> Tensor:
        """A number whose gradient is an unbiased estimate of the bound's, by the score function."""
        posterior = self.posterior(data)
        bits = posterior.sample(draws)
        log_joint, log_q = self.log_joint(data, bits), posterior.log_prob(bits)
        bounds = (log_joint - log_q).detach()
        baselines = (bounds.sum(dim=0) - bounds) / (draws - 1)  # the other draws' mean: less variance, and no bias
        return (log_joint + (bounds - baselines) * log_q).sum() / draws

    def forward(self, batch: Windows) -> Tensor:
        return -self.surrogate(self.data(batch), DRAWS)

    def optimizer(self) -> Adagrad:
        tables: dict = {"params": [self.rho.weight, self.alpha.weight, self.rho_0], "lr": FAMILY_RATE}
        return Adagrad([tables, {"params": [self.prior_logit, *self.network.parameters()]}], NETWORK_RATE)


def fit_context_selection(tokens: Tokens, job: Job) -> np.ndarray:
    batches = WindowBatches(tokens, window_width(tokens, job.context))
    model = ContextSelection(len(job.words), job.dim, batches.noise)
    minimize(model, model.optimizer(), batches, job)
    return model.vectors()


def energies(means: Tensor, variances: Tensor, log_weights: Tensor, words: Tensor) -> Tensor:
    """`log of the integral of f(x) g(x)`, for the first word f of each row of `words`, and each of that row's words g.

    `words` (batch, words) are rows of `means` (rows, components, dim), and of the others, (rows, components).
    """

    def take(values: Tensor) -> Tensor:
        """`values[words]`, with a faster gradient."""
        return values.index_select(0, words.flatten()).unflatten(0, words.shape)

    def pair_sums(values: Tensor) -> Tensor:
        """(batch, words, components, components of the first word)"""
        chosen = take(values)
        return chosen[..., None] + chosen[:, :1, None]

    firsts = means.index_select(0, words[:, 0])
    products = (take(means).flatten(1, 2) @ firsts.mT).unflatten(1, (words.shape[1], -1))
    squares = pair_sums(means.square().sum(dim=2)) - 2 * products
    variances = pair_sums(variances)
    overlaps = -(means.shape[2] * torch.log(2 * math.pi * variances) + squares / variances) / 2
    return (overlaps + pair_sums(log_weights)).logsumexp(dim=(2, 3))


class GaussianEmbedding(nn.Module):
    """A word as a spherical Gaussian (Vilnis and McCallum 2015), or as a mixture (Athiwaratkun and Wilson 2017).

    Two words' energy is the log of the inner product of their densities. A word's energy with its context should exceed
    that with a sampled word by a margin. One table serves for words and for contexts.
    """

    def __init__(self, words: int, dim: int, components: int, noise: Noise) -> None:
        super().__init__()
        self.noise = noise
        self.rows = torch.arange(words * components).view(words, components)
        self.means = word_table(words * components, dim)
        self.log_variances = nn.Parameter(torch.full((words, components), math.log(FIRST_VARIANCE)))
        self.weight_scores = nn.Parameter(torch.zeros(words, components))

    def look_up(self, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The means, variances and log weights of `words`. What the last step moved out of bounds is first put back."""
        self.log_variances.data.clamp_(math.log(LEAST_VARIANCE), math.log(MOST_VARIANCE))
        rows = self.rows[words]
        means = self.means.weight.data
        means[rows.flatten()] = means[rows.flatten()].renorm(2, 0, LONGEST_MEAN)  # Embedding's max_norm is far slower
        return self.means(rows), self.log_variances[words].exp(), self.weight_scores[words].log_softmax(dim=-1)

    def forward(self, batch: Windows) -> Tensor:
        words = torch.column_stack([batch.words, self.noise(len(batch.words)), batch.contexts])
        distinct, index = words.unique(return_inverse=True)
        found = energies(*self.look_up(distinct), index)
        sampled, contexts = found[:, 1:2], found[:, 2:]
        return ((MARGIN - contexts + sampled).relu() * batch.filled).sum()


def fit_gaussians(tokens: Tokens, job: Job, *, components: int) -> np.ndarray:
    """A word's vector is the mean of its density. The densities are left in the job's folder, to be saved too."""
    batches = WindowBatches(tokens, window_width(tokens, job.context))
    model = GaussianEmbedding(len(job.words), job.dim, components, batches.noise)
    minimize(model, Adagrad(model.parameters(), GAUSSIAN_RATE), batches, job)
    means, variances, log_weights = map(Tensor.numpy, model.look_up(torch.arange(len(job.words))))
    weights = np.exp(log_weights)
    save_arrays({"means": means, "variances": variances, "weights": weights}, job.folder / GAUSSIANS_FILE)
    return np.einsum("wc,wcd->wd", weights, means)
