"""Labelled texts as the columns that `Trainer` feeds to a model."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .errors import InputError
from .lookup import PAD_ID, Lookup
from .tables import chunks
from .words import WordFinder, valid_unicode


def encode_dataset(dataset: Any, label2id: Mapping[str, int] | None, *, lookup: Lookup, finder: WordFinder) -> Any:
    """Encode in memory, part by part. `dataset.map` would hash the whole vocabulary and write a cache file."""
    datasets = import_module("datasets")  # by name, since a model's code on the Hub must load without it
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
        types["labels"] = datasets.List(datasets.Value("int64")) if tagging else datasets.Value("int64")
    features = datasets.Features(types)

    def split(text: str) -> list[str]:
        return finder.words(valid_unicode(text))

    parts = [datasets.Dataset.from_dict({name: [] for name in features}, features=features)]
    for part in chunks(len(dataset)):
        rows = dataset[part]
        _check_texts(rows, part.start)
        firsts = [list(map(valid_unicode, words)) for words in rows["tokens"]] if tagging else map(split, rows["text"])
        seconds = map(split, rows.get("text_pair") or [""] * (part.stop - part.start))
        encoded = _encode(list(zip(firsts, seconds, strict=True)), lookup)
        if label2id is not None:
            encoded["labels"] = _labels(rows, label2id, part.start)
        parts.append(datasets.Dataset.from_dict(encoded, features=features))
    return datasets.concatenate_datasets(parts)


def _check_texts(rows: dict[str, list[Any]], first_row: int) -> None:
    for name in {"tokens"} & rows.keys() or {"text", "text_pair"} & rows.keys():
        for number, value in enumerate(rows[name], first_row):
            words = value if name == "tokens" else [value]
            if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                wanted = "a list of strings" if name == "tokens" else "a string"
                raise InputError(f"Row {number} has {value!r:.60} as its {name}. Give {wanted}.")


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


def _labels(rows: dict[str, list[Any]], label2id: Mapping[str, int], first_row: int) -> list[Any]:
    try:
        if "tokens" not in rows:
            return [label2id[label] for label in rows["label"]]
        for number, (words, tags) in enumerate(zip(rows["tokens"], rows["tags"], strict=True), first_row):
            if len(words) != len(tags):
                raise InputError(f"Row {number} has {len(words)} tokens and {len(tags)} tags. Give each token one tag.")
        return [[label2id[tag] for tag in tags] for tags in rows["tags"]]
    except KeyError as error:
        raise InputError(
            f"The label {error.args[0]!r} is not among the model's labels ({', '.join(map(repr, label2id))}). "
            "Add it to id2label, or map it to -100 in label2id to leave it out of the loss."
        ) from None
