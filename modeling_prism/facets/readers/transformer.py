"""The input table of a transformer, read without building the model."""

import json
from typing import Any

from ...core.errors import InputError
from ..facet import Facet
from .folder import Folder
from .options import FacetOptions
from .tensors import make_splitter, piece_table, read_tensor, tensor_files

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


def recognises(folder: Folder) -> bool:
    return folder.has("config.json") and not {"model_type", "vocab_size"}.isdisjoint(folder.json("config.json"))


def read(folder: Folder, options: FacetOptions) -> Facet:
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
