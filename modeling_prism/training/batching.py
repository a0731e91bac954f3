"""Encoded examples, kept in flat arrays, and the batches that are made of them.

The stock collators give the same tensors, but by way of Python lists, which costs a tenth of a small model's step.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from ..core.layers import IGNORED_LABEL
from ..core.words import PAD_ID
from ..distillation import SoftLabels
from ..evaluation.scoring import gold_labels
from ..model.tokenizer import PrismTokenizer
from ..tasks import Task

Labels = Callable[[Dataset], list[Any]]  # `hard_labels` or `class_probabilities`, for one task
Vary = Callable[[Dataset, int], tuple[list[int], Dataset]]  # for an epoch: some row numbers, and rows to use instead

_LENGTH_BLUR = (0.9, 1.11)  # lengths are sorted after such a random factor, so that batches differ between epochs


class EncodedRow(NamedTuple):
    input_ids: np.ndarray
    token_type_ids: np.ndarray
    piece_ids: np.ndarray
    piece_counts: np.ndarray
    labels: np.ndarray
    target: np.ndarray | None = None  # a teacher's


class _Encoded:
    """A data set's ids, each column in one flat array, and its labels as transformers has them."""

    def __init__(self, dataset: Dataset, tokenizer: PrismTokenizer, labels: Labels) -> None:
        table = tokenizer.encode_dataset(dataset).with_format("arrow")[:]
        arrays = [table[name].combine_chunks() for name in EncodedRow._fields[:4]]
        self._columns = [(array.values.to_numpy(), array.offsets.to_numpy()) for array in arrays]
        self._labels = labels(dataset)
        self.lengths = np.diff(self._columns[0][1])

    def __getitem__(self, row: int) -> list[Any]:
        return [*(values[starts[row] : starts[row + 1]] for values, starts in self._columns), self._labels[row]]


def hard_labels(task: Task, dataset: Dataset) -> list[Any]:
    return task.targets(gold_labels(dataset))


def class_probabilities(task: Task, dataset: Dataset) -> list[np.ndarray]:
    """For each text, a number for each of the task's labels: the data's probabilities, or else ones and zeros."""
    if "probabilities" in dataset.column_names:
        rows = dataset["probabilities"][:]
    else:
        rows = [dict.fromkeys(task.labels_of(reference), 1.0) for reference in gold_labels(dataset)]
    vectors = np.array([[row.get(label) or 0 for label in task.labels] for row in rows], dtype=np.float32)
    if task.has_one_label:  # a class that never wins is not among the labels
        vectors /= vectors.sum(axis=1, keepdims=True)
    return list(vectors)


class EncodedRows(torch.utils.data.Dataset[EncodedRow]):
    """A data set in encoded form. With `vary`, some of its rows are replaced anew in each epoch.

    Attributes:
        lengths: each row's number of words, in this epoch.
    """

    def __init__(
        self,
        dataset: Dataset,
        tokenizer: PrismTokenizer,
        labels: Labels,
        *,
        soft: SoftLabels | None = None,
        vary: Vary | None = None,
    ) -> None:
        self._dataset, self._soft, self._vary = dataset, soft, vary
        self._encode = partial(_Encoded, tokenizer=tokenizer, labels=labels)
        self._original = self._variants = self._encode(dataset)
        self._variant_of: dict[int, int] = {}
        self.lengths = self._original.lengths

    def begin_epoch(self, epoch: int) -> None:
        if self._vary is None:
            return
        rows, variants = self._vary(self._dataset, epoch)
        self._variant_of, self.lengths = {}, self._original.lengths.copy()
        if rows:
            self._variants = self._encode(variants)
        for place, row in enumerate(rows):
            length = self._variants.lengths[place]
            has_word_targets = self._soft is not None and self._soft.targets[row].ndim == 2
            if length == self.lengths[row] or not has_word_targets:  # a teacher's targets fit only the words it read
                self._variant_of[row], self.lengths[row] = place, length

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> EncodedRow:
        values = self._variants[self._variant_of[row]] if row in self._variant_of else self._original[row]
        if self._soft is None:
            return EncodedRow(*values)
        return EncodedRow._make([*values, self._soft.targets[row]])


def collate(rows: Sequence[EncodedRow], *, per_word: bool) -> dict[str, Tensor]:
    """The model's inputs. Where a teacher labelled some rows, `is_soft` marks them and `targets` is (units, labels)."""
    input_ids, token_type_ids, piece_ids, piece_counts, labels, targets = zip(*rows, strict=True)
    lengths = np.array([len(ids) for ids in input_ids])
    batch = {
        "input_ids": _padded(input_ids, PAD_ID),
        "token_type_ids": _padded(token_type_ids, 0),
        "attention_mask": (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64),
        "piece_ids": _padded(piece_ids, PAD_ID),
        "piece_counts": _padded(piece_counts, 0),
        "labels": _padded(labels, IGNORED_LABEL) if per_word else np.stack(labels),
    }
    is_soft = np.array([target is not None for target in targets])
    if is_soft.any():
        batch["is_soft"] = is_soft
        batch["targets"] = np.vstack([target for target in targets if target is not None], dtype=np.float32)
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def _padded(rows: Sequence[np.ndarray], padding: int) -> np.ndarray:
    lengths = np.array([len(row) for row in rows])
    padded = np.full((len(rows), lengths.max()), padding, dtype=np.int64)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return padded


class LengthBatches(torch.utils.data.Sampler[int]):
    """Batches of texts of about one length, in random order. The stock sampler runs from long to short."""

    def __init__(self, parts: Sequence[EncodedRows], batch_size: int, seed: int) -> None:
        self._parts, self._batch_size, self._seed, self._epoch = parts, batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[Any]:
        random = np.random.default_rng([self._seed, self._epoch])
        in_full_batches = len(self) - len(self) % self._batch_size
        order, rest = np.split(random.permutation(len(self)), [in_full_batches])
        lengths = np.concatenate([part.lengths for part in self._parts])
        blurred = lengths[order] * random.uniform(*_LENGTH_BLUR, in_full_batches)
        batches = order[np.argsort(blurred, kind="stable")].reshape(-1, self._batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *rest.tolist()])
