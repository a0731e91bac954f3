"""Context selection for exponential family embeddings (Liu, Ruiz, Athey and Blei 2017).

Each slot of a context has a hidden bit b, and at least one is on. A word's count is Poisson with the mean
`softplus(rho_0 + rho . mean of the selected alpha)`. A small network gives q, the posterior over the bits, and training
maximises the evidence lower bound `E_q[log p(x, b) - log q(b)]`.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from .exponential_family import RATE, as_counts, word_table, word_vectors
from .job import Job
from .minibatches import Noise, WindowBatches, Windows, minimize, seeded
from .tokens import Tokens

ZEROS = 2  # sampled for each word that is present. Each needs its own posterior, so they are not shared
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
        self.rho_0 = nn.Parameter(torch.full((words,), 1 / (1 + ZEROS)).expm1().log())  # fits the mean count
        self.prior_logit = nn.Parameter(torch.zeros(()))
        self.network = nn.Sequential(
            nn.Linear(3 + len(_CENTRES), 30), nn.ReLU(), nn.Linear(30, 15), nn.ReLU(), nn.Linear(15, 1)
        )

    def data(self, batch: Windows) -> Data:
        """For each window, its word and then `ZEROS` sampled words, in the same context."""
        counts, in_context = as_counts(batch)
        usable = in_context.any(dim=1)
        words = torch.column_stack([batch.words, self.noise.draw(len(counts), ZEROS)])[usable]
        counts = nn.functional.pad(counts[usable, None], (0, ZEROS)).float()
        scores = self.rho(words) @ self.alpha(batch.contexts[usable]).mT
        filled = in_context[usable].repeat_interleave(1 + ZEROS, dim=0)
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
        tables = {"params": [self.rho.weight, self.alpha.weight, self.rho_0], "lr": RATE}
        shared = {"params": [self.prior_logit, *self.network.parameters()], "lr": NETWORK_RATE}
        return torch.optim.Adagrad([tables, shared])


def fit_context_selection(tokens: Tokens, width: int, job: Job) -> np.ndarray:
    batches = WindowBatches(tokens, width)
    with seeded(job.seed):
        model = ContextSelection(len(tokens.words), job.dim, batches.noise)
    minimize(model, model.optimizer(), batches, job)
    return word_vectors(model.rho, model.alpha)
