"""The report of `prism inspect`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..data.columns import flag
from ..data.splits import SPLITS, DataSource, load_splits
from ..facets.facet import Facet
from ..facets.knowing import has_only_shapes
from ..facets.loading import load_spec
from .coverage import Coverage, measure_coverage
from .data_summary import DataSummary, summarise_data
from .neighbours import nearest_words
from .sources import InspectedModel, is_data_file, name_splits

_NAMING_FIELDS = ("dataset_name", "task", *(f"{split}_file" for split in SPLITS))


@dataclass(frozen=True)
class FacetSummary:
    """`coverage` is there if data was given, and `neighbours` if a word was."""

    name: str
    dim: int
    words: int
    subword: bool
    origin: dict[str, Any]
    coverage: Coverage | None = None
    neighbours: dict[str, float] | None = None


@dataclass(frozen=True)
class ModelSummary:
    """Fields of the model's configuration, and for its meta-embeddings what a `FacetSummary` has.

    With a word, each of the `facets` of a model that is not collapsed has its `neighbours` too.
    """

    name: str
    architecture: str
    method: str
    projection: str
    embedding_dim: int
    collapsed: bool
    vocab_size: int
    problem_type: str | None
    labels: list[str]
    thresholds: list[float] | None
    facets: list[dict[str, Any]]
    coverage: Coverage | None = None
    neighbours: dict[str, float] | None = None


@dataclass(frozen=True)
class Inspection:
    data: DataSummary | None
    model: ModelSummary | None
    facets: list[FacetSummary]
    word: str | None


def inspect(
    sources: Sequence[str] = (), *, facets: Sequence[str | Facet] = (), word: str | None = None, **data: Any
) -> Inspection:
    """Describe data files, facets and a model, and how they fit together. `data` are the fields of a `DataSource`."""
    files = [source for source in sources if is_data_file(source)]
    others = {source: InspectedModel.find(source) for source in sources if source not in files}
    models = [model for model in others.values() if model is not None]
    specs = [*(source for source, model in others.items() if model is None), *facets]
    source = _data_source(files, DataSource(**data))
    if len(models) > 1:
        raise InputError("Give one model. To set another one's word vectors beside it, name that in --facets.")
    if source is None and not models and not specs:
        raise InputError("Nothing to inspect. Give a data file, a facet or a model.")
    if word is not None and not models and not specs:
        raise InputError("--word looks for neighbours in a model or a facet. Give one, as in --facets SPEC.")
    word = None if word is None else valid_unicode(word)

    summary, counts = None, None
    if source is not None:
        summary, counts = summarise_data(load_splits(source))
    model = _summarise_model(models[0], counts, word) if models else None
    facet_summaries = [_summarise_facet(load_spec(spec), counts, word) for spec in specs]
    return Inspection(summary, model, facet_summaries, word)


def _data_source(files: list[str], flags: DataSource) -> DataSource | None:
    given = [field.name for field in fields(flags) if getattr(flags, field.name) is not None]
    naming = [name for name in given if name in _NAMING_FIELDS]
    if files and naming:
        raise InputError(f"{files[0]} and {flag(naming[0])} each name the data. Give only one of them.")
    if files:
        return replace(flags, **{f"{split}_file": file for split, file in name_splits(files).items()})
    if given and not naming:
        raise InputError(
            f"{flag(given[0])} is for labelled data, and none was given. "
            "Name a data file with --train-file; a facet takes its options as SOURCE,key=value."
        )
    return flags if given else None


def _findings(facet: Facet, counts: Counter[str] | None, word: str | None) -> dict[str, Any]:
    return {
        "coverage": None if counts is None else measure_coverage(facet, counts),
        "neighbours": None if word is None or has_only_shapes(facet) else nearest_words(facet, word),
    }


def _summarise_facet(facet: Facet, counts: Counter[str] | None, word: str | None) -> FacetSummary:
    findings = _findings(facet, counts, word)
    return FacetSummary(facet.name, facet.dim, len(facet.words), bool(facet.piece_tables), facet.origin, **findings)


def _summarise_model(model: InspectedModel, counts: Counter[str] | None, word: str | None) -> ModelSummary:
    config = model.config
    try:
        summary = ModelSummary(
            name=model.source,
            architecture=model.architecture,
            problem_type=model.problem_type,
            thresholds=[float(threshold) for threshold in config.get("thresholds") or ()] or None,
            labels=[config["id2label"][key] for key in sorted(config.get("id2label") or (), key=int)],
            facets=[{"name": each["name"], "dim": int(each["dim"]), **each} for each in config["facets"]],
            **{key: config[key] for key in ("method", "projection", "embedding_dim", "collapsed", "vocab_size")},
        )
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The config.json of {model.source} is damaged ({error!r}). Save the model again.") from error
    if counts is None and word is None:
        return summary
    if word is not None:
        for entry, facet in zip(summary.facets, model.facets(), strict=False):
            entry["neighbours"] = _findings(facet, None, word)["neighbours"]
    if summary.method in ("dme", "cdme"):
        message = f"A {summary.method} model has no table of word vectors of its own, so only facets can be shown."
        warnings.warn(message, UserWarning, stacklevel=2)
        return summary
    return replace(summary, **_findings(model.meta_embeddings(), counts, word))
