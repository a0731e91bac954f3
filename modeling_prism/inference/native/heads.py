"""The heads of core/modeling_prism.py, from the LSTM's states to raw scores."""

from abc import ABC, abstractmethod

import numpy as np

from ...files.saved_model import SavedModel
from .layers import Linear, NativeLstm, Rows, means
from .word_store import WordStore

# As in core/heads.py, which needs torch. They are part of the saved format.
_DAMPING = 0.5
_MAP_GAIN = 0.2
_COSINE_GAIN = 20.0
_SMALLEST_DIVISOR = 1e-6
_HASH_RANGE = 2**31


class NativeHead(ABC):
    takes_summands = False

    def summands(self, vectors: np.ndarray) -> np.ndarray:
        """What it averages over a text, for words with these meta-embeddings."""
        return vectors

    @abstractmethod
    def __call__(self, states: Rows, store: WordStore, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The raw scores. The other arguments give each word's slot, and each text's `lengths` (texts, 2)."""


class TaggerHead(NativeHead):
    def __init__(self, kernel: str, saved: SavedModel, lstm: NativeLstm, tags: int) -> None:
        def layer(name: str, bias: np.ndarray | None = None) -> Linear:
            weight = saved.weight(f"{name}.weight", tags, 2 * lstm.units)
            return Linear(kernel, lstm.for_states(weight), bias, lstm.state_scale)

        self._classifier = layer("classifier", saved.weight("classifier.bias", tags))
        self._mentions = None
        if saved.config.get("documents"):
            self._mentions = layer("mentions.same_word"), layer("mentions.same_text")

    def __call__(self, states: Rows, store: WordStore, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        scores = self._classifier(states)
        if self._mentions is not None:
            same_word, same_text = self._mentions
            texts = np.repeat(np.arange(len(lengths)), lengths[:, 0])
            scores += _mean_of_others(same_word(states), texts * _HASH_RANGE + store.hashes[slots])
            scores += _mean_of_others(same_text(states), texts)
        return scores


def _mean_of_others(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, the damped mean of the other rows that have its key."""
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    group_means = means((values, None), np.argsort(groups, kind="stable"), counts)
    sizes = counts[groups, None].astype(np.float32)
    return (group_means[groups] * sizes - values) / (sizes - 1 + _DAMPING)


class PooledTextHead(NativeHead):
    """A linear layer over a text's pooled states and its mean meta-embedding."""

    takes_summands = True

    def __init__(self, kernel: str, saved: SavedModel, lstm: NativeLstm, dim: int, labels: int) -> None:
        self._lstm, self._dim = lstm, dim
        self._classifier = _linear(kernel, saved, "classifier", labels, 2 * lstm.units + dim)

    def __call__(self, states: Rows, store: WordStore, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        counts = lengths.sum(axis=1)
        features = [self._lstm.max_pooled(states, counts), means(store.summands, slots, counts)[:, : self._dim]]
        return self._classifier(np.concatenate(features, axis=1))


class HiddenHead(NativeHead):
    """A hidden layer over the pooled states of a text or a pair, beside the pair's similarity if the model has one."""

    def __init__(self, kernel: str, saved: SavedModel, lstm: NativeLstm, dim: int, labels: int) -> None:
        width, hidden = 2 * lstm.units, saved.config["classifier_hidden_size"]
        self._lstm, self._dim = lstm, dim
        self._text_layer = _linear(kernel, saved, "text_layer", hidden, width)
        self._pair_layer = None
        if saved.config.get("text_pair"):
            self._pair_layer = Linear(kernel, saved.weight("pair_layer.weight", hidden, 3 * width))
        self.takes_summands = saved.config.get("classifier_head") == "pooled"
        if self.takes_summands:
            self._gate = Linear(kernel, saved.weight("similarity.gate", dim)[None])
            self._map = Linear(kernel, saved.weight("similarity.matrix", dim, dim))
        self._classifier = _linear(kernel, saved, "classifier", labels, hidden + 1 if self.takes_summands else hidden)

    def summands(self, vectors: np.ndarray) -> np.ndarray:
        sigmoid = np.tanh(self._gate(vectors) / 2) / 2 + 0.5
        return vectors * sigmoid

    def __call__(self, states: Rows, store: WordStore, slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        pooled = self._lstm.max_pooled(states, lengths.ravel())
        first, second = pooled[0::2], pooled[1::2]
        hidden = self._text_layer(first)
        if self._pair_layer is not None:
            has_second = lengths[:, 1:] > 0
            compared = np.concatenate([second, first * second, np.abs(first - second)], axis=1)
            hidden += has_second * self._pair_layer(compared)
        features = np.maximum(hidden, 0)
        if self.takes_summands:
            features = np.concatenate([features, self._similarity(store, slots, lengths.ravel())], axis=1)
        return self._classifier(features)

    def _similarity(self, store: WordStore, slots: np.ndarray, counts: np.ndarray) -> np.ndarray:
        sums = means(store.summands, slots, counts)[:, : self._dim] * counts[:, None].astype(np.float32)
        mapped = sums + _MAP_GAIN * self._map(sums)
        directions = mapped / np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), _SMALLEST_DIVISOR)
        cosine = (directions[0::2] * directions[1::2]).sum(axis=1, keepdims=True)
        return _COSINE_GAIN * (cosine - 0.5)


def text_head(kernel: str, saved: SavedModel, lstm: NativeLstm, dim: int, labels: int) -> NativeHead:
    if saved.config.get("classifier_head") == "pooled" and not saved.config.get("text_pair"):
        return PooledTextHead(kernel, saved, lstm, dim, labels)
    return HiddenHead(kernel, saved, lstm, dim, labels)


def _linear(kernel: str, saved: SavedModel, name: str, outputs: int, inputs: int) -> Linear:
    return Linear(kernel, saved.weight(f"{name}.weight", outputs, inputs), saved.weight(f"{name}.bias", outputs))
