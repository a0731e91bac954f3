"""Static models of model2vec and sentence-transformers. Vectors are not normalised, as they may be there."""

import posixpath
from itertools import dropwhile
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..facet import Facet
from ..knowing import unknown_piece
from .dense_layers import apply_layers
from .folder import Folder
from .options import FacetOptions
from .tensors import make_splitter, piece_table, read_tensor, tensor_files


def _modules(folder: Folder) -> list[dict[str, Any]]:
    """A sentence-transformers model's static table and the modules after it, or nothing if it has no such table."""
    listed = folder.json("modules.json", list) if folder.has("modules.json") else []
    modules = [module for module in listed if isinstance(module, dict)]
    return list(dropwhile(lambda module: not str(module.get("type")).endswith(".StaticEmbedding"), modules))


def recognises(folder: Folder) -> bool:
    if _modules(folder):
        return True
    if folder.has("config.json"):
        config = folder.json("config.json")
        return config.get("model_type") == "model2vec" or ("model_type" not in config and "normalize" in config)
    return folder.has("model.safetensors") and not {"embeddings", "embedding.weight"}.isdisjoint(tensor_files(folder))


def read(folder: Folder, options: FacetOptions) -> Facet:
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
