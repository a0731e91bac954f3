"""Reading one file of labelled data. To add a format, write a module in `formats` and list it in `FORMATS`."""

import os
from dataclasses import replace

import pyarrow as pa
from datasets import Dataset

from .content import Content, read_content
from .examples import Examples, NoLabelsError, Options, collector_paused, quote
from .formats import conll, conllu, delimited, fasttext, json_records, ontonotes, parquet, xlsx
from .schemes import to_iob2

# Tried in this order, by content.
FORMATS = {
    "Parquet": parquet,
    "xlsx": xlsx,
    "JSON": json_records,
    "fastText": fasttext,
    "CoNLL-U": conllu,
    "CoNLL-2012": ontonotes,
    "CoNLL": conll,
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
) -> Dataset:
    """Read labelled data as strings: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`.

    The format is told from the content, and span tags come back as IOB2. A column is a name or a number from 1,
    and is found by its usual names if left out. Bad input raises `InputError`; a skipped row gives a `UserWarning`.
    """
    examples = read_examples(read_content(path, encoding), Options(text_column, text_pair_column, label_column))
    if examples.kind == "tagging":
        (examples,), _ = to_iob2([examples])
    return to_dataset(examples)


@collector_paused()
def read_examples(content: Content, options: Options) -> Examples:
    for name, module in FORMATS.items():
        if module.recognise(content, options):
            examples: Examples = module.read(content, options)
            return replace(examples, format=examples.format or name)
    line = content.lines.index(content.head[0]) + 1
    raise NoLabelsError(
        f"{content.source}, line {line}: found no labels in lines such as {quote(content.head[0])}. Give a text and "
        f"its label on each line, parted by a tab, or a token and its tag. The formats are {', '.join(FORMATS)}."
    )


def to_dataset(examples: Examples) -> Dataset:
    column_type = pa.list_(pa.string()) if examples.kind == "tagging" else pa.string()
    try:
        return Dataset(pa.table({name: pa.array(values, column_type) for name, values in examples.columns.items()}))
    except UnicodeEncodeError as error:
        rows = enumerate(zip(*examples.columns.values(), strict=True))
        row = next(row for row, cells in rows if any(error.object in cell for cell in cells))
        half = quote(error.object[error.start])
        raise examples.origin.error(
            row, f"{half} is half of a character, cut from its other half. Delete it."
        ) from error
