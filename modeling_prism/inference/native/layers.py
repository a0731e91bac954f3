"""Linear and LSTM layers in 16-bit integers. c/core.h has the layout, and the reason that no sum overflows."""

import math
import os
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ...files.saved_model import SavedModel
from . import compiled

KERNEL_VARIABLE = "PRISM_KERNEL"
FULL_SCALE = 32767
_TILE = 64
_TILE_UNITS = _TILE // 4
_CACHE_LINE = 64  # bytes; a vector load that straddles two lines takes twice as long
_GATE_FACTORS = np.array([0.5, 0.5, 1, 0.5], dtype=np.float32)  # the core computes sigmoid(x) from tanh(x / 2)
_DIRECTIONS = (0, 1)


class Rows(NamedTuple):
    """Vectors in int16. Row r is `scales[r] * values[r]`."""

    values: np.ndarray
    scales: np.ndarray | None

    @classmethod
    def empty(cls, count: int, width: int) -> "Rows":
        return cls(np.empty((count, width), dtype=np.int16), np.empty(count, dtype=np.float32))


class Matrix(NamedTuple):
    weights: np.ndarray  # (tiles, pairs of inputs, outputs in a tile, 2)
    scales: np.ndarray
    bias: np.ndarray


def chosen_kernel() -> str:
    supported = compiled.kernels()
    name = os.environ.get(KERNEL_VARIABLE) or supported[0]
    if name not in supported:
        raise InputError(f"{KERNEL_VARIABLE} is {name!r}, and this processor has only: {', '.join(supported)}.")
    return name


def aligned_empty(*shape: int) -> np.ndarray:
    """An int16 array that starts a cache line."""
    size = 2 * math.prod(shape)
    memory = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.int16).reshape(shape)


def quantised(vectors: np.ndarray) -> Rows:
    """Float vectors as a matrix takes them: of an even width, and each scaled to the same length."""
    vectors = np.ascontiguousarray(_padded(vectors, 1, 2), dtype=np.float32)
    rows = Rows.empty(*vectors.shape)
    compiled.quantise(vectors, rows)
    return rows


def packed(weight: np.ndarray, bias: np.ndarray | None = None, input_scale: float = 1.0) -> Matrix:
    """From a weight (outputs, inputs), for integer inputs that are `input_scale` times the real ones."""
    values, scales = quantised(_padded(weight, 0, _TILE))
    assert scales is not None
    tiles = values.reshape(len(values) // _TILE, _TILE, -1, 2).transpose(0, 2, 1, 3)
    weights = aligned_empty(*tiles.shape)
    weights[:] = tiles
    padded_bias = np.zeros_like(scales) if bias is None else _padded(bias, 0, _TILE)
    return Matrix(weights, scales / np.float32(input_scale), padded_bias)


def _padded(array: np.ndarray, axis: int, multiple: int) -> np.ndarray:
    missing = -array.shape[axis] % multiple
    if not missing:
        return array
    zeros_shape = (*array.shape[:axis], missing, *array.shape[axis + 1 :])
    return np.concatenate([array, np.zeros(zeros_shape, dtype=array.dtype)], axis=axis)


class Linear:
    def __init__(self, kernel: str, weight: np.ndarray, bias: np.ndarray | None = None, input_scale: float = 1) -> None:
        self._kernel = kernel
        self._matrix = packed(weight, bias, input_scale)
        self._outputs = len(weight)

    def __call__(self, inputs: Rows | np.ndarray) -> np.ndarray:
        rows = inputs if isinstance(inputs, Rows) else quantised(inputs)
        outputs = np.empty((len(rows.values), self._outputs), dtype=np.float32)
        compiled.linear(self._kernel, self._matrix, rows, outputs)
        return outputs


class NativeLstm:
    """All layers of the bidirectional LSTM. The first one's input products are apart, so that they can be cached.

    The core works on whole tiles, so each direction is padded to `padded_units` with units whose state stays 0.
    """

    def __init__(self, kernel: str, saved: SavedModel, input_dim: int) -> None:
        self._kernel = kernel
        self.units = saved.config["hidden_size"] // 2
        self.padded_units = self.units + -self.units % _TILE_UNITS
        self.product_width = 2 * 4 * self.padded_units
        self.state_scale = FULL_SCALE / math.sqrt(self.units)  # each unit's state lies between -1 and 1

        self._inputs, self._recurrent = [], []
        for layer in range(saved.config["num_hidden_layers"]):
            inputs = self._gates(saved, layer, "weight_ih", 2 * self.units if layer else input_dim)
            bias = self._gates(saved, layer, "bias_ih") + self._gates(saved, layer, "bias_hh")
            if layer:
                self._inputs.append(packed(self.for_states(inputs), bias, self.state_scale))
            else:
                self._inputs.append(packed(inputs, bias))
            recurrent = _padded(self._gates(saved, layer, "weight_hh", self.units), 1, _TILE_UNITS)
            self._recurrent.append(packed(recurrent, input_scale=self.state_scale))
        if not self._inputs:
            raise ValueError("it has no layers")

    def _gates(self, saved: SavedModel, layer: int, name: str, *width: int) -> np.ndarray:
        """Both directions' weights, with torch's rows (gate, unit) put in the core's order (tile, gate, unit)."""
        prefix = f"prism.encoder.lstm.layers.{layer}"
        keys = [f"{prefix}.{direction}.{name}_l0" for direction in _DIRECTIONS]
        both = np.stack([saved.weight(key, 4 * self.units, *width) for key in keys])
        by_gate = both.reshape(2, 4, self.units, -1)  # (direction, gate, unit, input)
        by_gate = _padded(by_gate * _GATE_FACTORS[:, None, None], 2, _TILE_UNITS)
        tiles = self.padded_units // _TILE_UNITS
        by_tile = by_gate.reshape(2, 4, tiles, _TILE_UNITS, -1).swapaxes(1, 2)  # (direction, tile, gate, unit, input)
        return by_tile.reshape(self.product_width, *width)

    def for_states(self, weight: np.ndarray) -> np.ndarray:
        """A weight over the real units' states, with zeros for the padding."""
        by_direction = weight.reshape(len(weight), 2, self.units)
        return _padded(by_direction, 2, _TILE_UNITS).reshape(len(weight), -1)

    def project(self, vectors: Rows, slots: np.ndarray, products: Rows) -> None:
        """Store the first layer's input products for these vectors in the rows `slots` of `products`."""
        compiled.project(self._kernel, self._inputs[0], vectors, slots, products)

    def __call__(self, products: Rows, slots: np.ndarray, lengths: np.ndarray) -> Rows:
        """The last layer's states, times `state_scale`, for the words `products[slots]` in texts of these lengths."""
        states = Rows(np.empty((len(slots), 2 * self.padded_units), dtype=np.int16), None)
        for layer, recurrent in enumerate(self._recurrent):
            if layer:
                slots = np.arange(len(slots))
                products = Rows.empty(len(slots), self.product_width)
                compiled.project(self._kernel, self._inputs[layer], states, slots, products)
            compiled.bilstm(self._kernel, recurrent, products, slots, lengths, states, self.state_scale)
        return states

    def max_pooled(self, states: Rows, lengths: np.ndarray) -> np.ndarray:
        """(texts, 2 * units) floats."""
        pooled = np.empty((len(lengths), 2, self.padded_units), dtype=np.int16)
        compiled.pool_max(states, lengths, pooled.reshape(len(lengths), -1))
        return pooled[:, :, : self.units].reshape(len(lengths), -1) / np.float32(self.state_scale)


def means(table: tuple[np.ndarray, np.ndarray | None], rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean of each bag of a table's `rows`, and zeros for an empty one."""
    result = np.zeros((len(counts), table[0].shape[1]), dtype=np.float32)
    compiled.add_means(table, rows, counts, result, 0)
    return result
