"""What makes a facet contextual: a frozen BiLSTM over its vectors. Needs no torch; contextual.py runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np


def lstm_shapes(input_dim: int, hidden_size: int, layers: int) -> dict[str, tuple[int, ...]]:
    """The names and shapes of the weights of a bidirectional `torch.nn.LSTM`, in torch's order."""
    gates = 4 * hidden_size
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in range(layers):
        width = input_dim if layer == 0 else 2 * hidden_size
        for suffix in (f"l{layer}", f"l{layer}_reverse"):
            shapes[f"weight_ih_{suffix}"] = (gates, width)
            shapes[f"weight_hh_{suffix}"] = (gates, hidden_size)
            shapes[f"bias_ih_{suffix}"] = (gates,)
            shapes[f"bias_hh_{suffix}"] = (gates,)
    return shapes


@dataclass(frozen=True, eq=False)
class FacetLstm:
    """It reads a facet's raw vectors, from a zero state. In a prism, its last layer's states stand in for them.

    Attributes:
        weights: the `state_dict` of a bidirectional `torch.nn.LSTM`, in float32.
        mean, covariance: of those states on running text. A prism centres, scales and reduces the states by them.
    """

    weights: Mapping[str, np.ndarray]
    mean: np.ndarray
    covariance: np.ndarray

    def __post_init__(self) -> None:
        shapes = {name: array.shape for name, array in self.weights.items()}
        if shapes != lstm_shapes(self.input_dim, self.hidden_size, self.layers):
            raise ValueError("the weights are not those of a bidirectional LSTM")
        width = 2 * self.hidden_size
        if self.mean.shape != (width,) or self.covariance.shape != (width, width):
            raise ValueError(f"the mean and the covariance of the LSTM's states are not {width} wide")

    @classmethod
    def from_states(cls, weights: Mapping[str, np.ndarray], states: np.ndarray) -> Self:
        """`states` (words, 2 * hidden_size) are the LSTM's output for some thousands of words of running text."""
        covariance = np.cov(states, rowvar=False, bias=True)
        return cls(weights, states.mean(axis=0, dtype=np.float32), covariance.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        weights = {name: array for name, array in arrays.items() if name not in ("mean", "covariance")}
        return cls(weights, arrays["mean"], arrays["covariance"])

    def arrays(self) -> dict[str, np.ndarray]:
        """All that is to be saved."""
        return {**self.weights, "mean": self.mean, "covariance": self.covariance}

    @property
    def input_dim(self) -> int:
        return int(self.weights["weight_ih_l0"].shape[1])

    @property
    def hidden_size(self) -> int:
        return int(self.weights["weight_hh_l0"].shape[1])

    @property
    def layers(self) -> int:
        return sum(name.startswith("weight_hh") for name in self.weights) // 2
