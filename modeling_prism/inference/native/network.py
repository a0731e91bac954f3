"""A collapsed LSTM model's layers as the kernels take them, from the words' table rows to decoded scores.

It is a twin of the torch models' forward pass, and the tests compare the two.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.decoding import Chain
from ...files.tables import Table, TableData
from ..engine import Tags, best_tags
from . import kernels
from .kernels import FULL_SCALE, GATES
from .simd import WIDTH

Weight = Callable[..., np.ndarray]  # gives a weight in float32, by its name and its shape
Bags = tuple[np.ndarray, np.ndarray]  # the rows of all words in one piece table, and how many each word has

_CACHE_LINE = 64  # bytes. A vector that straddles two lines takes twice as long to load
_NO_SCALES = np.empty(0, dtype=np.float32)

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
        vectors = np.ascontiguousarray(_padded(vectors, 1), dtype=np.float32)
        rows = cls(np.empty(vectors.shape, dtype=np.int16), np.empty(len(vectors), dtype=np.float32))
        if not kernels.quantise(vectors, *rows):
            raise FloatingPointError("its weights or tables are not finite")
        return rows


def _aligned_empty(*shape: int) -> np.ndarray:
    size = 2 * math.prod(shape)
    memory = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.int16).reshape(shape)


def _padded(array: np.ndarray, axis: int, multiple: int = WIDTH) -> np.ndarray:
    missing = -array.shape[axis] % multiple
    if not missing:
        return array
    zeros = np.zeros((*array.shape[:axis], missing, *array.shape[axis + 1 :]), dtype=array.dtype)
    return np.concatenate([array, zeros], axis=axis)


class Linear:
    """From a weight (outputs, inputs), for int16 inputs that are `input_scale` times the real ones."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None, input_scale: float = 1) -> None:
        self.outputs = len(weight)
        values, scales = Rows.of(_padded(weight, 0, 2 * WIDTH))
        blocks = values.reshape(len(values) // WIDTH, WIDTH, -1, 2).swapaxes(1, 2)  # (block, pair, output, 2)
        weights = _aligned_empty(*blocks.shape[:2], 2 * WIDTH)
        weights[:] = blocks.reshape(weights.shape)
        bias = np.zeros_like(scales) if bias is None else _padded(bias, 0, 2 * WIDTH)
        self.matrix = weights, scales / np.float32(input_scale), bias

    def padded_outputs(self, values: np.ndarray, scales: np.ndarray = _NO_SCALES) -> np.ndarray:
        outputs = np.empty((len(values), len(self.matrix[1])), dtype=np.float32)
        kernels.linear(*self.matrix, values, scales, outputs)
        return outputs

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.padded_outputs(*Rows.of(vectors))[:, : self.outputs]


def embed(tables: Sequence[TableData], dim: int, word_ids: np.ndarray, pieces: Sequence[Bags]) -> Rows:
    """The meta-embeddings of words, from their ids in the vocabulary and their rows in each piece table."""
    words, *piece_tables = tables
    assert words.rows is not None and words.unknown is not None
    vectors = np.zeros((len(word_ids), dim + -dim % WIDTH), dtype=np.float32)
    rows = words.rows.take(word_ids)
    is_listed = rows >= 0
    vectors[~is_listed, words.start : words.start + len(words.unknown)] = words.unknown
    _add_means(words.table, rows[is_listed].astype(np.int64), is_listed.astype(np.int64), vectors, words.start)
    for data, (rows, counts) in zip(piece_tables, pieces, strict=True):
        _add_means(data.table, rows, counts, vectors, data.start)
    return Rows.of(vectors)


def _add_means(table: Table, rows: np.ndarray, counts: np.ndarray, vectors: np.ndarray, start: int) -> None:
    values = table.values
    if values.dtype != np.float32:  # a shrunken table decodes the rows that are needed
        needed, rows = np.unique(rows, return_inverse=True)
        values = table.take(needed)
    kernels.add_means(values, rows, counts, vectors, start)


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
            """Both directions' weights, with torch's rows (gate, unit) in the order that `kernels.bilstm` takes."""
            keys = [f"prism.encoder.lstm.layers.{layer}.{direction}.{name}_l0" for direction in range(2)]
            both = np.stack([weight(key, GATES * self.units, *width) for key in keys])
            halved = both.reshape(2, GATES, self.units, -1) * np.float32([0.5, 0.5, 1, 0.5])[:, None, None]
            groups = _padded(halved, 2).reshape(2, GATES, self.padded_units // WIDTH, WIDTH, -1)
            return groups.swapaxes(1, 2).reshape(self.product_width, *width)

        self.inputs, self.recurrent = [], []
        for layer in range(config["num_hidden_layers"]):
            inputs = gates(layer, "weight_ih", 2 * self.units if layer else input_dim)
            bias = gates(layer, "bias_ih") + gates(layer, "bias_hh")
            self.inputs.append(self.over_states(inputs, bias) if layer else Linear(inputs, bias))
            self.recurrent.append(Linear(gates(layer, "weight_hh", self.units), None, self.state_scale).matrix[:2])
        if not self.inputs:
            raise ValueError("it has no layers")

    def over_states(self, weight: np.ndarray, bias: np.ndarray | None = None) -> Linear:
        """A linear layer that reads what this LSTM gives."""
        by_direction = weight.reshape(len(weight), 2, self.units)
        return Linear(_padded(by_direction, 2).reshape(len(weight), -1), bias, self.state_scale)

    def __call__(self, products: Rows, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The last layer's states, times `state_scale`, for the words `products[slots]`."""
        states = np.empty((len(slots), 2 * self.padded_units), dtype=np.int16)
        for layer, recurrent in enumerate(self.recurrent):
            if layer:
                slots, products = np.arange(len(slots)), Rows.empty(len(slots), self.product_width)
                kernels.project(*self.inputs[layer].matrix, states, _NO_SCALES, slots, *products)
            kernels.bilstm(*recurrent, *products, slots, lengths, states)
        return states

    def max_pooled(self, states: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(texts, 2 * units)"""
        pooled = np.empty((len(lengths), 2, self.padded_units), dtype=np.float32)
        kernels.pool_max(states, lengths, pooled.reshape(len(lengths), -1))
        return pooled[:, :, : self.units].reshape(len(lengths), -1) / np.float32(self.state_scale)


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
        """Store what the words with these meta-embeddings need. To do it twice, even at once, does no harm."""
        kernels.project(*self.lstm.inputs[0].matrix, *vectors, slots, *rows.products)

    def __call__(self, rows: WordRows, slots: np.ndarray, lengths: np.ndarray) -> Any:
        """A tagger's `Tags` or a classifier's logits. A pair has two `lengths`, one after the other."""
        raise NotImplementedError


class Tagger(Network):
    def __init__(self, config: Mapping[str, Any], weight: Weight, dim: int, chain: Chain) -> None:
        super().__init__(config, weight, dim)
        tags = len(chain.tags)

        def layer(name: str, bias: np.ndarray | None = None) -> Linear:
            return self.lstm.over_states(weight(f"{name}.weight", tags, 2 * self.lstm.units), bias)

        self._classifier = layer("classifier", weight("classifier.bias", tags))
        self.needs_hashes = bool(config.get("documents"))
        if self.needs_hashes:
            self._same_word, self._same_text = layer("mentions.same_word"), layer("mentions.same_text")
        self._decode = Decoder(chain, weight("crf.transitions", tags + 1, tags + 1) if config.get("crf") else None)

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
    kernels.add_means(values, np.argsort(groups, kind="stable"), counts, means, 0)
    sizes = counts[groups, None].astype(np.float32)
    return (means[groups] * sizes - values) / (sizes - 1 + _DAMPING)


class Decoder:
    """A chain's legal steps, laid out for `kernels.viterbi`.

    The tags are sorted so that those which open a span lie together, and so do those which close one. For each block
    of `WIDTH` tags, `firsts` then points to the few `sources` that may lead into it, and their `weights`.
    """

    _MOST_FREE_TAGS = 256  # without a CRF, NumPy's decoding is linear in the number of tags, and this is quadratic

    def __init__(self, chain: Chain, transitions: np.ndarray | None) -> None:
        self._chain, self._arrays = chain, None
        if transitions is None and (chain.opening.all() or len(chain.tags) > self._MOST_FREE_TAGS):
            return
        kinds = np.where(chain.opening, chain.closing, 3 - chain.closing)  # B, then O and S, then E, then I
        order = np.argsort(kinds, kind="stable")
        with_edge = np.append(order, len(order))
        steps = np.where(chain.legal, 0 if transitions is None else transitions, -np.inf).astype(np.float32)
        steps = np.ascontiguousarray(steps[np.ix_(with_edge, with_edge)])

        both = np.stack([steps[:-1, :-1], steps[:-1, :-1].T])  # (direction, source, target)
        both = np.pad(both, [(0, 0), (0, 0), (0, -len(order) % WIDTH)], constant_values=-np.inf)
        blocks = both.reshape(2, len(order), -1, WIDTH).swapaxes(1, 2)  # (direction, block, source, target)
        is_used = np.isfinite(blocks).any(axis=3)
        ends = is_used.sum(axis=2).cumsum().reshape(2, -1)
        firsts = np.column_stack([[0, ends[0, -1]], ends])
        sources = np.ascontiguousarray(is_used.nonzero()[2])
        free_tag = int((kinds == 0).sum())  # it may stand anywhere, so its path is never far from the best
        self._arrays = np.stack([order, chain.label_of[order]]), steps, firsts, sources, blocks[is_used], free_tag

    def __call__(self, scores: np.ndarray, lengths: np.ndarray) -> Tags:
        if self._arrays is None:
            return best_tags(self._chain.max_marginals(scores[:, : len(self._chain.tags)], lengths))
        words = len(scores)
        marginals = np.empty((words, self._chain.labels), dtype=np.float32)
        tags = Tags(np.empty(words, dtype=np.int64), np.empty(words, dtype=np.float32), marginals)
        kernels.viterbi(*self._arrays, scores, lengths, *tags)
        return tags


class Classifier(Network):
    def __init__(self, config: Mapping[str, Any], weight: Weight, dim: int, labels: int) -> None:
        super().__init__(config, weight, dim)
        self._takes_pairs, is_pooled = bool(config.get("text_pair")), config.get("classifier_head") == "pooled"
        self._has_hidden_layer = self._takes_pairs or not is_pooled
        self._has_similarity = self._takes_pairs and is_pooled
        self.summand_width = dim + -dim % WIDTH if is_pooled else 0

        def layer(name: str, outputs: int, inputs: int) -> Linear:
            return Linear(weight(f"{name}.weight", outputs, inputs), weight(f"{name}.bias", outputs))

        width = 2 * self.lstm.units
        features = width + dim
        if self._has_hidden_layer:
            features = config["classifier_hidden_size"]
            self._text_layer = layer("text_layer", features, width)
        if self._takes_pairs:
            self._pair_layer = Linear(weight("pair_layer.weight", features, 3 * width))
        if self._has_similarity:
            features += 1
            self._gate = Linear(weight("similarity.gate", dim)[None])
            self._map = Linear(weight("similarity.matrix", dim, dim))
        self._classifier = layer("classifier", labels, features)

    def fill(self, rows: WordRows, slots: np.ndarray, vectors: Rows) -> None:
        super().fill(rows, slots, vectors)
        if self.summand_width:
            scales = vectors.scales
            if self._has_similarity:
                scales = scales * (np.tanh(self._gate.padded_outputs(*vectors)[:, 0] / 2) / 2 + 0.5)  # the sigmoid
            rows.summands.values[slots], rows.summands.scales[slots] = vectors.values, scales

    def __call__(self, rows: WordRows, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        pooled = self.lstm.max_pooled(self.lstm(rows.products, slots, lengths), lengths)
        features = [self._hidden(pooled, lengths) if self._has_hidden_layer else pooled]
        if self.summand_width:
            means = np.empty((len(lengths), self.summand_width), dtype=np.float32)
            kernels.pool_mean(*rows.summands, slots, lengths, means)
            means = means[:, : self.dim]
            features.append(self._similarity(means, lengths) if self._has_similarity else means)
        return self._classifier(np.concatenate(features, axis=1))

    def _hidden(self, pooled: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if not self._takes_pairs:
            return np.maximum(self._text_layer(pooled), 0)
        first, second = pooled[0::2], pooled[1::2]
        compared = np.concatenate([second, first * second, np.abs(first - second)], axis=1)
        has_second = lengths[1::2, None] > 0
        return np.maximum(self._text_layer(first) + has_second * self._pair_layer(compared), 0)

    def _similarity(self, means: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        sums = means * lengths[:, None].astype(np.float32)
        mapped = sums + _MAP_GAIN * self._map(sums)
        directions = mapped / np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-6)
        cosine = (directions[0::2] * directions[1::2]).sum(axis=1, keepdims=True)
        return _COSINE_GAIN * (cosine - 0.5)
