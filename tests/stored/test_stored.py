"""Folders saved by released versions. They and their expected outputs never change.

Those in v2-complete have all that 50b9dc5 wrote: the code, the card and the checksums. The others lack the code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from transformers import pipeline

from modeling_prism import Predictor, load_facet

HERE = Path(__file__).parent
COMPLETE = HERE / "v2-complete"
FOLDERS = sorted(path.parent for path in HERE.glob("v*/*/expected.json"))
MODELS = [folder for folder in FOLDERS if (folder / "config.json").exists()]


def name_of(folder):
    return f"{folder.parent.name}/{folder.name}"


def expected_of(folder):
    """A classifier no longer gives an empty text a class, so those answers are left out."""
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    if "texts" in expected:
        pairs = zip(expected["texts"], expected["predictions"], strict=True)
        kept = [(text, answer) for text, answer in pairs if text.strip() or "tags" in answer]
        expected["texts"], expected["predictions"] = map(list, zip(*kept, strict=True))
    return expected


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
def test_a_stored_folder_gives_what_it_gave(folder):
    expected = expected_of(folder)
    assert {"texts", "words"} & set(expected)
    if "texts" in expected:
        engine = "torch" if folder in MODELS else "onnx"
        assert Predictor(folder, engine=engine)(expected["texts"]) == tiny.roughly(expected["predictions"])
    if "words" in expected:
        np.testing.assert_allclose(load_facet(folder).embed(expected["words"]), expected["vectors"], atol=1e-5)


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_stored_model_gives_the_same_on_the_default_engine(folder):
    expected = expected_of(folder)
    for found, answer in zip(Predictor(folder)(expected["texts"]), expected["predictions"], strict=True):
        if "value" in answer:  # unlike a probability it may exceed 1, and 16-bit products round in proportion
            assert found == pytest.approx(answer, abs=1e-4, rel=1e-4)
        else:
            assert found == tiny.roughly(answer)


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_stored_model_gives_the_same_through_the_pipeline(folder):
    expected = expected_of(folder)
    texts, answers = expected["texts"], expected["predictions"]
    if "tags" in answers[0]:
        tagged = pipeline("token-classification", str(folder), ignore_labels=[])(texts)
        assert [[word["entity"] for word in words] for words in tagged] == [answer["tags"] for answer in answers]
        return
    classifier = pipeline("text-classification", str(folder), top_k=None)
    inputs = [dict(zip(("text", "text_pair"), text.split("\t"), strict=False)) for text in texts]
    for ranked, answer in zip(classifier(inputs), answers, strict=True):
        if "value" in answer:
            assert ranked[0]["score"] == tiny.roughly(answer["value"])
        elif "labels" in answer:
            thresholds = dict(zip(classifier.model.config.label2id, classifier.model.config.thresholds, strict=True))
            chosen = [each for each in ranked if each["score"] >= thresholds[each["label"]]]
            assert chosen == tiny.roughly(answer["labels"])
        else:
            assert ranked[0] == tiny.roughly(answer)


@pytest.mark.parametrize("name", ["tagger", "classifier", "multi-label", "pair-regression", "uncollapsed"])
def test_a_complete_model_gives_the_same_once_saved_over_its_own_folder(name, tmp_path):
    folder = shutil.copytree(COMPLETE / name, tmp_path / name)
    expected = expected_of(folder)
    task = "token-classification" if "tags" in expected["predictions"][0] else "text-classification"
    loaded = pipeline(task, str(folder))
    loaded.model.save_pretrained(folder)
    loaded.tokenizer.save_pretrained(folder)
    assert Predictor(folder, engine="torch")(expected["texts"]) == tiny.roughly(expected["predictions"])


def test_a_complete_model_can_be_corrected_and_exported(tmp_path):
    rows = tiny.write_conll(tmp_path / "rows.conll", 10, seed=3)
    flags = ["--train-file", rows, "--num-train-epochs", 1, "--output-dir", tmp_path / "corrected"]
    assert tiny.prism("train", "--model-name-or-path", COMPLETE / "tagger", *flags) == 0
    assert tiny.prism("export", COMPLETE / "tagger", "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    before = Predictor(COMPLETE / "tagger")(["Ana flew to Oslo ."])[0]["tags"]
    assert Predictor(tmp_path / "corrected")(["Ana flew to Oslo ."])[0]["tags"] == before
    assert Predictor(tmp_path / "onnx")(["Ana flew to Oslo ."])[0]["tags"] == before


def test_the_formats_that_are_written_today_have_stored_folders(tmp_path):
    tiny.save(tmp_path / "model")
    assert tiny.prism("export", tmp_path / "model", "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    for file in ["model/config.json", "model/pieces.json", "onnx/facet.json", "onnx/predictor.json"]:
        written = json.loads((tmp_path / file).read_bytes())["format_version"]
        stored = {json.loads(path.read_bytes())["format_version"] for path in HERE.glob(f"v*/*/{Path(file).name}")}
        assert stored >= set(range(1, written + 1)), file
