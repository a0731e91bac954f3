"""The settings of `prism facets train`, and how its memory budget is shared out. Needs no torch."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..files.messages import flag, warn
from ..files.streams import check_encoding
from .word_lists import StrPath

DEFAULT_MEMORY_GB = 4.0
CHECKPOINT_SECONDS = 60.0
# The objectives that read a file of their own, and the setting that names it.
OWN_INPUTS = {"dict2vec": "definitions", "cove": "translations", "poincare": "edges"}

_LEAST = {"dim": 1, "epochs": 1, "seed": 0, "min_count": 1, "max_vocab": 1}
_LIBRARY_BYTES = 450_000_000  # Python, NumPy, SciPy, Numba and torch, loaded and used
_BYTES_PER_WORD = 200
_LEAST_ROOM = 64_000_000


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
    definitions: StrPath | None = None
    translations: StrPath | None = None
    edges: StrPath | None = None

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not least <= value < 2**31:
                raise InputError(f"{flag(name)} must be a whole number from {least} to 2147483647, not {value}.")
        check_encoding(self.encoding)
        WordFinder(self.token_pattern)  # refuses one that is no regular expression
        for objective, name in OWN_INPUTS.items():
            if (self.objective == objective) != (getattr(self, name) is not None):
                raise InputError(f"--objective {objective} and --{name} go together. Give both, or neither.")


@dataclass(frozen=True, kw_only=True)
class Job(Settings):
    """The settings, and all else that the fit of one facet is given.

    Attributes:
        context: the name of the facet and of its context, such as w5.
        words: the vocabulary, the most frequent first.
        own_input: the content of the objective's file in `OWN_INPUTS`.
        folder: for the fit's own files. It outlasts a kill.
        room: the bytes that the fit may take beside its vectors.
    """

    epochs: int = 1
    context: str
    words: list[str]
    own_input: Any = None
    folder: Path
    room: int


def spare_bytes(memory_gb: float, words: int, floats: float = 0) -> int:
    """What the budget leaves for tokens and counts, beside a list of `words` and as many `floats`."""
    held = _LIBRARY_BYTES + _BYTES_PER_WORD * words + 4 * floats
    spare = int(memory_gb * 1e9 - held)
    if spare < _LEAST_ROOM:
        warn(
            f"With {words:,} words this step needs about {(held + _LEAST_ROOM) / 1e9:.1f} GB, and will exceed "
            f"--memory-gb {memory_gb:g}. Raise that, or lower --max-vocab or --dim."
        )
    return max(spare, _LEAST_ROOM)


class CheckpointTimer:
    """Tells a long step when to save its place."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        """True once in `CHECKPOINT_SECONDS`."""
        if time.monotonic() - self._last < CHECKPOINT_SECONDS:
            return False
        self._last = time.monotonic()
        return True
