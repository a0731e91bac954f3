"""A bidirectional LSTM over texts of any lengths, with a faster path for inference."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .dropout import Dropout
from .few_shapes import by_row
from .packing import length_groups

_UNROLL_TEXTS = 24  # with fewer texts side by side, a Python loop over positions costs more than it saves
_WIDE = 16  # times the hidden size: from here, the input product is most of a step


class _Group(NamedTuple):
    """Texts of about equal lengths in one direction, as (positions, texts), with the harmless padding last."""

    places: Tensor  # in the flat batch
    targets: Tensor  # flattened: the row of the result, which has two for each word and then one for all padding


def _readings(text_lengths: Tensor) -> tuple[list[_Group], list[_Group]]:
    """The groups that are read forwards, and those that are read backwards."""
    lengths = text_lengths.flatten().cpu().numpy()
    starts, padding = np.cumsum(lengths) - lengths, 2 * lengths.sum()
    readings: tuple[list[_Group], list[_Group]] = [], []
    for texts in length_groups(lengths):
        steps, last = np.arange(lengths[texts[0]])[:, None], lengths[texts] - 1
        for backwards, groups in enumerate(readings):
            places = starts[texts] + (np.maximum(last - steps, 0) if backwards else np.minimum(steps, last))
            targets = np.where(steps <= last, 2 * places + backwards, padding).ravel()
            groups.append(_Group(*(torch.from_numpy(each).to(text_lengths.device) for each in (places, targets))))
    return readings


class BiLstm(nn.Module):
    """A bidirectional LSTM, as two that run one way each. Unlike a packed one, these use torch's fused kernel."""

    def __init__(self, *, input_dim: int, hidden_size: int, layers: int = 1, layer_dropout: float = 0.0) -> None:
        super().__init__()
        self.output_dim = 2 * hidden_size
        self.layer_dropout = Dropout(layer_dropout)
        self.layers = nn.ModuleList(
            nn.ModuleList(nn.LSTM(width, hidden_size) for _ in ("forwards", "backwards"))
            for width in [input_dim] + [self.output_dim] * (layers - 1)
        )

    def forward(self, vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
        """(words, output_dim) for the words `vectors[index]`, or `vectors`, which form texts of these `lengths`."""
        if not lengths.any():
            return vectors.new_zeros(0, self.output_dim) + sum(weight.sum() for weight in self.parameters()) * 0
        readings = _readings(lengths)
        for depth, layer in enumerate(self.layers):
            if depth:
                vectors, index = self.layer_dropout(vectors), None
            result = vectors.new_empty(2 * int(lengths.sum()) + 1, self.output_dim // 2)
            for lstm, groups in zip(layer.children(), readings, strict=True):
                _read(lstm, vectors, index, groups, result)
            vectors = result[:-1].view(-1, self.output_dim)
        return vectors


def _read(lstm: Any, vectors: Tensor, index: Tensor | None, groups: list[_Group], result: Tensor) -> None:
    repeats = index is not None and 3 * len(vectors) < 2 * len(index)
    autocast = vectors.is_cpu and torch.is_autocast_enabled("cpu")
    if autocast:  # given float32, torch picks its fused kernel even where the processor lacks one for the lower type
        vectors = vectors.to(torch.get_autocast_dtype("cpu"))
    unroll = repeats and vectors.is_cpu and not torch.is_grad_enabled() and not autocast
    wide = vectors.is_cpu and vectors.shape[1] > _WIDE * lstm.hidden_size
    unrolled = projected = None
    for places, targets in groups:
        words = places if index is None else index[places]
        if unroll and places.shape[1] >= _UNROLL_TEXTS:
            unrolled = unrolled or _UnrolledLstm(lstm, vectors)
            states = unrolled(words)
        elif wide:
            projected = projected or _ProjectedLstm(lstm, vectors)
            states = projected(words)
        else:
            states = lstm(vectors.index_select(0, words.flatten()).unflatten(0, words.shape))[0]
        result.index_copy_(0, targets, states.flatten(0, 1).to(result.dtype))


class _ProjectedLstm:
    """The same LSTM for wide inputs, with the input product done before the fused kernel, which gets an identity.

    The kernel would also multiply the padding, and work out a gradient for vectors that are frozen.
    """

    def __init__(self, lstm: nn.Module, vectors: Tensor) -> None:
        inputs, *others = lstm.parameters()
        self.products = by_row(partial(nn.functional.linear, weight=inputs), vectors)
        self.weights = [torch.eye(len(inputs), dtype=inputs.dtype), *others]

    def __call__(self, words: Tensor) -> Tensor:
        """(positions, texts) to (positions, texts, hidden_size)."""
        gates = self.products.index_select(0, words.flatten()).unflatten(0, words.shape)
        start = gates.new_zeros(1, words.shape[1], gates.shape[2] // 4)
        return torch.lstm(gates, (start, start), self.weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)[0]


class _UnrolledLstm:
    """The same LSTM for inference, with the input product, most of its arithmetic, done once for each distinct word."""

    def __init__(self, lstm: nn.Module, vectors: Tensor) -> None:
        inputs, recurrent, input_bias, recurrent_bias = lstm.parameters()
        self.size = recurrent.shape[1]
        double = torch.ones_like(input_bias)
        double[2 * self.size : 3 * self.size] = 2  # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is the faster
        self.products = nn.functional.linear(vectors, inputs * double[:, None], (input_bias + recurrent_bias) * double)
        self.recurrent = (recurrent.T * double).contiguous()

    def __call__(self, words: Tensor) -> Tensor:
        """(positions, texts) to (positions, texts, hidden_size)."""
        states = self.products.new_empty(*words.shape, self.size)
        gates = self.products.new_empty(words.shape[1], 4 * self.size)
        write, forget, candidate, show = gates.chunk(4, dim=1)
        cell = torch.zeros_like(states[0])
        for step, (state, column) in enumerate(zip(states, words, strict=True)):
            torch.index_select(self.products, 0, column, out=gates)
            if step:
                gates.addmm_(states[step - 1], self.recurrent)
            gates.sigmoid_()
            cell.mul_(forget).addcmul_(write, candidate, value=2).sub_(write)
            torch.add(cell, cell, out=state).sigmoid_().mul_(2).sub_(1).mul_(show)
        return states
