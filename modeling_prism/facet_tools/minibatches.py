"""Training a torch module for some epochs, with checkpoints, and the batches that several models read."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm, trange

from ..files.folders import replacing
from ..files.tables import chunks
from .corpus import LINE_END
from .settings import CheckpointTimer, Job
from .svd import smoothed
from .tokens import Tokens

SUBSAMPLE = 1e-4  # word2vec's threshold: a word with a larger share f is kept with the chance sqrt(SUBSAMPLE / f)
_ALWAYS_KEPT = 100  # occurrences; without this floor, little would be left of a small corpus
_LARGEST_BATCH = 1024
_RUN = 16  # neighbouring windows share most words, so a batch of such runs updates far fewer rows
_FEWEST_STEPS = 100  # in an epoch: a small corpus gets smaller batches


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """torch's random numbers depend only on `seeds` inside the block, and are as they were after it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(np.random.SeedSequence(seeds).generate_state(1).item())
        yield


def checkpointed_epochs(module: nn.Module, optimizer: Optimizer, job: Job) -> Iterator[int]:
    """The numbers of the epochs that are left after the job's checkpoint, which is restored first."""
    path, done = job.folder / "epochs.pt", 0
    if path.exists():
        done, weights, moments = torch.load(path, weights_only=True)
        module.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    timer = CheckpointTimer()
    for epoch in trange(done, job.epochs, desc=job.context, unit=" epochs", leave=False, disable=None):
        yield epoch
        if timer.is_due():
            with replacing(path) as stream:
                torch.save([epoch + 1, module.state_dict(), optimizer.state_dict()], stream)


@torch.enable_grad()
def minimize(
    module: nn.Module, optimizer: Optimizer, batches: Callable[[], Iterable[Any]], job: Job, max_norm: float = 0
) -> None:
    """Minimise the loss `module(batch)` on the CPU, for `job.epochs` epochs of `batches()`."""
    for epoch in checkpointed_epochs(module, optimizer, job):
        with seeded(job.seed, 1 + epoch), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse invariant checks")  # from torch's own Adagrad
            for batch in tqdm(batches(), unit=" batches", leave=False, disable=None):
                optimizer.zero_grad()
                module(batch).backward()
                if max_norm:
                    nn.utils.clip_grad_norm_(module.parameters(), max_norm)
                optimizer.step()
    module.eval().requires_grad_(False)


def batch_size(examples: int, largest: int) -> int:
    return min(largest, max(1, examples // _FEWEST_STEPS))


def batches_by_length(lengths: np.ndarray, size: int, *then_by: Any) -> list[np.ndarray]:
    """The places of `lengths` in shuffled batches, each of one length, so that an LSTM reads no padding."""
    order = np.lexsort([torch.rand(len(lengths)), *then_by, lengths])
    groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
    batches = [group[part] for group in groups for part in chunks(len(group), size)]
    return [batches[number] for number in torch.randperm(len(batches))]


class Windows(NamedTuple):
    """A batch: `words` (batch,), the words around each, `contexts` (batch, slots), and which slots are `filled`."""

    words: Tensor
    contexts: Tensor
    filled: Tensor


class WindowBatches:
    """The corpus as shuffled windows. They close up over rare and subsampled words, and end with their line."""

    def __init__(self, tokens: Tokens, width: int) -> None:
        self._tokens, self._width = tokens, width
        threshold = max(SUBSAMPLE * tokens.total, _ALWAYS_KEPT)
        self._chances = np.sqrt(threshold / tokens.frequencies).clip(max=1)
        kept = self._chances * tokens.frequencies
        self._size = batch_size(int(kept.sum()), _LARGEST_BATCH)
        self._noise_bounds = torch.from_numpy(smoothed(kept).cumsum()[:-1])

    def noise(self, *shape: int) -> Tensor:
        """Draw words, to stand for all that did not occur in a context."""
        return torch.searchsorted(self._noise_bounds, torch.rand(shape, dtype=torch.float64))

    def __call__(self) -> Iterator[Windows]:
        width, run = self._width, min(_RUN, self._size)
        offsets = torch.tensor([offset for offset in range(-width, width + 1) if offset])
        for segment in self._tokens.segments():
            kept = segment >= 0
            kept &= torch.rand(len(segment)).numpy() < self._chances[segment * kept]
            words = torch.from_numpy(np.pad(segment[kept], width)).long()
            lines = torch.from_numpy(np.pad(1 + (segment <= LINE_END).cumsum()[kept], width))  # the padding is line 0

            starts = run * torch.randperm(math.ceil(kept.sum() / run))
            order = (starts[:, None] + torch.arange(run)).flatten()
            for places in (width + order[order < kept.sum()]).split(self._size):
                around = places[:, None] + offsets
                filled = lines[around] == lines[places, None]
                usable = filled.any(dim=1)
                if usable.any():
                    yield Windows(words[places[usable]], words[around[usable]], filled[usable])
