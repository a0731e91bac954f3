"""`prism init`, training from its checkpoint, and `--facets default`."""

import json

import pytest
import tiny
import torch
from safetensors.torch import load_file

from modeling_prism import InputError, PrismModel, train
from modeling_prism.training import defaults, run


def facet_names(folder):
    return [facet["name"] for facet in json.loads((folder / "config.json").read_text())["facets"]]


@pytest.fixture
def from_base(tagging, tmp_path):
    """The keywords of the same run from a base checkpoint."""
    del tagging["embedding_dim"]
    tagging["max_steps"] = 3
    assert tiny.prism("init", "--output-dir", tmp_path / "base", "--facets", *tagging["facets"]) == 0
    return tagging | {"facets": None, "model_name_or_path": tmp_path / "base", "output_dir": tmp_path / "from-base"}


@pytest.mark.parametrize("task", ["tags", "documents", "texts"])
@pytest.mark.filterwarnings("ignore:.*(never predicts|as a document)")
def test_a_base_trains_as_its_facets_do(tagging, from_base, tmp_path, task):
    change = {"documents": True} if task == "documents" else {"token_pattern": r"\w+|\S"}
    if task == "texts":
        change = {"train_file": tiny.write_csv(tmp_path / "texts.csv"), "test_file": None}
    assert train(**tagging | change) == train(**from_base | change)
    folders = tagging["output_dir"], from_base["output_dir"]
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in folders), atol=0, rtol=0)
    assert len({(folder / "tokenizer_config.json").read_text() for folder in folders}) == 1


def test_a_base_has_no_head_and_keeps_the_width_of_its_tables(from_base):
    base = from_base["model_name_or_path"]
    assert PrismModel.from_pretrained(base).config.architectures == ["PrismModel"]
    assert "prism init --facets words pieces" in (base / "README.md").read_text()
    assert tiny.prism("init", "--output-dir", base, "--facets", "word-shapes") == 2
    with pytest.raises(InputError, match="embedding_dim"):
        train(**from_base, embedding_dim=12)


@pytest.mark.filterwarnings("ignore:.*never predicts")
def test_a_base_takes_a_teacher(from_base, tmp_path):
    (tmp_path / "raw.txt").write_text("".join(" ".join(words) + "\n" for words, _ in tiny.sentences(20, seed=5)))
    train(**from_base, teacher=tiny.save(tmp_path / "teacher"), unlabeled_file=tmp_path / "raw.txt")
    assert facet_names(from_base["output_dir"]) == ["words", "pieces"]


@pytest.mark.filterwarnings("ignore:.*never predicts")
def test_default_stands_for_the_facets_that_would_have_been_chosen(tagging, tmp_path, monkeypatch):
    words, pieces = map(str, tagging["facets"])
    monkeypatch.setattr(defaults, "default_facets", lambda _: ([words, "word-shapes"], "for this test"))
    monkeypatch.setattr(run, "BASE_FACETS", [words, "word-shapes"])
    train(**tagging | {"facets": ["default", pieces, words]}, max_steps=1)
    assert facet_names(tagging["output_dir"]) == ["word-shapes", "pieces", "words"]
    assert tiny.prism("init", "--output-dir", tmp_path / "base", "--facets", pieces, "default") == 0
    assert facet_names(tmp_path / "base") == ["pieces", "words", "word-shapes"]
