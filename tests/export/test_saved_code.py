"""A model that runs on the code saved beside it calls the package by the module names that release 0.1 had."""

import sys

import hub_server
import numpy as np
import pytest
import tiny
from transformers import dynamic_module_utils

from modeling_prism import Predictor, PrismForTokenClassification
from modeling_prism.export.hub import push_model
from modeling_prism.export.meta_facet import model_to_facet


@pytest.fixture
def on_saved_code(tmp_path, monkeypatch):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = str(tiny.save(tmp_path / "ner", collapse=False))
    model, tokenizer = (
        dynamic_module_utils.get_class_from_dynamic_module(name, folder).from_pretrained(folder)
        for name in ("modeling_prism.PrismForTokenClassification", "tokenization_prism.PrismTokenizer")
    )
    assert not isinstance(model, PrismForTokenClassification)
    yield model, tokenizer
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        del sys.modules[name]


def test_it_becomes_a_facet(on_saved_code):
    model, tokenizer = tiny.build()
    facet, words = model_to_facet(*on_saved_code), ["Ana", "OSLO", "Zzyzx"]
    assert facet.name == "ner"
    np.testing.assert_array_equal(facet.embed(words), model.to_facet(tokenizer).embed(words))


def test_it_is_pushed(on_saved_code, tmp_path, monkeypatch):
    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch) as hub:
        hub.repos, hub.blobs, hub.failures, hub.commits = {}, {}, {}, 0
        push_model(*on_saved_code, "me/ner", token=hub_server.TOKEN)
        pushed = Predictor("me/ner", engine="torch")(tiny.TEXTS)
    assert pushed == tiny.roughly(Predictor(tmp_path / "ner")(tiny.TEXTS))
