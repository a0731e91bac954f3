"""The ridge regression that is added to a classifier's head."""

import json
import random
from itertools import permutations

import pytest
import tiny
from safetensors.torch import load_file
from transformers import Trainer

from modeling_prism import train

pytestmark = pytest.mark.filterwarnings("ignore:.*(never predicts|no text)")


def long_texts(count, seed=0):
    """Five words in 150 tell the class, which is too little for the network's few steps."""
    rng = random.Random(seed)
    return [(" ".join(rng.choices(tiny.OTHERS[:6], k=150) + [place] * 5), place) for place in ["Oslo", "Rome"] * count]


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    return path


def trained(tmp_path, rows, name="out", **settings):
    """The metrics and the head's weights."""
    files = {"train_file": write_rows(tmp_path / "train.jsonl", rows), "output_dir": tmp_path / name}
    metrics = train(**files, facets=[tiny.word_facet()], embedding_dim=12, num_train_epochs=2, **settings)
    return metrics, load_file(tmp_path / name / "model.safetensors")["classifier.weight"]


@pytest.mark.parametrize("rare", [[], [("flew to " * 70 + "Ken " * 5, "Ken")]], ids=["plain", "a class of one"])
def test_few_long_texts_are_learned(tmp_path, rare):
    test_file = write_rows(tmp_path / "test.jsonl", long_texts(40, seed=1))
    metrics, _ = trained(tmp_path, long_texts(50) + rare, test_file=test_file)
    assert metrics["test_accuracy"] > 0.75


def test_empty_texts_do_not_weaken_it(tmp_path):
    _, plain = trained(tmp_path, long_texts(30), "plain")
    _, weights = trained(tmp_path, long_texts(30) + [("", "Oslo"), ("", "Rome")] * 3)
    assert weights.abs().max() > 0.7 * plain.abs().max()


def test_texts_that_differ_only_in_their_order_get_none(tmp_path):
    orders = permutations(["Ana", "Oslo", "to", "met", "the"])
    _, weights = trained(tmp_path, [(" ".join(words), words[0]) for words in orders])
    assert weights.abs().max() < 10  # fitted to the means' rounding errors, they would be 100,000


def test_a_run_that_is_killed_after_adding_it_adds_it_once(tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    _, whole = trained(tmp_path, long_texts(15), "whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "predict", killed)
        trained(tmp_path, long_texts(15))
    assert trained(tmp_path, long_texts(15))[1].equal(whole)
