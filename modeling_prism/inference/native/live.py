"""The native engine for a torch model that is in memory, and whose weights may change at any time."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import ModelOutput, SequenceClassifierOutput, TokenClassifierOutput

from ...core.layers import WordBatch, sequence_lengths
from ...core.words import PAD_ID
from ...files.tables import TableData
from .network import Classifier, Network, Tagger, embed

_SETTINGS = ("hidden_size", "num_hidden_layers", "crf", "documents", "classifier_head", "classifier_hidden_size")
_OWN_MODULES = ("torch.nn.modules.", "modeling_prism.")
_FEW_WORDS = 200  # in a batch: finding those that repeat would take longer than reading them again


class _Packed(NamedTuple):
    """A model's network, or None if only torch can run it, and what that was made from."""

    network: Network | None
    layout: list[Any]  # the settings, the modules' classes, and where each tensor lies
    memory: list[Tensor]  # those tensors, so that no other can come to lie there
    weights: list[tuple[np.ndarray, bytes]]  # a view of each parameter, and a copy
    tables: list[TableData]  # views

    def is_current(self, layout: list[Any]) -> bool:
        """The bytes are compared, as by memcmp, since a write through `.data` or NumPy leaves no other trace."""
        return layout == self.layout and all(copy.startswith(view.data) for view, copy in self.weights)


_packed: WeakKeyDictionary[Any, _Packed] = WeakKeyDictionary()


def native_output(model: Any, *inputs: Any) -> ModelOutput | None:
    """What a collapsed model's `forward` gives for the tokenizer's five tensors, in their order there.

    None means that torch must run this model, or explain these inputs.
    """
    if not all(isinstance(tensor, Tensor) and tensor.is_cpu and tensor.dim() == 2 for tensor in inputs):
        return None
    ids, mask, types, pieces, counts = (tensor.numpy().astype(np.int64, copy=False) for tensor in inputs)
    if not ids.shape == mask.shape == types.shape == counts.shape or len(pieces) != len(ids):
        return None
    mask, is_piece = mask.astype(bool), pieces != PAD_ID
    words, packed = ids[mask], _pack(model)
    if packed is None or packed.network is None or not len(words) or ((counts * mask).sum(1) != is_piece.sum(1)).any():
        return None

    is_tagger = isinstance(packed.network, Tagger)
    break_flag = model._break_flag if is_tagger else 0
    if len(words) < _FEW_WORDS:
        lengths = sequence_lengths(mask, inputs[2], break_flag)
        batch = [words, pieces[is_piece], counts[mask], np.arange(len(words)), lengths]
    else:
        distinct = WordBatch.from_inputs(inputs[0], torch.from_numpy(mask), inputs[2], inputs[3], inputs[4], break_flag)
        batch = [tensor.numpy() for tensor in distinct]
    logits = _logits(packed.network, packed.tables, *batch)
    if logits is None:
        return None
    if is_tagger:
        by_place = np.zeros((*mask.shape, logits.shape[1]), dtype=np.float32)
        by_place[mask] = logits
        return TokenClassifierOutput(logits=torch.from_numpy(by_place))
    offset = model.config.label_offset
    return SequenceClassifierOutput(logits=torch.from_numpy(logits.astype(float) + offset if offset else logits.copy()))


def _logits(
    network: Network,
    tables: list[TableData],
    word_ids: np.ndarray,
    piece_ids: np.ndarray,
    piece_counts: np.ndarray,
    index: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray | None:
    """A tagger's max-marginals (words, labels), or a classifier's logits (texts, labels), for a `WordBatch`."""
    takes_pairs = isinstance(network, Classifier) and network.takes_pairs
    if not takes_pairs and lengths[:, 1].any():
        return None

    # A piece id is a hash if negative, the word's listed spelling if within the vocabulary, or a piece table's row.
    # Sorted by that, the pieces of each kind lie together, and keep their words' order.
    assert tables[0].rows is not None
    first_ids = np.array([0, len(tables[0].rows), *(len(data.table) for data in tables[1:])]).cumsum()
    kinds = first_ids.searchsorted(piece_ids, side="right")
    order = kinds.argsort(kind="stable")
    ends = np.bincount(kinds, minlength=len(first_ids)).cumsum().tolist()
    pieces, owners = piece_ids[order], np.arange(len(word_ids)).repeat(piece_counts)[order]
    hashes, entries = -pieces[: ends[0]], word_ids.copy()
    if len(ends) > len(first_ids) or (network.needs_hashes and len(hashes) != len(word_ids)):
        return None
    entries[owners[ends[0] : ends[1]]] = pieces[ends[0] : ends[1]]
    bags = [
        (pieces[start:end] - first_id, np.bincount(owners[start:end], minlength=len(word_ids)))
        for start, end, first_id in zip(ends[1:], ends[2:], first_ids[1:], strict=False)
    ]
    try:
        rows = network.empty_rows(len(word_ids))._replace(hashes=hashes)
        network.fill(rows, np.arange(len(word_ids)), embed(tables, network.dim, entries, bags))
        outputs = network(rows, index, lengths.ravel() if takes_pairs else lengths[:, 0].copy())
    except (FloatingPointError, IndexError):
        return None
    return outputs.marginals if isinstance(network, Tagger) else outputs


def _pack(model: Any) -> _Packed | None:
    """The model as it is now, packed anew if it has changed. None if something would notice that torch is not run."""
    settings = vars(model.config)  # a configuration's attributes are slow to read one by one
    if settings["encoder"] != "lstm" or settings["output_hidden_states"] or not settings["return_dict"]:
        return None
    model._follow_labels()
    config = {name: settings[name] for name in (*_SETTINGS, "text_pair")}
    modules: list[nn.Module] = [model]
    tensors = []
    for module in modules:  # which grows to all of them
        is_watched = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
        if module.training or (is_watched and module is not model):
            return None
        modules += [each for each in module._modules.values() if each is not None]
        tensors += [each for each in (*module._parameters.values(), *module._buffers.values()) if each is not None]
    layout = [config, vars(model).get("chain"), *map(type, modules)]
    layout += [(tensor.data_ptr(), tensor.shape, tensor.stride()) for tensor in tensors]

    packed = _packed.get(model)
    if packed is None or not packed.is_current(layout):
        is_ours = all(type(module).__module__.startswith(_OWN_MODULES) for module in modules[1:])
        packed = _Packed(None, layout, [tensor.detach() for tensor in tensors], [], [])
        is_float32 = all(each.is_cpu and each.dtype == torch.float32 for each in model.parameters())
        if (
            is_ours
            and is_float32
            and all(tensor.is_contiguous() and tensor.dtype != torch.bfloat16 for tensor in tensors)
        ):
            packed = _with_network(packed, model, config)
        _packed[model] = packed
    return packed


def _with_network(packed: _Packed, model: Any, config: dict[str, Any]) -> _Packed:
    views = {name: parameter.detach().numpy() for name, parameter in model.named_parameters()}
    tables, unread = model.table_data(), set(views)
    weights = [(view, view.tobytes()) for view in (*views.values(), *(data.centre for data in tables))]
    packed = packed._replace(weights=weights, tables=tables)

    def weight(name: str, *shape: int) -> np.ndarray:
        if views[name].shape != shape or not np.isfinite(views[name]).all():
            raise ValueError(name)
        unread.discard(name)
        return views[name].copy()

    dim = model.get_input_embeddings().output_dim
    try:
        if hasattr(model, "chain"):
            network: Network = Tagger(config, weight, dim, model.chain)
        else:
            network = Classifier(config, weight, dim, model.config.num_labels)
    except (LookupError, ValueError, FloatingPointError):  # its layers have been replaced, or have diverged
        return packed
    has_other_layers = unread - {"pair_layer.weight"}  # a user's own, such as adapters
    if has_other_layers or any(data.scale != 1 or data.centre.any() for data in tables):
        return packed
    return packed._replace(network=network)
