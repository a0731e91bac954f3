"""A `Predictor` in other processes."""

import json
import multiprocessing
import os
import pickle
import shutil
import sys
from multiprocessing.reduction import ForkingPickler

import hub_server
import pytest
import tiny
from datasets import Dataset
from datasets.fingerprint import Hasher

from modeling_prism import InputError, Predictor

TEXTS = [" ".join(words) for words, _ in tiny.sentences(40)]


@pytest.fixture
def folder(models, tmp_path):
    return shutil.copytree(models["tagging"], tmp_path / "model")


@pytest.fixture
def homeless(folder, tmp_path):
    """A predictor with rules, whose files are gone."""
    (folder / "rules.csv").write_text("flew,LOC\n")
    predictor = Predictor(folder, rules=folder / "rules.csv")
    shutil.rmtree(folder)
    return predictor


def test_it_carries_its_model_and_rules_and_is_loaded_once(homeless):
    copy = pickle.loads(pickle.dumps(homeless))
    assert copy(TEXTS) == homeless(TEXTS) and copy("flew")["entities"][0]["score"] == 1
    assert pickle.loads(pickle.dumps(homeless)) is copy
    assert pickle.loads(pickle.dumps(copy))(TEXTS) == homeless(TEXTS)


def test_a_model_saved_over_it_does_not_travel_in_its_place(folder):
    earlier = Predictor(folder)
    tiny.save(folder, "text")
    for dumps in (pickle.dumps, ForkingPickler.dumps):
        assert pickle.loads(dumps(earlier))(TEXTS) == earlier(TEXTS)
        assert "label" in pickle.loads(dumps(Predictor(folder)))("Ana")
    later = Predictor(folder)
    with (folder / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match="has changed"):
        pickle.dumps(later)


def test_a_pool_is_sent_the_path_alone(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    predictor = Predictor(folder.name)
    monkeypatch.chdir(folder)
    assert len(ForkingPickler.dumps(predictor)) < 1000 < len(pickle.dumps(predictor))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(predictor, TEXTS, chunksize=4) == tiny.roughly(predictor(TEXTS))


def test_a_hub_model_travels_as_its_id_and_stays_at_its_commit(models, tmp_path, monkeypatch):
    def files(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch) as hub:
        hub.repos = {"me/ner": files(models["tagging"])}
        predictor = Predictor("me/ner")
        hub.repos["me/ner"] = files(models["text"])
        pickled = pickle.dumps(predictor)
        assert len(pickled) < 1000 and pickle.loads(pickled)(TEXTS) == predictor(TEXTS)
        assert "label" in Predictor("me/ner")("Ana")


def test_datasets_map_gives_the_same_answers(homeless):
    def tag(batch):
        return {"answer": list(map(json.dumps, homeless(batch["text"])))}

    tagged = Dataset.from_dict({"text": TEXTS}).map(tag, batched=True, num_proc=2)
    assert list(map(json.loads, tagged["answer"])) == tiny.roughly(homeless(TEXTS))


def test_the_fingerprint_follows_the_model_and_the_rules(models, homeless):
    used = Predictor(models["tagging"])
    before = Hasher.hash(used)
    used(TEXTS)
    assert before == Hasher.hash(used) == Hasher.hash(Predictor(models["tagging"]))
    assert len({before, Hasher.hash(homeless), Hasher.hash(Predictor(models["text"]))}) == 3


@pytest.mark.integration
def test_spark_gives_the_same_answers_and_loads_once_in_each_worker(homeless, monkeypatch, tmp_path):
    from pyspark.sql import SparkSession

    def tag(frames):
        for frame in frames:
            answers = list(map(json.dumps, homeless(frame["text"])))
            homeless.tasks = getattr(homeless, "tasks", 0) + 1
            yield frame.assign(answer=answers, process=os.getpid(), task=homeless.tasks)

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.warehouse.dir", str(tmp_path))
    with builder.getOrCreate() as spark:
        table = spark.createDataFrame([(text,) for text in TEXTS], "text string").repartition(8)
        rows = table.mapInPandas(tag, "text string, answer string, process long, task long").collect()
    assert len(rows) == len(TEXTS) and all(json.loads(row.answer) == homeless(row.text) for row in rows)
    tasks = {(row.process, row.task) for row in rows}  # a predictor that was loaded again would count from 1 again
    assert len(tasks) == 8 > len({row.process for row in rows})
