"""Single tensors out of a model's safetensors files, and the tokenizer that indexes them."""

from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.splitters import TokenizerSplitter
from ...core.tables import PieceTable, Table, map_safetensors
from .folder import Folder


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
