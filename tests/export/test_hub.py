import json
from pathlib import Path

import hub_server
import numpy as np
import pytest
import tiny
import torch
from huggingface_hub import ModelCard
from transformers import AutoModelForTokenClassification, AutoTokenizer, Trainer, TrainingArguments

from modeling_prism import InputError, Predictor, PrismForTokenClassification, load_facet

STORED = Path(__file__).parents[1] / "stored" / "v2-complete"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch) as server:
        monkeypatch.setenv("HF_TOKEN", hub_server.TOKEN)
        yield server


@pytest.fixture
def training(tmp_path):
    tiny.word_facet().save(tmp_path / "words")
    data = ["--train-file", tiny.write_conll(tmp_path / "train.conll"), "--facets", tmp_path / "words"]
    return ["train", *data, "--output-dir", tmp_path / "ner", "--num-train-epochs", 2, "--push-to-hub"]


def test_training_pushes_what_loads_with_and_without_the_package(hub, training, tmp_path):
    (tmp_path / "ner").mkdir()
    (tmp_path / "ner" / "private_notes.json").write_text("{}")
    assert tiny.prism(*training, "--hub-token", hub_server.TOKEN) == 0
    files = hub.repos["me/ner"]
    assert {"README.md", "model.safetensors", "tokenizer.json", "modeling_word_prism.py"} <= set(
        files
    ) and hub.commits == 1
    assert "private_notes.json" not in files
    for data in files.values():
        assert str(tmp_path).encode() not in data and hub_server.TOKEN.encode() not in data
    expected = Predictor(tmp_path / "ner")(tiny.TEXTS)
    assert Predictor("me/ner")(tiny.TEXTS) == expected

    snippet = files["README.md"].decode().split("```python\n")[2].split("```")[0]
    assert '"me/ner"' in snippet
    program = f"""import json, sys; sys.modules["modeling_prism"] = None\n{snippet}
from huggingface_hub import ModelCard
from transformers import AutoModel, AutoModelForTokenClassification, AutoTokenizer
for auto in (AutoModel, AutoModelForTokenClassification, AutoTokenizer):
    assert type(auto.from_pretrained(name, trust_remote_code=True)).__name__.startswith("Prism")
print(json.dumps(model({tiny.TEXTS!r}), default=float))"""
    printed = tiny.python("-c", program, env={"HF_MODULES_CACHE": str(tmp_path / "modules")}).splitlines()[-1]
    spans = lambda entities: [(each["entity_group"], each["start"], each["end"]) for each in entities]  # noqa: E731
    assert list(map(spans, json.loads(printed))) == [spans(result["entities"]) for result in expected]


@pytest.mark.parametrize(
    ("token", "message"),
    [(None, "needs a token"), ("hf_wrong", "hf auth login"), (hub_server.READ_ONLY_TOKEN, "403 Forbidden")],
)
def test_a_token_that_cannot_write_is_reported_before_training(hub, training, monkeypatch, capsys, token, message):
    hub.repos["me/ner"] = {"README.md": b"Soon."}
    training += ["--hub-model-id", "me/ner"]
    monkeypatch.setenv("HF_TOKEN", token) if token else monkeypatch.delenv("HF_TOKEN")
    assert tiny.prism(*training) == 2
    errors = capsys.readouterr().err
    assert message in errors and "Training" not in errors


@pytest.mark.parametrize("reloaded", [False, True])
def test_push_to_hub_sends_the_collapsed_model_with_its_tokenizer_and_card(hub, tmp_path, reloaded):
    model, tokenizer = tiny.build()
    if reloaded:
        model = PrismForTokenClassification.from_pretrained(tiny.save(tmp_path / "saved", collapse=False))
    assert "/me/ner/commit/" in model.push_to_hub("me/ner", commit_message="First", tags=["toy"])
    assert b"- toy\n" in hub.repos["me/ner"]["README.md"] and not model.config.collapsed
    loaded = AutoModelForTokenClassification.from_pretrained("me/ner")
    assert type(loaded) is PrismForTokenClassification and loaded.config.collapsed
    found = tiny.logits(loaded, AutoTokenizer.from_pretrained("me/ner"))
    torch.testing.assert_close(found, tiny.logits(model, tokenizer), atol=1e-4, rtol=0)


@pytest.mark.parametrize("form", ["transformers", "onnx", "facet"])
def test_an_export_pushes_and_reads_back_as_a_facet(hub, tmp_path, form):
    model, folder = tiny.save(tmp_path / "model"), tmp_path / "export"
    assert tiny.prism("export", model, "--format", form, "--output-dir", folder) == 0
    (folder / "checkpoint-5").mkdir()
    (folder / "checkpoint-5" / "model.safetensors").write_text("unfinished")
    with (folder / "README.md").open("a") as card:
        card.write("My own words.\n")
    assert tiny.prism("push", folder, "me/my-prism") == 0
    files = hub.repos["me/my-prism"]
    assert not [name for name in files if "checkpoint" in name] and files["README.md"].endswith(b"My own words.\n")
    np.testing.assert_array_equal(
        load_facet("me/my-prism").embed(["Ana", "Zz"]), load_facet(model).embed(["Ana", "Zz"])
    )
    if form != "facet":
        assert Predictor("me/my-prism")(tiny.TEXTS) == tiny.roughly(Predictor(model)(tiny.TEXTS))


def test_folders_saved_from_python_get_a_card_and_are_collapsed(hub, tmp_path, capsys):
    tiny.word_facet().save(tmp_path / "facet")
    tiny.save(tmp_path / "model", collapse=False)
    for name in ("facet", "model"):
        assert tiny.prism("push", tmp_path / name, f"me/{name}") == 0
        assert f'"me/{name}"'.encode() in hub.repos[f"me/{name}"]["README.md"]
    assert json.loads(hub.repos["me/model"]["config.json"])["collapsed"]
    assert tiny.prism("push", tmp_path, "me/x") == 2 and "no model or facet" in capsys.readouterr().err
    assert "me/x" not in hub.repos


def test_a_second_push_replaces_the_first_and_keeps_what_people_added(hub, tmp_path):
    tagger = tiny.save(tmp_path / "tagger")
    assert tiny.prism("export", tagger, "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    assert tiny.prism("push", tmp_path / "onnx", "me/r") == 0
    files = hub.repos["me/r"]
    files |= {"notes.md": b"mine", "README.md": files["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)}
    files["README.md"] = files["README.md"].replace(b"tags:\n", b"datasets: me/news\ntags:\n- legal\n", 1)
    tiny.build("text")[0].push_to_hub("me/r")
    assert "label" in Predictor("me/r")(["Ana"])[0] and b"license: mit" in files["README.md"]
    data = ModelCard(files["README.md"].decode()).data
    assert (data.tags, data.datasets) == (["word-prisms", "meta-embeddings", "legal"], ["me/news"])
    assert "notes.md" in files and not {"model.onnx", "facet.json", "predictor.json"} & set(files)
    assert not [name for name in files if "/" in name]


def test_an_uncollapsed_folder_is_pushed_with_its_own_card_and_without_the_users_vectors(hub, tmp_path):
    folder = tiny.save(tmp_path / "model", collapse=False)
    (folder / "README.md").write_text("My own words.")
    (folder / "vectors.txt").write_text("secret 1 2 3")
    assert tiny.prism("push", folder, "me/r") == 0
    assert hub.repos["me/r"]["README.md"] == b"My own words." and "vectors.txt" not in hub.repos["me/r"]


BERT = {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"weights", "tokenizer.json": b"{}"}


@pytest.mark.parametrize(
    "files",
    [BERT, {"model.gguf": b"weights"}, {"unet/a.safetensors": b"weights"}, {"config.cfg": b""}],
    ids=min,
)
def test_a_push_never_destroys_another_kind_of_model(hub, training, tmp_path, capsys, files):
    hub.repos["me/ner"] = dict(files)
    for command in (training, ["push", tmp_path / "words", "me/ner"]):
        assert tiny.prism(*command) == 2
        errors = capsys.readouterr().err
        assert "holds another kind of model" in errors and "Training" not in errors
    assert hub.repos["me/ner"] == files


def test_a_tokenizer_may_be_pushed_before_its_model_and_after(hub, tmp_path):
    model, tokenizer = tiny.build()
    tokenizer.save_pretrained(tmp_path / "t", push_to_hub=True, repo_id="me/r")
    model.push_to_hub("me/r")
    tokenizer.token_pattern = r"\S+"
    tokenizer.backend_tokenizer.pre_tokenizer = None
    tokenizer.save_pretrained(tmp_path / "t", push_to_hub=True, repo_id="me/r")
    assert Predictor("me/r")("Ana, Li")["tokens"] == ["Ana,", "Li"]


@pytest.mark.parametrize(
    ("request_start", "status", "message"),
    [
        ("POST .*/commit/", 403, "403 Forbidden: The stand-in says no"),
        ("POST /api/repos", 429, "429 Too Many Requests: The stand-in says no). Wait"),
        ("PUT", 400, "400 Bad Request"),
    ],
)
def test_a_refused_push_says_why(hub, tmp_path, capsys, request_start, status, message):
    tiny.word_facet().save(tmp_path / "words")
    hub.failures[request_start] = status
    assert tiny.prism("push", tmp_path / "words", "me/r") == 2
    assert message in capsys.readouterr().err and hub.commits == 0


def test_a_refused_download_says_why(hub):
    hub.failures["GET|HEAD"] = 403
    with pytest.raises(InputError, match="403 Forbidden: The stand-in says no"):
        Predictor("me/r")


def test_another_kind_of_model_is_not_downloaded(hub, tmp_path, capsys):
    hub.repos["me/bert"] = BERT
    assert tiny.prism("predict", "me/bert", __file__) == 2 and "not a word prism" in capsys.readouterr().err
    assert [file.name for file in (tmp_path / "downloads").glob("*/snapshots/*/*")] == ["config.json"]


def test_a_model_loads_offline_once_fetched_and_shows_damage_on_the_hub(hub, monkeypatch):
    tiny.build()[0].push_to_hub("me/r")
    expected = Predictor("me/r")(tiny.TEXTS)
    with monkeypatch.context() as offline:
        offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        assert Predictor("me/r")(tiny.TEXTS) == expected
    hub.repos["me/r"]["model.safetensors"] = hub.repos["me/r"]["model.safetensors"][:-4] + b"oops"
    for load in (AutoModelForTokenClassification.from_pretrained, Predictor):
        with pytest.raises(InputError, match="is damaged"):
            load("me/r")


def test_a_private_push_never_goes_to_a_public_repository(hub, training, tmp_path, capsys):
    hub.repos["me/ner"] = {}
    for command in ([*training, "--hub-private-repo", "true"], ["push", tmp_path / "words", "me/ner", "--private"]):
        assert tiny.prism(*command) == 2
        errors = capsys.readouterr().err
        assert "is public" in errors and "Training" not in errors
    model, _ = tiny.build()
    with pytest.raises(InputError, match="is public"):
        model.push_to_hub("me/ner", private=True)
    with pytest.raises(InputError, match="is public"):
        model.save_pretrained(tmp_path / "saved", push_to_hub=True, repo_id="me/ner", private=True)
    assert hub.repos["me/ner"] == {} and not hub.blobs

    for _ in range(2):
        assert tiny.prism("push", tmp_path / "words", "me/secret", "--private") == 0
    assert hub.private == {"me/secret"} and "facet.json" in hub.repos["me/secret"]


def test_the_text_of_somebodys_own_readme_outlasts_every_push(hub):
    hub.repos["me/r"] = {"README.md": b"---\nlicense: mit\n---\n# Plans\n\nMy own words.\n"}
    for kind in ("tagging", "text"):
        tiny.build(kind)[0].push_to_hub("me/r")
    card = ModelCard(hub.repos["me/r"]["README.md"].decode())
    assert card.data.license == "mit" and card.text.count("# Plans\n\nMy own words.") == 1
    assert "text-classification" in card.text and "token-classification" not in card.text


def test_the_stock_trainers_card_is_pushed_with_the_licences(hub, tmp_path):
    facet = tiny.word_facet()
    facet.origin = {"license": "cc-by-nc-4.0"}
    model, tokenizer = tiny.build(given=[facet])
    trainer = Trainer(model, TrainingArguments(tmp_path / "out", use_cpu=True), processing_class=tokenizer)
    trainer.save_model()
    trainer.create_model_card()
    assert tiny.prism("push", tmp_path / "out", "me/r") == 0
    assert b"Training hyperparameters" in hub.repos["me/r"]["README.md"]
    assert b"words is under cc-by-nc-4.0" in hub.repos["me/r"]["README.md"]


def test_a_push_neither_replaces_nor_deletes_a_file_of_the_users(hub, training, tmp_path, capsys):
    hub.repos["me/ner"] = {"errors.py": b"mine"}
    assert tiny.prism(*training) == 2
    errors = capsys.readouterr().err
    assert "would replace errors.py" in errors and "Training" not in errors

    model = tiny.save(tmp_path / "model")
    mine = dict.fromkeys(["crf.py", "predict.py", "vectors.txt", "all_results.json", "data/a.bin"], b"mine")
    assert tiny.prism("push", model, "me/r") == 0
    hub.repos["me/r"] |= mine
    assert tiny.prism("push", model, "me/r") == 0
    assert tiny.prism("export", model, "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    assert tiny.prism("push", tmp_path / "onnx", "me/r") == 2 and "replace predict.py" in capsys.readouterr().err
    assert mine.items() <= hub.repos["me/r"].items() and "model.safetensors" in hub.repos["me/r"]


@pytest.mark.parametrize("stored", sorted(STORED.glob("*/README.md")), ids=lambda card: card.parent.name)
def test_a_push_leaves_nothing_of_what_an_earlier_release_pushed(hub, tmp_path, stored):
    files = [file for file in stored.parent.rglob("*.*") if file.suffix != ".pyc" and file.name != "expected.json"]
    hub.repos["me/r"] = {file.relative_to(stored.parent).as_posix(): file.read_bytes() for file in files}
    for repository in ("me/r", "me/new"):
        tiny.build()[0].push_to_hub(repository)
    assert set(hub.repos["me/r"]) == set(hub.repos["me/new"])


def test_a_base_checkpoint_is_pushed_and_exported_uncollapsed(hub, tmp_path):
    tiny.word_facet().save(tmp_path / "words")
    assert tiny.prism("init", "--facets", tmp_path / "words", "--output-dir", tmp_path / "base") == 0
    assert tiny.prism("export", tmp_path / "base", "--dtype", "int8", "--output-dir", tmp_path / "small") == 0
    assert tiny.prism("push", tmp_path / "small", "me/base") == 0
    assert not AutoModelForTokenClassification.from_pretrained("me/base", num_labels=3).config.collapsed
