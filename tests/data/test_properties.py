"""What is written in each format reads back the same, and damaged bytes raise only InputError."""

import csv
import gzip
import io
import json
import os
import warnings
from contextlib import suppress
from functools import partial

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_prism import InputError, read_dataset

EXAMPLES = int(os.environ.get("PRISM_TEST_EXAMPLES", "25"))
seeded = partial(settings, derandomize=True, deadline=None, max_examples=EXAMPLES)

CHARACTERS = st.sampled_from("abé茶1#,;|'\"[]{}=-_.") | st.characters(categories=["L", "N", "P", "S"])
WORDS = st.text(CHARACTERS, min_size=1, max_size=6)
LINES = st.lists(WORDS, min_size=2, max_size=5).map(" ".join)
TEXTS = st.builds(str.join, st.sampled_from(["\n", "\t", " ", "\u2028"]), st.lists(LINES, min_size=1, max_size=2))
LABELS = st.sampled_from(["pos", "NA", "null", "très bon"])
SPANS = st.sampled_from([["O"], ["B-PER"], ["B-PER", "I-PER"], ["B-LOC", "I-LOC", "I-LOC"]])


@st.composite
def sentences(draw):
    tags = [tag for span in draw(st.lists(SPANS, min_size=1, max_size=4)) for tag in span]
    tokens = draw(st.lists(WORDS, min_size=len(tags), max_size=len(tags), unique=True))
    return {"tokens": tokens, "tags": tags}


def rows_of(texts, labels=LABELS):
    return st.lists(st.fixed_dictionaries({"text": texts, "label": labels}), min_size=1, max_size=5)


def delimited(rows, **dialect):
    writer = csv.DictWriter(stream := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue().encode()


def raw_tsv(rows):
    return "".join(f"{row['text']}\t{row['label']}\n" for row in [{"text": "text", "label": "label"}, *rows]).encode()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def json_list(rows):
    return json.dumps(rows, indent=1).encode()


def fasttext(rows):
    return "".join(f"__label__{row['label']} {row['text']}\n" for row in rows).encode()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), stream := io.BytesIO())
    return stream.getvalue()


def xlsx(rows):
    book = openpyxl.Workbook()
    for row in [["text", "label"], *([row["text"], row["label"]] for row in rows)]:
        book.active.append(row)
        for cell in book.active[book.active.max_row]:
            cell.data_type = "s"  # or a text that starts with = is a formula
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def columns(rows, line):
    blocks = (enumerate(zip(row["tokens"], row["tags"], strict=True), 1) for row in rows)
    return "\n".join("".join(line.format(n, *pair) + "\n" for n, pair in block) for block in blocks).encode()


# A column of nothing but numbers can't be told from one that counts the tokens.
TAGGED = st.lists(sentences(), min_size=1, max_size=4).filter(lambda rows: not rows[0]["tokens"][0].isdecimal())
FORMATS = {
    "csv": (rows_of(TEXTS), delimited),
    "semicolons": (rows_of(TEXTS), partial(delimited, delimiter=";", quoting=csv.QUOTE_ALL)),
    "quoted tsv": (rows_of(TEXTS), partial(delimited, delimiter="\t")),
    "raw tsv": (rows_of(LINES.filter(lambda text: not text.startswith('"') or not text.endswith('"'))), raw_tsv),
    "json lines": (rows_of(TEXTS) | TAGGED, json_lines),
    "json": (rows_of(TEXTS) | TAGGED, json_list),
    "parquet": (rows_of(TEXTS) | TAGGED, parquet),
    "xlsx": (rows_of(TEXTS), xlsx),
    "fasttext": (rows_of(LINES, st.sampled_from(["a", "b-c"])), fasttext),
    "conll": (TAGGED, partial(columns, line="{1} NN {2}")),
    "conll with tabs": (TAGGED, partial(columns, line="{0}\t{1}\t{2}")),
    "conllu": (TAGGED, partial(columns, line="{0}\t{1}\t_\t{2}" + "\t_" * 6)),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "sample"


@pytest.mark.parametrize("name", FORMATS)
@seeded()
@given(data=st.data())
def test_round_trip(path, name, data):
    strategy, write = FORMATS[name]
    rows = data.draw(strategy)
    path.write_bytes(write(rows))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert read_dataset(path).to_list() == rows


def read_or_refuse(path, content):
    path.write_bytes(content)
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        rows = read_dataset(path).to_list()
        assert rows
        for row in rows:
            assert row["label"] if "label" in row else len(row["tokens"]) == len(row["tags"]) > 0


TEXT_ROWS = [{"text": 'a "calm",\nfilm', "label": "pos"}, {"text": "cold soup", "label": "neg"}] * 2
TAG_ROWS = [{"tokens": ["Mira", "#", "rows"], "tags": ["B-PER", "O", "O"]}] * 2
SPAN = {"value": {"start": 0, "end": 4, "text": "Mira", "labels": ["PER"]}}
INTACT = {
    **{name: write(TAG_ROWS if strategy is TAGGED else TEXT_ROWS) for name, (strategy, write) in FORMATS.items()},
    "gzip": gzip.compress(delimited(TEXT_ROWS), mtime=0),
    "lists in csv": delimited(TAG_ROWS),
    "offsets": json_list([{"data": {"text": "Mira rows"}, "annotations": [{"result": [SPAN]}]}]),
}
SCRAPS = st.binary(max_size=3) | st.text('\t\n\r ,;"#[]{}0-', max_size=3).map(str.encode)


@pytest.mark.parametrize("name", INTACT)
@seeded()
@given(edits=st.lists(st.tuples(st.integers(0, 9999), st.sampled_from([0, 1, 2, 9, 9999]), SCRAPS), min_size=1))
def test_damaged_bytes(path, name, edits):
    content = bytearray(INTACT[name])
    for place, length, scrap in edits[:4]:
        place %= len(content) + 1
        content[place : place + (len(scrap) if name in ("parquet", "xlsx") and length < 9999 else length)] = scrap
    read_or_refuse(path, bytes(content))


KEYS = st.sampled_from(
    ["text", "label", "tokens", "tags", "data", "annotations", "result", "value", "spans", "start", "end", "columns"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 3, -1, 0.5, "", "a b", "O", "B-X", "[1]", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@seeded(max_examples=5 * EXAMPLES)
@given(st.lists(st.fixed_dictionaries({"text": VALUES, "label": VALUES}) | VALUES, min_size=1, max_size=3))
def test_json_of_any_shape(path, values):
    read_or_refuse(path, "\n".join(map(json.dumps, values)).encode())
