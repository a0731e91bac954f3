"""The native engine for a torch model that is in memory, and whose weights may change at any time."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...core.words import PAD_ID
from .network import Classifier, Network, Tagger, embed

_SETTINGS = ("hidden_size", "num_hidden_layers", "crf", "documents", "classifier_head", "classifier_hidden_size")


class _Packed(NamedTuple):
    """A network, and what it was made from."""

    network: Network
    config: dict[str, Any]
    weights: dict[str, bytes]

    def is_of(self, config: dict[str, Any], weights: dict[str, np.ndarray]) -> bool:
        """The bytes are compared, since a write through `.data` or NumPy leaves no other trace."""
        if config != self.config or weights.keys() != self.weights.keys():
            return False
        pairs = ((self.weights[name], array) for name, array in weights.items())
        return all(len(kept) == array.nbytes and kept.startswith(array.data) for kept, array in pairs)  # as memcmp


_packed: WeakKeyDictionary[Any, _Packed] = WeakKeyDictionary()


def fast_logits(
    model: Any,
    word_ids: np.ndarray,
    piece_ids: np.ndarray,
    piece_counts: np.ndarray,
    index: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray | None:
    """A tagger's max-marginals (words, labels), or a classifier's logits (texts, labels) without `label_offset`.

    The arrays are a `WordBatch`'s, in int64, and its words need not be distinct. Nothing is kept of the tables, and
    the other weights are checked at each call. None means that torch must run this model, or explain this input.
    """
    network = _network_of(model)
    takes_pairs = isinstance(network, Classifier) and network.takes_pairs
    if network is None or not len(index) or (not takes_pairs and lengths[:, 1].any()):
        return None
    tables = model.table_data()
    if any(data.scale != 1 or data.centre.any() for data in tables):
        return None

    # A piece id is a hash if negative, the word's listed spelling if within the vocabulary, or a piece table's row.
    first_id = len(tables[0].rows)
    owners = np.repeat(np.arange(len(word_ids)), piece_counts)
    is_spelling = (piece_ids > PAD_ID) & (piece_ids < first_id)
    entries = word_ids.copy()
    entries[owners[is_spelling]] = piece_ids[is_spelling]
    bags = []
    for data in tables[1:]:
        is_own = (piece_ids >= first_id) & (piece_ids < first_id + len(data.table))
        bags.append((piece_ids[is_own] - first_id, np.bincount(owners[is_own], minlength=len(word_ids))))
        first_id += len(data.table)
    hashes = -piece_ids[piece_ids < 0]
    if piece_ids.max(initial=0) >= first_id or (network.needs_hashes and len(hashes) != len(word_ids)):
        return None

    try:
        rows = network.empty_rows(len(word_ids))._replace(hashes=hashes)
        network.fill(rows, np.arange(len(word_ids)), embed(tables, network.dim, entries, bags))
        outputs = network(rows, index, lengths.ravel() if takes_pairs else lengths[:, 0].copy())
    except (FloatingPointError, IndexError):
        return None
    return np.ascontiguousarray(outputs.marginals if isinstance(network, Tagger) else outputs)


def _network_of(model: Any) -> Network | None:
    if not model.config.collapsed or model.config.encoder != "lstm":
        return None
    parameters = dict(model.named_parameters())
    if not all(each.is_cpu and each.dtype.itemsize == 4 and each.is_contiguous() for each in parameters.values()):
        return None
    weights = {name: each.detach().numpy() for name, each in parameters.items()}
    settings = vars(model.config)  # a configuration's attributes are slow to read one by one
    config = {name: settings[name] for name in (*_SETTINGS, "text_pair")} | {"chain": getattr(model, "chain", None)}
    packed = _packed.get(model)
    if packed is not None and packed.is_of(config, weights):
        return packed.network

    copies, unread = {name: array.tobytes() for name, array in weights.items()}, set(weights)

    def weight(name: str, *shape: int) -> np.ndarray:
        array = np.frombuffer(copies[name], dtype=np.float32).reshape(weights[name].shape)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(name)
        unread.discard(name)
        return array

    dim = model.get_input_embeddings().output_dim
    try:
        if config["chain"] is None:
            network: Network = Classifier(config, weight, dim, model.config.num_labels)
        else:
            network = Tagger(config, weight, dim, config["chain"])
    except (LookupError, ValueError, FloatingPointError):  # its layers have been replaced, or have diverged
        return None
    if unread - {"pair_layer.weight"}:  # it has layers of a user's own, such as adapters
        return None
    _packed[model] = _Packed(network, config, copies)
    return network
