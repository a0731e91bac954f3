"""Tiny stand-ins for the files, the models and the Hub repositories that the docs name."""

import os
import re
import shutil
import socket
import zipfile

import hub_server
import pytest
import spacy
import tiny
import torch
import transformers

from modeling_prism.data import language
from modeling_prism.training import plan

WORDS = ["the", ",", *(word for word in (*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS) if word != "the"), "he", "she"]
RAW_TEXT = "".join(
    " ".join(word for words, _ in tiny.sentences(4, seed) for word in words) + "\n" for seed in range(50)
)
GLOVE = "".join(
    f"{word} {' '.join(map(str, vector))}\n"
    for word, vector in zip(WORDS, tiny.vectors(len(WORDS), 12, seed=0), strict=True)
)
TEXT_FILES = {
    **dict.fromkeys(["news.txt", "corpus.txt", "texts.txt", "abstracts/first.txt"], RAW_TEXT),
    **dict.fromkeys(["glove.txt", "glove.6B.50d.txt", "glove.6B.300d.txt"], GLOVE),
    "rows.csv": "id,body\n1,Ana flew to Oslo.\n",
    "simlex.txt": "Ana Omar 8\nAna Oslo 2\nOslo Rome 7\nflew Rome 1\n",
    "pairs.txt": "she he\nAna Omar\n",
    "equalize.txt": "Maria Ken\n",
    "gendered.txt": "she\nhe\n",
}


def write_files(folder):
    for name, text in TEXT_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for seed, name in enumerate(["train", "dev", "test", "corrected"]):
        tiny.write_conll(folder / f"{name}.conll", 30, seed)
        tiny.write_csv(folder / f"{name}.csv", 30, seed)
    for name, member in {"glove.6B.zip": "glove.6B.300d.txt", "glove.840B.300d.zip": "glove.840B.300d.txt"}.items():
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr(member, GLOVE)
    tiny.save(folder / "ner")
    tiny.save(folder / "intents", "text", id2label={0: "hates", 1: "likes"})


def write_spacy_package(folder):
    nlp = spacy.blank("en")
    for word, vector in zip(WORDS, tiny.vectors(len(WORDS), 12, seed=1), strict=True):
        nlp.vocab.set_vector(word, vector)
    nlp.to_disk(folder)
    (folder / "__init__.py").touch()


def bert_files(folder, model_class, **settings):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces))
    sizes = {"hidden_size": 12, "num_attention_heads": 1, "intermediate_size": 8, "num_hidden_layers": 1}
    torch.manual_seed(0)
    model_class(transformers.BertConfig(vocab_size=len(pieces), **sizes, **settings)).save_pretrained(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class AnyModelHandler(hub_server.Handler):
    """Serves a tiny BERT under every id but those of the user "me": a tagger if the id says NER."""

    def do_GET(self):
        route = r"(/api/models)?/(?!me/|api/)(.+?)(/(?:revision|tree|resolve)/.*|\?.*)?"
        found = re.fullmatch(route, self.path)
        if found:
            api, repo, rest = found.groups("")
            self.path = f"{api}/{'tagger' if 'NER' in repo else 'encoder'}{rest}"
        super().do_GET()

    do_HEAD = do_GET


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """A folder of the files, a folder of packages, and the Hub's repositories."""
    files, packages = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("packages")
    write_files(files)
    write_spacy_package(packages / "en_core_web_lg")
    tagger_settings = {"id2label": dict(enumerate(tiny.TAGS)), "initializer_range": 1.0}
    repositories = {
        "encoder": bert_files(tmp_path_factory.mktemp("bert"), transformers.BertModel),
        "tagger": bert_files(
            tmp_path_factory.mktemp("bert"), transformers.BertForTokenClassification, **tagger_settings
        ),
    }
    return files, packages, repositories


def for_one_epoch(preset_settings):
    def shortened(*arguments):
        settings = preset_settings(*arguments)
        settings.arguments["num_train_epochs"] = 1
        return settings

    return shortened


@pytest.fixture
def only_loopback(monkeypatch):
    """A snippet that would download something fails before it has asked anyone."""
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **keywords):
        if host != "127.0.0.1":
            pytest.fail(f"A snippet needs {host}. Give it a stand-in, or mark it as not run.")
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stand_ins(originals, only_loopback, tmp_path, monkeypatch):
    """Work in a copy of the files, logged in to a stand-in for the Hub."""
    files, packages, repositories = originals
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setattr(plan, "preset_settings", for_one_epoch(plan.preset_settings))
    with hub_server.serving(AnyModelHandler, tmp_path, monkeypatch) as hub:
        hub.repos, hub.blobs, hub.commits = dict(repositories), {}, 0
        monkeypatch.setenv("HF_TOKEN", hub_server.TOKEN)
        yield
    language._english_words.cache_clear()  # it has read the stand-in's
