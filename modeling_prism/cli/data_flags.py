"""The flags that name labelled data, which several commands share."""

import argparse
from typing import Any

_FLAGS = {
    "train_file": ("FILE", "training data: a table, JSON, CoNLL, an annotation tool's export, or a folder"),
    "validation_file": ("FILE", "validation data"),
    "test_file": ("FILE", "test data"),
    "dataset_name": ("HUB_ID", "a data set on the Hub, instead of files"),
    "dataset_config_name": ("NAME", "that data set's configuration"),
    "dataset_revision": ("REVISION", "that data set's branch, tag or commit"),
    "task": ("NAME", "a benchmark, instead of files: conll2003, semcor, wsj, brown, sst2 or snli"),
    "data_dir": ("DIR", "read the task from this folder instead of downloading it"),
    "encoding": ("NAME", "the files' encoding (default: detected)"),
    "text_column": ("COLUMN", "the column of texts or tokens: its name, or its number from 1 (default: found)"),
    "text_pair_column": ("COLUMN", "the column of second texts, for pairs"),
    "label_column": ("COLUMN", "the column of labels or tags, or several columns of 0 and 1, as in toxic,rude"),
    "problem_type": (
        "TYPE",
        "single_label_classification, multi_label_classification or regression (default: found from the labels)",
    ),
    "label_separator": ("TEXT", "what joins a row's several labels, such as ',' or ' ' (default: found)"),
}


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    for name, (metavar, summary) in _FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=summary)


def data_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of a `DataSource`."""
    return {name: getattr(args, name) for name in _FLAGS}
