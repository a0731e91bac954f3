"""Building a model on tables, and from another model: with other tables, settings or labels, or calibrated."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core.configuration_word_prism import PrismConfig, label_names
from ..core.embeddings import METHODS, FrozenTable
from ..core.errors import InputError
from ..core.modeling_word_prism import PrismPreTrainedModel, watched
from ..files.tables import TableData

Model = TypeVar("Model", bound=PrismPreTrainedModel)

_ROW_FOR_EACH_OUTPUT = ("classifier.", "mentions.")
_EDGE = -1  # a CRF's last row and column, for a text's start and end
_DEFAULT_THRESHOLD = 0.5


def table_data(table: FrozenTable) -> TableData:
    """A table's buffers as NumPy arrays, which share their memory where they can."""
    buffers = {name: each.float() if each.dtype == torch.bfloat16 else each for name, each in table.named_buffers()}
    return TableData.from_arrays(table.spec, {name: buffer.cpu().numpy() for name, buffer in buffers.items()})


def fill_table(table: FrozenTable, data: TableData) -> None:
    """Give a table these arrays without copying them, so that a memory map stays one."""
    arrays = {**data.table.arrays(), "centre": data.centre, "rows": data.rows, "unknown": data.unknown}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes to them
        for name, array in arrays.items():
            if array is not None:
                setattr(table, name, torch.from_numpy(np.ascontiguousarray(array)).to(getattr(table, name).dtype))


def model_from_tables(model_class: type[Model], config: PrismConfig, tables: Sequence[TableData]) -> Model:
    """An untrained model on these tables, which it shares and does not copy."""
    config.tables = [data.spec for data in tables]
    model = model_class(config)
    for table, data in zip(model.get_input_embeddings().frozen_tables(), tables, strict=True):
        fill_table(table, data)
    return model


def with_tables(
    model: Model, config: PrismConfig, tables: Sequence[TableData], seen: Tensor, tokenizer: Any = None
) -> Model:
    """A new model with these tables, and copies of the other weights of `model`. `tokenizer` is its new one, if any."""
    with torch.random.fork_rng(devices=[]):  # its first weights are thrown away, so they use no random numbers up
        new = model_from_tables(type(model), config, tables)
    for name, _ in list(new.named_parameters()):
        owner, _, attribute = name.rpartition(".")
        setattr(new.get_submodule(owner), attribute, copy.deepcopy(model.get_parameter(name)))
    new.get_input_embeddings().seen = seen.clone()
    new.get_input_embeddings().contextual.load_state_dict(model.get_input_embeddings().contextual.state_dict())
    new._tokenizer_source = tokenizer or model._tokenizer_source
    return new.to(model.device).train(model.training)


def is_base(model: PrismPreTrainedModel) -> bool:
    """Whether this is a base checkpoint: a model without a head that has never been trained."""
    return model.base_model is model and not model.config.collapsed and not model.get_input_embeddings().seen.any()


def rebuilt(model: PrismPreTrainedModel, model_class: type[Model], **changes: Any) -> Model:
    """A model of this class and with these settings on the same tables, with a new head.

    It keeps the prism's and the encoder's weights. Those of a base checkpoint start afresh, as in `from_facets`.
    """
    old, config = model.config, PrismConfig(**model.config.to_dict() | changes)
    fixed = ["embedding_dim", "facet_norm"]
    if METHODS[config.method].equal_widths != METHODS[old.method].equal_widths:
        fixed.append("method")
    for name in fixed:
        if getattr(config, name) != getattr(old, name):
            raise InputError(
                f"The tables of {model.name_or_path or 'this model'} were prepared for {name}={getattr(old, name)!r}. "
                "Leave that setting out, or train a new model with --facets."
            )
    embeddings = model.get_input_embeddings()
    new = model_from_tables(model_class, config, [table_data(table) for table in embeddings.frozen_tables()])
    if is_base(model):
        new.get_input_embeddings().contextual.load_state_dict(embeddings.contextual.state_dict())
    else:
        new.base_model.load_state_dict(model.base_model.state_dict())
    return new


def with_labels(model: Model, labels: Sequence[str]) -> Model:
    """A new model with these labels, in this order, which keeps all that `model` knows of those that it has."""
    thresholds = model.config.thresholds
    if thresholds is not None:
        known = dict(zip(label_names(model.config), thresholds, strict=True))
        thresholds = [known.get(label, _DEFAULT_THRESHOLD) for label in labels]
    new = rebuilt(model, type(model), id2label=dict(enumerate(labels)), thresholds=thresholds)
    copy_head(model, new)
    return new.to(model.device).train(model.training)


def head_outputs(model: PrismPreTrainedModel) -> list[str]:
    """What each row of the head scores: the labels, or a CRF's tags."""
    crf = getattr(model, "crf", None)
    return label_names(model.config) if crf is None else list(crf.chain.tags)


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


@contextmanager
def unwatched(model: PrismPreTrainedModel) -> Iterator[list[tuple[Tensor, float]]]:
    """The model's orthogonal matrices, each with its beta, for a training loop that retracts them itself."""
    matrices = getattr(model.get_input_embeddings().method, "matrices", None)
    watched.discard(model.base_model)
    try:
        yield (
            [(matrices, model.config.beta)] if matrices is not None and model.config.projection == "orthogonal" else []
        )
    finally:
        watched.add(model.base_model)
