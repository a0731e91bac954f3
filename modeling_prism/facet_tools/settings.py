"""The settings of `prism facets train`, and what each of its steps is given. Needs no torch."""

import math
import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..files.streams import check_encoding

if TYPE_CHECKING:
    import torch
    from scipy.sparse import csr_array


DEFAULT_MEMORY_GB = 4.0
# The objectives that read a file of their own, and the setting that names it.
OWN_INPUTS = {"dict2vec": "definitions", "cove": "translations", "poincare": "edges"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `prism facets train` that change its vectors. `epochs` is the objective's own where it is None."""

    objective: str = "ppmi-svd"
    dim: int = 300
    epochs: int | None = None
    seed: int = 0
    min_count: int = 10
    max_vocab: int | None = None
    lowercase: bool = False
    token_pattern: str = TOKEN_PATTERN
    text_column: str = "text"
    encoding: str | None = None
    parser: str = "en_core_web_sm"
    definitions: str | os.PathLike[str] | None = None
    translations: str | os.PathLike[str] | None = None
    edges: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, least in {"dim": 1, "epochs": 1, "seed": 0, "min_count": 1, "max_vocab": 1}.items():
            value = getattr(self, name)
            if value is None and name in ("epochs", "max_vocab"):
                continue
            if not isinstance(value, int) or not least <= value < 2**31:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be a whole number from {least} to {2**31 - 1}, not {value!r}.")
        check_encoding(self.encoding)
        WordFinder(self.token_pattern)  # refuses one that is no regular expression
        for objective, name in OWN_INPUTS.items():
            if (self.objective == objective) != (getattr(self, name) is not None):
                raise InputError(f"--objective {objective} and --{name} go together. Give both, or neither.")


# How the memory budget is shared out.


_LIBRARIES = 400_000_000  # Python, NumPy, SciPy and torch, loaded and used
_BYTES_PER_WORD = 200
_PARSER = 1_000_000_000  # a process with a small spaCy pipeline and a batch
_LEAST_ROOM = 64_000_000


@dataclass(frozen=True)
class Budget:
    """A ceiling for the whole process. Word lists and vectors must be held; tokens and counts get what is left."""

    gigabytes: float

    def __post_init__(self) -> None:
        if not 0 < self.gigabytes < math.inf:
            raise InputError(f"--memory-gb must be a positive number, not {self.gigabytes!r}.")

    @property
    def parsers(self) -> int:
        """How many parsing processes fit beside the one that feeds them."""
        return max(1, int(self.gigabytes * 1e9) // _PARSER - 1)

    def room(self, words: int, floats: int = 0) -> int:
        """The bytes left for tokens and counts beside a list of `words` and as many `floats`."""
        held = _LIBRARIES + _BYTES_PER_WORD * words + 4 * floats
        left = int(self.gigabytes * 1e9) - held
        if left < _LEAST_ROOM:
            message = (
                f"With {words:,} words this step needs about {(held + _LEAST_ROOM) / 1e9:.1f} GB, and will exceed "
                f"--memory-gb {self.gigabytes:g}. Raise that, or lower --max-vocab or --dim."
            )
            warnings.warn((message), stacklevel=2)
        return max(left, _LEAST_ROOM)


# What an objective is given, and what it gives back.


@dataclass(frozen=True, kw_only=True)
class Job:
    """One facet's fit. `folder` is its own, and outlasts a kill. `room` is in bytes, for counts."""

    name: str
    dim: int
    epochs: int
    seed: int
    folder: Path
    room: int
    threads: int
    device: "torch.device"
    symmetric: bool = False  # whether the counts equal their transpose
    pairs: "csr_array | None" = None  # dict2vec's


class Vectors(NamedTuple):
    """A row for each word, and further arrays to save beside the facet, by the name of their file."""

    values: np.ndarray
    files: dict[str, dict[str, np.ndarray]]


# When a long step saves its place.


CHECKPOINT_SECONDS = 60.0


class CheckpointTimer:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        """True once in `CHECKPOINT_SECONDS`."""
        if time.monotonic() - self._last < CHECKPOINT_SECONDS:
            return False
        self._last = time.monotonic()
        return True
