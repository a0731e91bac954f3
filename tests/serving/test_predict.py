import gzip
import io
import json
import subprocess
import sys

import pyarrow as pa
import pytest
import tiny
from transformers import pipeline

from modeling_prism import InputError, Predictor


def test_entities_are_those_of_the_pipeline(models):
    texts = tiny.TEXTS * 10
    expected = pipeline("token-classification", str(models["tagging"]), aggregation_strategy="simple")(texts)
    assert any(expected)
    for batch_size in (1, 1000):
        results = Predictor(models["tagging"], engine="torch", batch_size=batch_size)(iter(texts))
        for text, result, entities in zip(texts, results, expected, strict=True):
            assert len(result["tokens"]) == len(result["tags"])
            assert result["entities"] == [
                entity
                | {"word": text[entity["start"] : entity["end"]], "score": pytest.approx(entity["score"], abs=1e-4)}
                for entity in entities
            ]


def test_labels_are_those_of_the_pipeline(models):
    expected = pipeline("text-classification", str(models["pair"]))({"text": "Ana flew", "text_pair": "to Oslo"})
    expected["score"] = pytest.approx(expected["score"], abs=1e-5)
    predictor = Predictor(models["pair"], engine="torch")
    assert predictor(["Ana flew\tto Oslo", ("Ana flew", "to Oslo")]) == [expected, expected]


def test_plain_tags_make_no_entities(models):
    result = Predictor(models["plain tags"])("Ana flew")
    assert result["entities"] == [] and len(result["tags"]) == 2


def test_wrong_input_is_explained(models, tmp_path):
    for model, texts, message in (
        ("tagging", [None], "must be a string"),
        ("text", [("a", "b")], "single texts"),
        ("pair", ["no tab"], "one tab"),
    ):
        with pytest.raises(InputError, match=message):
            Predictor(models[model])(texts)
    with pytest.raises(InputError, match=r"no readable config\.json"):
        Predictor(tmp_path)
    weights = tiny.save(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Predictor(tmp_path)


def test_the_command_gives_a_line_for_each_line(models, predict, tmp_path):
    data = "\ufeffAna flew.\r\n\nA\u2028B\x0cC\nno newline".encode()
    status, results, errors = predict(models["tagging"], data)
    assert (status, errors) == (0, "")
    assert [each["tokens"] for each in results] == [["Ana", "flew", "."], [], ["A", "B", "C"], ["no", "newline"]]
    (tmp_path / "texts.txt").write_bytes(data)
    _, results, _ = predict(models["tagging"], b"", "--pretokenized", tmp_path / "texts.txt", "--threads", 1)
    assert results[0]["tokens"] == ["Ana", "flew."] and results[2]["tokens"] == ["A", "B", "C"]


def test_compressed_lines_are_read(models, predict):
    assert predict(models["text"], gzip.compress(b"Ana flew\n"))[1] == Predictor(models["text"])(["Ana flew"])


def test_jsonl_passes_other_keys_through_and_loses_none(models, predict):
    _, (result,), _ = predict(models["text"], b'{"id": 7, "text": "Ana \\ud800", "label": "gold"}\n\n', "--jsonl")
    assert result == {
        "id": 7,
        "text": "Ana \ud800",
        "input_label": "gold",
        **Predictor(models["text"])(["Ana \ufffd"])[0],
    }
    _, (result,), _ = predict(models["tagging"], b'{"tokens": ["New York", "."]}', "--jsonl")
    assert list(result) == ["tokens", "tags", "entities"] and len(result["tags"]) == 2


@pytest.mark.parametrize(
    ("model", "data", "flags", "message"),
    [
        ("text", b"fine\ncaf\xe9\n", ["--encoding", "utf-8"], "not utf-8"),
        ("pair", b"a\tb\nc\n", [], "tab"),
        ("text", b'{"text": "a"}\n{"text": \n', ["--jsonl"], "not valid JSON"),
        ("text", b'{"text": "a"}\n{"body": "b"}\n', ["--jsonl"], '"text"'),
    ],
)
def test_a_bad_line_is_named_after_the_earlier_ones_are_answered(models, predict, model, data, flags, message):
    status, results, errors = predict(models[model], data, *flags)
    assert (status, len(results)) == (2, 1) and "standard input, line 2" in errors and message in errors


def test_skip_errors_answers_a_bad_line_with_its_error(models, predict):
    data = b'{"id": 1, "text": "a"}\n{"text": \n{"id": 3}\n{"text": "caf\xe9"}\n[]\n{"id": 6, "text": "b"}\n'
    with pytest.warns(UserWarning, match="4 of the rows"):
        status, results, _ = predict(models["text"], data, "--jsonl", "--skip-errors", "--encoding", "utf-8")
    assert status == 0 and [each.get("id") for each in results] == [1, None, 3, None, None, 6]
    assert all(f"line {number}:" in results[number - 1]["error"] for number in (2, 3, 4, 5))
    assert results[5] == tiny.roughly({"id": 6, "text": "b", **Predictor(models["text"])("b")})


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends_give_the_same_answers(models, predict, encoding, ending):
    lines = ["Ana flew", "", "Hélène Dupré lives in Montréal"]
    _, results, _ = predict(models["tagging"], "".join(line + ending for line in lines).encode(encoding))
    assert results == Predictor(models["tagging"])(lines)


def test_any_label_and_text_reach_a_cp1252_console_as_json(tmp_path, monkeypatch):
    model = tiny.save(tmp_path / "model", "text", id2label={0: "茶", 1: "水"})
    record = {"text": "Ана \x1b[2J \x9b2J \u2028"}
    (tmp_path / "texts").write_text(json.dumps(record))
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    assert tiny.prism("predict", model, tmp_path / "texts", "--jsonl") == 0
    printed = console.buffer.getvalue().decode()
    assert json.loads(printed) == record | Predictor(model)(record["text"])
    assert printed.removesuffix("\n").isprintable()


@pytest.mark.parametrize(
    ("model", "flags", "empty"),
    [
        ("tagging", [], {"tokens": [], "tags": [], "entities": []}),
        ("text", [], {"label": None, "score": None}),
        ("pair", ["--top-k", 2], {"label": None, "score": None, "labels": []}),
        ("multi-label", [], {"labels": []}),
        ("regression", [], {"value": None}),
    ],
)
def test_an_empty_text_gets_the_empty_answer_by_every_way_in(models, predict, model, flags, empty):
    texts, options = ["", " \t ", "\u200b\t"], {"top_k": 2} if flags else {}
    for engine in ("native", "torch"):
        assert Predictor(models[model], engine=engine)(texts, **options) == [empty] * 3
    rows = Predictor(models[model]).predict_arrow(pa.array([*texts, None]), **options).to_pylist()
    assert rows == [{"entities": []} if model == "tagging" else empty] * 4
    assert predict(models[model], "\n".join(texts).encode(), *flags)[1] == [empty] * 3
    assert predict(models[model], b'{"text": ""}', "--jsonl", *flags)[1] == [{"text": "", **empty}]
    columns = ["--text-column", "a", *["--text-pair-column", "b"] * (model == "pair")]
    assert predict(models[model], b"id,a,b\n1,, \n2,Ana,Li\n", *columns, *flags)[1][0].items() >= empty.items()


@pytest.mark.parametrize("depth", [101, 600, 960, 5000])
@pytest.mark.parametrize("flags", [["--jsonl"], ["--text-column", "text"]])
def test_deeply_nested_json_spoils_only_its_row(models, predict, depth, flags):
    nested = ["[" * depth + "NaN" + "]" * depth, '{"a": ' * depth + "1" + "}" * depth]
    data = "".join(f'{{"text": "Ana", "more": {more}}}\n' for more in ["[[1]]", *nested, "2"]).encode()
    with pytest.warns(UserWarning, match="2 of the rows"):
        status, results, _ = predict(models["text"], data, *flags, "--skip-errors")
    assert status == 0 and ["error" in each for each in results] == [False, True, True, False]
    status, _, errors = predict(models["text"], data, *flags)
    assert status == 2 and "line 2" in errors


def test_a_folder_gives_an_answer_for_each_file(models, predict, tmp_path):
    texts = {"a.txt": "Ana flew\r\n\r\nto Oslo\r\n", "empty": "", "more/b.md": "Zoë met Li"}
    for name, text in (texts | {".hidden": "a", ".git/config": "a"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    predictor = Predictor(models["tagging"])
    expected = [{"path": str(tmp_path / name), **predictor(text)} for name, text in texts.items()]
    assert predict(models["tagging"], b"", tmp_path)[:2] == (0, expected)
    for _ in range(2):  # the second run must not read the first one's answers
        assert predict(models["tagging"], b"", tmp_path, "--output-file", tmp_path / "out.jsonl")[:2] == (0, [])
        assert list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines())) == expected

    (tmp_path / "out.jsonl").unlink()
    (tmp_path / "b.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    status, results, errors = predict(models["tagging"], b"", tmp_path)
    assert (status, results) == (2, expected[:1]) and "b.png" in errors
    with pytest.warns(UserWarning, match="1 of the rows"):
        _, results, _ = predict(models["tagging"], b"", tmp_path, "--skip-errors")
    assert list(results.pop(1)) == ["path", "error"] and results == expected


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_a_failed_run_leaves_the_output_file_as_it_was(models, predict, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    status, _, errors = predict(models["text"], b'{"text": "a"}\n{', "--jsonl", "--output-file", tmp_path / name)
    assert status == 2 and "line 2" in errors
    status, _, errors = predict(models["text"], b"", tmp_path / name, "--jsonl", "--output-file", tmp_path / name)
    assert status == 2 and "also an input" in errors
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_flags_reach_the_predictor(models, predict):
    flags = ["--top-k", 2, "--min-score", 1, "--engine", "torch", "--encoding", "cp1251"]
    _, (result,), _ = predict(models["text"], "Анна flew".encode("cp1251"), *flags)
    assert result == Predictor(models["text"], engine="torch")("Анна flew", top_k=2, min_score=1)
    assert result["label"] is None and len(result["labels"]) == 2


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (b"", ["--top-k", 2], "does not apply to a tagger"),
        (b"", ["--min-score", 80], "from 0 to 1"),
        (b"", ["--encoding", "klingon"], "Unknown encoding"),
        (b"", ["--text-pair-column", "b"], "needs --text-column"),
        (b"", [".", "--jsonl"], "is a folder"),
        (b"", ["--output-file", "out.csv"], ".jsonl or .parquet"),
        (b"PAR1\x15\x04", [], "--text-column"),
    ],
)
def test_mistakes_are_explained_before_any_answer(models, predict, data, flags, message):
    status, results, errors = predict(models["tagging"], data, *flags)
    assert (status, results) == (2, []) and message in errors


def test_an_export_answers_before_its_input_ends(models, tmp_path):
    assert tiny.prism("export", models["tagging"], "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    (tmp_path / "rules.tsv").write_text("Zoë\tPER\n", encoding="utf-8")
    (tmp_path / "onnx" / "chardet.py").write_text("raise ImportError('an export has no chardet')")
    command = [sys.executable, tmp_path / "onnx" / "predict.py", "--rules", tmp_path / "rules.tsv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for line in ("Ana\n", "Omar\r", "\nLi\r\n", "Zoë\n"):  # a CRLF may arrive in two parts
            process.stdin.write(line.encode())
            result = json.loads(process.stdout.readline())
            assert result["tokens"] == [line.strip()]
    assert process.returncode == 0 and result["entities"][0]["score"] == 1
