"""The tables of word pieces in transformers and static models, read without building the model."""

import json
import posixpath
import warnings
from collections.abc import Callable
from itertools import dropwhile
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.words import TokenizerSplitter
from ..files.tables import PieceTable, Table, map_safetensors
from .coverage import unknown_piece
from .facet import Facet
from .folder import Folder
from .rows import FacetOptions

# The input table of a transformer, read without building the model.


# What architectures call their input table, the surest name first.
_TABLE_NAMES = (
    "word_embeddings",
    "shared",
    "embed_tokens",
    "wte",
    "tok_embeddings",
    "embed_in",
    "word_embedding",
    "token_embedding",
    "tokens_embed",
    "embeddings",
    "embedding",
)
_TOKENIZER_FILES = ("*token*.json", "vocab.*", "merges.txt", "*.model", "*.spm", "bpe.codes")


def is_transformer(folder: Folder) -> bool:
    return folder.has("config.json") and not {"model_type", "vocab_size"}.isdisjoint(folder.json("config.json"))


def read_transformer(folder: Folder, options: FacetOptions) -> Facet:
    files = tensor_files(folder)
    key = _table_key(folder, list(files))
    values = read_tensor(folder, files[key], key)
    if values.dtype.kind != "f":
        raise InputError(f"{folder.label} stores {key} as {values.dtype}. Use the model that is not quantised.")
    tokenizer = _read_tokenizer(folder)
    alone, spaced, twice, capital = make_splitter(folder, tokenizer).split(["the", " the", "the the", "The"])
    marks_word_starts = twice != alone + alone and twice == alone + spaced
    splitter = make_splitter(folder, tokenizer, prefix=" " if marks_word_starts else "", title_caps=capital != alone)
    return Facet(folder.name, piece_tables=[piece_table(folder, files[key], splitter, values)])


def _table_key(folder: Folder, keys: list[str]) -> str:
    tied = folder.json("config.json").get("tie_word_embeddings")  # then only the output copy may have been saved
    for name in (*_TABLE_NAMES, "lm_head") if tied else _TABLE_NAMES:
        found = [key for key in keys if f".{key}".endswith(f".{name}.weight")]
        if found:
            return min(found, key=lambda key: ("decoder" in key, len(key), key))
    raise InputError(
        f"{folder.label} has no table of word pieces under a known name, such as word_embeddings or embed_tokens. "
        "Give a text model, or build the facet with Facet.from_vectors."
    )


def _read_tokenizer(folder: Folder) -> dict[str, Any]:
    if folder.find("tokenizer.json"):
        return folder.json("tokenizer.json")
    folder.fetch(*_TOKENIZER_FILES)
    if not any(any(folder.path.glob(pattern)) for pattern in _TOKENIZER_FILES[1:]):
        raise InputError(f"{folder.label} has no tokenizer. Save one beside the model with tokenizer.save_pretrained.")
    from transformers import AutoTokenizer  # slow to import, and needed only for old models

    try:
        backend = AutoTokenizer.from_pretrained(folder.path, trust_remote_code=False).backend_tokenizer
        return json.loads(backend.to_str())
    except Exception as error:  # each tokenizer class fails in its own way
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{folder.label} has no tokenizer.json, and its other tokenizer files could not be converted ({cause}). "
            "Use a model that has a fast tokenizer."
        ) from error


# Static models of model2vec and sentence-transformers. Vectors are not normalised, as they may be there.


def _modules(folder: Folder) -> list[dict[str, Any]]:
    """A sentence-transformers model's static table and the modules after it, or nothing if it has no such table."""
    listed = folder.json("modules.json", list) if folder.has("modules.json") else []
    modules = [module for module in listed if isinstance(module, dict)]
    return list(dropwhile(lambda module: not str(module.get("type")).endswith(".StaticEmbedding"), modules))


def is_static_model(folder: Folder) -> bool:
    if _modules(folder):
        return True
    if folder.has("config.json"):
        config = folder.json("config.json")
        return config.get("model_type") == "model2vec" or ("model_type" not in config and "normalize" in config)
    return folder.has("model.safetensors") and not {"embeddings", "embedding.weight"}.isdisjoint(tensor_files(folder))


def read_static_model(folder: Folder, options: FacetOptions) -> Facet:
    modules = _modules(folder)
    path = posixpath.normpath(str(modules[0].get("path", ""))) if modules else "."
    prefix = "" if path == "." else f"{path}/"
    files = tensor_files(folder, prefix)
    key = "embeddings" if "embeddings" in files else "embedding.weight"
    if key not in files:
        raise InputError(f"{folder.label} has no dense table named embeddings. Sparse static models cannot be facets.")
    values = read_tensor(folder, files[key], key)
    extras = {name: read_tensor(folder, files[name], name) for name in ("mapping", "weights") if name in files}
    try:
        if "mapping" in extras:
            values = values[extras["mapping"]]
        if "weights" in extras:
            values = np.multiply(values, extras["weights"][:, None], dtype=np.float32)
    except (ValueError, IndexError) as error:
        raise folder.damaged(files[key], error) from error
    if values.ndim == 2:  # anything else is refused below
        values = apply_layers(folder, modules[1:], values)
    tokenizer = folder.json(f"{prefix}tokenizer.json")
    splitter = make_splitter(folder, tokenizer)
    unknown = unknown_piece(tokenizer["model"])
    # model2vec leaves the unknown piece out, where sentence-transformers averages it in.
    if key == "embeddings" and unknown is not None:
        splitter = make_splitter(folder, tokenizer, skip=[unknown])
    return Facet(folder.name, piece_tables=[piece_table(folder, files[key], splitter, values)])


# The layers that a sentence-transformers model has after its static table, folded into that table.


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


# Single tensors out of a model's safetensors files, and the tokenizer that indexes them.


def tensor_files(folder: Folder, prefix: str = "") -> dict[str, str]:
    """The file that holds each of a model's tensors. No shard is downloaded."""
    single, index = f"{prefix}model.safetensors", f"{prefix}model.safetensors.index.json"
    if folder.find(single):
        return dict.fromkeys(_map_tensors(folder, single), single)
    if folder.find(index):
        shards = folder.json(index).get("weight_map")
        if not isinstance(shards, dict):
            raise folder.damaged(index, "it has no weight_map")
        return {key: f"{prefix}{shard}" for key, shard in shards.items()}
    raise InputError(
        f"{folder.label} has no {single}. Weights in pytorch_model.bin are a pickle, which can run code and is never "
        "loaded. If you trust the model, load it with transformers and give the folder that save_pretrained writes; "
        "or pass revision= for a branch that has safetensors."
    )


def read_tensor(folder: Folder, name: str, key: str) -> np.ndarray:
    """A tensor as a memory map. bfloat16, which NumPy lacks, is widened to float32."""
    values = _map_tensors(folder, name).get(key)
    if values is None:
        raise folder.damaged(name, f"it lacks {key}")
    if values.dtype == np.uint16:  # the bits of a bfloat16 are the upper half of a float32's
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    if values.dtype == np.uint8:
        raise InputError(f"{name} in {folder.label} stores {key} in 8 bits. Use the model that is not quantised.")
    return values


def _map_tensors(folder: Folder, name: str) -> dict[str, np.ndarray]:
    path = folder.file(name)
    with path.open("rb") as stream:
        if stream.read(8) == b"version ":
            raise InputError(f"{name} in {folder.label} is a Git LFS pointer, not the weights. Run: git lfs pull")
    try:
        return map_safetensors(path)
    except InputError as error:  # its message has the path, which for the Hub is one in the cache
        raise folder.damaged(name, error.__cause__) from error


def make_splitter(folder: Folder, tokenizer: dict[str, Any], **keywords: Any) -> TokenizerSplitter:
    try:
        if tokenizer["model"].get("dropout"):
            tokenizer["model"]["dropout"] = None  # a word must always give the same pieces
        splitter = TokenizerSplitter(tokenizer=tokenizer, **keywords)
        splitter.split(["\U0010fffd"])  # fails if the unknown piece is not in the vocabulary
    except Exception as error:  # tokenizers raises a bare Exception
        raise folder.damaged("The tokenizer", error) from error
    return splitter


def piece_table(folder: Folder, name: str, splitter: TokenizerSplitter, values: np.ndarray) -> PieceTable:
    """A table with exactly one row for each piece. Models often have spare rows, and some lack their added tokens'."""
    table = folder.table(name, values[: splitter.size] if values.ndim else values)
    if len(table) < splitter.size:
        saved = splitter.to_dict()
        lacking = [token["id"] for token in saved["tokenizer"]["added_tokens"] if token["id"] >= len(table)]
        if len(table) + len(lacking) != splitter.size:
            raise InputError(
                f"The tokenizer of {folder.label} has {splitter.size:,} pieces, but its table has {len(table):,} rows. "
                "Save the model together with its own tokenizer."
            )
        splitter = TokenizerSplitter(**{**saved, "skip": saved["skip"] + lacking})
        table = Table(np.pad(table.values, ((0, len(lacking)), (0, 0))))
    return PieceTable(splitter, table)
