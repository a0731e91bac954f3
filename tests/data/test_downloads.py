"""Hub data sets and NLTK's data, served by a stand-in on the loopback interface."""

import io
import json
import socket
import zipfile
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import datasets
import hub_server
import huggingface_hub
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from modeling_prism import InputError
from modeling_prism.data import benchmarks
from modeling_prism.data.splits import DataSource, load_splits

pytestmark = pytest.mark.filterwarnings("ignore:This is a stand-in")
COMMIT = "c" * 40


class Handler(hub_server.Handler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        body, missing = self.find(path)
        if body is None:
            return self.reply(b"", 404, {"X-Error-Code": missing, "X-Repo-Commit": COMMIT})
        return self.reply(body, headers={"ETag": hub_server.digest(body), "X-Repo-Commit": COMMIT})

    do_GET = do_HEAD = do_POST = answer

    def find(self, path):
        if path.startswith("/nltk/"):
            return self.server.packages.get(path.removeprefix("/nltk/")), "EntryNotFound"
        _, owner, name, *rest = path.replace("refs/convert/parquet", COMMIT).removeprefix("/api").strip("/").split("/")
        if (files := self.server.repositories.get(f"{owner}/{name}")) is None:
            return None, "RepoNotFound"
        if rest[:1] == ["resolve"]:
            return files.get("/".join(rest[2:])), "EntryNotFound"
        if rest[:1] in (["tree"], ["paths-info"]):
            found = [{"type": "file", "path": file, "size": len(data), "oid": "0"} for file, data in files.items()]
            folders = {str(folder) for file in files for folder in PurePosixPath(file).parents[:-1]}
            found += [{"type": "directory", "path": folder, "oid": "0"} for folder in folders]
            if len(rest) > 2:
                found = [entry for entry in found if entry["path"].startswith("/".join([*rest[2:], ""]))]
            if "recursive=true" not in self.path.lower() and rest[0] == "tree":
                found = [entry for entry in found if entry["path"].count("/") == len(rest) - 2]
            return (json.dumps(found).encode(), None) if found else (None, "EntryNotFound")
        about = {"id": f"{owner}/{name}", "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]}
        return json.dumps(about).encode(), None


@pytest.fixture
def server(tmp_path, monkeypatch):
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **keywords):
        if host != "127.0.0.1":
            pytest.fail(f"a request for {host}")
        return look_up(host, *args, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    with hub_server.serving(Handler, tmp_path, monkeypatch) as server:
        server.repositories, server.packages, server.requests = {}, {}, []
        monkeypatch.setattr(benchmarks, "NLTK_URL", f"{server.address}/nltk")
        for name, value in {
            "HF_ENDPOINT": server.address,
            "HF_HUB_OFFLINE": False,
            "HF_DATASETS_CACHE": tmp_path / "datasets",
            "DOWNLOADED_DATASETS_PATH": tmp_path / "packages",
            "HF_UPDATE_DOWNLOAD_COUNTS": False,
            "USE_PARQUET_EXPORT": False,
        }.items():
            monkeypatch.setattr(datasets.config, name, value)
        yield server


def parquet(features, **columns):
    Dataset.from_dict(columns, Features(features)).to_parquet(stream := io.BytesIO())
    return stream.getvalue()


def zipped(name, text):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return stream.getvalue()


def sentiments():
    features = {"idx": Value("int32"), "sentence": Value("string"), "label": ClassLabel(names=["negative", "positive"])}
    labels = {"train": [1, 0], "validation": [1, 0], "test": [-1, -1]}
    return {f"{s}.parquet": parquet(features, idx=[0, 1], sentence=["good ", "bad "], label=labels[s]) for s in labels}


def test_a_hub_data_set_with_an_unlabelled_test_split(server):
    server.repositories["me/films"] = sentiments()
    with pytest.warns(UserWarning, match="the test split has no labels"):
        splits = load_splits(DataSource(dataset_name="me/films"))
    assert splits.validation.to_list() == [{"text": "good", "label": "positive"}, {"text": "bad", "label": "negative"}]
    assert (splits.test, splits.name, splits.hub_id) == (None, "me/films", "me/films")


def test_a_hub_data_set_in_csv_keeps_na_and_minus_one(server):
    server.repositories["me/csv"] = {"train.csv": b"Satz,Wert\nNA,-1\nnull,1\n"}
    splits = load_splits(DataSource(dataset_name="me/csv", text_column="Satz", label_column="Wert"))
    assert splits.train.to_dict() == {"text": ["NA", "null"], "label": ["-1", "1"]}


@pytest.mark.parametrize("config", [None, "default"])
def test_a_cached_csv_data_set_is_read_offline(server, monkeypatch, config):
    server.repositories["me/offline"] = {"train.csv": b"text,label\nNA,a\n"}
    source = DataSource(dataset_name="me/offline", dataset_config_name=config)
    online = load_splits(source).train.to_list()
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert load_splits(source).train.to_list() == online == [{"text": "NA", "label": "a"}]


def test_the_parquet_copy_keeps_its_configurations_apart(server):
    features = {"text": Value("string"), "label": Value("string")}
    words = {"de": "Tee", "en": "tea"}
    files = {f"{key}/train/0000.parquet": parquet(features, text=[word], label=["a"]) for key, word in words.items()}
    server.repositories["me/teas"] = files
    source = DataSource(dataset_name="me/teas", dataset_revision="refs/convert/parquet")
    with pytest.raises(InputError, match=r"several configurations.*--dataset-config-name to one of: 'de', 'en'"):
        load_splits(source)
    for key, word in words.items():
        assert load_splits(replace(source, dataset_config_name=key)).train["text"][:] == [word]


def test_a_missing_hub_data_set(server):
    with pytest.raises(InputError, match="Can't load the data set me/none"):
        load_splits(DataSource(dataset_name="me/none"))


def test_a_local_folder_is_not_named_by_its_path(server, write):
    folder = write('{"text": "a", "label": "x"}\n', "films/train.jsonl").parent
    splits = load_splits(DataSource(dataset_name=str(folder)))
    assert (splits.name, splits.hub_id, len(splits.train)) == ("films", None, 1)


def test_sst2_takes_its_test_labels_from_a_second_data_set(server):
    server.repositories["stanfordnlp/sst2"] = sentiments()
    server.repositories["SetFit/sst2"] = {"test.jsonl": b'{"text": "dull", "label": 0, "label_text": "negative"}\n'}
    splits = load_splits(DataSource(task="sst2"))
    assert (splits.test.to_list(), splits.hub_id) == ([{"text": "dull", "label": "negative"}], "stanfordnlp/sst2")


def test_conll2003_comes_from_the_parquet_revision(server):
    tags = List(ClassLabel(names=["O", "B-LOC"]))
    features = {"tokens": List(Value("string")), "chunk_tags": tags, "ner_tags": tags}
    data = parquet(features, tokens=[["in", "Oslo"], []], chunk_tags=[[0, 0], []], ner_tags=[[0, 1], []])
    server.repositories["eriktks/conll2003"] = {f"{split}.parquet": data for split in ("train", "validation", "test")}
    with pytest.warns(UserWarning):
        splits = load_splits(DataSource(task="conll2003"))
    assert splits.test.to_list() == [{"tokens": ["in", "Oslo"], "tags": ["O", "B-LOC"]}]
    assert any("refs/convert/parquet" in path for path in server.requests)


def test_snli_drops_minus_one(server):
    features = {"premise": Value("string"), "hypothesis": Value("string"), "label": ClassLabel(names=["entailment"])}
    data = parquet(features, premise=["a", "b"], hypothesis=["c", "d"], label=[-1, 0])
    server.repositories["stanfordnlp/snli"] = {f"{split}.parquet": data for split in ("train", "validation", "test")}
    assert load_splits(DataSource(task="snli")).test.to_list() == [
        {"text": "b", "text_pair": "d", "label": "entailment"}
    ]


@pytest.mark.parametrize(("task", "tag"), [("semcor", "B-noun.animal"), ("brown", "NOUN"), ("wsj", "NNS")])
def test_nltk_data_is_downloaded_once(server, task, tag):
    sentence = '<s snum="1"><wf lexsn="1:05:00::">dogs</wf></s>'
    server.packages |= {
        "corpora/semcor.zip": zipped("semcor/brown1/tagfiles/br-a01.xml", sentence * 10),
        "corpora/brown.zip": zipped("brown/ca01", "dogs/nns\n" * 10),
        "corpora/treebank.zip": zipped("treebank/combined/wsj_0001.mrg", "( (NP (NNS dogs)))" * 10),
        "taggers/universal_tagset.zip": zipped("universal_tagset/en-brown.map", "NNS\tNOUN\n"),
    }
    for _ in range(2):
        assert load_splits(DataSource(task=task)).test[0] == {"tokens": ["dogs"], "tags": [tag]}
        server.packages.clear()


def test_a_failed_download_is_not_kept(server):
    source = DataSource(task="wsj")
    with pytest.raises(InputError, match=r"Can't download .*--data-dir"):
        load_splits(source)
    server.packages["corpora/treebank.zip"] = b"<html>Please log in</html>"
    with pytest.raises(InputError, match="not a whole zip"):
        load_splits(source)
    server.packages["corpora/treebank.zip"] = zipped("wsj_0001.mrg", "( (NP (NNS dogs)))" * 10)
    assert load_splits(source).stand_in
