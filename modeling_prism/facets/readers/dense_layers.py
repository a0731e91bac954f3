"""The layers that a sentence-transformers model has after its static table, folded into that table."""

import posixpath
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.errors import InputError
from .folder import Folder
from .tensors import read_tensor, tensor_files

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "Sigmoid": lambda values: 0.5 + 0.5 * np.tanh(values / 2),
}


def apply_layers(folder: Folder, modules: list[dict[str, Any]], values: np.ndarray) -> np.ndarray:
    """Each row as `modules` would leave it, but for a last normalisation.

    A linear layer gives the same before the mean of a word's pieces as after it. Any other does so only for a word of
    one piece, and gets a warning.
    """
    layers = [(str(module.get("type")).rpartition(".")[2], module) for module in modules]
    layers = [(kind, module) for kind, module in layers if kind != "Dropout"]
    while layers and layers[-1][0] == "Normalize":
        layers.pop()

    nonlinear = []
    for kind, module in layers:
        values = values.astype(np.float32, copy=False)
        if kind == "Dense":
            values, activation = _dense(folder, posixpath.normpath(str(module.get("path", ""))), values)
        elif kind == "Normalize":
            lengths = np.linalg.norm(values, axis=1, keepdims=True)
            values, activation = values / np.maximum(lengths, np.finfo(np.float32).tiny), kind
        else:
            raise _unknown(folder, f"a {kind} layer")
        if activation != "Identity":
            nonlinear.append(activation)
    if nonlinear:
        warnings.warn(
            f"{folder.label} applies {nonlinear[0]} to the mean of a word's pieces, and a facet applies it to each "
            "piece. A word of several pieces gets a vector that is near the model's own, not the same.",
            stacklevel=2,
        )
    return values


def _dense(folder: Folder, path: str, values: np.ndarray) -> tuple[np.ndarray, str]:
    """The layer's output, and the name of its activation."""
    config = folder.json(f"{path}/config.json")
    activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise _unknown(folder, f"a Dense layer with {activation}")
    files = tensor_files(folder, f"{path}/")
    weights = {key: read_tensor(folder, file, key).astype(np.float32) for key, file in files.items()}
    try:
        output = _ACTIVATIONS[activation](values @ weights["linear.weight"].T + weights.get("linear.bias", 0))
        if "residual.weight" in weights:
            output += values @ weights["residual.weight"].T
        elif config.get("use_residual"):
            output += values
    except (ValueError, KeyError) as error:
        raise folder.damaged(f"{path}/model.safetensors", repr(error)) from error
    return output, activation


def _unknown(folder: Folder, layer: str) -> InputError:
    return InputError(
        f"{folder.label} has {layer} after its table, which a facet can't hold. "
        "Encode your words with sentence-transformers, and give them to Facet.from_vectors."
    )
