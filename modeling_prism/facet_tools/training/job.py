"""What an objective is given."""

from dataclasses import dataclass
from pathlib import Path

import torch
from scipy.sparse import csr_array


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
    device: torch.device
    symmetric: bool = False  # whether the counts equal their transpose
    pairs: csr_array | None = None  # dict2vec's
