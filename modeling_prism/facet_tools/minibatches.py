"""Training a torch module on minibatches, on the CPU, and the batches of windows that several objectives read."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from tqdm import tqdm

from ..core.errors import InputError
from ..files.folders import replacing
from ..files.tables import chunks
from .settings import CheckpointTimer, Job
from .svd import smoothed
from .tokens import ABSENT, Tokens

SUBSAMPLE = 1e-4  # word2vec's threshold: a word with a larger share f is kept with the chance sqrt(SUBSAMPLE / f)
_ALWAYS_KEPT = 100  # occurrences; without this floor, little would be left of a small corpus
_LARGEST_BATCH = 1024
_RUN = 16  # neighbouring windows share most words, so a batch of such runs updates far fewer rows
_FEWEST_STEPS = 100  # in an epoch: a small corpus gets smaller batches
_CHECKPOINT = "module.pt"
SHUFFLED = 1 << 20  # positions that are in memory, and shuffled, at once


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """torch's random numbers depend only on `seeds` inside the block, and are as they were after it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.SeedSequence(seeds).generate_state(1)[0]))
        yield


@torch.enable_grad()
def minimize(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Callable[[], Iterable[Any]],
    job: Job,
    *,
    max_norm: float | None = None,
) -> None:
    """Minimise the loss `module(batch)` for `job.epochs` epochs of `batches()`, going on from a checkpoint."""
    path, done = job.folder / _CHECKPOINT, 0
    if path.exists():
        saved = torch.load(path, weights_only=True)
        module.load_state_dict(saved["module"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epochs"]
    timer = CheckpointTimer()
    module.train()
    for epoch in range(done, job.epochs):
        title = f"{job.name}, epoch {epoch + 1} of {job.epochs}"
        with seeded(job.seed, 1 + epoch), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse invariant checks")  # from torch's own Adagrad
            for batch in tqdm(batches(), title, leave=False, unit=" batches", disable=None):
                optimizer.zero_grad()
                module(batch).backward()
                if max_norm is not None:
                    nn.utils.clip_grad_norm_(module.parameters(), max_norm)
                optimizer.step()
        if timer.is_due():
            state = {"epochs": epoch + 1, "module": module.state_dict(), "optimizer": optimizer.state_dict()}
            with replacing(path) as stream:
                torch.save(state, stream)
    module.eval()


def batch_size(examples: int, largest: int) -> int:
    return min(largest, max(1, examples // _FEWEST_STEPS))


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
        chances = np.minimum(1, np.sqrt(threshold / tokens.frequencies))
        self._chances = torch.from_numpy(chances)
        self._size = batch_size(int(chances @ tokens.frequencies), _LARGEST_BATCH)
        self.noise = Noise(smoothed(chances * tokens.frequencies))

    def __call__(self) -> Iterator[Windows]:
        width = self._width
        offsets = torch.tensor([offset for offset in range(-width, width + 1) if offset])
        for segment in self._tokens.segments(SHUFFLED):
            words, lines = torch.from_numpy(segment.words).long(), torch.from_numpy(segment.lines)
            kept = (words != ABSENT) & (torch.rand(len(words)) < self._chances[words])
            words = pad(words[kept], (width, width))
            lines = pad(lines[kept], (width, width), value=-1)  # the padding is in no line
            order = width + _shuffled_in_runs(int(kept.sum()), min(_RUN, self._size))
            for part in chunks(len(order), self._size):
                places = order[part]
                around = places[:, None] + offsets
                filled = lines[around] == lines[places, None]
                usable = filled.any(dim=1)
                if usable.any():
                    yield Windows(words[places][usable], words[around][usable], filled[usable])


def _shuffled_in_runs(count: int, run: int) -> Tensor:
    """The numbers below `count`, in runs of `run` consecutive ones."""
    order = (run * torch.randperm(math.ceil(count / run))[:, None] + torch.arange(run)).flatten()
    return order[order < count]


class Noise:
    """Draws words with these chances, to stand for all that did not occur in a context."""

    def __init__(self, chances: np.ndarray) -> None:
        self._bounds = torch.from_numpy(np.cumsum(chances)[:-1])

    def draw(self, *shape: int) -> Tensor:
        return torch.searchsorted(self._bounds, torch.rand(shape, dtype=torch.float64))


def check_lines(tokens: Tokens, context: str) -> None:
    """Without a pair of words to learn from, a model would return its random start."""
    if not any(len(text) > 1 for text in tokens.texts()):
        raise InputError(
            f"The corpus is too small for the context {context}: no two of its words share a line. "
            "A window ends with its line, so put a whole paragraph on each line."
        )
