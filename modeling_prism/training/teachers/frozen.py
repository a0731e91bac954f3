"""A sentence encoder as a teacher: it stays frozen under a linear head. With few labels, that beats fine-tuning."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel

from ...core.task_kind import TaskKind
from ...core.task_multi_label import MultiLabel
from ...core.task_regression import Regression
from ...core.task_single_label import SingleLabel
from ...data.splits import example_keys
from ...evaluation.scoring import gold_labels
from ...files.hub import fetch_folder
from ...files.workspace import is_main_process, read_json, replacing
from .encoder import TeacherEncoder
from .neighbours import with_votes_of_neighbours
from .pieces import Text, text_windows
from .targets import Targets
from .teacher import Teacher, digest_of

# Each kind's loss, summed over the examples, and the weight of half the head's squared length beside it. The vectors
# have length 1, so classes need large weights. Squared errors overfit sooner.
_LOSSES: dict[str, tuple[Callable[..., Tensor], float]] = {
    SingleLabel.problem_type: (functional.cross_entropy, 0.02),
    MultiLabel.problem_type: (functional.binary_cross_entropy_with_logits, 0.1),
    Regression.problem_type: (functional.mse_loss, 2.0),
}
_MOST_ITERATIONS = 200
_COSINE_SCALE = 5.0  # a pair's cosine is the best single feature, so the penalty should hardly touch its weight
_POOLING_FILE = "1_Pooling/config.json"


class FrozenTeacher(Teacher):
    encoder: TeacherEncoder
    fitting = "frozen"
    temperature = 1.0  # the penalty keeps it from being overconfident

    def __init__(self, source: str | os.PathLike[str], kind: TaskKind, train: Dataset) -> None:
        self.encoder, self.kind = TeacherEncoder(source, AutoModel), kind
        pooling = read_json(fetch_folder(source, patterns=["config.json", _POOLING_FILE]) / _POOLING_FILE) or {}
        self._takes_first = bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") == "cls"
        self.digest = digest_of(self.encoder.model.get_input_embeddings(), self.fitting, kind.labels, train.to_dict())
        self._head = torch.nn.Linear(self._features(example_keys(train.select([0]))).shape[1], len(kind.labels))

    def passes_to_fit(self, examples: int, folder: Path) -> float:
        return 0.0 if (folder / "head.safetensors").is_file() else 1.0

    def fit(self, train: Dataset, folder: Path) -> None:
        path = folder / "head.safetensors"
        if path.is_file():
            self._head.load_state_dict(safetensors.torch.load_file(path))
            return
        targets = Targets(self.kind, gold_labels(train))
        self._fit_head(self._features(example_keys(train)), torch.tensor(targets.values))
        if targets.are_scaled:
            targets.unscale(self._head)
        if is_main_process():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(safetensors.torch.save(self._head.state_dict()))

    def _fit_head(self, features: Tensor, targets: Tensor) -> None:
        """The problem is convex, so L-BFGS solves it without a rate or a seed."""
        head = self._head
        loss_function, penalty = _LOSSES[self.kind.problem_type]
        # Some encoders put all texts close together. Their heads need larger weights to tell them apart.
        penalty *= min(1.0, float(features.var(dim=0, correction=0).sum()))
        if targets.is_floating_point():
            targets = targets.reshape(len(features), -1)
        for parameter in head.parameters():
            torch.nn.init.zeros_(parameter)
        optimizer = torch.optim.LBFGS(head.parameters(), max_iter=_MOST_ITERATIONS, line_search_fn="strong_wolfe")

        def evaluate() -> Tensor:
            optimizer.zero_grad()
            loss = loss_function(head(features), targets, reduction="sum") + penalty * head.weight.square().sum() / 2
            loss.backward()
            return loss

        optimizer.step(evaluate)

    @torch.no_grad()
    def __call__(self, texts: Sequence[Text]) -> list[np.ndarray]:
        return list(self._head(self._features(texts)).numpy())

    def reconsider(self, logits: list[np.ndarray]) -> list[np.ndarray]:
        return with_votes_of_neighbours(logits) if isinstance(self.kind, SingleLabel) else logits

    def _features(self, texts: Sequence[Text]) -> Tensor:
        """A text's vector, or for a pair, both vectors and how they compare."""
        first = self._vectors([text[:1] for text in texts])
        if len(texts[0]) == 1:
            return first
        second = self._vectors([text[1:] for text in texts])
        cosine = (first * second).sum(dim=1, keepdim=True)
        return torch.cat([first, second, first * second, (first - second).abs(), _COSINE_SCALE * cosine], dim=1)

    def _vectors(self, texts: Sequence[Text]) -> Tensor:
        windows = text_windows(self.encoder.tokenizer, texts, self.encoder.longest)
        pooled = self.encoder.states(windows, lambda states: states[:, 0] if self._takes_first else states.mean(dim=1))
        return functional.normalize(torch.from_numpy(pooled), dim=1)
