import json
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file

import modeling_prism
from modeling_prism import (
    InputError,
    PrismForSequenceClassification,
    PrismForTokenClassification,
    PrismTokenizer,
    load_facet,
)


@pytest.mark.parametrize(("method", "collapse"), [("prism", True), ("prism", False), ("concat", True), ("cdme", False)])
def test_the_auto_classes_reload_a_model_exactly(tmp_path, method, collapse):
    model, tokenizer = tiny.build(method=method)
    model = model.collapse() if collapse else model
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path)
    assert type(loaded) is PrismForTokenClassification and loaded.config.label2id["B-PER"] == 1
    assert tiny.logits(loaded, transformers.AutoTokenizer.from_pretrained(tmp_path)).equal(
        tiny.logits(model, tokenizer)
    )
    assert loaded.num_parameters(only_trainable=True) == model.num_parameters()
    inputs = tokenizer("Ana flew", return_tensors="pt")
    bare = transformers.AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state
    assert bare.equal(model.prism(**inputs).last_hidden_state)


@pytest.mark.parametrize("collapse", [True, False])
@pytest.mark.parametrize("head", [PrismForTokenClassification, PrismForSequenceClassification])
def test_new_labels_replace_only_the_head(tmp_path, head, collapse):
    old = PrismForTokenClassification.from_pretrained(tiny.save(tmp_path, collapse=collapse))
    new = head.from_pretrained(tmp_path, id2label={0: "x", 1: "y"}, ignore_mismatched_sizes=True)
    assert new.config.label2id == {"x": 0, "y": 1}
    assert new.classifier.weight.shape[0] == 2 and 0 < new.classifier.weight.abs().max() < 1
    torch.testing.assert_close(new.prism.state_dict(), old.prism.state_dict(), atol=0, rtol=0)


def test_a_missing_or_resized_table_is_refused(tmp_path):
    tiny.save(tmp_path)
    with pytest.raises(InputError, match="embeddings"):
        PrismForTokenClassification.from_pretrained(tmp_path, vocab_size=9, ignore_mismatched_sizes=True)
    weights = {key: value.clone() for key, value in load_file(tmp_path / "model.safetensors").items()}
    del weights["prism.embeddings.tables.1.values"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"tables\.1\.values"):
        PrismForTokenClassification.from_pretrained(tmp_path)


def test_a_lower_dtype_spares_the_projections(tmp_path):
    model = PrismForTokenClassification.from_pretrained(tiny.save(tmp_path, collapse=False), dtype=torch.float16)
    assert model.classifier.weight.dtype == torch.float16 and model.projections()["words"].dtype == torch.float32
    expected, tokenizer = tiny.build()
    for each in (model, model.collapse()):
        torch.testing.assert_close(tiny.logits(each, tokenizer), tiny.logits(expected, tokenizer), atol=0.1, rtol=0)


@pytest.mark.parametrize("file", ["config.json", "pieces.json"])
def test_a_newer_format_is_refused(tmp_path, file):
    path = tiny.save(tmp_path) / file
    (tmp_path / "prism_checksums.json").unlink()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"version 99, which is newer.*Upgrade"):
        modeling_prism.Predictor(tmp_path)


def test_a_failed_write_leaves_the_earlier_model_whole(tmp_path):
    import resource

    before = {file.name: file.read_bytes() for file in tiny.save(tmp_path).iterdir()}
    larger, _ = tiny.build(embedding_dim=300)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))  # as a full disk does
    try:
        with pytest.raises(OSError, match="Could not write"):
            larger.save_pretrained(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("method", ["prism", "concat"])
def test_a_collapsed_folder_loads_as_a_facet(tmp_path, method):
    model, tokenizer = tiny.build(method=method)
    words = ["Ana", "OSLO", "Zzyzx"]
    facet = load_facet(tiny.save(tmp_path / "ner", method=method))
    np.testing.assert_array_equal(facet.embed(words), model.to_facet(tokenizer).embed(words))
    with pytest.raises(InputError, match="--format facet"):
        load_facet(tiny.save(tmp_path / "whole", collapse=False))


@pytest.mark.parametrize(
    "imports",
    [
        "import modeling_prism, sys; assert not {'torch', 'transformers'} & set(sys.modules); import transformers",
        "import transformers, modeling_prism",
        "from modeling_prism.model.models import PrismModel; import transformers",
    ],
)
def test_every_import_order_registers_the_classes(tmp_path, imports):
    check = "print([type(auto.from_pretrained('m')) for auto in (transformers.AutoModel, transformers.AutoTokenizer)])"
    printed = tiny.python("-c", f"{imports}; {check}", cwd=tiny.save(tmp_path / "m").parent)
    assert "'modeling_prism.model.models.PrismModel'" in printed
    assert "'modeling_prism.model.tokenizer.PrismTokenizer'" in printed


def test_the_public_names():
    models = {
        f"Prism{name}"
        for name in ("Config", "Tokenizer", "Model", "ForTokenClassification", "ForSequenceClassification")
    }
    assert set(modeling_prism.__all__) == models | {
        "Facet",
        "InputError",
        "Predictor",
        "load_facet",
        "read_dataset",
        "train",
    }
    assert all(getattr(modeling_prism, name).__name__ == name for name in modeling_prism.__all__)


def test_the_package_goes_before_a_folders_code_even_if_that_is_trusted(tmp_path):
    for folder in (tiny.save(tmp_path), Path(__file__).parents[1] / "stored" / "v2-complete" / "tagger"):
        tagger = transformers.pipeline("token-classification", str(folder), trust_remote_code=True)
        assert (type(tagger.model), type(tagger.tokenizer)) == (PrismForTokenClassification, PrismTokenizer)
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(InputError, match=r"lacks tokenizer_config\.json"):
        transformers.AutoTokenizer.from_pretrained(tmp_path)
