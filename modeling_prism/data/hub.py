"""Data sets on the Hugging Face Hub."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..files.hub import hub_failure
from ..files.messages import listing, quote, warn
from ..files.streams import local_path
from .base import Examples, NoLabelsError, ReadOptions
from .formats.binary import dataset_records
from .formats.folders import load_saved
from .records import examples_from

if TYPE_CHECKING:
    from datasets import DatasetBuilder

PARQUET_COPY = "refs/convert/parquet"
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val", "validation_matched"),
    "test": ("test", "test_matched"),
}


def read_hub(
    name: str, options: ReadOptions, *, config: str | None = None, revision: str | None = None, only: str | None = None
) -> dict[str, Examples]:
    """The labelled splits of a data set, or `only` one of them."""
    loaded = _download(name, config, revision)
    found = {split: [usual for usual in names if usual in loaded] for split, names in _SPLIT_NAMES.items()}
    wanted = {split: names[0] for split, names in found.items() if names and only in (None, split)}
    if not wanted:
        raise InputError(
            f"{name} has no {only or 'train, validation or test'} split, only {listing(list(map(str, loaded)))}. "
            "Save those that you want with to_parquet(), and give the files."
        )
    others = [str(split) for split in loaded if split not in wanted.values()]
    if only is None and others:
        warn(f"{name}: of its splits, {listing(others)} won't be used.")

    parts: dict[str, Examples] = {}
    for split, hub_split in wanted.items():
        records = dataset_records(loaded[hub_split], f"{name} ({hub_split})")
        try:
            examples = examples_from(records, options)
        except NoLabelsError:
            if not parts:
                raise
            warn(f"{name}: the {hub_split} split has no labels, so it was left out.")
        else:
            parts[split] = replace(examples, format="Hub")
            if not examples.label_per_column and examples.texts is None:
                options = replace(options, **examples.chosen)
    return parts


def _download(name: str, config: str | None, revision: str | None) -> Any:
    """The splits by their names."""
    if (local_path(name) / "dataset_dict.json").is_file():
        return load_saved(local_path(name), name)
    if (local_path(name) / "state.json").is_file():
        return {"train": load_saved(local_path(name), name)}
    try:
        if revision == PARQUET_COPY:
            builder = _parquet_copy_builder(name, config)
        else:
            builder = _find_builder(name, {"name": config, "revision": revision})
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


def _find_builder(path: str, keywords: dict[str, Any]) -> "DatasetBuilder":
    """CSV is read with `na_filter=False`, or "NA" and "null" would be missing values.

    Offline, `datasets` can't say that a data set is CSV, and finds it in its cache only by that same keyword.
    """
    import datasets

    try:
        builder = datasets.load_dataset_builder(path, **keywords)
    except ValueError as error:
        if "cache" not in str(error):
            raise
        return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    if builder.name == "csv":
        return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    if builder.name == "cache":
        with suppress(ValueError):
            return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    return builder


def _parquet_copy_builder(name: str, config: str | None) -> "DatasetBuilder":
    """The Hub's copy has its files in CONFIGURATION/SPLIT/, and `datasets` would join all those of one split."""
    import datasets

    whole = datasets.load_dataset_builder(name, revision=PARQUET_COPY)
    files = chain.from_iterable((whole.config.data_files or {}).values())
    folders = sorted({PurePosixPath(file).parent.parent.name for file in files})  # none, if it is offline
    if len(folders) <= 1 and config in (None, "default", *folders):
        return whole
    if folders and config not in folders:
        problem = "has several configurations" if config is None else f"has no configuration {quote(config)}"
        raise InputError(f"{name} {problem}. Set --dataset-config-name to one of: {listing(folders, 30)}.")
    return datasets.load_dataset_builder(name, data_dir=config, revision=PARQUET_COPY)
