"""What an objective is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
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


class Vectors(NamedTuple):
    """A row for each word, and further arrays to save beside the facet, by the name of their file."""

    values: np.ndarray
    files: dict[str, dict[str, np.ndarray]]
