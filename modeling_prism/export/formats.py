"""`prism export`. To add a format, write a function that fills a folder from an `_Export`, and list it in `FORMATS`."""

import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..core.coded_table import PQ
from ..core.errors import InputError, check_choice
from ..core.pretrained import PrismPreTrainedModel, collapses
from ..core.saving import staged_folder
from ..core.tables import TABLE_DTYPES
from ..core.tokenization_prism import PrismTokenizer
from ..facets.facet import Facet, words_among_pieces
from ..files.folders import folder_size, output_folder, own_files
from ..files.hub import fetch_model
from ..files.names import RESULTS_FILE, VECTORS_FILE
from ..inference.predictor import Predictor, predictor_for
from ..inference.torch_engine import TorchEngine, load_model
from ..publishing.cards import write_facet_card, write_model_card
from ..publishing.commands import command_line
from ..publishing.model_folder import save_model
from .onnx_folder import write_onnx
from .shrinking import shrink
from .static_tables import write_static_model, write_word2vec

# Gives a predictor's metrics, as all_results.json has them, and what a card says of the data.
Scorer = Callable[[Predictor], tuple[dict[str, float], dict[str, Any]]]


class _Export(NamedTuple):
    model: PrismPreTrainedModel
    tokenizer: PrismTokenizer
    name: str
    max_vocab: int | None
    dtype: str | None

    def facet(self) -> Facet:
        facet: Facet = self.model.to_facet(self.tokenizer)
        facet.name = self.name
        return facet

    def listed_words(self, facet: Facet) -> list[str]:
        """Pruning has cut a word table already, but not the whole words among a model's pieces."""
        in_table = [] if facet.word_table is None else facet.word_table.words
        return list(dict.fromkeys(in_table + words_among_pieces(facet)[: self.max_vocab]))

    def write_facet_card(self, facet: Facet, folder: Path, form: str) -> None:
        commands = (self.model.config.provenance or {}).get("commands", ())
        write_facet_card(folder, facet, name=self.name, size=folder_size(folder), commands=commands, form=form)


def _transformers(export: _Export, folder: Path) -> None:
    save_model(export.model, export.tokenizer, folder, name=export.name)


def _onnx(export: _Export, folder: Path) -> None:
    write_onnx(export.model, export.tokenizer, folder)
    write_model_card(folder, export.model.config.to_dict(), name=export.name, size=folder_size(folder), onnx=True)


def _facet(export: _Export, folder: Path) -> None:
    facet = export.facet()
    facet.save(folder)
    export.write_facet_card(facet, folder, "facet")


def _word2vec(export: _Export, folder: Path) -> None:
    facet = export.facet()
    write_word2vec(facet, export.listed_words(facet), folder)
    export.write_facet_card(facet, folder, "word2vec")


def _sentence_transformers(export: _Export, folder: Path) -> None:
    facet, pattern = export.facet(), export.tokenizer.token_pattern
    write_static_model(
        facet, export.listed_words(facet), folder, token_pattern=pattern, dtype=export.dtype or "float32"
    )
    export.write_facet_card(facet, folder, "sentence-transformers")


class _Format(NamedTuple):
    write: Callable[[_Export, Path], None]
    dtypes: tuple[str, ...] = (*TABLE_DTYPES, PQ)
    exact: bool = True  # whether it gives every word the vector that the model does, so that a score holds for it


FORMATS = {
    "transformers": _Format(_transformers),
    "onnx": _Format(_onnx),
    "facet": _Format(_facet),
    "word2vec": _Format(_word2vec, ("float32",), exact=False),
    "sentence-transformers": _Format(_sentence_transformers, ("float32", "float16"), exact=False),
}


class Measures(NamedTuple):
    size: int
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
    """Write the model in the format `form`, and return its size in bytes and its scores, before and after."""
    check_choice("format", form, FORMATS)
    write, dtypes, exact = FORMATS[form]
    if dtype is not None:
        check_choice(f"dtype for {form}:", dtype, dtypes)
    if max_vocab is not None and max_vocab < 1:
        raise InputError(f"--max-vocab must be 1 or more, not {max_vocab}.")
    if scorer is not None and not exact:
        warnings.warn(f"The {form} format cannot tag or classify, so the data is not scored.", stacklevel=2)
        scorer = None
    saved = fetch_model(source)
    also_writes = [VECTORS_FILE] if write is _word2vec else []
    with output_folder(output_dir, overwrite=overwrite, inputs=[saved], also_writes=also_writes) as folder:
        model, tokenizer = load_model(source)
        metrics_before, _ = _scored(model, tokenizer, scorer)
        if collapses(model.config) or form != "transformers":
            model = model.collapse()  # one that cannot says why
        model, tokenizer = shrink(model, tokenizer, max_vocab=max_vocab, dtype=dtype)
        if write in (_onnx, _facet) and _has_narrow_codes(model):
            raise InputError(f"A concat model's {form} export cannot be in pq. Use --dtype int8.")
        metrics, about_data = _scored(model, tokenizer, scorer)

        record: dict[str, Any] = model.config.provenance or {}
        command = command_line("export", source, format=form, max_vocab=max_vocab, dtype=dtype, output_dir=folder)
        record["commands"] = [*record.get("commands", ()), command]
        if metrics:
            record.pop("baseline", None)  # it was scored on the earlier data
            record |= {"metrics": metrics, **about_data, "scored_before_shrinking": False}
        elif max_vocab is not None or dtype is not None:
            record["scored_before_shrinking"] = True
        model.config.provenance = record

        with staged_folder(folder, stale=own_files(folder)) as staging:
            write(_Export(model, tokenizer, folder.resolve().name, max_vocab, dtype), staging)
            if metrics and form != "facet":
                (staging / RESULTS_FILE).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
        return Measures(folder_size(saved), metrics_before), Measures(folder_size(folder), metrics)


def _has_narrow_codes(model: PrismPreTrainedModel) -> bool:
    """A facet pads each table to its own width, which would turn codes into float32."""
    width = model.get_input_embeddings().output_dim
    return any(spec["dtype"] == PQ and spec["dim"] < width for spec in model.config.tables)


def _scored(
    model: PrismPreTrainedModel, tokenizer: PrismTokenizer, scorer: Scorer | None
) -> tuple[dict[str, float], dict[str, Any]]:
    if scorer is None:
        return {}, {}
    return scorer(predictor_for(TorchEngine(model, tokenizer)))
