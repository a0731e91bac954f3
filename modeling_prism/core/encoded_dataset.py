"""Labelled texts as the columns that `Trainer` feeds to a model."""

import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .errors import InputError
from .tables import chunks
from .words import PAD_ID, Lookup, WordFinder, valid_unicode


def encode_dataset(dataset: Any, label2id: Mapping[str, int] | None, *, lookup: Lookup, finder: WordFinder) -> Any:
    """Encode in memory, part by part. `dataset.map` would hash the whole vocabulary and write a cache file."""
    # By name, since a model's code on the Hub must load without them.
    datasets, pyarrow = import_module("datasets"), import_module("pyarrow")
    if isinstance(dataset, datasets.DatasetDict):
        return datasets.DatasetDict(
            {name: encode_dataset(part, label2id, lookup=lookup, finder=finder) for name, part in dataset.items()}
        )
    columns = getattr(dataset, "column_names", None) or []
    tagging = "tokens" in columns
    target = "tags" if tagging else "label"
    if not (tagging or "text" in columns) or (label2id is not None and target not in columns):
        raise InputError(
            f"Expected a datasets.Dataset with the columns tokens and tags, or text and label, but found {columns}. "
            "Rename its columns, or read the file with read_dataset."
        )
    ids = datasets.List(datasets.Value("int32"))
    types = dict.fromkeys(("input_ids", "token_type_ids", "attention_mask", "piece_ids", "piece_counts"), ids)
    if label2id is not None:
        types["labels"] = _label_feature(datasets, dataset.features[target], label2id, tagging)
    schema = datasets.Features(types).arrow_schema

    parts = [schema.empty_table()]
    for part in chunks(len(dataset)):
        rows = dataset[part]
        _check_texts(rows, part.start)
        encoded = _encode(_words(rows, finder), lookup)
        if label2id is not None:
            encoded["labels"] = _labels(rows, label2id, part.start, types["labels"])
        parts.append(pyarrow.table(encoded, schema=schema))
    return datasets.Dataset(pyarrow.concat_tables(parts))


def _check_texts(rows: dict[str, list[Any]], first_row: int) -> None:
    if "tokens" in rows:
        for number, words in enumerate(rows["tokens"], first_row):
            if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                raise InputError(f"Row {number} has {words!r:.60} as its tokens. Give a list of strings.")
        return
    for name in ("text", "text_pair"):
        for number, text in enumerate(rows.get(name, ()), first_row):
            if not isinstance(text, str):
                raise InputError(f"Row {number} has {text!r:.60} as its {name}. Give a string.")


def _words(rows: dict[str, list[Any]], finder: WordFinder) -> list[tuple[list[str], list[str]]]:
    """The words of each row's text, and those of its second text."""
    if "tokens" in rows:
        return [([valid_unicode(word) for word in words], []) for words in rows["tokens"]]
    seconds = rows.get("text_pair", [""] * len(rows["text"]))
    return [
        (finder.words(valid_unicode(first)), finder.words(valid_unicode(second)))
        for first, second in zip(rows["text"], seconds, strict=True)
    ]


def _encode(pairs: list[tuple[list[str], list[str]]], lookup: Lookup) -> dict[str, list[Any]]:
    texts = [first + second for first, second in pairs]
    entries = lookup(word for words in texts for word in words)
    found = [[entries[word] for word in words] for words in texts]
    return {
        "input_ids": [[number for number, _ in row] for row in found],
        "token_type_ids": [[0] * len(first) + [1] * len(second) for first, second in pairs],
        "attention_mask": [[1] * len(row) for row in found],
        "piece_ids": [[piece for _, bag in row for piece in bag] or [PAD_ID] for row in found],
        "piece_counts": [[len(bag) for _, bag in row] for row in found],
    }


def _label_feature(datasets: Any, column: Any, label2id: Mapping[str, int], tagging: bool) -> Any:
    """The type of `labels`, as transformers has it: ids for tags and classes, floats for label sets and for values."""
    if tagging:
        return datasets.List(datasets.Value("int64"))
    if hasattr(column, "feature"):  # a list in each row
        return datasets.List(datasets.Value("float32"))
    is_number = str(getattr(column, "dtype", "")).startswith(("float", "int", "uint"))
    return datasets.Value("float32" if is_number and len(label2id) <= 1 else "int64")


def _labels(rows: dict[str, list[Any]], label2id: Mapping[str, int], first_row: int, feature: Any) -> list[Any]:
    name = "tags" if "tokens" in rows else "label"
    for number, label in enumerate(rows[name], first_row):
        if label is None:
            raise InputError(f"Row {number} has no {name}. Remove the row, or encode without label2id.")
    try:
        if name == "tags":
            return _tag_ids(rows, label2id, first_row)
        if hasattr(feature, "feature"):
            return _label_vectors(rows["label"], label2id, first_row)
        if feature.dtype == "float32":
            return _values(rows["label"], first_row)
        return [label2id[label] for label in rows["label"]]
    except KeyError as error:
        raise InputError(
            f"The label {error.args[0]!r} is not among the model's labels ({', '.join(map(repr, label2id))}). "
            "Add it to id2label, or map it to -100 in label2id to leave it out of the loss."
        ) from None


def _tag_ids(rows: dict[str, list[Any]], label2id: Mapping[str, int], first_row: int) -> list[list[int]]:
    for number, (words, tags) in enumerate(zip(rows["tokens"], rows["tags"], strict=True), first_row):
        if len(words) != len(tags):
            raise InputError(f"Row {number} has {len(words)} tokens and {len(tags)} tags. Give each token one tag.")
    return [[label2id[tag] for tag in tags] for tags in rows["tags"]]


def _label_vectors(rows: list[list[Any]], label2id: Mapping[str, int], first_row: int) -> list[list[float]]:
    """A number for each label: 1 for those that a row names and 0 for the others, or the row's own floats."""
    count = max(label2id.values(), default=-1) + 1
    vectors = []
    for number, row in enumerate(rows, first_row):
        if row and isinstance(row[0], float):
            if len(row) != count:
                raise InputError(
                    f"Row {number} has {len(row)} numbers as its label. Give one for each of {count} labels."
                )
            vectors.append(row)
        else:
            named = {label2id[label] for label in row}
            vectors.append([float(label_id in named) for label_id in range(count)])
    return vectors


def _values(values: list[float], first_row: int) -> list[float]:
    for number, value in enumerate(values, first_row):
        if not math.isfinite(value):
            raise InputError(f"Row {number} has {value} as its label. Give a finite number, or remove the row.")
    return [float(value) for value in values]
