"""A saved folder shows damage, and a save that fails causes none."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from safetensors.numpy import save_file
from transformers import AutoModelForTokenClassification, AutoTokenizer, Trainer, TrainingArguments

from modeling_prism import InputError, Predictor, load_facet
from modeling_prism.core import saving
from modeling_prism.core.errors import CHECKSUMS_FILE
from modeling_prism.files.saving import check_saved


def zero(path, start, end):
    data = bytearray(path.read_bytes())
    data[start:end] = bytes(len(data[start:end]))
    path.write_bytes(data)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model, its export and a facet, and the same with their words in another order."""
    root = tmp_path_factory.mktemp("saved")
    for name, words in (("own", tiny.PEOPLE), ("other", tiny.PEOPLE[::-1])):
        facet = tiny.word_facet(words=words)
        facet.save(root / name / "facet")
        model = tiny.save(root / name / "model", given=[facet])
        assert tiny.prism("export", model, "--format", "onnx", "--output-dir", root / name / "onnx") == 0
    return root


@pytest.mark.parametrize(
    ("kind", "weights", "vocabulary", "load"),
    [
        ("model", "model.safetensors", "tokenizer.json", Predictor),
        ("model", "model.safetensors", "tokenizer.json", lambda folder: Predictor(folder, engine="torch")),
        ("model", "model.safetensors", None, AutoModelForTokenClassification.from_pretrained),
        ("model", None, "tokenizer.json", AutoTokenizer.from_pretrained),
        ("model", "model.safetensors", "tokenizer.json", load_facet),
        ("onnx", "facet.safetensors", "facet_vocabulary.json", Predictor),
        ("facet", "facet.safetensors", "facet_vocabulary.json", load_facet),
    ],
)
def test_zeroed_weights_and_a_foreign_vocabulary_are_refused(saved, tmp_path, kind, weights, vocabulary, load):
    if weights:
        folder = shutil.copytree(saved / "own" / kind, tmp_path / "zeroed")
        zero(folder / weights, -100, None)
        with pytest.raises(InputError, match=f"{weights} is damaged"):
            load(folder)
    if vocabulary:
        folder = shutil.copytree(saved / "own" / kind, tmp_path / "mixed")
        shutil.copy(saved / "other" / kind / vocabulary, folder)
        with pytest.raises(InputError, match="belongs to another model"):
            load(folder)
        (folder / CHECKSUMS_FILE).unlink()
        load(folder)


@pytest.mark.parametrize("name", ["tokenizer_config.json", "pieces.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_named(saved, tmp_path, name):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        Predictor(folder)


@pytest.mark.parametrize("place", [slice(1_000_000, 1_200_000), slice(-50, -40)], ids=["table", "small tensor"])
def test_a_large_table_is_sampled_and_a_small_tensor_read_whole(tmp_path, place):
    with saving.staged_folder(tmp_path) as staging:
        save_file({"a": np.ones(2_000_000, np.float32), "b": np.ones(99, np.float32)}, staging / "model.safetensors")
    check_saved(tmp_path)
    zero(tmp_path / "model.safetensors", place.start, place.stop)
    with pytest.raises(InputError, match="is damaged"):
        check_saved(tmp_path)


def test_a_model_that_was_edited_and_saved_again_by_the_trainer_loads(saved, tmp_path):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text().replace("LOC", "PLACE"))
    (folder / "config.json").write_text(json.dumps(config), newline="\r\n")
    model = AutoModelForTokenClassification.from_pretrained(folder)
    model.classifier.bias.data += 1
    Trainer(model, TrainingArguments(folder, use_cpu=True)).save_model()
    assert "B-PLACE" in Predictor(folder).labels
    model.save_pretrained(folder, max_shard_size="2KB")
    check_saved(folder)
    assert "model.safetensors" not in json.loads((folder / CHECKSUMS_FILE).read_bytes())


@pytest.mark.parametrize("links", [True, False])
def test_a_file_in_use_leaves_the_folder_as_it_was(saved, tmp_path, monkeypatch, links):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    before, in_use = contents(folder), folder / "model.safetensors"

    def as_on_windows(move):
        def refusing(source, target, **keywords):
            if in_use in (Path(source), Path(target)) or (move is os_link and not links):
                raise PermissionError(13, "Access is denied")
            return move(source, target, **keywords)

        return refusing

    os_link = os.link
    monkeypatch.setattr(saving.sys, "platform", "win32")
    for name in ("replace", "rename", *(() if links else ("link",))):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    with (
        pytest.raises(OSError, match=r"model\.safetensors cannot be replaced"),
        saving.staged_folder(folder) as staging,
    ):
        for name in ("a_new_file", "config.json", "model.safetensors", "tokenizer.json"):
            (staging / name).write_text("new")
    assert contents(folder) == before
