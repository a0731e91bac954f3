"""A collapsed LSTM model's layers as the kernels take them, from the words' table rows to decoded scores.

It is a twin of the torch models' forward pass, and the tests compare the two.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.decoding import Chain
from ...files.tables import TableData
from ..engine import Tags
from . import kernels
from .decoder import Decoder
from .kernels import FULL_SCALE, GATES
from .simd import WIDTH

Weight = Callable[..., np.ndarray]  # gives a weight in float32, by its name and its shape
Bags = tuple[np.ndarray, np.ndarray]  # the rows of all words in one piece table, and how many each word has

_CACHE_LINE = 64  # bytes. A vector that straddles two lines takes twice as long to load
_GATE_FACTORS = np.array([0.5, 0.5, 1, 0.5], dtype=np.float32)  # the kernel makes a sigmoid of tanh(x / 2)
_NOTHING = np.empty(0, dtype=np.float32)

# As in the torch heads. They are part of the saved format.
_DAMPING = 0.5
_MAP_GAIN = 0.2
_COSINE_GAIN = 20.0


class Rows(NamedTuple):
    """Vectors in int16. Row r is `scales[r] * values[r]`."""

    values: np.ndarray
    scales: np.ndarray

    @classmethod
    def empty(cls, count: int, width: int) -> "Rows":
        """The system gives a large array memory only as its rows are written."""
        return cls(_aligned_empty(count, width), np.empty(count, dtype=np.float32))

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Rows":
        """From contiguous float32 vectors, padded to a multiple of `WIDTH`."""
        rows = cls(np.empty(vectors.shape, dtype=np.int16), np.empty(len(vectors), dtype=np.float32))
        if not kernels.quantise(vectors, *rows):
            raise FloatingPointError("its weights or tables are not finite")
        return rows


def _aligned_empty(*shape: int) -> np.ndarray:
    size = 2 * math.prod(shape)
    memory = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.int16).reshape(shape)


def _padded(array: np.ndarray, axis: int) -> np.ndarray:
    missing = -array.shape[axis] % WIDTH
    if not missing:
        return array
    zeros = np.zeros((*array.shape[:axis], missing, *array.shape[axis + 1 :]), dtype=array.dtype)
    return np.concatenate([array, zeros], axis=axis)


class Linear:
    """From a weight (outputs, inputs), for int16 inputs that are `input_scale` times the real ones."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None, input_scale: float = 1) -> None:
        self.outputs = len(weight)
        values, scales = Rows.of(np.ascontiguousarray(_padded(_padded(weight, 1), 0)))
        blocks = values.reshape(len(values) // WIDTH, WIDTH, -1, 2).swapaxes(1, 2)  # (block, pair, output, 2)
        weights = _aligned_empty(*blocks.shape[:2], 2 * WIDTH)
        weights[:] = blocks.reshape(weights.shape)
        bias = np.zeros_like(scales) if bias is None else _padded(bias, 0)
        self.matrix = weights, scales / np.float32(input_scale), bias

    def padded_outputs(self, values: np.ndarray, scales: np.ndarray = _NOTHING) -> np.ndarray:
        outputs = np.empty((len(values), len(self.matrix[1])), dtype=np.float32)
        kernels.linear(*self.matrix, values, scales, outputs)
        return outputs

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.padded_outputs(*Rows.of(_padded(vectors, 1)))[:, : self.outputs]


def embed(tables: Sequence[TableData], dim: int, word_ids: np.ndarray, pieces: Sequence[Bags]) -> Rows:
    """The meta-embeddings of words, from their ids in the vocabulary and their rows in each piece table."""
    assert tables[0].rows is not None
    vectors = np.zeros((len(word_ids), dim + -dim % WIDTH), dtype=np.float32)
    one_row_each = tables[0].rows[word_ids].astype(np.int64), np.ones(len(word_ids), dtype=np.int64)
    for data, (rows, counts) in zip(tables, [one_row_each, *pieces], strict=True):
        values = data.table.values
        if values.dtype != np.float32:  # a shrunken table decodes the rows that are needed
            needed = np.unique(rows[rows >= 0])
            values, rows = data.table.take(needed), np.where(rows < 0, rows, needed.searchsorted(rows))
        unknown = _NOTHING if data.unknown is None else data.unknown.astype(np.float32, copy=False)
        kernels.add_means(values, unknown, rows, counts, vectors, data.start)
    return Rows.of(vectors)


class WordRows(NamedTuple):
    """What the network needs of each word, in numbered slots. It depends on the word alone."""

    products: Rows  # with the first LSTM layer's input weights
    summands: Rows  # what a classifier's head averages over a text, if anything
    hashes: np.ndarray  # for a tagger of documents


class Lstm:
    """All layers of the bidirectional LSTM. Each direction is padded to whole vectors with units that stay 0."""

    def __init__(self, config: Mapping[str, Any], weight: Weight, input_dim: int) -> None:
        self.units = config["hidden_size"] // 2
        self.padded_units = self.units + -self.units % WIDTH
        self.product_width = 2 * GATES * self.padded_units
        self.state_scale = FULL_SCALE / math.sqrt(self.padded_units)  # each unit's state lies between -1 and 1

        def gates(layer: int, name: str, *width: int) -> np.ndarray:
            """Both directions' weights, as `kernels.bilstm` takes them."""
            keys = [f"prism.encoder.lstm.layers.{layer}.{direction}.{name}_l0" for direction in range(2)]
            both = np.stack([weight(key, GATES * self.units, *width) for key in keys])
            halved = both.reshape(2, GATES, self.units, -1) * _GATE_FACTORS[:, None, None]
            return _padded(halved, 2).reshape(self.product_width, *width)

        self.inputs, self.recurrent = [], []
        for layer in range(config["num_hidden_layers"]):
            inputs = gates(layer, "weight_ih", 2 * self.units if layer else input_dim)
            bias = gates(layer, "bias_ih") + gates(layer, "bias_hh")
            self.inputs.append(
                Linear(self.for_states(inputs), bias, self.state_scale) if layer else Linear(inputs, bias)
            )
            self.recurrent.append(Linear(gates(layer, "weight_hh", self.units), None, self.state_scale).matrix[:2])
        if not self.inputs:
            raise ValueError("it has no layers")

    def for_states(self, weight: np.ndarray) -> np.ndarray:
        """A weight over one or more states side by side, with zeros for the padding."""
        return _padded(weight.reshape(len(weight), -1, self.units), 2).reshape(len(weight), -1)

    def __call__(self, products: Rows, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The last layer's states, times `state_scale`, for the words `products[slots]`."""
        states = np.empty((len(slots), 2 * self.padded_units), dtype=np.int16)
        for layer, recurrent in enumerate(self.recurrent):
            if layer:
                slots, products = np.arange(len(slots)), Rows.empty(len(slots), self.product_width)
                kernels.project(*self.inputs[layer].matrix, states, _NOTHING, slots, *products)
            kernels.bilstm(*recurrent, *products, slots, lengths, states)
        return states


class Network:
    """The LSTM, and in a subclass the head.

    Args:
        config: as in config.json.
        dim: the width of the meta-embeddings.
    """

    summand_width = 0
    needs_hashes = False

    def __init__(self, config: Mapping[str, Any], weight: Weight, dim: int) -> None:
        self.dim, self.lstm = dim, Lstm(config, weight, dim)

    def empty_rows(self, count: int) -> WordRows:
        products, summands = Rows.empty(count, self.lstm.product_width), Rows.empty(count, self.summand_width)
        return WordRows(products, summands, np.empty(count, dtype=np.int64))

    def fill(self, rows: WordRows, slots: np.ndarray, vectors: Rows) -> None:
        """Store what the words with these meta-embeddings need."""
        kernels.project(*self.lstm.inputs[0].matrix, *vectors, slots, *rows.products)

    def __call__(self, rows: WordRows, slots: np.ndarray, lengths: np.ndarray) -> Any:
        """A tagger's `Tags` or a classifier's logits. A pair has two `lengths`, one after the other."""
        raise NotImplementedError


class Tagger(Network):
    def __init__(self, config: Mapping[str, Any], weight: Weight, dim: int, chain: Chain) -> None:
        super().__init__(config, weight, dim)
        tags = len(chain.tags)
        self._decode = Decoder(chain, weight("crf.transitions", tags + 1, tags + 1) if config.get("crf") else None)
        order = self._decode.order

        def layer(name: str, bias: np.ndarray | None = None) -> Linear:
            matrix = self.lstm.for_states(weight(f"{name}.weight", tags, 2 * self.lstm.units))
            return Linear(matrix[order], bias, self.lstm.state_scale)

        self._classifier = layer("classifier", weight("classifier.bias", tags)[order])
        self.needs_hashes = bool(config.get("documents"))
        if self.needs_hashes:
            self._same_word, self._same_text = layer("mentions.same_word"), layer("mentions.same_text")

    def __call__(self, rows: WordRows, slots: np.ndarray, lengths: np.ndarray) -> Tags:
        states = self.lstm(rows.products, slots, lengths)
        scores = self._classifier.padded_outputs(states)
        if self.needs_hashes:
            texts = np.repeat(np.arange(len(lengths)), lengths)
            scores += _mean_of_others(self._same_word.padded_outputs(states), texts << 31 | rows.hashes[slots])
            scores += _mean_of_others(self._same_text.padded_outputs(states), texts)
        return self._decode(scores, lengths)


def _mean_of_others(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, the damped mean of the other rows that have its key."""
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), values.shape[1]), dtype=np.float32)
    kernels.add_means(values, _NOTHING, np.argsort(groups, kind="stable"), counts, means, 0)
    sizes = counts[groups, None].astype(np.float32)
    return (means[groups] * sizes - values) / (sizes - 1 + _DAMPING)


class Classifier(Network):
    """Its head is linear over the pooled states and the mean meta-embedding, or has a hidden layer."""

    def __init__(self, config: Mapping[str, Any], weight: Weight, dim: int, labels: int) -> None:
        super().__init__(config, weight, dim)
        self.takes_pairs, is_pooled = bool(config.get("text_pair")), config["classifier_head"] == "pooled"
        self._is_linear, self._has_similarity = is_pooled and not self.takes_pairs, is_pooled and self.takes_pairs
        self.summand_width = dim + -dim % WIDTH if is_pooled else 0
        width, for_states = 2 * self.lstm.units, self.lstm.for_states
        if self._is_linear:
            of_states, of_means = np.hsplit(weight("classifier.weight", labels, width + dim), [width])
            self._classifier = Linear(np.hstack([for_states(of_states), of_means]), weight("classifier.bias", labels))
            return
        hidden = config["classifier_hidden_size"]
        text_weight = for_states(weight("text_layer.weight", hidden, width))
        self._text_layer = Linear(text_weight, weight("text_layer.bias", hidden))
        if self.takes_pairs:
            self._pair_layer = Linear(for_states(weight("pair_layer.weight", hidden, 3 * width)))
        if self._has_similarity:
            self._gate = Linear(weight("similarity.gate", dim)[None])
            self._map = Linear(weight("similarity.matrix", dim, dim))
        features = hidden + 1 if self._has_similarity else hidden
        self._classifier = Linear(weight("classifier.weight", labels, features), weight("classifier.bias", labels))

    def fill(self, rows: WordRows, slots: np.ndarray, vectors: Rows) -> None:
        super().fill(rows, slots, vectors)
        if self.summand_width:
            scales = vectors.scales
            if self._has_similarity:
                scales = scales * (np.tanh(self._gate.padded_outputs(*vectors)[:, 0] / 2) / 2 + 0.5)  # the sigmoid
            rows.summands.values[slots], rows.summands.scales[slots] = vectors.values, scales

    def __call__(self, rows: WordRows, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        states = self.lstm(rows.products, slots, lengths)
        width = states.shape[1]
        pooled = np.empty((len(lengths), width + self.summand_width), dtype=np.float32)
        kernels.pool_max(states, 1 / self.lstm.state_scale, lengths, pooled)
        if self.summand_width:
            kernels.pool_mean(*rows.summands, slots, lengths, pooled)
        if self._is_linear:
            return self._classifier(pooled)
        if not self.takes_pairs:
            return self._classifier(np.maximum(self._text_layer(pooled), 0))

        first, second = pooled[0::2, :width], pooled[1::2, :width]
        compared = np.hstack([second, first * second, np.abs(first - second)])
        has_second = lengths[1::2, None] > 0
        features = np.maximum(self._text_layer(first.copy()) + has_second * self._pair_layer(compared), 0)
        if self._has_similarity:
            sums = pooled[:, width : width + self.dim] * lengths[:, None].astype(np.float32)
            mapped = sums + _MAP_GAIN * self._map(sums)
            directions = mapped / np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-6)
            cosine = (directions[0::2] * directions[1::2]).sum(axis=1, keepdims=True)
            features = np.hstack([features, _COSINE_GAIN * (cosine - 0.5)])
        return self._classifier(features)
