"""Changing a trained head's weights: to calibrate it, and to give it other labels."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .configuration_prism import label_names
from .pretrained import Model, PrismPreTrainedModel, head_outputs, model_from_tables
from .task_multi_label import DEFAULT_THRESHOLD

_ROW_FOR_EACH_OUTPUT = ("classifier.", "mentions.")
_EDGE = -1  # a CRF's last row and column, for a text's start and end


@torch.no_grad()
def fold_calibration(
    model: PrismPreTrainedModel, *, scale: float = 1.0, bias: float | Sequence[float] | np.ndarray = 0.0
) -> None:
    """Change the head in place so that its scores become `scale * scores + bias`.

    As it is in the weights, `pipeline()`, every engine and every export then agree.

    Args:
        scale: one over the temperature, or a regressor's standard deviation. A CRF's transitions are scaled too, so
            that the best path stays the same.
        bias: one number, or one for each label. A CRF's tags get that of the label which they are shown as.
    """
    biases = np.broadcast_to(np.asarray(bias, dtype=np.float32), len(label_names(model.config))).copy()
    crf = getattr(model, "crf", None)
    if crf is not None:
        biases = biases[crf.chain.label_of]
    for name, parameter in model.named_parameters():
        if name.startswith((*_ROW_FOR_EACH_OUTPUT, "crf.")):
            parameter.mul_(scale)
    own_bias = model.get_parameter("classifier.bias")
    own_bias.add_(torch.from_numpy(biases).to(own_bias))


def with_labels(model: Model, labels: Sequence[str]) -> Model:
    """A new model with these labels, in this order, which keeps all that `model` knows of those that it has."""
    config = copy.deepcopy(model.config)
    config.id2label = dict(enumerate(labels))
    if config.thresholds is not None:
        known = dict(zip(label_names(model.config), config.thresholds, strict=True))
        config.thresholds = [known.get(label, DEFAULT_THRESHOLD) for label in labels]
    tables = [table.data() for table in model.get_input_embeddings().frozen_tables()]
    new = model_from_tables(type(model), config, tables)
    new.base_model.load_state_dict(model.base_model.state_dict())
    copy_head(model, new)
    return new.to(model.device).train(model.training)


@torch.no_grad()
def copy_head(source: PrismPreTrainedModel, target: PrismPreTrainedModel) -> None:
    """Give `target` the head of `source`, a model of the same class and sizes, matching their labels by name.

    Where they share labels, a new label starts at the mean of the old rows and the lowest old bias, so that it changes
    next to no answer until it is trained. Where they share none, the last layer keeps its random start.
    """
    old_outputs, new_outputs = head_outputs(source), head_outputs(target)
    old_row = {output: row for row, output in enumerate(old_outputs)}
    new_rows = [row for row, output in enumerate(new_outputs) if output in old_row]
    old_rows = [old_row[new_outputs[row]] for row in new_rows]
    old = dict(source.named_parameters())
    for name, parameter in target.named_parameters():
        if name not in old or name.startswith("prism."):
            continue
        if name.startswith(_ROW_FOR_EACH_OUTPUT):
            _copy_rows(old[name], old_rows, parameter, new_rows)
        elif name == "crf.transitions":
            new_tags, old_tags = torch.tensor([*new_rows, _EDGE]), torch.tensor([*old_rows, _EDGE])
            parameter[new_tags[:, None], new_tags] = old[name][old_tags[:, None], old_tags].to(parameter)
        else:
            parameter.copy_(old[name])


def _copy_rows(old: Tensor, old_rows: list[int], new: Tensor, new_rows: list[int]) -> None:
    if not new_rows:
        return
    is_bias = old.dim() == 1
    new.copy_(old.min() if is_bias else old.mean(dim=0))
    new[new_rows] = old[old_rows].to(new)
