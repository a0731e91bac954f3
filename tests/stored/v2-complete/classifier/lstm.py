"""A bidirectional LSTM over texts of any lengths."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .batches import by_row
from .dropout import Dropout
from .packing import length_groups

_WIDE = 16  # times the hidden size: from this input width on, the input product is most of a step


class BiLstm(nn.Module):
    """A bidirectional LSTM, as two that run one way each. Unlike a packed one, these use torch's fused kernel."""

    def __init__(self, *, input_dim: int, hidden_size: int, layers: int = 1, layer_dropout: float = 0.0) -> None:
        super().__init__()
        self.output_dim = 2 * hidden_size
        self.layer_dropout = Dropout(layer_dropout)
        self.layers = nn.ModuleList()
        for depth in range(layers):
            width = input_dim if depth == 0 else self.output_dim
            forwards, backwards = nn.LSTM(width, hidden_size), nn.LSTM(width, hidden_size)
            self.layers.append(nn.ModuleList([forwards, backwards]))

    def forward(self, vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
        """(words, output_dim) for the words `vectors[index]`, or `vectors`, which form texts of these `lengths`."""
        if not lengths.any():
            unused = sum(weight.sum() for weight in self.parameters())  # DDP wants a gradient for every weight
            return vectors.new_zeros(0, self.output_dim) + 0 * unused
        for depth, layer in enumerate(self.layers):
            if depth:
                vectors, index = self.layer_dropout(vectors), None
            vectors = _read_layer(list(layer.children()), vectors, index, lengths)
        return vectors


class _Group(NamedTuple):
    """Texts of about equal lengths as one direction reads them. Padding comes last, where it changes no state."""

    places: Tensor  # (positions, texts): the words in the flat batch. Padding repeats the word that was read last
    targets: Tensor  # (positions * texts,): where each state goes in the result


def _groups(text_lengths: Tensor, *, backwards: bool) -> list[_Group]:
    """The result has word w's forward state in row 2w, its backward state in row 2w + 1, and a last row for padding."""
    device = text_lengths.device
    lengths = text_lengths.flatten().cpu().numpy()
    starts = np.cumsum(lengths) - lengths
    padding_row = 2 * lengths.sum()
    groups = []
    for texts in length_groups(lengths):
        last = lengths[texts] - 1  # (texts,) each one's last position
        steps = np.arange(last.max() + 1)[:, None]  # (positions, 1)
        is_word = steps <= last
        positions = np.maximum(last - steps, 0) if backwards else np.minimum(steps, last)
        places = starts[texts] + positions
        rows = 2 * places + int(backwards)
        targets = np.where(is_word, rows, padding_row).ravel()
        groups.append(_Group(torch.from_numpy(places).to(device), torch.from_numpy(targets).to(device)))
    return groups


def _read_layer(lstms: list[Any], vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
    """(words, 2 * hidden_size): each word's forward state, and then its backward state."""
    hidden_size = lstms[0].hidden_size
    result = vectors.new_empty(2 * int(lengths.sum()) + 1, hidden_size)  # with the rows that `_groups` describes
    if vectors.is_cpu and torch.is_autocast_enabled("cpu"):
        # Given float32, torch picks its fused kernel even where the processor lacks one for the lower type.
        vectors = vectors.to(torch.get_autocast_dtype("cpu"))
    is_wide = vectors.is_cpu and vectors.shape[1] > _WIDE * hidden_size
    for lstm, backwards in zip(lstms, (False, True), strict=True):
        read = _ProjectedLstm(lstm, vectors) if is_wide else partial(_read_words, lstm, vectors)
        for places, targets in _groups(lengths, backwards=backwards):
            states = read(places if index is None else index[places])
            result.index_copy_(0, targets, states.flatten(0, 1).to(result.dtype))
    return result[:-1].view(-1, 2 * hidden_size)


def _read_words(lstm: nn.Module, vectors: Tensor, words: Tensor) -> Tensor:
    """(positions, texts) rows of `vectors` to (positions, texts, hidden_size)."""
    states, _ = lstm(vectors.index_select(0, words.flatten()).unflatten(0, words.shape))
    return states


class _ProjectedLstm:
    """`_read_words` for wide inputs, with the input product done before the fused kernel, which gets an identity.

    The kernel would also multiply the padding, and work out a gradient for vectors that are frozen.
    """

    def __init__(self, lstm: nn.LSTM, vectors: Tensor) -> None:
        self.hidden_size = lstm.hidden_size
        input_weights, *others = lstm.parameters()
        self.products = by_row(partial(nn.functional.linear, weight=input_weights), vectors)
        self.weights = [torch.eye(len(input_weights), dtype=input_weights.dtype), *others]

    def __call__(self, words: Tensor) -> Tensor:
        gates = self.products.index_select(0, words.flatten()).unflatten(0, words.shape)
        _, texts = words.shape
        start = gates.new_zeros(1, texts, self.hidden_size)
        states, _, _ = torch.lstm(
            gates,
            (start, start),
            self.weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        return states
