"""Telling whether a source is a data file, a model or a facet."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_format_version
from ..core.tables import FORMAT_VERSION
from ..data.content import read_content
from ..data.examples import SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..facets.facet import Facet
from ..facets.loading import load_facet
from ..facets.readers import fasttext_model, word2vec_binary
from ..facets.readers.spacy_pipeline import installed_pipeline
from ..facets.readers.text import NUMBER
from ..files.hub import fetch_folder, local_path
from ..files.names import TASK_FILE

_DATA_NAME = re.compile(r".*\.(conllu?|iob2?|bio|[ct]sv|jsonl?|parquet|xlsx)", re.IGNORECASE)
_VECTOR_NAME = re.compile(r".*\.(vec|bin|ftz|npy|kv|model|safetensors)(\.(gz|bz2|xz))?", re.IGNORECASE)
_SPLIT_WORDS = {"train": "train", "validation": "dev|val|testa", "test": "test(?!a)"}
_SAMPLED_BYTES, _SAMPLED_LINES = 1 << 16, 50
_SAMPLED_VALUES = 8  # at each end of a row
_PROBLEM_TYPES = {"PrismForTokenClassification": TOKEN_CLASSIFICATION, "PrismForSequenceClassification": SINGLE_LABEL}


def is_data_file(source: str) -> bool:
    """Whether this is a file of labelled data rather than of vectors, going by its first bytes."""
    path = local_path(source)
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        return bool(_DATA_NAME.fullmatch(source)) and "=" not in source
    try:
        head = read_content(source, size=_SAMPLED_BYTES).data
    except InputError:
        return not source.lower().endswith(".zip") and not _VECTOR_NAME.fullmatch(source)
    if head.startswith((b"PAR1", b"PK")):
        return True
    if _VECTOR_NAME.fullmatch(source) or fasttext_model.recognises(head) or word2vec_binary.recognises(head):
        return False
    lines = head.replace(b"\0", b"").splitlines()[:_SAMPLED_LINES]  # without its zero bytes, UTF-16 reads as ASCII
    rows = [line.split() for line in lines if line.strip()]
    return not rows or sum(map(_is_vector_row, rows)) < len(rows) / 2


def _is_vector_row(fields: list[bytes]) -> bool:
    """A word and then only numbers. Just two whole numbers may be the end of a text and its class."""
    values = fields[1:]
    sampled = values[:_SAMPLED_VALUES] + values[-_SAMPLED_VALUES:]
    if len(values) < 2 or not all(map(NUMBER.fullmatch, sampled)):
        return False
    return len(values) > 2 or all(b"." in value for value in values)


def name_splits(files: Sequence[str]) -> dict[str, str]:
    """The split that each file is: by their names if all tell, and else in order."""
    if len(files) > len(_SPLIT_WORDS):
        raise InputError(f"{len(files)} data files were given. Give at most three: train, validation and test.")
    told = {
        split: file
        for split, words in _SPLIT_WORDS.items()
        for file in files
        if re.search(rf"(?<![a-z])({words})", Path(file).name.lower())
    }
    if sorted(told.values()) == sorted(files):
        return told
    return dict(zip(_SPLIT_WORDS, files, strict=False))


@dataclass(frozen=True)
class InspectedModel:
    """A model's folder or Hub id, and its config.json."""

    source: str
    config: dict[str, Any]

    @classmethod
    def find(cls, source: str) -> "InspectedModel | None":
        """None if the source is anything else, which `load_spec` then reads or explains."""
        if not os.path.isdir(local_path(source)) and installed_pipeline(source) is not None:  # noqa: PTH112
            return None
        try:
            folder = fetch_folder(source, patterns=["config.json", TASK_FILE])
        except InputError:
            return None
        if (folder / TASK_FILE).is_file():
            raise InputError(f"{source} is an ONNX export. Inspect the model that it was made from.")
        try:
            config = json.loads((folder / "config.json").read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(config, dict) or config.get("model_type") != "prism":
            return None
        check_format_version(source, config.get("format_version"), FORMAT_VERSION)
        return cls(source, config)

    @property
    def architecture(self) -> str:
        return str((self.config.get("architectures") or ["PrismModel"])[0])

    @property
    def problem_type(self) -> str | None:
        """None for a model without a head."""
        usual = _PROBLEM_TYPES.get(self.architecture)
        if usual == SINGLE_LABEL:
            return self.config.get("problem_type") or usual
        return usual

    def meta_embeddings(self) -> Facet:
        """The model's word vectors. Only a model that is not collapsed needs torch for this."""
        if self.config.get("collapsed"):
            return load_facet(self.source)
        model, tokenizer = self._loaded
        return model.to_facet(tokenizer)

    def facets(self) -> list[Facet]:
        """Those that the model holds apart, which a collapsed one does not."""
        if self.config.get("collapsed"):
            return []
        from ..export.meta_facet import held_facets

        return held_facets(*self._loaded)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from ..inference.torch_engine import load_model

        return load_model(self.source)
