"""`prism export`: shrinking a model, and writing it in one of the `FORMATS`."""

import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, models

from ..core.errors import PQ, InputError, check_choice
from ..core.words import UNK, word_splitter
from ..facets.facet import Facet, save_arrays, words_among_pieces
from ..files.folders import folder_size, output_folder, staged_result
from ..files.loading import fetch_model
from ..files.saving import RESULTS_FILE, VECTORS_FILE
from ..files.tables import TABLE_DTYPES, Table, chunks
from ..inference.predictor import Predictor
from ..inference.torch_engine import load_model
from ..model.building import is_base
from ..model.collapse import collapses
from .cards import command_line, save_model, write_facet_card, write_model_card
from .onnx_export import write_onnx
from .shrinking import shrink

# Each format, and the types that its tables may have.
FORMATS = {
    **dict.fromkeys(("transformers", "onnx", "facet"), (*TABLE_DTYPES, PQ)),
    "word2vec": ("float32",),
    "sentence-transformers": ("float32", "float16"),
}
_WORD_LISTS = ("word2vec", "sentence-transformers")  # they approximate unlisted words, so no score holds for them

# Gives a predictor's metrics, as all_results.json has them, and what a card says of the data.
Scorer = Callable[[Predictor], tuple[dict[str, float], dict[str, Any]]]


class Measures(NamedTuple):
    size: int  # in bytes
    metrics: dict[str, float]


def export_model(
    source: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    *,
    form: str,
    max_vocab: int | None = None,
    dtype: str | None = None,
    overwrite: bool = False,
    scorer: Scorer | None = None,
) -> tuple[Measures, Measures]:
    """Write the model in the format `form`, and return its size and its scores, before and after."""
    check_choice("format", form, FORMATS)
    if dtype is not None:
        check_choice(f"dtype for {form}:", dtype, FORMATS[form])
    if max_vocab is not None and max_vocab < 1:
        raise InputError(f"--max-vocab must be 1 or more, not {max_vocab}.")
    if scorer is not None and form in _WORD_LISTS:
        warnings.warn(f"The {form} format cannot tag or classify, so the data is not scored.", stacklevel=2)
        scorer = None

    def score(model: Any, tokenizer: Any) -> tuple[dict[str, float], dict[str, Any]]:
        return scorer(Predictor.from_model(model, tokenizer)) if scorer else ({}, {})

    saved = fetch_model(source)
    also_writes = [VECTORS_FILE] if form == "word2vec" else []
    with output_folder(output_dir, overwrite=overwrite, inputs=[saved], also_writes=also_writes) as folder:
        model, tokenizer = load_model(source)
        metrics_before, _ = score(model, tokenizer)
        if form != "transformers" or (collapses(model.config) and not is_base(model)):
            model = model.collapse()  # one that cannot says why
        model, tokenizer = shrink(model, tokenizer, max_vocab=max_vocab, dtype=dtype)
        # A facet pads each table to its own width, which would turn codes into float32.
        width = model.get_input_embeddings().output_dim
        if form in ("onnx", "facet") and any(t["dtype"] == PQ and t["dim"] < width for t in model.config.tables):
            raise InputError(f"A concat model's {form} export cannot be in pq. Use --dtype int8.")
        metrics, about_data = score(model, tokenizer)

        record: dict[str, Any] = model.config.provenance or {}
        command = command_line("export", source, format=form, max_vocab=max_vocab, dtype=dtype, output_dir=folder)
        record["commands"] = [*record.get("commands", ()), command]
        if metrics:
            record |= {"metrics": metrics, **about_data, "scored_before_shrinking": False}
        elif max_vocab is not None or dtype is not None:
            record["scored_before_shrinking"] = True
        model.config.provenance = record

        with staged_result(folder) as staging:
            _write(model, tokenizer, staging, form=form, name=folder.resolve().name, max_vocab=max_vocab, dtype=dtype)
            if metrics and form != "facet":
                _write_json(staging / RESULTS_FILE, metrics)
        return Measures(folder_size(saved), metrics_before), Measures(folder_size(folder), metrics)


def _write(
    model: Any, tokenizer: Any, folder: Path, *, form: str, name: str, max_vocab: int | None, dtype: str | None
) -> None:
    """Fill an empty folder with the export and its card."""
    if form == "transformers":
        save_model(model, tokenizer, folder, name=name)
        return
    if form == "onnx":
        write_onnx(model, tokenizer, folder)
        write_model_card(folder, model.config.to_dict(), name=name, size=folder_size(folder), onnx=True)
        return

    facet = model.to_facet(tokenizer)
    facet.name = name
    if form == "facet":
        facet.save(folder)
    else:
        # Pruning has cut the word table already, but not the whole words among the pieces.
        words = list(dict.fromkeys(facet.word_table.words + words_among_pieces(facet)[:max_vocab]))
        if form == "word2vec":
            _write_word2vec(facet, words, folder)
        else:
            _write_static_model(facet, words, folder, token_pattern=tokenizer.token_pattern, dtype=dtype or "float32")
    commands = model.config.provenance["commands"]
    write_facet_card(folder, facet, name=name, size=folder_size(folder), commands=commands, form=form)


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _write_word2vec(facet: Facet, words: list[str], folder: Path) -> None:
    """Write vectors.txt, for gensim and `spacy init vectors`. Both take white space as the end of the word."""
    plain = [word for word in words if word.split() == [word]]
    if len(plain) < len(words):
        warnings.warn(
            f"{len(words) - len(plain):,} words hold white space, and are left out of vectors.txt.", stacklevel=2
        )
    numbers = " %.7g" * facet.dim
    with (folder / VECTORS_FILE).open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(plain)} {facet.dim}\n")
        for part in chunks(len(plain), 4096):
            rows = zip(plain[part], facet.embed(plain[part]).tolist(), strict=True)
            file.writelines(f"{word}{numbers % tuple(row)}\n" for word, row in rows)


def _write_static_model(facet: Facet, words: list[str], folder: Path, *, token_pattern: str, dtype: str) -> None:
    """Write one folder for both sentence-transformers and model2vec.

    The first averages unknown words in and the second drops them. With zeros for them, both give one direction.
    """
    words = [word for word in words if word != UNK]
    vectors = np.zeros((len(words) + 1, facet.dim), dtype=dtype)
    for part in chunks(len(words)):
        vectors[1:][part] = Table(facet.embed(words[part])).astype(dtype).values
    save_arrays({"embeddings": vectors}, folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate([UNK, *words])}, unk_token=UNK))
    tokenizer.pre_tokenizer = word_splitter(token_pattern)
    module = {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    _write_json(folder / "modules.json", [module])
    config = {"model_type": "model2vec", "hidden_dim": facet.dim, "normalize": False, "embedding_dtype": dtype}
    _write_json(folder / "config.json", config)
