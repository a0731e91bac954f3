"""How the prism learns a teacher's probabilities. Each loss is a sum over the rows of (rows, labels) logits."""

from functools import partial

from datasets import Dataset
from torch import Tensor
from torch.nn import functional

from ...core.task_multi_label import MultiLabel
from ...core.task_regression import Regression
from ..batching import Taught
from .labels import Labelled
from .teacher import Teacher


def softened_cross_entropy(logits: Tensor, targets: Tensor, *, temperature: float) -> Tensor:
    """Hinton et al. (2015). The squared temperature keeps the gradients' size."""
    probabilities = functional.softmax(targets / temperature, dim=1)
    return temperature**2 * functional.cross_entropy(logits / temperature, probabilities, reduction="sum")


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, targets.sigmoid(), reduction="none")
    return losses.mean(dim=1).sum()


def no_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return 0 * logits.sum()


def as_taught(
    dataset: Dataset, labelled: Labelled, teacher: Teacher, *, beside_many_labels: bool, may_choose: bool
) -> Taught:
    """`may_choose` lets a CRF choose among the tags that the teacher finds likely, and not learn its doubts."""
    parts = dataset, labelled.labels, labelled.logits
    if isinstance(teacher.kind, Regression):
        return Taught(*parts, no_loss, hard_weight=1)  # its value is all that it says
    if isinstance(teacher.kind, MultiLabel):
        return Taught(*parts, binary_cross_entropy)
    if beside_many_labels:
        # The labels alone teach nearly as much, and have neither the teacher's mistakes nor another kind of text.
        return Taught(*parts, partial(softened_cross_entropy, temperature=1), fades=True)
    if teacher.kind.per_word:
        # Unless a CRF takes the probabilities as evidence, the tagger learns both them and the teacher's best tags.
        # Softened probabilities would pull against those tags.
        return Taught(*parts, partial(softened_cross_entropy, temperature=1), hard_weight=1, is_evidence=may_choose)
    return Taught(*parts, partial(softened_cross_entropy, temperature=teacher.temperature))
