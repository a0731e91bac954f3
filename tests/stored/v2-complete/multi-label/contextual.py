"""Contextual facets: a frozen BiLSTM reads a facet's vectors, and the prism combines its states with the others.

A word's vector then depends on its text, so a model with such a facet cannot collapse.
"""

from typing import TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from .batches import WordBatch
from .facet_lstm import FacetLstm, lstm_shapes
from .packing import time_major
from .preparation import principal_axes


class LstmSpec(TypedDict):
    """The value of "lstm" in a facet's entry in the configuration."""

    hidden_size: int
    layers: int
    dim: int  # of the states, once they are reduced


def describe_lstm(lstm: FacetLstm, max_dim: int | None) -> LstmSpec:
    width = 2 * lstm.hidden_size
    return LstmSpec(hidden_size=lstm.hidden_size, layers=lstm.layers, dim=min(width, max_dim or width))


class FrozenLstm(nn.Module):
    """Its weights are buffers, since a frozen parameter comes back trainable from `from_pretrained`."""

    centre: Tensor
    axes: Tensor  # they also hold the scale

    def __init__(self, spec: LstmSpec, *, input_dim: int) -> None:
        super().__init__()
        self.spec = spec
        self.shapes = lstm_shapes(input_dim, spec["hidden_size"], spec["layers"])
        for name, shape in self.shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("centre", torch.zeros(2 * spec["hidden_size"]))
        self.register_buffer("axes", torch.zeros(2 * spec["hidden_size"], spec["dim"]))

    def fill(self, lstm: FacetLstm, norm: float | None) -> None:
        """Take these weights. With `norm`, the states are centred, and their root mean square length is that."""
        width, dim = self.axes.shape
        axes = principal_axes(lstm.covariance, dim) if dim < width else np.eye(width)
        centre = np.zeros(width)
        if norm is not None:
            length = np.sqrt(np.trace(axes.T @ lstm.covariance @ axes))
            centre, axes = lstm.mean, axes * (norm / length if length else 1.0)
        arrays = {**lstm.weights, "centre": centre, "axes": axes}
        self.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})

    def forward(self, vectors: Tensor, batch: WordBatch) -> Tensor:
        """(words, dim) from the (distinct, input_dim) vectors of the batch's distinct words."""
        if not len(batch.index):
            return vectors.new_zeros(0, self.spec["dim"])
        # The order of time_major is that of torch's packed sequences.
        places, positions = time_major(batch.lengths.flatten().cpu().numpy())
        order = torch.from_numpy(places).to(vectors.device)
        texts_at_position = torch.tensor([count for _, count in positions])
        layers, hidden_size = self.spec["layers"], self.spec["hidden_size"]
        start = vectors.new_zeros(2 * layers, int(texts_at_position[0]), hidden_size)
        weights = [self.get_buffer(name).float() for name in self.shapes]
        with torch.autocast(vectors.device.type, enabled=False):
            packed, _, _ = torch.lstm(
                vectors[batch.index[order]],
                texts_at_position,
                (start, start),
                weights,
                has_biases=True,
                num_layers=layers,
                dropout=0.0,
                train=False,
                bidirectional=True,
            )
            states = torch.empty_like(packed).index_copy_(0, order, packed)
            return (states - self.centre.float()) @ self.axes.float()
