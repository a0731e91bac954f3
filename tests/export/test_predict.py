import io
import json
import pickle
import subprocess
import sys

import pytest
import tiny
from transformers import pipeline

from modeling_prism import InputError, Predictor


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {kind: tiny.save(tmp_path_factory.mktemp(kind), kind) for kind in ("tagging", "text", "pair")}


@pytest.fixture
def predict(monkeypatch, capsys):
    def run(model, data, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status, output = tiny.prism("predict", model, *flags), capsys.readouterr()
        return status, [json.loads(line) for line in output.out.splitlines()], output.err

    return run


def test_entities_are_those_of_the_pipeline(models):
    texts = tiny.TEXTS * 10
    expected = pipeline("token-classification", str(models["tagging"]), aggregation_strategy="simple")(texts)
    assert any(expected)
    for batch_size in (1, 1000):
        results = Predictor(models["tagging"], batch_size=batch_size)(iter(texts))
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
    assert Predictor(models["pair"])(["Ana flew\tto Oslo", ("Ana flew", "to Oslo")]) == [expected, expected]


def test_it_pickles_for_other_processes(models):
    predictor = Predictor(models["tagging"])
    assert pickle.loads(pickle.dumps(predictor))(tiny.TEXTS) == predictor(tiny.TEXTS)


def test_plain_tags_make_no_entities(tmp_path):
    result = Predictor(tiny.save(tmp_path, id2label={0: "NOUN", 1: "VERB"}))(["Ana flew"])[0]
    assert result["entities"] == [] and len(result["tags"]) == 2


def test_wrong_input_is_explained(models, tmp_path):
    for model, texts, message in (
        ("tagging", "one string", "list of texts"),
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
    assert results[0]["tokens"] == ["Ana", "flew."] and results[2]["tokens"] == ["A\u2028B\x0cC"]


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
        ("text", b"fine\ncaf\xe9\n", [], "not UTF-8"),
        ("pair", b"a\tb\nc\n", [], "tab"),
        ("text", b'{"text": "a"}\n{"text": \n', ["--jsonl"], "not valid JSON"),
        ("text", b'{"text": "a"}\n{"body": "b"}\n', ["--jsonl"], '"text"'),
    ],
)
def test_a_bad_line_is_named_after_the_earlier_ones_are_answered(models, predict, model, data, flags, message):
    status, results, errors = predict(models[model], data, *flags)
    assert (status, len(results)) == (2, 1) and "standard input, line 2" in errors and message in errors


def test_it_answers_before_its_input_ends(models, tmp_path):
    assert tiny.prism("export", models["tagging"], "--format", "onnx", "--output-dir", tmp_path) == 0
    command = [sys.executable, "-m", "modeling_prism", "predict", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for word in ("Ana", "Omar"):
            process.stdin.write(f"{word}\n".encode())
            assert json.loads(process.stdout.readline())["tokens"] == [word]
    assert process.returncode == 0
