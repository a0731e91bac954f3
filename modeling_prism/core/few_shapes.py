"""In bfloat16, a CPU compiles a kernel for each new shape of a product, and every batch has its own number of words."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_STEP = 32


def spare_rows(rows: Tensor) -> int:
    """How many rows to add so that shapes repeat, where that saves time."""
    return -len(rows) % _STEP if rows.is_cpu and torch.is_autocast_enabled("cpu") else 0


def by_row(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`function(rows)`, for one that maps each row by itself."""
    spare = spare_rows(rows)
    return function(nn.functional.pad(rows, (0, 0, 0, spare)))[:-spare] if spare else function(rows)
