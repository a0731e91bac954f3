import json
import sys
import warnings
from importlib.util import find_spec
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
from modeling_prism.inference import loading
from modeling_prism.inference.predictor import runner_of

HERE = Path(__file__).parent
needs_native = pytest.mark.skipif(
    find_spec("modeling_prism.inference.native.compiled") is None, reason="built without a C compiler"
)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return Predictor(tiny.save(tmp_path_factory.mktemp("classifier"), "text"))


@needs_native
def test_predicting_imports_neither_torch_nor_transformers():
    assert "without torch" in tiny.python(HERE / "serving_check.py", HERE.parent / "stored")


@needs_native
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


@needs_native
@pytest.mark.parametrize(("dtype", "engine"), [(torch.float16, "native"), (torch.bfloat16, "torch")])
def test_a_model_saved_in_half_precision_and_in_shards(dtype, engine, tmp_path):
    expected = Predictor(tiny.save(tmp_path))(tiny.TEXTS[0])
    model = AutoModelForTokenClassification.from_pretrained(tmp_path, dtype=dtype)
    model.to(dtype).save_pretrained(tmp_path, max_shard_size=3000)
    predictor = Predictor(tmp_path)
    assert (predictor.engine, predictor(tiny.TEXTS[0])["tags"]) == (engine, expected["tags"])


def test_without_the_compiled_core_it_falls_back_and_says_so_once(tagger, monkeypatch):
    monkeypatch.setitem(sys.modules, "modeling_prism.inference.native.engine", None)
    loading._warn_not_compiled.cache_clear()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert [Predictor(tagger).engine for _ in range(2)] == ["torch", "torch"]
    assert sum("C compiler" in str(each.message) for each in warned) == 1
    with pytest.raises(InputError, match="C compiler"):
        Predictor(tagger, engine="native")


def test_many_labels_make_smaller_batches(tmp_path):
    labels = ["O", *(f"{prefix}-T{number}" for number in range(5000) for prefix in "BI")]
    predictor = Predictor(tiny.save(tmp_path, id2label=dict(enumerate(labels))))
    runner, texts = runner_of(predictor), ["Ana flew to Oslo"] * 300
    assert max(map(len, runner.batches(map(runner.split, texts)))) * 4 * len(labels) < 5_000_000
    assert predictor(texts)[-1] == predictor(texts[0])
