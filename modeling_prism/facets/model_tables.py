"""The tables of word pieces in transformers and static models, read without building the model."""

import json
import posixpath
from collections.abc import Callable
from itertools import dropwhile
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.words import TokenizerSplitter
from ..files.messages import warn
from ..files.tables import PieceTable, Table, lengths, map_safetensors
from .coverage import unknown_piece
from .facet import Facet
from .folder import Folder
from .rows import FacetOptions

# What architectures call their input table, the surest name first.
_TABLE_NAMES = (
    *("word_embeddings", "shared", "embed_tokens", "wte", "tok_embeddings", "embed_in", "word_embedding"),
    *("token_embedding", "tokens_embed", "embeddings", "embedding"),
)
_OLD_TOKENIZER_FILES = ("vocab.*", "merges.txt", "*.model", "*.spm", "bpe.codes")
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "Sigmoid": lambda values: 0.5 + 0.5 * np.tanh(values / 2),
}


def is_transformer(folder: Folder) -> bool:
    return "model_type" in folder.config or "vocab_size" in folder.config


def read_transformer(folder: Folder, options: FacetOptions) -> Facet:
    """Read a transformer's input table. A word is split as it would be in mid-sentence."""
    files = _tensor_files(folder)
    key = _table_key(folder, list(files))
    values = _read_tensor(folder, files[key], key)
    if values.dtype.kind != "f":
        raise InputError(f"{folder.label} stores {key} as {values.dtype}. Use the model that is not quantised.")
    tokenizer = _read_tokenizer(folder)
    alone, spaced, twice, capital = _make_splitter(folder, tokenizer).split(["the", " the", "the the", "The"])
    marks_word_starts = twice != alone + alone and twice == alone + spaced
    settings = {"prefix": " " if marks_word_starts else "", "title_caps": capital != alone}
    return _piece_facet(folder, files[key], values, tokenizer, **settings)


def _table_key(folder: Folder, keys: list[str]) -> str:
    tied = folder.config.get("tie_word_embeddings")  # then only the output copy may have been saved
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
    folder.fetch("*token*.json", *_OLD_TOKENIZER_FILES)
    if not any(any(folder.path.glob(pattern)) for pattern in _OLD_TOKENIZER_FILES):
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


def _static_modules(folder: Folder) -> list[tuple[str, str]]:
    """The kinds and the paths of a sentence-transformers model's static table and the modules after it, if any."""
    modules = []
    with folder.reading("modules.json"):
        for module in folder.json("modules.json", list) if folder.has("modules.json") else ():
            modules.append((module["type"].rpartition(".")[2], module.get("path", "")))
    return list(dropwhile(lambda module: module[0] != "StaticEmbedding", modules))


def is_static_model(folder: Folder) -> bool:
    """Whether this is a static model of model2vec or of sentence-transformers."""
    if _static_modules(folder):
        return True
    config = folder.config
    if config:
        return config.get("model_type") == "model2vec" or ("model_type" not in config and "normalize" in config)
    return folder.has("model.safetensors") and not {"embeddings", "embedding.weight"}.isdisjoint(_tensor_files(folder))


def read_static_model(folder: Folder, options: FacetOptions) -> Facet:
    """Read a static model's table, with its later layers folded in, but for a last normalisation."""
    (_, path), *layers = _static_modules(folder) or [("", "")]
    with folder.reading("A table"):
        tensors = _read_tensors(folder, path)
        key = "embeddings" if "embeddings" in tensors else "embedding.weight"
        if key not in tensors:
            raise InputError(f"{folder.label} has no dense table named embeddings. Sparse models cannot be facets.")
        values = tensors[key]
        if "mapping" in tensors:
            values = values[tensors["mapping"]]
        if "weights" in tensors:
            values = np.multiply(values, tensors["weights"][:, None], dtype=np.float32)
        values = _apply_layers(folder, layers, values)
    with folder.reading("The tokenizer"):
        tokenizer = folder.json(posixpath.join(path, "tokenizer.json"))
        unknown = unknown_piece(tokenizer["model"])
    # model2vec leaves the unknown piece out, where sentence-transformers averages it in.
    skip = [unknown] if key == "embeddings" and unknown is not None else []
    return _piece_facet(folder, "model.safetensors", values, tokenizer, skip=skip)


def _apply_layers(folder: Folder, layers: list[tuple[str, str]], values: np.ndarray) -> np.ndarray:
    """Each row as these modules of sentence-transformers would leave it, but for a last normalisation.

    A linear layer gives the same before the mean of a word's pieces as after it. Any other does so only for a word of
    one piece, and gets a warning.
    """
    layers = [(kind, path) for kind, path in layers if kind != "Dropout"]
    while layers and layers[-1][0] == "Normalize":
        layers.pop()
    for kind, path in layers:
        values = values.astype(np.float32, copy=False)
        config = folder.json(f"{path}/config.json") if kind == "Dense" else {}
        activation = config.get("activation_function", "Tanh").rpartition(".")[2] if kind == "Dense" else kind
        if kind == "Normalize":
            values = values / lengths(values)
        elif kind == "Dense" and activation in _ACTIVATIONS:
            weights = _read_tensors(folder, path)
            output = _ACTIVATIONS[activation](values @ weights["linear.weight"].T + weights.get("linear.bias", 0))
            if "residual.weight" in weights:
                output += values @ weights["residual.weight"].T
            elif config.get("use_residual"):
                output += values
            values = output
        else:
            raise InputError(
                f"{folder.label} has a {activation} layer after its table, which a facet can't hold. "
                "Encode your words with sentence-transformers, and give them to Facet.from_vectors."
            )
        if activation != "Identity":
            warn(
                f"{folder.label} applies {activation} to the mean of a word's pieces, and a facet applies it to each "
                "piece. A word of several pieces gets a vector that is near the model's own, not the same."
            )
    return values


def _tensor_files(folder: Folder, path: str = "") -> dict[str, str]:
    """The file that holds each tensor of the model at `path` in the folder. No shard is downloaded."""
    single = posixpath.normpath(posixpath.join(path, "model.safetensors"))
    if folder.find(single):
        return dict.fromkeys(_map_tensors(folder, single), single)
    index = f"{single}.index.json"
    if folder.find(index):
        with folder.reading(index):
            shards = folder.json(index)["weight_map"]
            return {key: posixpath.join(path, shard) for key, shard in shards.items()}
    raise InputError(
        f"{folder.label} has no {single}. Weights in pytorch_model.bin are a pickle, which can run code and is never "
        "loaded. If you trust the model, load it with transformers and give the folder that save_pretrained writes; "
        "or pass revision= for a branch that has safetensors."
    )


def _read_tensors(folder: Folder, path: str) -> dict[str, np.ndarray]:
    return {key: _read_tensor(folder, file, key) for key, file in _tensor_files(folder, path).items()}


def _read_tensor(folder: Folder, name: str, key: str) -> np.ndarray:
    """A tensor as a memory map. bfloat16, which NumPy lacks, is widened to float32."""
    with folder.reading(name):
        values = _map_tensors(folder, name)[key]
    if values.dtype == np.uint16:  # the bits of a bfloat16 are the upper half of a float32's
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    if values.dtype == np.uint8:
        raise InputError(f"{name} in {folder.label} stores {key} in 8 bits. Use the model that is not quantised.")
    return values


def _map_tensors(folder: Folder, name: str) -> dict[str, np.ndarray]:
    path = folder.file(name)
    with folder.reading(name), path.open("rb") as stream:
        if stream.read(8) == b"version ":
            raise InputError(f"{name} in {folder.label} is a Git LFS pointer, not the weights. Run: git lfs pull")
        return map_safetensors(path)


def _make_splitter(folder: Folder, tokenizer: dict[str, Any], **settings: Any) -> TokenizerSplitter:
    with folder.reading("The tokenizer"):
        if tokenizer["model"].get("dropout"):
            tokenizer["model"]["dropout"] = None  # a word must always give the same pieces
        splitter = TokenizerSplitter(tokenizer=tokenizer, **settings)
        splitter.split(["\U0010fffd"])  # fails if the unknown piece is not in the vocabulary
    return splitter


def _piece_facet(folder: Folder, name: str, values: np.ndarray, tokenizer: dict[str, Any], **settings: Any) -> Facet:
    """A facet with exactly one row for each piece. Models often have spare rows, and some lack their added tokens'."""
    splitter = _make_splitter(folder, tokenizer, **settings)
    table = folder.table(name, values[: splitter.size] if values.ndim else values)
    if len(table) < splitter.size:
        added = [token["id"] for token in tokenizer.get("added_tokens", ())]
        lacking = [row for row in added if row >= len(table)]
        if len(table) + len(lacking) != splitter.size:
            raise InputError(
                f"The tokenizer of {folder.label} has {splitter.size:,} pieces, but its table has {len(table):,} rows. "
                "Save the model together with its own tokenizer."
            )
        splitter.skip |= set(lacking)
        table = Table(np.pad(table.values, ((0, len(lacking)), (0, 0))))
    return Facet(folder.name, piece_tables=[PieceTable(splitter, table)])
