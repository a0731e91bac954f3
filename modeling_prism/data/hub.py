"""Data sets on the Hugging Face Hub."""

from dataclasses import replace

import datasets

from ..core.errors import InputError
from .examples import Examples, NoLabelsError, ReadOptions, listing, warn
from .formats.parquet import table_records
from .records import examples_from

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
    if only is None and (others := [str(split) for split in loaded if split not in wanted.values()]):
        warn(f"{name}: of its splits, {listing(others)} won't be used.")

    parts: dict[str, Examples] = {}
    for split, hub_split in wanted.items():
        dataset = loaded[hub_split]
        records = table_records(dataset.with_format("arrow")[:], dataset.features, f"{name} ({hub_split})")
        try:
            examples = examples_from(records, options)
        except NoLabelsError:
            if not parts:
                raise
            warn(f"{name}: the {hub_split} split has no labels, so it was left out.")
        else:
            parts[split] = replace(examples, format="Hub")
            if not examples.label_per_column:
                options = replace(options, **examples.chosen)
    return parts


def _download(name: str, config: str | None, revision: str | None) -> datasets.DatasetDict:
    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        if builder.name == "csv":  # by default "NA" and "null" would be read as missing
            builder = datasets.load_dataset_builder(name, config, revision=revision, na_filter=False)
        builder.download_and_prepare()
        return builder.as_dataset()
    except Exception as error:  # `datasets` passes on the errors of its HTTP clients and file readers
        remedy = (
            "Try --dataset-revision refs/convert/parquet, the Hub's own copy in Parquet"
            if "script" in str(error)
            else "Check its id, --dataset-config-name and your connection, or give local files"
        )
        raise InputError(f"Can't load the data set {name} ({str(error).strip()}). {remedy}.") from error
