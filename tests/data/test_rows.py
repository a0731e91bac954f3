"""Streaming a table's rows, without labels."""

import gzip
import io
import json
import subprocess
import sys
import tracemalloc

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from modeling_prism import InputError
from modeling_prism.data.tables import open_table

FRAME = pd.DataFrame({"id": ["a", "b", "c"], "Body": ['warm, "good"\ntea', "", "río"]})


def saved(method, **keywords):
    getattr(FRAME, method)(stream := io.BytesIO(), index=False, **keywords)
    return stream.getvalue()


FILES = {
    "csv": saved("to_csv"),
    "tsv": saved("to_csv", sep="\t"),
    "semicolons": b"sep=;\r\n" + saved("to_csv", sep=";"),
    "utf-16": saved("to_csv", encoding="utf-16"),
    "gz": gzip.compress(saved("to_csv")),
    "json lines": saved("to_json", orient="records", lines=True),
    "json": saved("to_json", orient="records", indent=1),
    "parquet": saved("to_parquet"),
    "parquet in gz": gzip.compress(saved("to_parquet")),
    "xlsx": saved("to_excel"),
}


@pytest.fixture
def rows(write):
    def rows(content, column="body"):
        with open_table(write(content), text_column=column) as table:
            return [row.values.get(table.text_column) if row.error is None else row.number for row in table]

    return rows


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows(write, name):
    with open_table(write(FILES[name]), text_column="body") as table:
        assert (table.columns, table.text_column) == (["id", "Body"], "Body")
        assert [row.values for row in table] == FRAME.to_dict("records")
    with open_table(write(FILES[name])) as table:
        assert table.columns == ["id", "Body"]


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_standard_input(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    with open_table("-", text_column=2) as table:
        assert [row.values["Body"] for row in table] == list(FRAME["Body"])


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('body\nwarm, good\n\n""\n"a, ""b"""\n"So", he said\n', ["warm, good", "", "", 'a, "b"', '"So", he said']),
        ("```csv\nid,body\n1,tea\n```\n", ["tea"]),
        (",body\n0,tea\n1,\n", ["tea", ""]),
        ("id,body\n1,tea\n\n,\nid,body\n2,soup\n", ["tea", "", "soup"]),
        ('id\tbody\n1\t"Never\n2\tcalm\n3\tagain"\n', ['"Never', "calm", 'again"']),
        ('id,body\n1,"Brisk" is it\n2,"a, b"\n', ['"Brisk" is it', "a, b"]),
        ('{"data": {"body": "tea"}}\n{"data": {}}\n', ["tea", None]),
        ('{"body": "tea"}', ["tea"]),
        ("", []),
    ],
)
def test_texts_as_people_save_them(rows, content, texts):
    assert rows(content) == texts


def test_a_title_and_columns_by_number(rows):
    with pytest.warns(UserWarning, match="title above the table"):
        assert rows("My export\n\nid,body\n1,tea\n") == ["tea"]
    assert rows("1\twarm tea\n2\tcold soup\n", 2) == ["warm tea", "cold soup"]
    assert rows("warm tea\ncold soup\n", 1) == rows("text\nwarm tea\ncold soup\n", 1) == ["warm tea", "cold soup"]


def test_a_bad_row_has_its_line_and_spoils_no_other(rows):
    assert rows('id,body\n1,a,b\n2,"open\n3,tea\n4,"two\nlines"\n5\n6,"end') == [2, 3, "tea", "two\nlines", 7, 8]
    assert rows('{"body": "a\n{"body": "b"}\n\n7\n{"body": "c"}\n') == [1, "b", 4, "c"]
    assert rows('an export:\n{"body": "b"}\n{"body": "c"}\n') == [1, "b", "c"]


def test_bad_bytes_may_spoil_only_their_row(write):
    path = write("id,body\n1,río\n2,más\n".encode() + b"3,caf\xe9\n")
    with open_table(path, text_column="body", errors="surrogateescape") as table:
        *good, bad = table
    assert [row.values["body"] for row in good] == ["río", "más"]
    assert bad.values == {"id": "3"} and "line 4: 'body' holds bytes" in str(bad.error)
    with open_table(write(b"id,body\n1,a\0b\n2,c\n"), text_column="body", errors="surrogateescape") as table:
        assert [row.error is None for row in table] == [False, True]


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("text", ["I was charged\n2,500 dollars", "a\n1,b\n2,c\n3,d", "1,\n2,"])
def test_a_valid_quoted_cell_stays_whole(rows, separator, text):
    text = text.replace(",", separator)
    assert rows(f'id{separator}body\n1{separator}"{text}"\n2{separator}tea\n') == [text, "tea"]


@pytest.mark.parametrize("before", [0, 3000])
def test_quotes_between_tabs_wherever_the_first_one_comes(rows, before):
    start = "id\tbody\n" + "0\ttea\n" * before
    assert rows(start + '1\t"Never\n2\tcalm\n3\tagain"\n4\t"open\n')[before:] == ['"Never', "calm", 'again"', '"open']
    assert rows(start + '1\t"two\nlines"\n2\t"a\tb"\n')[before:] == ["two\nlines", "a\tb"]


@pytest.mark.parametrize("inner", [[{"body": "a"}, {"body": "b"}], {"1": {"text": "a"}, "2": {"text": "b"}}])
def test_json_lines_of_one_line_are_one_row(rows, inner):
    assert rows(json.dumps({"body": "tea", "replies": inner}) + "\n") == ["tea"]
    assert rows(json.dumps({"body": None, "replies": inner})) == [None]
    assert rows(json.dumps({"version": 1, "rows": [{"body": "a"}, {"body": "b"}]})) == ["a", "b"]


@pytest.mark.parametrize("depth", [200, 900, 100_000])
@pytest.mark.parametrize("nested", ["[", '{"a":'])
def test_deeply_nested_json_is_a_bad_row(rows, depth, nested):
    deep = f'{{"body": "a", "more": {nested * depth}1{("]" if nested == "[" else "}") * depth}}}\n'
    assert rows(deep + '{"body": "b"}\n' + deep) == [1, "b", 3]


def test_nanoseconds_need_no_pandas(write):
    times = pa.array([1_700_000_000_123_456_789, 1_700_000_000_000_000_000], pa.timestamp("ns"))
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2], times)], ["at"])
    others = {"took": pa.array([1, 2], pa.duration("ns")), "clock": pa.array([1, 2], pa.time64("ns"))}
    pq.write_table(pa.table({"body": ["a", "b"], "at": times, "log": nested, **others}), stream := io.BytesIO())
    with open_table(write(stream.getvalue())) as table:
        values = [row.values for row in table]
    assert [row["at"] for row in values] == ["2023-11-14T22:13:20.123456789", "2023-11-14T22:13:20"]
    assert "20.123456789" in json.dumps(values[0]["log"])  # which has no Timestamp of pandas in it


@pytest.mark.parametrize("name", ["csv", "json lines", "parquet", "xlsx"])
def test_a_missing_column_lists_the_others(rows, name):
    with pytest.raises(InputError, match=r"no column 'review'.*'id', 'Body'"):
        rows(FILES[name], "review")


@pytest.mark.parametrize("line", ['7,"{}"', json.dumps({"body": "{}"})])
def test_memory_does_not_grow_with_the_file(write, line):
    header = "" if line.startswith("{") else "id,body\n"
    path = write(header + (line.replace("{}", "tea " * 2500) + "\n") * 2500)
    tracemalloc.start()
    with open_table(path, text_column="body") as table:
        assert sum(1 for _ in table) == 2500
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_reading_rows_imports_no_heavy_library():
    code = "import sys, modeling_prism.data.tables; sys.exit(bool({'torch', 'datasets', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
