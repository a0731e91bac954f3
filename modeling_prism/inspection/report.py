"""`prism inspect`: what data files, facets and models hold, and how they fit together, as the objects of `--json`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, combinations
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import Any

from ..core.decoding import is_span_scheme
from ..core.errors import FORMAT_VERSION, InputError, check_format_version
from ..core.words import valid_unicode
from ..data.base import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..data.splits import DataSource, Splits, example_keys, load_splits
from ..evaluation.scoring import gold_labels
from ..facets.coverage import measure_coverage, nearest_words
from ..facets.facet import Facet, has_only_shapes
from ..facets.loading import installed_pipeline, load_facet, load_spec
from ..facets.vector_files import NUMBER, is_fasttext, is_word2vec
from ..files.loading import fetch_folder
from ..files.messages import flag, warn
from ..files.saving import MODEL_TYPE, TASK_FILE, read_object
from ..files.streams import local_path, open_input, reporting_damage
from ..tasks import tags_to_spans

Summary = dict[str, Any]

_DATA_NAME = re.compile(r"[^=]*\.(conllu?|iob2?|bio|[ct]sv|jsonl?|parquet|xlsx)", re.IGNORECASE)
_VECTOR_NAME = re.compile(r".*\.(vec|bin|ftz|npy|kv|model|safetensors)(\.(gz|bz2|xz))?", re.IGNORECASE)
_SPLIT_WORDS = {"train": "train", "validation": "dev|val|testa", "test": "test(?!a)"}
_SAMPLED_BYTES, _SAMPLED_LINES = 1 << 16, 50
_NAMING_FIELDS = ("dataset_name", "task", "train_file", "validation_file", "test_file")


def inspect(
    sources: Sequence[str] = (), *, facets: Sequence[str | Facet] = (), word: str | None = None, **data: Any
) -> Summary:
    """Describe data files, facets and a model, and how they fit together. `data` are the fields of a `DataSource`."""
    files, specs, models = [], [], {}
    for source in sources:
        if is_data_file(source):
            files.append(source)
        elif config := _model_config(source):
            models[source] = config
        else:
            specs.append(source)
    data_source = _data_source(files, data)
    if len(models) > 1:
        raise InputError("Give one model. To set another one's word vectors beside it, name that in --facets.")
    if not (models or specs or facets):
        if data_source is None:
            raise InputError("Nothing to inspect. Give a data file, a facet or a model.")
        if word is not None:
            raise InputError("--word looks for neighbours in a model or a facet. Give one, as in --facets SPEC.")

    word = word and valid_unicode(word)
    report: Summary = {"data": None, "model": None, "facets": [], "word": word}
    counts = None
    if data_source is not None:
        report["data"], counts = _summarise_data(load_splits(data_source))
    for source, config in models.items():
        report["model"] = _summarise_model(source, config, counts, word)
    for spec in (*specs, *facets):
        facet = load_spec(spec)
        summary = {
            "name": facet.name,
            "dim": facet.dim,
            "words": len(facet.words),
            "subword": bool(facet.piece_tables),
            "origin": facet.origin,
        }
        report["facets"].append(summary | _measure(facet, counts, word))
    return report


def is_data_file(source: str) -> bool:
    """Whether this is labelled data rather than vectors, going by a file's first bytes or a folder's names."""
    path = local_path(source)
    if os.path.isdir(path):  # noqa: PTH112 - brat's, save_to_disk()'s, or one with a folder for each class
        classes = {text.parent for text in path.glob("*/*.txt")}
        has_classes = len(classes) > 1 and not any(path.glob("*.json"))
        return has_classes or (path / "state.json").is_file() or any(path.glob("*.ann"))
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        return bool(_DATA_NAME.fullmatch(source))
    if _VECTOR_NAME.fullmatch(source):
        return False
    try:
        with open_input(source) as stream:
            if stream.is_binary_table():
                return True
            head = stream.read(_SAMPLED_BYTES)
    except InputError:
        return not source.lower().endswith(".zip")
    if is_fasttext(head) or is_word2vec(head):
        return False
    lines = head.replace(b"\0", b"").splitlines()[:_SAMPLED_LINES]  # without its zero bytes, UTF-16 reads as ASCII
    rows = [line.split()[1:] for line in lines if line.strip()]
    return not rows or sum(map(_is_vector, rows)) < len(rows) / 2


def _is_vector(values: list[bytes]) -> bool:
    """Whether only numbers follow a line's first word. Just two whole numbers may be a text's end and its class."""
    if len(values) < 2 or not all(map(NUMBER.fullmatch, values)):
        return False
    return len(values) > 2 or all(b"." in value for value in values)


def _model_config(source: str) -> Summary | None:
    """A prism's config.json. None if the source is anything else, which `load_spec` then reads or explains."""
    if not os.path.isdir(local_path(source)) and installed_pipeline(source) is not None:  # noqa: PTH112
        return None
    try:
        folder = fetch_folder(source, patterns=["config.json", TASK_FILE])
    except InputError:
        return None
    if (folder / TASK_FILE).is_file():
        raise InputError(f"{source} is an ONNX export. Inspect the model that it was made from.")
    config = read_object(folder / "config.json")
    if config.get("model_type") != MODEL_TYPE:
        return None
    check_format_version(source, config.get("format_version"), FORMAT_VERSION)
    return config


def _data_source(files: list[str], flags: dict[str, Any]) -> DataSource | None:
    given = [name for name, value in flags.items() if value is not None]
    naming = [name for name in given if name in _NAMING_FIELDS]
    if files and naming:
        raise InputError(f"{files[0]} and {flag(naming[0])} each name the data. Give only one of them.")
    if files or naming:
        named = {f"{split}_file": file for split, file in name_splits(files).items()}
        return DataSource(**flags | named)
    if given:
        raise InputError(
            f"{flag(given[0])} is for labelled data, and none was given. "
            "Name a data file with --train-file; a facet takes its options as SOURCE,key=value."
        )
    return None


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


def _summarise_data(splits: Splits) -> tuple[Summary, Counter[str]]:
    """The summary, and how often each word occurs in all the splits."""
    inputs = {name: example_keys(dataset) for name, dataset in splits.present().items()}
    finder = WordFinder(TOKEN_PATTERN)
    summaries = {}
    words: Counter[str] = Counter()
    for name, dataset in splits.present().items():
        texts: Sequence[Sequence[str]] = inputs[name]
        if not splits.per_word:
            texts = [finder.words(text) for key in inputs[name] for text in key]
        words.update(chain.from_iterable(texts))
        answers = gold_labels(dataset)
        answers_by_input = defaultdict(set)
        for key, answer in zip(inputs[name], answers, strict=True):
            answers_by_input[key].add(str(sorted(answer) if splits.problem_type == MULTI_LABEL else answer))
        summaries[name] = {
            "format": splits.formats.get(name, ""),
            "columns": splits.columns.get(name, {}),
            "examples": len(dataset),
            "tokens": sum(map(len, texts)),
            "longest": max(map(len, texts), default=0),
            "repeated": len(dataset) - len(answers_by_input),  # examples whose input is that of an earlier one
            "conflicting": sum(len(found) > 1 for found in answers_by_input.values()),  # inputs with different labels
            **_summarise_labels(answers, splits.problem_type),
        }
    overlap = []
    for earlier, later in combinations(inputs, 2):
        known = set(inputs[earlier])
        shared = sum(key in known for key in inputs[later])
        overlap.append({"split": later, "also_in": earlier, "examples": shared})
    about = {key: getattr(splits, key) for key in ("name", "kind", "problem_type", "scheme")}
    return {**about, "splits": summaries, "overlap": overlap}, words


def _summarise_labels(answers: list[Any], problem_type: str) -> Summary:
    """How often each label or tag and each type of span occurs, the commonest first, or how numbers are spread."""
    summary: Summary = {"labels": {}, "spans": None}
    if problem_type == REGRESSION:
        spread: Summary = {"lowest": min, "median": median, "mean": fmean, "highest": max, "deviation": pstdev}
        return summary | {"values": {name: statistic(answers) for name, statistic in spread.items()}}
    labels = Counter(answers if problem_type == SINGLE_LABEL else chain.from_iterable(answers))
    summary["labels"] = dict(labels.most_common())
    if problem_type == TOKEN_CLASSIFICATION and is_span_scheme(labels):
        spans = Counter(label for tags in answers for label, _, _ in tags_to_spans(tags))
        summary["spans"] = dict(spans.most_common())
    if problem_type == MULTI_LABEL:
        sizes = Counter(min(len(answer), 2) for answer in answers)
        summary["labels_per_example"] = {"none": sizes[0], "one": sizes[1], "several": sizes[2]}
    return summary


def _summarise_model(source: str, config: Summary, counts: Counter[str] | None, word: str | None) -> Summary:
    """Fields of the configuration, and what `_measure` finds of the meta-embeddings and of the facets held apart."""
    with reporting_damage(f"The config.json of {source}"):
        [architecture, *_] = config.get("architectures") or ["PrismModel"]
        problem_types = {
            "PrismForTokenClassification": TOKEN_CLASSIFICATION,
            "PrismForSequenceClassification": config.get("problem_type") or SINGLE_LABEL,
        }
        summary = {
            "name": source,
            "architecture": architecture,
            **{key: config[key] for key in ("method", "projection", "embedding_dim", "collapsed", "vocab_size")},
            "problem_type": problem_types.get(architecture),
            "labels": [config["id2label"][key] for key in sorted(config.get("id2label") or (), key=int)],
            "thresholds": list(map(float, config.get("thresholds") or ())) or None,
            "facets": [{"name": each["name"], "dim": each["dim"], **each} for each in config["facets"]],
            "coverage": None,
            "neighbours": None,
        }
    if counts is None and word is None:
        return summary
    if summary["collapsed"]:
        return summary | _measure(load_facet(source), counts, word)

    from ..inference.torch_engine import load_model
    from ..model.models import held_facets

    model, tokenizer = load_model(source)
    if word is not None:
        for entry, facet in zip(summary["facets"], held_facets(model, tokenizer), strict=True):
            entry["neighbours"] = _measure(facet, None, word)["neighbours"]
    if summary["method"] in ("dme", "cdme"):
        warn(f"A {summary['method']} model has no table of word vectors of its own, so only facets can be shown.")
        return summary
    return summary | _measure(model.to_facet(tokenizer), counts, word)


def _measure(facet: Facet, counts: Counter[str] | None, word: str | None) -> Summary:
    """The coverage if data was given, and the neighbours if a word was."""
    return {
        "coverage": None if counts is None else measure_coverage(facet, counts),
        "neighbours": None if word is None or has_only_shapes(facet) else nearest_words(facet, word),
    }
