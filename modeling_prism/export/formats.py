"""`prism export`: shrinking a model, and writing it in one of the `FORMATS`."""

import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, models

from ..core.errors import PQ, InputError, check_choice
from ..core.words import UNK, word_splitter
from ..data.splits import DataSource, Splits
from ..evaluation.scoring import load_held_out, predict_dataset, score_splits
from ..facets.facet import Facet, save_arrays, words_among_pieces
from ..files.folders import folder_size, output_folder, staged_result
from ..files.loading import fetch_model
from ..files.messages import warn
from ..files.saving import RESULTS_FILE, VECTORS_FILE, write_settings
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
    data: DataSource | None = None,
) -> tuple[Measures, Measures]:
    """Write the model in the format `form`, and return its size and its scores on `data`, before and after."""
    check_choice("format", form, FORMATS)
    if dtype is not None:
        check_choice(f"dtype for {form}:", dtype, FORMATS[form])
    if max_vocab is not None and max_vocab < 1:
        raise InputError(f"--max-vocab must be 1 or more, not {max_vocab}.")
    if data is not None and form in _WORD_LISTS:
        warn(f"The {form} format cannot tag or classify, so the data is not scored.")
        data = None

    saved = fetch_model(source)
    also_writes = [VECTORS_FILE] if form == "word2vec" else []
    with output_folder(output_dir, overwrite=overwrite, inputs=[saved], also_writes=also_writes) as folder:
        model, tokenizer = load_model(source)
        splits = load_held_out(Predictor.from_model(model, tokenizer), data)[0] if data else None
        metrics_before = _score(model, tokenizer, splits)
        if form != "transformers" or (collapses(model.config) and not is_base(model)):
            model = model.collapse()  # one that cannot says why
        model, tokenizer = shrink(model, tokenizer, max_vocab=max_vocab, dtype=dtype)
        # A facet pads each table to its own width, which would turn codes into float32.
        width = model.get_input_embeddings().output_dim
        has_narrow_codes = any(table["dtype"] == PQ and table["dim"] < width for table in model.config.tables)
        if has_narrow_codes and form in ("onnx", "facet"):
            raise InputError(f"A concat model's {form} export cannot be in pq. Use --dtype int8.")
        metrics = _score(model, tokenizer, splits)

        record: dict[str, Any] = model.config.provenance or {}
        command = command_line("export", source, format=form, max_vocab=max_vocab, dtype=dtype, output_dir=folder)
        record["commands"] = [*record.get("commands", ()), command]
        if data and splits:
            files = {"validation": data.validation_file, "test": data.test_file}
            record["scored_files"] = {split: Path(file).name for split, file in files.items() if file is not None}
            record |= {"metrics": metrics, "scored_on": splits.name, "scored_before_shrinking": False}
        elif max_vocab is not None or dtype is not None:
            record["scored_before_shrinking"] = True
        model.config.provenance = record

        with staged_result(folder) as staging:
            _write(model, tokenizer, staging, form=form, name=folder.resolve().name, max_vocab=max_vocab, dtype=dtype)
            if metrics and form != "facet":
                write_settings(staging / RESULTS_FILE, metrics)
        return Measures(folder_size(saved), metrics_before), Measures(folder_size(folder), metrics)


def _score(model: Any, tokenizer: Any, splits: Splits | None) -> dict[str, float]:
    if splits is None:
        return {}
    predictor = Predictor.from_model(model, tokenizer)
    return score_splits(splits, predictor.task, partial(predict_dataset, predictor))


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


def _write_word2vec(facet: Facet, words: list[str], folder: Path) -> None:
    """Write vectors.txt, for gensim and `spacy init vectors`. Both take white space as the end of the word."""
    plain = [word for word in words if word.split() == [word]]
    if len(plain) < len(words):
        warn(f"{len(words) - len(plain):,} words hold white space, and are left out of vectors.txt.")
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
        table = Table(facet.embed(words[part]))
        vectors[1:][part] = table.astype(dtype).values
    save_arrays({"embeddings": vectors}, folder / "model.safetensors")
    vocabulary = {word: row for row, word in enumerate([UNK, *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=UNK))
    tokenizer.pre_tokenizer = word_splitter(token_pattern)
    module = {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    write_settings(folder / "modules.json", [module])
    config = {"model_type": "model2vec", "hidden_dim": facet.dim, "normalize": False, "embedding_dtype": dtype}
    write_settings(folder / "config.json", config)
