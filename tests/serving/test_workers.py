"""A `Predictor` in other processes."""

import multiprocessing
import os
import pickle
import shutil
import sys
import time
from multiprocessing.reduction import ForkingPickler

import hub_server
import psutil
import pyarrow as pa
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


def test_it_carries_nothing_of_the_users(folder):
    before = pickle.dumps(Predictor(folder))
    for name in ("secrets.json", "notes.safetensors", "other.onnx"):
        (folder / name).write_text('{"token": "confidential"}')
    predictor = Predictor(folder)
    assert pickle.dumps(predictor) == before
    sent = ForkingPickler.dumps(predictor)
    (folder / "secrets.json").write_text("{}")
    assert b"secrets" not in bytes(sent) and len(ForkingPickler.dumps(predictor)) < 1000


def test_it_holds_no_file_open(folder):
    before = len(psutil.Process().open_files())
    predictor = Predictor(folder)
    assert predictor("Ana") and len(psutil.Process().open_files()) == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_pool_job_ends_if_its_folder_is_replaced_on_the_way(models, folder, method):
    predictor = Predictor(folder)
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply_async(time.sleep, [1])  # so that the job is sent before the folder is replaced
        pool.apply_async(shutil.rmtree, [folder])
        pool.apply_async(shutil.copytree, [models["text"], folder])
        job = pool.apply_async(predictor, [TEXTS])
        if method == "fork":  # the worker has its own copy
            assert job.get(60) == predictor(TEXTS)
        else:
            with pytest.raises(InputError, match="changed while"):
                job.get(60)
        assert pool.apply_async(predictor, [TEXTS]).get(60) == predictor(TEXTS)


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
    def tag(table):
        return table.append_column("entities", homeless.predict_arrow(table["text"])["entities"])

    tagged = Dataset.from_dict({"text": TEXTS}).with_format("arrow").map(tag, batched=True, num_proc=2)
    assert tagged["entities"].to_pylist() == [answer["entities"] for answer in homeless(TEXTS)]


def test_the_fingerprint_follows_the_model_and_the_rules(models, homeless):
    used = Predictor(models["tagging"])
    before = Hasher.hash(used)
    used(TEXTS)
    assert before == Hasher.hash(used) == Hasher.hash(Predictor(models["tagging"]))
    assert len({before, Hasher.hash(homeless), Hasher.hash(Predictor(models["text"]))}) == 3


@pytest.mark.integration
def test_spark_gives_the_same_answers_and_loads_once_in_each_worker(homeless, monkeypatch, tmp_path):
    from pyspark.sql import SparkSession

    def tag(batches):
        for batch in batches:
            homeless.tasks = getattr(homeless, "tasks", 0) + 1
            table = homeless.predict_arrow(batch["text"]).append_column("text", batch["text"])
            table = table.append_column("process", pa.array([os.getpid()] * len(batch)))
            yield from table.append_column("task", pa.array([homeless.tasks] * len(batch))).to_batches()

    entity = "struct<entity_group: string, word: string, start: long, end: long, score: double>"
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.warehouse.dir", str(tmp_path))
    with builder.getOrCreate() as spark:
        table = spark.createDataFrame([(text,) for text in TEXTS], "text string").repartition(8)
        rows = table.mapInArrow(tag, f"entities array<{entity}>, text string, process long, task long").collect()
    assert len(rows) == len(TEXTS)
    assert all(row.asDict(recursive=True)["entities"] == homeless(row.text)["entities"] for row in rows)
    tasks = {(row.process, row.task) for row in rows}  # a predictor that was loaded again would count from 1 again
    assert len(tasks) == 8 > len({row.process for row in rows})
