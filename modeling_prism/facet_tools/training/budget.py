"""How the memory budget is shared out."""

import math
import warnings
from dataclasses import dataclass

from ...core.errors import InputError, for_caller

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
            warnings.warn(for_caller(message), stacklevel=2)
        return max(left, _LEAST_ROOM)
