"""Static models of model2vec and sentence-transformers. Vectors are not normalised, as they may be there."""

import posixpath
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..facet import Facet
from .folder import Folder
from .options import FacetOptions
from .tensors import make_splitter, piece_table, read_tensor, tensor_files


def _module_path(folder: Folder) -> str | None:
    for module in folder.json("modules.json", list) if folder.has("modules.json") else ():
        if isinstance(module, dict) and str(module.get("type")).endswith(".StaticEmbedding"):
            return posixpath.normpath(str(module.get("path", "")))
    return None


def recognises(folder: Folder) -> bool:
    if _module_path(folder) is not None:
        return True
    if folder.has("config.json"):
        config = folder.json("config.json")
        return config.get("model_type") == "model2vec" or ("model_type" not in config and "normalize" in config)
    return folder.has("model.safetensors") and not {"embeddings", "embedding.weight"}.isdisjoint(tensor_files(folder))


def read(folder: Folder, options: FacetOptions) -> Facet:
    module = _module_path(folder)
    prefix = "" if module in (None, ".") else f"{module}/"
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
    tokenizer = folder.json(f"{prefix}tokenizer.json")
    splitter = make_splitter(folder, tokenizer)
    if key == "embeddings":  # model2vec leaves the unknown piece out, where sentence-transformers averages it in
        splitter = make_splitter(folder, tokenizer, skip=_unknown_rows(tokenizer["model"]))
    return Facet(folder.name, piece_tables=[piece_table(folder, files[key], splitter, values)])


def _unknown_rows(model: dict[str, Any]) -> list[int]:
    row = model["vocab"].get(model.get("unk_token")) if isinstance(model["vocab"], dict) else model.get("unk_id")
    return [] if row is None else [row]
