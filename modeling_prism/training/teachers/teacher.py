"""What the stages ask of a teacher."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from datasets import Dataset

from ...core.task_kind import TaskKind
from .pieces import Text

if TYPE_CHECKING:
    from .encoder import TeacherEncoder

_SAMPLED_WEIGHTS = 256  # of each tensor; hashing a whole transformer would take seconds


class Teacher(ABC):
    """
    Attributes:
        kind: its task, with its own labels.
        digest: changes with whatever changes its answers, and names its files in the output folder.
        encoder: the transformer, which can lend a facet. A prism has none.
        fitting: how it is fitted to the labelled data: "fine-tuned", "frozen", or None if it comes ready.
        temperature: softens a classifier's probabilities (Hinton et al. 2015). A trained network is overconfident.
    """

    kind: TaskKind
    digest: str
    encoder: "TeacherEncoder | None" = None
    fitting: str | None = None
    temperature = 2.0

    @abstractmethod
    def __call__(self, texts: Sequence[Text]) -> list[np.ndarray]:
        """Each text's logits: (words, labels) from a tagger, and (labels,) otherwise. A regressor gives its value."""

    def fit(self, train: Dataset, folder: Path) -> None:  # noqa: B027 - a ready teacher has nothing to do
        """Learn from the labelled data, or load from `folder` what an earlier run learned."""

    def reconsider(self, logits: list[np.ndarray]) -> list[np.ndarray]:
        """Its answers for the raw text, once it has seen all of them."""
        return logits

    def passes_to_fit(self, examples: int, folder: Path) -> float:
        """The work that `fit` still has, as a number of forward passes over the training data."""
        return 0.0


def digest_of(model: torch.nn.Module, *others: object) -> str:
    """A short hash of a model's weights and of these JSON values."""
    digest = hashlib.sha256(json.dumps(others).encode())
    for weight in model.state_dict().values():
        step = max(1, weight.numel() // _SAMPLED_WEIGHTS)
        digest.update(weight.flatten()[::step].float().cpu().numpy().tobytes())
    return digest.hexdigest()[:8]
