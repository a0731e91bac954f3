"""Folders saved by released versions, without their code. They and their expected outputs never change."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from transformers import pipeline

from modeling_prism import Predictor, load_facet
from modeling_prism.core import tables as layout
from modeling_prism.core import tokenizer_files
from modeling_prism.facets import storage
from modeling_prism.inference import onnx_engine

HERE = Path(__file__).parent
FOLDERS = sorted(path.parent for path in HERE.glob("v*/*/expected.json"))
MODELS = [folder for folder in FOLDERS if (folder / "config.json").exists()]


def name_of(folder):
    return f"{folder.parent.name}/{folder.name}"


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
def test_a_stored_folder_gives_what_it_gave(folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert {"texts", "words"} & set(expected)
    if "texts" in expected:
        engine = "torch" if folder in MODELS else "onnx"
        assert Predictor(folder, engine=engine)(expected["texts"]) == tiny.roughly(expected["predictions"])
    if "words" in expected:
        np.testing.assert_allclose(load_facet(folder).embed(expected["words"]), expected["vectors"], atol=1e-5)


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_stored_model_gives_the_same_on_the_default_engine(folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    for found, answer in zip(Predictor(folder)(expected["texts"]), expected["predictions"], strict=True):
        if "value" in answer:  # unlike a probability it may exceed 1, and 16-bit products round in proportion
            assert found == pytest.approx(answer, abs=1e-4, rel=1e-4)
        else:
            assert found == tiny.roughly(answer)


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_stored_model_gives_the_same_through_the_pipeline(folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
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


@pytest.mark.parametrize(
    ("file", "newest"),
    [
        ("config.json", layout.FORMAT_VERSION),
        ("pieces.json", tokenizer_files.FORMAT_VERSION),
        ("facet.json", storage.FORMAT_VERSION),
        ("predictor.json", onnx_engine.FORMAT_VERSION),
    ],
)
def test_every_format_version_is_kept(file, newest):
    kept = {json.loads(path.read_bytes())["format_version"] for path in HERE.glob(f"v*/*/{file}")}
    assert kept == set(range(1, newest + 1))
