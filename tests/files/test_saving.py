"""A saved folder shows damage, and a save that fails causes none."""

import itertools
import json
import multiprocessing
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import tiny
from safetensors.numpy import save_file
from transformers import AutoModelForTokenClassification, AutoTokenizer, Trainer, TrainingArguments

import modeling_prism
from modeling_prism import InputError, Predictor, load_facet
from modeling_prism.core.errors import CHECKSUMS_FILE
from modeling_prism.files import saving
from modeling_prism.files.loading import read_model_files
from modeling_prism.files.saving import check_saved

STORED = Path(__file__).parents[1] / "stored"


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


def test_a_file_in_use_leaves_the_folder_as_it_was(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    before, in_use = contents(folder), folder / "model.safetensors"

    def as_on_windows(move):
        def refusing(source, target, **keywords):
            if in_use in (Path(source), Path(target)):
                raise PermissionError(13, "Access is denied")
            return move(source, target, **keywords)

        return refusing

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    with (
        pytest.raises(OSError, match=r"model\.safetensors cannot be replaced"),
        saving.staged_folder(folder) as staging,
    ):
        for name in ("a_new_file", "config.json", "model.safetensors", "tokenizer.json"):
            (staging / name).write_text("new")
    assert contents(folder) == before


def test_every_byte_of_a_large_table_counts_and_earlier_sampled_checksums_hold(tmp_path):
    path = tmp_path / "model.safetensors"
    with saving.staged_folder(tmp_path) as staging:
        save_file({"table": np.ones(2_000_000, np.float32)}, staging / path.name)
    data = path.read_bytes()
    check_saved(tmp_path)
    zero(path, 1_100_000, 1_100_004)
    with pytest.raises(InputError, match="is damaged"):
        check_saved(tmp_path)

    header = len(data) - 8_000_000
    starts = [header + (8_000_000 - 4096) * sample // 63 for sample in range(64)]
    sampled = zlib.crc32(data[:header] + b"".join(data[start : start + 4096] for start in starts))
    (tmp_path / CHECKSUMS_FILE).write_text(json.dumps({path.name: f"{len(data)}-{sampled:08x}"}))
    check_saved(tmp_path)
    zero(path, -4, None)
    with pytest.raises(InputError, match="is damaged"):
        check_saved(tmp_path)


def save_until_killed(model, folder, moves):
    replace, counter = os.replace, itertools.count()

    def mortal(*paths):
        if not str(paths[1]).startswith(str(folder / ".prism-staging" / "new")) and next(counter) == moves:
            os._exit(9)
        replace(*paths)

    os.replace = mortal
    model.save_pretrained(folder)


@pytest.mark.parametrize("moves", [0, 1, 6, 12, 20, 21])
def test_a_kill_between_two_renames_never_mixes_two_models(saved, tmp_path, moves):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    (folder / "notes").mkdir()
    new, tokenizer = tiny.build(given=[tiny.word_facet(words=tiny.PEOPLE, seed=5)], id2label=dict(enumerate("vwxyz")))
    before = contents(folder)
    process = multiprocessing.get_context("fork").Process(target=save_until_killed, args=(new, folder, moves))
    process.start()
    process.join()
    assert process.exitcode == 9
    # A loader that knows nothing of our staging finds the old model, or none.
    assert not (folder / "config.json").exists() or all((folder / name).read_bytes() == before[name] for name in before)
    loaded = type(new).from_pretrained(folder)
    assert loaded.config.id2label == new.config.id2label
    assert tiny.logits(loaded, tokenizer).equal(tiny.logits(new, tokenizer))
    assert {path.name for path in folder.iterdir()} == {*before, "notes"}


def test_another_models_configuration_is_refused(saved, tmp_path):
    folder = shutil.copytree(saved / "own" / "model", tmp_path / "model")
    shutil.copy(tiny.save(tmp_path / "new", given=[tiny.word_facet(words=tiny.PEOPLE, seed=5)]) / "config.json", folder)
    for load in (Predictor, AutoModelForTokenClassification.from_pretrained):
        with pytest.raises(InputError, match="belongs to another model"):
            load(folder)


def test_a_loaded_model_keeps_its_answers_when_its_files_are_overwritten(tmp_path):
    model, tokenizer = AutoModelForTokenClassification.from_pretrained(tiny.save(tmp_path)), tiny.build()[1]
    before = tiny.logits(model, tokenizer)
    for size in ((tmp_path / "model.safetensors").stat().st_size, 0):
        (tmp_path / "model.safetensors").write_bytes(bytes(size))
        assert tiny.logits(model, tokenizer).equal(before)


@pytest.mark.parametrize("name", ["errors.py", "layers.py", "config.json", "model.safetensors", "tokenizer.json"])
def test_a_save_replaces_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("{}")
    model, tokenizer = tiny.build()
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        (tokenizer if name == "tokenizer.json" else model).save_pretrained(tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_save_keeps_a_users_file_that_is_named_as_earlier_code_was(tmp_path):
    (tmp_path / "modeling_prism.py").write_text("from .crf import Crf\nclass PrismModel: ...")
    (tmp_path / "crf.py").write_text("mine")
    before = contents(tmp_path)
    assert contents(tiny.save(tmp_path)).items() > before.items()


@pytest.mark.parametrize("parts", [slice(0, 1), slice(1, 2), slice(2)], ids=["model", "tokenizer", "both"])
def test_saving_over_an_earlier_releases_folder_replaces_its_code_and_nothing_else(tmp_path, parts):
    folder = shutil.copytree(STORED / "v2-complete" / "tagger", tmp_path / "model")
    own = {"crf.py": b"mine", "layout.py": b"mine", "notes.json": b"{}"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    before = Predictor(folder)(tiny.TEXTS)
    for part in (AutoModelForTokenClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder))[parts]:
        part.save_pretrained(folder)
    assert Predictor(folder)(tiny.TEXTS) == before and contents(folder).items() > own.items()
    code = {path.name for path in folder.glob("*.py")} - set(own)
    assert code == {path.name for path in tiny.save(tmp_path / "new").glob("*.py")}
    for name in ("config.json", "tokenizer_config.json"):
        assert len({json.dumps(json.loads((each / name).read_bytes())["auto_map"]) for each in tmp_path.iterdir()}) == 1
    assert not set(own) & {*saving.saved_files(folder), *read_model_files(folder)}


def test_little_code_travels_with_a_model_and_it_does_not_hide_the_package(saved):
    folder = saved / "own" / "model"
    assert {path.suffix for path in folder.iterdir()} == {".safetensors", ".json", ".py"}
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1
    code = [path.read_text(encoding="utf-8").splitlines() for path in folder.glob("*.py")]
    assert len(code) <= 8 and sum(map(len, code)) <= 2500
    assert all(modeling_prism.__version__ in lines[0] and "Apache-2.0" in lines[0] for lines in code)
    assert tiny.python("-c", "import modeling_prism; print(modeling_prism.__version__)", cwd=folder).strip()
