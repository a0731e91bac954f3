"""Reading one file of labelled data."""

import csv
import json
import os

import pyarrow as pa
from datasets import Dataset

from .content import Content
from .examples import Examples, Options, Origin
from .schemes import to_iob2


def read_dataset(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    text_column: str | int | None = None,
    text_pair_column: str | int | None = None,
    label_column: str | int | None = None,
) -> Dataset:
    """Read labelled data as strings: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`."""
    examples = read_examples(path, encoding, Options(text_column, text_pair_column, label_column))
    if examples.kind == "tagging":
        (examples,), _ = to_iob2([examples])
    return to_dataset(examples)


def read_examples(path: str | os.PathLike[str], encoding: str | None, options: Options) -> Examples:
    content = Content(path, encoding)
    lines = content.lines
    if lines[0].startswith("{"):
        rows = [json.loads(line) for line in lines if line.strip()]
    elif lines[0].lower().startswith(("text,", "label,", "text\t")):
        rows = list(csv.DictReader((f"{line}\n" for line in lines), delimiter="\t" if "\t" in lines[0] else ","))
    elif "\t" in lines[0] and "" not in lines[:-1]:
        rows = [dict(zip(("text", "label"), line.split("\t"), strict=True)) for line in lines if line]
    else:
        blocks = [[line.split() for line in block.splitlines()] for block in content.text.split("\n\n")]
        blocks = [block for block in blocks if block and not block[0][0].startswith("-DOCSTART-")]
        rows = [{"tokens": [row[0] for row in block], "tags": [row[-1] for row in block]} for block in blocks]
    names = {"sentence1": "text", "sentence2": "text_pair", "gold_label": "label"}
    names |= {name: name for name in ("text", "text_pair", "label", "tokens", "tags")}
    rows = [row for row in rows if row.get("gold_label") != "-"]
    columns = {
        names[name]: [row[name] if isinstance(row[name], list) else str(row[name]).strip() for row in rows]
        for name in names
        if name in rows[0]
    }
    return Examples(columns, Origin(content.source, range(1, len(rows) + 1)))


def to_dataset(examples: Examples) -> Dataset:
    column_type = pa.list_(pa.string()) if examples.kind == "tagging" else pa.string()
    return Dataset(pa.table({name: pa.array(values, column_type) for name, values in examples.columns.items()}))
