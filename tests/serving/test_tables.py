import datetime
import decimal
import json
import tracemalloc

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from modeling_prism import Predictor

TEXTS = ['Ana said "hi", twice', None, "Omar flew\nto Oslo", "NA", "  "]
WRITERS = {
    "rows.csv": lambda frame, path: frame.to_csv(path, index=False),
    "excel.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "rows.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "rows.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "rows.json": lambda frame, path: frame.to_json(path, orient="records"),
    "rows.parquet": lambda frame, path: frame.to_parquet(path),
    "rows.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_row_gets_its_answer_and_keeps_its_columns(models, predict, tmp_path, name):
    WRITERS[name](pd.DataFrame({"id": list("abcde"), "body": TEXTS, "label": "gold"}), tmp_path / name)
    status, results, errors = predict(models["text"], b"", tmp_path / name, "--text-column", "body")
    assert (status, errors) == (0, "")
    predictor = Predictor(models["text"])
    for result, key, text in zip(results, "abcde", TEXTS, strict=True):
        assert (result.pop("body") or "").strip() == (text or "").strip()
        assert result == {"id": key, "input_label": "gold", **predictor(text or "")}

    output = tmp_path / "new" / "out.parquet"
    assert predict(models["text"], b"", tmp_path / name, "--text-column", "body", "--output-file", output)[0] == 0
    assert pq.read_table(output).drop_columns("body").to_pylist() == results


def test_rows_without_any_column_get_an_error(models, predict):
    _, results, _ = predict(models["tagging"], b"{}\n{}\n", "--text-column", "body", "--skip-errors")
    assert len(results) == 2
    assert all("has no 'body'" in result["error"] for result in results)


def test_cells_that_json_lacks_are_written_as_valid_json(models, predict, tmp_path):
    cells = {"day": datetime.date(2024, 2, 29), "price": decimal.Decimal("1.10"), "raw": b"\xff", "rate": [1e999]}
    pd.DataFrame([{"body": ["New York", "."], **cells}]).to_parquet(tmp_path / "rows.parquet")
    _, (result,), _ = predict(models["tagging"], b"", tmp_path / "rows.parquet", "--text-column", "body")
    assert [result[name] for name in cells] == ["2024-02-29", "1.10", "/w==", [None]]
    assert result["tokens"] == ["New York", "."]


def test_pairs_take_two_columns(models, predict):
    data, flags = b"a,b\nAna flew,to Oslo\n", ["--text-column", "a", "--text-pair-column", "2"]
    _, (result,), _ = predict(models["pair"], data, *flags)
    assert result == {"a": "Ana flew", "b": "to Oslo", **Predictor(models["pair"])("Ana flew\tto Oslo")}
    _, (result,), _ = predict(models["pair"], b'{"a": "Ana flew", "b": null}\n', *flags)
    assert result == {"a": "Ana flew", "b": None, **Predictor(models["pair"])("Ana flew\t")}
    assert "--text-pair-column" in predict(models["pair"], data, *flags[:2])[2]
    assert "single texts" in predict(models["tagging"], data, *flags)[2]


@pytest.mark.parametrize(
    "data",
    [
        b"id,body\n1,Ana\n2,Omar,flew\n3,Li\n",
        b'{"body": "Ana"}\n\n{"body": {"a": 1}}\n{"body": "Li"}\n',
        b'{"body": "Ana"}\n\n{"body": "Om\n{"body": "Li"}\n',
    ],
)
def test_a_bad_row_stops_the_run_unless_it_is_skipped(models, predict, data):
    status, results, errors = predict(models["text"], data, "--text-column", "body")
    assert (status, len(results)) == (2, 1) and "line 3" in errors
    with pytest.warns(UserWarning, match="1 of the rows"):
        status, results, _ = predict(models["text"], data, "--text-column", "body", "--skip-errors")
    assert status == 0 and "line 3" in results[1]["error"] and results[2]["body"] == "Li"


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (b"id,body,r\xc3\xb4le\n1,Zo\xc3\xab,\n2,caf\xe9,\n3,Li,\n", []),
        (b"id,body,r\xc3\xb4le\n1,Zo\xc3\xab,\n2,Omar,caf\xe9\n3,Li,\n", []),
        (b"id,body,note\n1,Ana,\n2,Om\0ar,\n3,Li,\n", []),
        (b"id,body,note\n1,Zo\xc3\xab,\n2,Om\0ar,\n3,Li,\n", []),
        (
            b'{"id":"1","body":"Ana"}\n\n{"id":"2","body":"a","more":["\xe9"]}\n{"id":"3","body":"Li"}\n',
            ["--encoding=utf8"],
        ),
    ],
)
def test_bad_bytes_spoil_only_their_row(models, predict, data, flags):
    status, _, errors = predict(models["text"], data, "--text-column", "body", *flags)
    assert status == 2 and "line 3" in errors
    with pytest.warns(UserWarning, match="1 of the rows"):
        status, results, _ = predict(models["text"], data, "--text-column", "body", "--skip-errors", *flags)
    assert status == 0 and [each["id"] for each in results] == ["1", "2", "3"]
    assert ["label" in each for each in results] == [True, False, True] and "line 3" in results[1]["error"]
    assert results[0]["body"] in ("Zoë", "Ana") and "\\udc" not in json.dumps(results)


def test_a_zero_in_parquet_is_no_bad_byte(models, predict, tmp_path):
    pd.DataFrame({"body": ["Om\0ar"]}).to_parquet(tmp_path / "rows.parquet")
    _, results, _ = predict(models["text"], b"", tmp_path / "rows.parquet", "--text-column", "body", "--skip-errors")
    assert results == [{"body": "Om\0ar", **Predictor(models["text"])("Om\0ar")}]


def test_a_column_never_passes_for_an_answer_or_an_error(models, predict):
    data = b'{"body": "Ana", "label": "gold", "error": 404}\n{"body": {}, "label": "gold", "error": 500}\n'
    with pytest.warns(UserWarning, match="1 of the rows"):
        _, (good, bad), _ = predict(models["text"], data, "--text-column", "body", "--skip-errors")
    assert good == {"body": "Ana", "input_label": "gold", "input_error": 404, **Predictor(models["text"])("Ana")}
    assert "line 2" in bad.pop("error") and bad == {"body": {}, "input_label": "gold", "input_error": 500}


def test_a_table_without_its_flag_gets_a_warning(models, predict, tmp_path):
    with pytest.warns(UserWarning, match="--text-column"):
        predict(models["text"], b"", tiny.write_csv(tmp_path / "rows.csv", count=2))


def test_parquet_keeps_its_types_and_its_order_over_several_row_groups(models, predict, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_prism.inference.parquet._GROUP_BYTES", 1)
    texts = [" ".join(words) if number % 7 else None for number, (words, _) in enumerate(tiny.sentences(50))]
    table = pa.table(
        {
            "data": [{"text": text} for text in texts],
            "at": pa.array(range(50), pa.timestamp("ns", "UTC")),
            "price": pa.array([decimal.Decimal("1.10")] * 50),
            "entities": pa.array(["gold"] * 50).dictionary_encode(),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=20)
    flags = ["--text-column", "data.text", "--output-file", tmp_path / "out.parquet", "--min-score", 0.3]
    assert predict(models["tagging"], b"", tmp_path / "in.parquet", *flags) == (0, [], "")
    expected = table.rename_columns({"entities": "input_entities"})
    answers = Predictor(models["tagging"]).predict_arrow(texts, min_score=0.3)
    found = pq.read_table(tmp_path / "out.parquet")
    assert found.drop_columns("entities").equals(expected) and found.select(["entities"]).equals(answers)


def test_rows_of_any_shape_go_into_parquet(models, predict, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_prism.inference.streaming._BATCH_ROWS", 1)
    rows = [
        {"text": "Ana", "size": None, "mixed": 1, "none": {}},
        {"text": "Li", "size": 1, "mixed": ["a"], "inner": {"a": 1}},
        {"text": [], "size": 1.5, "mixed": "\ud800", "inner": {"b": "c"}},
        {"text": {"a": 1}, "late": True},
    ]
    data, output = "\n".join(map(json.dumps, rows)).encode(), tmp_path / "out.parquet"
    with pytest.warns(UserWarning, match="1 of the rows"):
        assert predict(models["text"], data, "--text-column", "text", "--skip-errors", "--output-file", output)[0] == 0
    found = pq.read_table(output).to_pydict()
    assert found["size"] == [None, 1, 1.5, None] and found["mixed"] == ["1", '["a"]', "\\ud800", None]
    assert found["inner"][1:3] == [{"a": 1, "b": None}, {"a": None, "b": "c"}] and found["late"][3] is True
    assert found["label"] == [answer["label"] for answer in Predictor(models["text"])(["Ana", "Li", "", ""])]
    assert found["error"][:3] == [None] * 3 and "line 4" in found["error"][3]


@pytest.mark.parametrize("texts", [[], ["Ana flew\tto Oslo", "Li\tmet"]])
def test_lines_and_pairs_go_into_parquet(models, predict, tmp_path, texts):
    expected, flags = Predictor(models["pair"])(texts), ["--output-file", tmp_path / "out.parquet"]
    assert predict(models["pair"], "\n".join(texts).encode(), *flags)[0] == 0
    assert pq.read_table(flags[1]).to_pylist() == [{"text": t, **each} for t, each in zip(texts, expected, strict=True)]
    halves = {name: pa.array([text.split("\t")[side] for text in texts], pa.string()) for side, name in enumerate("ab")}
    pq.write_table(pa.table(halves), tmp_path / "in.parquet")
    columns = ["--text-column", "a", "--text-pair-column", "b"]
    assert predict(models["pair"], b"", tmp_path / "in.parquet", *columns, *flags)[0] == 0
    assert pq.read_table(flags[1], columns=["label", "score"]).to_pylist() == expected


def test_parquet_with_nanoseconds_needs_no_pandas(models, tmp_path):
    table = pa.table({"body": ["Ana"], "at": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "in.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError('not installed')")
    code = "import sys; from modeling_prism.cli import main; "
    code += "sys.exit(main(sys.argv[1:]) or main([*sys.argv[1:], '--output-file', 'out.parquet']))"
    printed = tiny.python("-c", code, "predict", models["text"], "in.parquet", "--text-column", "body", cwd=tmp_path)
    assert json.loads(printed)["at"].replace(" ", "T") == "2023-11-14T22:13:20.123456789"
    assert pq.read_table(tmp_path / "out.parquet").select(["body", "at"]).equals(table)


@pytest.mark.integration
def test_memory_does_not_grow_with_the_table(models, tmp_path, monkeypatch):
    def peak(rows):
        (tmp_path / "rows.csv").write_text("notes,body\n" + f"{'x' * 4000},Ana\n" * rows)
        tracemalloc.start()
        try:
            assert tiny.prism("predict", models["text"], tmp_path / "rows.csv", "--text-column", "body") == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with (tmp_path / "answers.jsonl").open("w") as sink:
        monkeypatch.setattr("sys.stdout", sink)
        assert peak(2500) * 1.3 > peak(7500)


def test_true_among_fractions_does_not_become_a_number(models, predict, tmp_path):
    data = b'{"text": "Ana", "value": 1.5}\n{"text": "Li", "value": true}\n'
    assert predict(models["text"], data, "--jsonl", "--output-file", tmp_path / "out.parquet")[0] == 0
    assert pq.read_table(tmp_path / "out.parquet")["value"].to_pylist() == ["1.5", "true"]
