"""Single tensors out of a model's safetensors files, and the tokenizer that indexes them."""

import json
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.splitters import TokenizerSplitter
from ...core.tables import PieceTable, Table
from .folder import Folder

_DTYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "I64": "<i8",
    "I32": "<i4",
    "I16": "<i2",
    "I8": "i1",
}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit


def tensor_files(folder: Folder, prefix: str = "") -> dict[str, str]:
    """The file that holds each of a model's tensors. No shard is downloaded."""
    single, index = f"{prefix}model.safetensors", f"{prefix}model.safetensors.index.json"
    if folder.find(single):
        return dict.fromkeys(_read_header(folder, single)[0], single)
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
    header, start = _read_header(folder, name)
    try:
        dtype, shape, (begin, end) = (header[key][field] for field in ("dtype", "shape", "data_offsets"))
        if dtype in _DTYPES:
            data = np.memmap(folder.file(name), dtype=np.uint8, mode="c", offset=start + begin, shape=end - begin)
            values = data.view(np.ndarray).view(_DTYPES[dtype]).reshape(shape)
            return np.left_shift(values, 16, dtype=np.uint32).view(np.float32) if dtype == "BF16" else values
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise folder.damaged(name, repr(error)) from error
    raise InputError(f"{name} in {folder.label} stores {key} as {dtype}. Use the model that is not quantised.")


def _read_header(folder: Folder, name: str) -> tuple[dict[str, Any], int]:
    with folder.file(name).open("rb") as stream:
        start = stream.read(8)
        if start == b"version ":
            raise InputError(f"{name} in {folder.label} is a Git LFS pointer, not the weights. Run: git lfs pull")
        if (length := int.from_bytes(start, "little")) > _MAX_HEADER_BYTES:
            raise folder.damaged(name, "it has no safetensors header")
        try:
            return dict(json.loads(stream.read(length))), 8 + length
        except (ValueError, TypeError, RecursionError) as error:
            raise folder.damaged(name, error) from error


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
