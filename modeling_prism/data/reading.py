"""Reading one file of labelled data. To add a format, write a module in `formats` and list it in `FORMATS`."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import pyarrow as pa
from datasets import Dataset

from ..files.messages import quote
from .base import Examples, NoLabelsError, ReadOptions, collector_paused
from .content import Content, read_content
from .formats import (
    conll,
    conllu,
    delimited,
    fasttext,
    inline_tags,
    json_records,
    ontonotes,
    parquet,
    spaced,
    webanno,
    xlsx,
)
from .labels import check_tags_wanted, settle_labels
from .schemes import to_iob2

# Tried in this order, by content.
FORMATS = {
    "Parquet": parquet,
    "xlsx": xlsx,
    "JSON": json_records,
    "fastText": fasttext,
    "WebAnno TSV": webanno,
    "word/TAG": inline_tags,
    "CoNLL-U": conllu,
    "CoNLL-2012": ontonotes,
    "CoNLL": conll,
    "label and text": spaced,
    "CSV": delimited,
}


@collector_paused()
def read_dataset(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    text_column: str | int | None = None,
    text_pair_column: str | int | None = None,
    label_column: str | int | None = None,
    problem_type: str | None = None,
    label_separator: str | None = None,
) -> Dataset:
    """Read labelled data: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`.

    The format is told from the content, and span tags come back as IOB2. A `label` is a string, a list of strings
    (`problem_type="multi_label_classification"`) or a float (`"regression"`), as the data shows if it is not given.
    A column is a name or a number from 1, and is found by its usual names if left out. Bad input raises
    `InputError`; a skipped row gives a `UserWarning`.
    """
    options = ReadOptions(text_column, text_pair_column, label_column, problem_type=problem_type)
    examples = read_examples(read_content(path, encoding), options)
    if examples.per_word:
        check_tags_wanted(examples, problem_type, label_separator)
        (examples,), _ = to_iob2([examples])
    else:
        (examples,), _ = settle_labels([examples], problem_type, label_separator)
    return to_dataset(examples)


@collector_paused()
def read_examples(content: Content, options: ReadOptions) -> Examples:
    for name, module in FORMATS.items():
        if module.recognise(content, options):
            examples: Examples = module.read(content, options)
            return replace(examples, format=examples.format or name)
    line = content.lines.index(content.head[0]) + 1
    raise NoLabelsError(
        f"{content.source}, line {line}: found no labels in lines such as {quote(content.head[0])}. Give a text and "
        f"its label on each line, separated by a tab, or a token and its tag. If each line's first word is its label, "
        f"set --label-column 1. The formats are {', '.join(FORMATS)}."
    )


def to_dataset(examples: Examples) -> Dataset:
    try:
        table = pa.table({name: _to_array(values) for name, values in examples.columns.items()})
    except UnicodeEncodeError as error:
        rows = enumerate(zip(*examples.columns.values(), strict=True))
        row = next(row for row, cells in rows if any(_holds(cell, error.object) for cell in cells))
        message = f"{quote(error.object[error.start])} is half of a character, cut from its other half. Delete it."
        raise examples.origin.error(row, message) from error
    return Dataset(table, fingerprint=_fingerprint(table))


def _holds(cell: Any, text: str) -> bool:
    return text in cell if isinstance(cell, list) else cell == text


def _fingerprint(table: pa.Table) -> str:
    """A hash of the content, for the cache of `datasets`, whose own would first make several copies of the table."""
    digest = hashlib.sha256(str(table.schema).encode())
    for column in table.columns:
        for chunk in column.chunks:
            for buffer in filter(None, chunk.buffers()):
                digest.update(b"%d:" % buffer.size)
                digest.update(buffer)
    return digest.hexdigest()[:16]


def _to_array(values: list[Any]) -> pa.Array:
    first = values[0] if values else ""
    if isinstance(first, list):
        return pa.array(values, pa.list_(pa.string()))
    return pa.array(values, pa.float64() if isinstance(first, float) else pa.string())
