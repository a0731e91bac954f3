"""Building a model on tables, and from another model: with other tables, settings or labels, or calibrated."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core.configuration_word_prism import PrismConfig, label_names
from ..core.embeddings import METHODS, FrozenTable
from ..core.errors import InputError
from ..core.modeling_word_prism import PrismPreTrainedModel
from ..files.tables import TableData
from ..tasks import Calibration

Model = TypeVar("Model", bound=PrismPreTrainedModel)

_ROW_FOR_EACH_OUTPUT = ("classifier.", "mentions.")
_EDGE = -1  # a CRF's last row and column, for a text's start and end
_DEFAULT_THRESHOLD = 0.5


def table_data(table: FrozenTable) -> TableData:
    """A table's buffers as NumPy arrays, which share their memory where they can."""
    arrays = {}
    for name, buffer in table.named_buffers():
        is_numpy_type = buffer.dtype != torch.bfloat16
        arrays[name] = (buffer if is_numpy_type else buffer.float()).cpu().numpy()
    return TableData.from_arrays(table.spec, arrays)


def fill_table(table: FrozenTable, data: TableData) -> None:
    """Give a table these arrays without copying them, so that a memory map stays one."""
    arrays = {**data.table.arrays(), "centre": data.centre, "rows": data.rows, "unknown": data.unknown}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes to them
        for name, array in arrays.items():
            if array is not None:
                shared = torch.from_numpy(np.ascontiguousarray(array))
                setattr(table, name, shared.to(getattr(table, name).dtype))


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
    embeddings = new.get_input_embeddings()
    embeddings.seen = seen.clone()
    embeddings.contextual.load_state_dict(model.get_input_embeddings().contextual.state_dict())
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


def head_outputs(model: PrismPreTrainedModel) -> list[str]:
    """What each row of the head scores: the labels, or a CRF's tags."""
    crf = getattr(model, "crf", None)
    return label_names(model.config) if crf is None else list(crf.chain.tags)


@torch.no_grad()
def with_labels(model: Model, labels: Sequence[str], **changes: Any) -> Model:
    """A new model with these settings and these labels, among which are all of `model`'s. It keeps all that it knows.

    A new label starts at the mean of the old rows and the lowest old bias, so that it changes next to no answer until
    it is trained.
    """
    changes["id2label"] = dict(enumerate(labels))
    if model.config.thresholds is not None:
        known = dict(zip(label_names(model.config), model.config.thresholds, strict=True))
        changes["thresholds"] = [known.get(label, _DEFAULT_THRESHOLD) for label in labels]
    new = rebuilt(model, type(model), **changes)

    row_of = {output: row for row, output in enumerate(head_outputs(new))}
    old_outputs = head_outputs(model)
    old_rows = [row for row, output in enumerate(old_outputs) if output in row_of]  # a CRF for plain tags has no S or E
    new_rows = [row_of[old_outputs[row]] for row in old_rows]
    for name, old in model.named_parameters():
        parameter = new.get_parameter(name)
        if name.startswith(_ROW_FOR_EACH_OUTPUT):
            is_bias = old.dim() == 1
            parameter.copy_(old.min() if is_bias else old.mean(dim=0))
            parameter[new_rows] = old[old_rows].to(parameter)
        elif name == "crf.transitions":
            new_tags, old_tags = torch.tensor([*new_rows, _EDGE]), torch.tensor([*old_rows, _EDGE])
            parameter[new_tags[:, None], new_tags] = old[old_tags[:, None], old_tags].to(parameter)
        else:
            parameter.copy_(old)
    return new


@torch.no_grad()
def fold_calibration(model: PrismPreTrainedModel, calibration: Calibration) -> None:
    """Change the head in place so that it gives the calibrated scores.

    As it is in the weights, `pipeline()`, every engine and every export then agree. A CRF's transitions are scaled too,
    so that the best path stays the same.
    """
    for name, parameter in model.named_parameters():
        if name.startswith((*_ROW_FOR_EACH_OUTPUT, "crf.")):
            parameter.mul_(calibration.scale)
    bias = model.get_parameter("classifier.bias")
    bias.add_(bias.new_tensor(calibration.bias))
    model.config.label_offset = calibration.offset
    if calibration.thresholds is not None:
        model.config.thresholds = calibration.thresholds
