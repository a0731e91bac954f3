"""`prism inspect`: what data files, facets and models hold, and how they fit together."""

import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import Any

from ..core.decoding import is_span_scheme
from ..core.errors import FORMAT_VERSION, InputError, check_format_version
from ..core.words import valid_unicode
from ..data.base import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION, read_content
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..data.splits import SPLITS, DataSource, Splits, example_keys, load_splits
from ..facets.binary_vectors import is_fasttext, is_word2vec
from ..facets.coverage import Coverage, measure_coverage, nearest_words
from ..facets.facet import Facet, has_only_shapes
from ..facets.loading import installed_pipeline, load_facet, load_spec
from ..facets.text_vectors import NUMBER
from ..files.loading import fetch_folder
from ..files.messages import flag
from ..files.saving import TASK_FILE
from ..files.streams import local_path
from ..tasks import tags_to_spans

# Telling whether a source is a data file, a model or a facet.


_DATA_NAME = re.compile(r".*\.(conllu?|iob2?|bio|[ct]sv|jsonl?|parquet|xlsx)", re.IGNORECASE)
_VECTOR_NAME = re.compile(r".*\.(vec|bin|ftz|npy|kv|model|safetensors)(\.(gz|bz2|xz))?", re.IGNORECASE)
_SPLIT_WORDS = {"train": "train", "validation": "dev|val|testa", "test": "test(?!a)"}
_SAMPLED_BYTES, _SAMPLED_LINES = 1 << 16, 50
_SAMPLED_VALUES = 8  # at each end of a row
_PROBLEM_TYPES = {"PrismForTokenClassification": TOKEN_CLASSIFICATION, "PrismForSequenceClassification": SINGLE_LABEL}


def is_data_file(source: str) -> bool:
    """Whether this is labelled data rather than vectors, going by a file's first bytes or a folder's names."""
    path = local_path(source)
    if os.path.isdir(path):  # noqa: PTH112 - brat's, save_to_disk()'s, or one with a folder for each class
        classes = {text.parent for text in path.glob("*/*.txt")}
        has_classes = len(classes) > 1 and not any(path.glob("*.json"))
        return has_classes or (path / "state.json").is_file() or any(path.glob("*.ann"))
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        return bool(_DATA_NAME.fullmatch(source)) and "=" not in source
    try:
        head = read_content(source, size=_SAMPLED_BYTES).data
    except InputError:
        return not source.lower().endswith(".zip") and not _VECTOR_NAME.fullmatch(source)
    if head.startswith((b"PAR1", b"PK")):
        return True
    if _VECTOR_NAME.fullmatch(source) or is_fasttext(head) or is_word2vec(head):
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
        from ..model.models import held_facets

        return held_facets(*self._loaded)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from ..inference.torch_engine import load_model

        return load_model(self.source)


# What labelled data holds: sizes, labels, repeats and overlap between its splits.


@dataclass(frozen=True, kw_only=True)
class SplitSummary:
    """One split.

    Args:
        columns: the source's column behind `text_column`, `text_pair_column` and `label_column`.
        longest: the tokens of the longest text.
        labels: how often each label or tag occurs, the commonest first.
        spans: the same for each type of span, if the tags mark spans.
        repeated: the examples whose input is that of an earlier one.
        conflicting: the inputs that occur with different labels.
    """

    format: str
    columns: dict[str, str]
    examples: int
    tokens: int
    longest: int
    labels: dict[str, int]
    spans: dict[str, int] | None = None
    repeated: int
    conflicting: int


@dataclass(frozen=True, kw_only=True)
class MultiLabelSplitSummary(SplitSummary):
    """`labels_per_example` counts the examples that have no label, one, and several."""

    labels_per_example: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RegressionSplitSummary(SplitSummary):
    """It has no `labels`, and `values` says how the numbers are spread."""

    values: dict[str, float]


@dataclass(frozen=True)
class Overlap:
    """So many `examples` of `split` have an input that is `also_in` another."""

    split: str
    also_in: str
    examples: int


@dataclass(frozen=True)
class DataSummary:
    name: str
    kind: str
    problem_type: str
    scheme: str | None
    splits: dict[str, SplitSummary]
    overlap: list[Overlap]


def _commonest_first(labels: Any) -> dict[str, int]:
    return dict(Counter(labels).most_common())


def _tagging_summary(answers: Sequence[list[str]], **shared: Any) -> SplitSummary:
    labels = _commonest_first(chain.from_iterable(answers))
    if not is_span_scheme(labels):
        return SplitSummary(labels=labels, **shared)
    spans = _commonest_first(label for tags in answers for label, _, _ in tags_to_spans(tags))
    return SplitSummary(labels=labels, spans=spans, **shared)


def _single_label_summary(answers: Sequence[str], **shared: Any) -> SplitSummary:
    return SplitSummary(labels=_commonest_first(answers), **shared)


def _multi_label_summary(answers: Sequence[list[str]], **shared: Any) -> SplitSummary:
    sizes = Counter(map(len, answers))
    per_example = {"none": sizes[0], "one": sizes[1], "several": len(answers) - sizes[0] - sizes[1]}
    labels = _commonest_first(chain.from_iterable(answers))
    return MultiLabelSplitSummary(labels=labels, labels_per_example=per_example, **shared)


def _regression_summary(answers: Sequence[float], **shared: Any) -> SplitSummary:
    statistics: dict[str, Any] = {"lowest": min, "median": median, "mean": fmean, "highest": max, "deviation": pstdev}
    values = {name: statistic(answers) for name, statistic in statistics.items()}
    return RegressionSplitSummary(labels={}, values=values, **shared)


_SUMMARIES: dict[str, Any] = {
    TOKEN_CLASSIFICATION: _tagging_summary,
    SINGLE_LABEL: _single_label_summary,
    MULTI_LABEL: _multi_label_summary,
    REGRESSION: _regression_summary,
}


def summarise_data(splits: Splits) -> tuple[DataSummary, Counter[str]]:
    """The summary, and how often each word occurs in all the splits."""
    present = splits.present()
    is_tagged = splits.problem_type == TOKEN_CLASSIFICATION
    inputs = {name: example_keys(dataset) for name, dataset in present.items()}
    finder = WordFinder(TOKEN_PATTERN)
    summaries = {}
    words: Counter[str] = Counter()
    for name, dataset in present.items():
        texts: Sequence[Sequence[str]] = inputs[name]
        if not is_tagged:
            texts = [finder.words(text) for key in inputs[name] for text in key]
        words.update(chain.from_iterable(texts))
        answers = dataset["tags" if is_tagged else "label"][:]
        answers_by_input = defaultdict(set)
        for key, answer in zip(inputs[name], answers, strict=True):
            answers_by_input[key].add(_comparable(answer, ordered=is_tagged))
        summaries[name] = _SUMMARIES[splits.problem_type](
            answers,
            format=splits.formats.get(name, ""),
            columns=splits.columns.get(name, {}),
            examples=len(dataset),
            tokens=sum(map(len, texts)),
            longest=max(map(len, texts), default=0),
            repeated=len(dataset) - len(answers_by_input),
            conflicting=sum(len(found) > 1 for found in answers_by_input.values()),
        )
    overlap = []
    for earlier, later in combinations(present, 2):
        known = set(inputs[earlier])
        overlap.append(Overlap(later, earlier, sum(key in known for key in inputs[later])))
    return DataSummary(splits.name, splits.kind, splits.problem_type, splits.scheme, summaries, overlap), words


def _comparable(answer: Any, *, ordered: bool) -> Hashable:
    if not isinstance(answer, list):
        return answer
    return tuple(answer) if ordered else frozenset(answer)


# The report of `prism inspect`.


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
