import gc
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import datasets
import hub_server
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tiny
import torch
from transformers import AutoModelForTokenClassification

from modeling_prism import InputError, Predictor
from modeling_prism.inference.answers import TaggerAnswers

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return Predictor(tiny.save(tmp_path_factory.mktemp("classifier"), "text"))


def test_predicting_imports_neither_torch_nor_transformers():
    assert "without torch" in tiny.python(HERE / "serving_check.py", HERE.parent / "stored")


def test_a_hub_id_and_a_table_need_no_torch_either(tagger, tmp_path, monkeypatch):
    code = "import sys; from modeling_prism.cli import main; status = main(sys.argv[1:]); "
    code += "assert status == 0 and not {'torch', 'transformers', 'datasets', 'pyarrow'} & set(sys.modules)"
    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch) as hub:
        hub.repos = {"me/ner": {path.name: path.read_bytes() for path in tagger.iterdir() if path.is_file()}}
        printed = tiny.python("-c", code, "predict", "me/ner", "--text-column", "body", stdin="body\nAna flew\n")
    assert json.loads(printed) == {"body": "Ana flew", **Predictor(tagger)("Ana flew")}


def test_words_may_come_as_pandas_reads_them_from_parquet(tagger, tmp_path):
    sentences = [["Ana", "flew"], [], ["New York"]]
    pd.DataFrame({"tokens": sentences}).to_parquet(tmp_path / "rows.parquet")
    predictor = Predictor(tagger)
    assert predictor(pd.read_parquet(tmp_path / "rows.parquet")["tokens"]) == predictor(sentences)
    with pytest.raises(InputError, match="must be a string"):
        predictor([np.arange(2)])


def test_one_string_gives_one_object(classifier):
    assert classifier("Ana flew") == classifier(["Ana flew"])[0]
    assert classifier(pd.Series(["Ana flew"])) == classifier(np.array(["Ana flew"])) == [classifier("Ana flew")]
    assert (classifier.labels, classifier.problem_type) == (["a", "b", "c"], "single_label_classification")


def test_a_whole_table_is_refused(classifier):
    columns = {"text": ["Ana flew"]}
    for table in (pd.DataFrame(columns), datasets.Dataset.from_dict(columns), pa.table(columns), columns):
        with pytest.raises(InputError, match="list of texts"):
            classifier(table)


def test_top_k_and_min_score_of_a_classifier(classifier):
    answer = classifier("Ana flew", top_k=5)
    scores = [entry["score"] for entry in answer["labels"]]
    assert answer["labels"][0] == classifier("Ana flew")
    assert scores == sorted(scores, reverse=True) and sum(scores) == pytest.approx(1, abs=1e-5)
    assert classifier("Ana flew", top_k=2)["labels"] == answer["labels"][:2]
    assert classifier("Ana flew", min_score=scores[0])["label"] == answer["label"]
    assert classifier("Ana flew", min_score=scores[0] + 0.01) == {"label": None, "score": scores[0]}


def test_min_score_leaves_entities_out_and_their_tags(tagger):
    predictor, text = Predictor(tagger), tiny.TEXTS[-1]
    entities = predictor(text)["entities"]
    limit = max(entity["score"] for entity in entities)
    answer = predictor(text, min_score=limit)
    assert len(entities) > 1 and answer["entities"] == [entity for entity in entities if entity["score"] == limit]
    tagged = [word for word, tag in zip(answer["tokens"], answer["tags"], strict=True) if tag != "O"]
    assert tagged == answer["entities"][0]["word"].split()


@pytest.mark.parametrize("options", [{"top_k": 2}, {"top_k": 0}, {"min_score": 80}, {"min_score": "high"}])
def test_wrong_options_are_explained(tagger, options):
    with pytest.raises(InputError, match=next(iter(options))):
        Predictor(tagger)([], **options)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"collapse": False}, "not collapsed"), ({"kind": "text", "encoder": "bag"}, "its encoder is bag")],
)
def test_other_models_go_to_torch(settings, reason, tmp_path):
    assert Predictor(tiny.save(tmp_path, **settings)).engine == "torch"
    with pytest.raises(InputError, match=reason):
        Predictor(tmp_path, engine="native")
    with pytest.raises(InputError, match="--format onnx"):
        Predictor(tmp_path, engine="onnx")


@pytest.mark.parametrize(("dtype", "engine"), [(torch.float16, "native"), (torch.bfloat16, "torch")])
def test_a_model_saved_in_half_precision_and_in_shards(dtype, engine, tmp_path):
    expected = Predictor(tiny.save(tmp_path))(tiny.TEXTS[0])
    model = AutoModelForTokenClassification.from_pretrained(tmp_path, dtype=dtype)
    model.to(dtype).save_pretrained(tmp_path, max_shard_size=3000)
    predictor = Predictor(tmp_path)
    assert (predictor.engine, predictor(tiny.TEXTS[0])["tags"]) == (engine, expected["tags"])


def test_many_labels_make_smaller_batches(tmp_path):
    labels = ["O", *(f"{prefix}-T{number}" for number in range(5000) for prefix in "BI")]
    predictor = Predictor(tiny.save(tmp_path, id2label=dict(enumerate(labels)), crf=False), threads=1)
    texts = ["Ana flew to Oslo"] * 1000
    tracemalloc.start()
    try:
        assert predictor(texts)[-1] == predictor(texts[0])
        assert tracemalloc.get_traced_memory()[1] < 1.5 * 4 * len(labels) * 4 * len(texts)  # all scores, in float32
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was(classifier, collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert classifier(tiny.TEXTS) and gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_bad_text_is_named_by_its_place(classifier):
    with pytest.raises(InputError, match=r"texts\[2\]: A text must be a string"):
        classifier(["Ana", "flew", 3])


def test_probabilities_are_those_behind_the_answers(tagger, classifier):
    first, empty = classifier.probabilities(["Ana flew", ""])
    ranked = classifier("Ana flew", top_k=3)["labels"]
    assert dict(zip(classifier.labels, first, strict=True)) == tiny.roughly({e["label"]: e["score"] for e in ranked})
    assert not empty.any()
    predictor = Predictor(tagger)
    for words, answer in zip(predictor.probabilities(tiny.TEXTS), predictor(tiny.TEXTS), strict=True):
        assert [predictor.labels[number] for number in words.argmax(axis=1)] == answer["tags"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """For each engine, two taggers of the same size whose answers differ."""
    root = tmp_path_factory.mktemp("engines")
    for name, words in (("old", tiny.word_facet()), ("new", tiny.word_facet(seed=9))):
        tiny.save(root / name, given=[words, tiny.piece_facet()], line_breaks="lines")
        assert tiny.prism("export", root / name, "--format", "onnx", "--output-dir", root / f"{name}-onnx") == 0
    saved = root / "old", root / "new"
    return {"native": saved, "torch": saved, "onnx": (root / "old-onnx", root / "new-onnx")}


@pytest.mark.parametrize("engine", ["native", "torch", "onnx"])
def test_a_loaded_model_keeps_its_answers_when_its_files_are_written_over(folders, engine, tmp_path):
    old, new = folders[engine]
    expected = Predictor(old, engine=engine)(tiny.TEXTS)
    assert expected != Predictor(new, engine=engine)(tiny.TEXTS)
    live = shutil.copytree(old, tmp_path / "live")
    during, after = (Predictor(live, engine=engine) for _ in range(2))
    files = [path for path in new.iterdir() if path.is_file()]
    for path in files:
        (live / path.name).write_bytes(b"")  # as `cp` begins
    assert during(tiny.TEXTS) == expected
    for path in files:
        shutil.copyfile(path, live / path.name)
    assert after(tiny.TEXTS) == expected


@pytest.mark.parametrize("engine", ["native", "torch", "onnx"])
@pytest.mark.parametrize("pretokenized", [False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n", "\r", "\u2028"])
def test_a_tagger_reads_each_line_of_a_list_by_itself(folders, engine, pretokenized, ending):
    predictor, lines = Predictor(folders[engine][0], engine=engine), ["Ana Li", "Omar", "New Rome", "Ken flew"]
    text = ending + ending.join(lines) + ending
    _, whole, _ = predictor(["Ana", text, "Li"], pretokenized=pretokenized)
    apart = predictor(lines)
    assert whole["tokens"] == text.split() and whole["tags"] == [tag for each in apart for tag in each["tags"]]
    expected = [(entity["word"], entity["score"]) for each in apart for entity in each["entities"]]
    found = [(text[entity["start"] : entity["end"]], entity["score"]) for entity in whole["entities"]]
    assert expected and found == [(word, pytest.approx(score, abs=1e-4)) for word, score in expected]


def test_onnxruntime_is_told_to_send_no_telemetry_before_it_is_imported(folders):
    code = f"""
import os, sys
from modeling_prism import Predictor

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))

os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.meta_path.insert(0, Watcher())
Predictor({str(folders["onnx"][0])!r})
"""
    assert set(tiny.python("-c", code).split()) == {"1"}


def test_predicting_works_where_torch_and_pyarrow_are_blocked(tagger, tmp_path):
    pd.DataFrame({"text": ["Ana"]}).to_parquet(tmp_path / "rows.parquet")
    code = f"""
import sys
sys.modules.update(torch=None, transformers=None, pyarrow=None)
from modeling_prism import Predictor
from modeling_prism.cli import main
sys.stderr = sys.stdout
print(Predictor({str(tagger)!r})("Ana")["tokens"])
print(main(["predict", {str(tagger)!r}, "rows.parquet", "--text-column", "text"]))
"""
    printed = tiny.python("-c", code, cwd=tmp_path)
    assert "['Ana']" in printed and printed.endswith("Run: pip install pyarrow\n2\n")


def test_two_calls_at_once_leave_the_garbage_collector_on(tagger, monkeypatch):
    predictor, is_enabled = Predictor(tagger), gc.isenabled

    def as_another_call_ends():
        answer = is_enabled()
        gc.enable()
        return answer

    gc.disable()  # as the other call has
    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", as_another_call_ends)
        predictor(["Ana", "Li"])
    is_on = gc.isenabled()
    gc.enable()
    assert is_on


def test_a_process_that_is_forked_during_a_call_collects_garbage(tagger, monkeypatch):
    def fork(*_):
        if not (child := os.fork()):
            os._exit(0 if gc.isenabled() else 1)
        return [os.waitpid(child, 0)[1]]

    monkeypatch.setattr(TaggerAnswers, "to_list", fork)
    assert Predictor(tagger)(["Ana", "Li"]) == [0]
