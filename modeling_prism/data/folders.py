"""Folders of data (brat's, one for each class, and those of `save_to_disk`), and data sets on the Hub."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..files.loading import hub_failure
from ..files.messages import listing, quote, warn
from ..files.streams import is_documentation, is_hidden, local_path, read_lines, read_text
from .base import Columns, Examples, NoLabelsError, Origin, ReadOptions, Records
from .binary import arrow_records, explaining_failure
from .records import examples_from
from .spans import Span, tag_spans

if TYPE_CHECKING:
    from datasets import DatasetBuilder

PARQUET_COPY = "refs/convert/parquet"
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val", "validation_matched"),
    "test": ("test", "test_matched"),
}
_SPLIT_FOLDER = re.compile(r"(?i)(.*[-_. ])?(train|training|test|testing|dev|val|valid|validation)([-_ ]?(set|data))?")
_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".conll", ".conllu")  # such a file is not one text
_NO_EXAMPLE = re.compile(r"(?i)[^/]*|unsup/.*|.*/(readme|licen[cs]e)(\.\w+)?")  # IMDb's `unsup` has no labels
BRAT_SPAN = re.compile(r"T\d+\t([^\t]+?) (\d+ \d+(?:;\d+ \d+)*)\t(.*)")


def read_folder(source: str, options: ReadOptions) -> Examples:
    folder = local_path(source)
    paths = (Path(parent, name).relative_to(folder) for parent, _, files in os.walk(folder) for name in files)
    files = [name for name in map(Path.as_posix, sorted(paths)) if not is_hidden(name)]
    texts = [name for name in files if not _NO_EXAMPLE.fullmatch(name)]
    labels = [name.partition("/")[0] for name in texts]
    classes = sorted(set(labels))
    if "dataset_dict.json" in files:
        raise InputError(
            f"{source} holds the splits {listing(classes)}. Give one's folder, or give it as --dataset-name."
        )
    if "state.json" in files:
        return _dataset_examples(_load_saved(source), source, options, "save_to_disk")
    if any(name.endswith(".ann") for name in files):
        return _read_brat(source, files, options)

    splits = len(list(filter(_SPLIT_FOLDER.fullmatch, classes)))
    are_splits = splits >= max(2, len(classes) / 2)
    if len(classes) < 2 or are_splits or all(name.lower().endswith(_DATA_SUFFIXES) for name in texts):
        raise InputError(
            f"{source} is a folder, with {listing(classes or files) or 'nothing'} in it. "
            "Give a file, or the folder of one split: brat's, save_to_disk()'s, or one with a folder for each class."
        )
    columns: Columns = {
        "text": [read_text(folder / name, options.encoding) for name in texts],
        "label": [[label] for label in labels],  # in a list, a name is never cut into several labels
    }
    examples = examples_from(Records(columns, Origin(source, texts, "file"), options))
    return replace(examples, format="a folder for each class")


def _read_brat(source: str, files: list[str], options: ReadOptions) -> Examples:
    """Each .txt has an .ann beside it."""
    folder = local_path(source)
    stems = [name.removesuffix(".ann") for name in files if name.endswith(".ann")]
    names = [f"{stem}.txt" for stem in stems]
    others = {name for name in files if name.endswith(".txt") and not is_documentation(Path(name).name)}
    others.difference_update(names)
    Origin(source, sorted(others), "file").warn(range(len(others)), "skipped {} without an .ann file.", "text")

    texts = [read_text(folder / name, options.encoding) for name in names]
    all_spans = [_brat_spans(folder / f"{stem}.ann", options.encoding) for stem in stems]
    examples = tag_spans(texts, all_spans, Origin(source, names, "file"), options.token_pattern)
    return replace(examples, format="brat")


def _brat_spans(path: Path, encoding: str | None) -> list[Span]:
    """The T lines of an .ann file. Each part of a broken span counts as one."""
    spans = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if match := BRAT_SPAN.fullmatch(line):
            label, offsets, text = match.groups()
            for start, end in map(str.split, offsets.split(";")):
                spans.append(Span(label, (int(start), int(end)), None if ";" in offsets else text))
        elif re.match(r"T\d", line):
            raise InputError(f"{path}, line {number}: {quote(line)} is not an id, a type, offsets and a text. Fix it.")
    return spans


def _load_saved(source: str) -> Any:
    """What `save_to_disk` wrote: a Dataset or a DatasetDict."""
    import datasets

    with explaining_failure(source, "damaged ({}). Save it again with save_to_disk()."):
        return datasets.load_from_disk(str(local_path(source)))


def _dataset_examples(dataset: Any, source: str, options: ReadOptions, format: str) -> Examples:
    records = arrow_records(dataset.with_format("arrow")[:], source, dataset.features.to_dict(), options)
    return replace(examples_from(records), format=format)


def read_hub(
    name: str, options: ReadOptions, *, config: str | None = None, revision: str | None = None, only: str | None = None
) -> dict[str, Examples]:
    """The labelled splits of a data set, or `only` one of them."""
    loaded = _download(name, config, revision)
    wanted: dict[str, str] = {}
    for split in [only] if only else _SPLIT_NAMES:
        for usual in filter(loaded.__contains__, _SPLIT_NAMES[split]):
            wanted.setdefault(split, usual)
    others = [str(split) for split in loaded if split not in wanted.values()]
    if not wanted:
        raise InputError(
            f"{name} has no {only or 'train, validation or test'} split, only {listing(others)}. "
            "Save those that you want with to_parquet(), and give the files."
        )
    if others and not only:
        warn(f"{name}: of its splits, {listing(others)} won't be used.")

    parts: dict[str, Examples] = {}
    for split, usual in wanted.items():
        try:
            examples = parts[split] = _dataset_examples(loaded[usual], f"{name} ({usual})", options, "Hub")
        except NoLabelsError:
            if not parts:
                raise
            warn(f"{name}: the {usual} split has no labels, so it was left out.")
        else:
            if not examples.label_per_column and examples.texts is None:
                options = replace(options, **examples.chosen)  # type: ignore[arg-type]
    return parts


def _download(name: str, config: str | None, revision: str | None) -> Any:
    """The splits by their names."""
    if (local_path(name) / "dataset_dict.json").is_file():
        return _load_saved(name)
    if (local_path(name) / "state.json").is_file():
        return {"train": _load_saved(name)}
    try:
        if revision == PARQUET_COPY:
            builder = _parquet_copy_builder(name, config)
        else:
            builder = _find_builder(name, name=config, revision=revision)
        builder.download_and_prepare()
        return builder.as_dataset()
    except InputError:
        raise
    except Exception as error:  # `datasets` passes on the errors of its HTTP clients and file readers
        cause, remedy = hub_failure(error)
        if "script" in str(error):
            remedy = f"Try --dataset-revision {PARQUET_COPY}, the Hub's own copy in Parquet."
        elif remedy is None:
            cause = str(error).strip()  # whose later lines may list the configurations
            remedy = "Check its id, --dataset-config-name and your connection, or give local files."
        raise InputError(f"Can't load the data set {name} ({cause}). {remedy}") from error


def _find_builder(path: str, **keywords: Any) -> "DatasetBuilder":
    """CSV is read with `na_filter=False`, or "NA" and "null" would be missing values.

    Offline, `datasets` can't say that a data set is CSV, and finds it in its cache only by that same keyword.
    """
    from datasets import load_dataset_builder

    try:
        builder = load_dataset_builder(path, **keywords)
    except ValueError as error:
        if "cache" not in str(error):
            raise
        return load_dataset_builder(path, **keywords, na_filter=False)
    if builder.name in ("csv", "cache"):
        with suppress(ValueError):  # what is cached is not CSV
            return load_dataset_builder(path, **keywords, na_filter=False)
    return builder


def _parquet_copy_builder(name: str, config: str | None) -> "DatasetBuilder":
    """The Hub's copy has its files in CONFIGURATION/SPLIT/, and `datasets` would join all those of one split."""
    from datasets import load_dataset_builder

    whole = load_dataset_builder(name, revision=PARQUET_COPY)
    files = chain.from_iterable((whole.config.data_files or {}).values())
    configs = sorted({PurePosixPath(file).parent.parent.name for file in files})  # none, if it is offline
    if len(configs) <= 1 and config in (None, "default", *configs):
        return whole
    if configs and config not in configs:
        problem = "has several configurations" if config is None else f"has no configuration {quote(config)}"
        raise InputError(f"{name} {problem}. Set --dataset-config-name to one of: {listing(configs, 30)}.")
    return load_dataset_builder(name, data_dir=config, revision=PARQUET_COPY)
