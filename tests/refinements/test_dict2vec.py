import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from modeling_prism import load_facet
from modeling_prism.facet_tools import counts as counting
from modeling_prism.facet_tools import descent
from modeling_prism.facet_tools.settings import Job


def job(words, definitions, **settings):
    return Job(context="w2", words=words, own_input=definitions, folder=None, room=0, **settings)


def test_pairs_are_strong_both_ways_and_weak_one_way():
    definitions = [("car", "a road vehicle."), ("Vehicle", "a Car, or a bus"), ("road", "road"), ("rare", "car")]
    words = ["car", "vehicle", "road", "bus", ".", ","]
    pairs = descent.dictionary_pairs(job(words, definitions, lowercase=True)).toarray()
    expected = np.zeros((6, 6))
    expected[[0, 1], [1, 0]] = 0.8
    expected[[0, 2, 1, 3], [2, 0, 3, 1]] = 0.45
    assert_allclose(pairs, descent.DRAWN * expected)


def test_function_words_make_no_pairs_and_a_word_shares_its_weight():
    words = ["the", "odd", *(f"w{number}" for number in range(120))]
    definitions = [(word, "the odd" if word in ("w1", "w2") else "the") for word in words[2:]]
    pairs = descent.dictionary_pairs(job(words, definitions))
    assert pairs.nnz == 4
    assert_allclose(pairs[[1, 1, 3], [3, 4, 1]], descent.DRAWN * np.array([0.225, 0.225, 0.45]))


def test_the_gradients_are_those_of_the_loss_written_out(tmp_path, monkeypatch):
    matrix = np.float32([[0, 9, 0, 4], [9, 2, 5, 0], [0, 5, 0, 7], [4, 0, 7, 1]])
    pairs = np.array([[0, 0.8, 0.45, 0], [0.8, 0, 0, 0], [0.3, 0, 0, 0], [0, 0, 0, 0]])  # seen together, and never
    monkeypatch.setattr(descent, "dictionary_pairs", lambda _: csr_array(pairs))
    counting.save_block(tmp_path / "counts", csr_array(matrix))
    counts = counting.Counts([tmp_path / "counts"])
    loss = descent.dict2vec(counts, None)
    descent.save_tiles(counts, loss, 1, tmp_path)
    words, contexts = (torch.from_numpy(tiny.vectors(4, 3, seed)) for seed in (0, 1))
    weights = (torch.from_numpy(each).float() for each in loss.weights)
    found = descent.gradients(loss, tmp_path / "tile-0", words, contexts, *weights, np.random.default_rng(0))

    kept = np.sqrt(descent.SUBSAMPLE * matrix.sum() / matrix.sum(axis=1))
    seen = matrix * np.outer(kept, kept)
    totals = seen.sum(axis=1)
    positives = torch.tensor(seen + totals[:, None] * pairs)
    negatives = torch.tensor(5 * np.outer(totals, totals**0.75 / (totals**0.75).sum()) * (pairs == 0))
    scores = words.requires_grad_() @ contexts.requires_grad_().T
    total = -(positives * scores.sigmoid().log() + negatives * (-scores).sigmoid().log()).sum()
    for gradient, expected in zip(found, torch.autograd.grad(total, [words, contexts]), strict=True):
        assert_allclose(gradient, expected, rtol=1e-3, atol=1e-9)


@pytest.fixture
def train(write, tmp_path):
    """Otters and mammals are never seen together."""
    topics = [[f"{topic}{letter}" for letter in "abcdefg"] + [topic] for topic in ("otter", "mammal", "glad")]
    draw = np.random.default_rng(0)
    corpus = write("corpus.txt", *(" ".join(draw.choice(topics[line % 3], 12)) for line in range(90)))
    return lambda name, *flags: tiny.prism(
        "facets", "train", corpus, "--output-dir", tmp_path / name, "--contexts", "w2", "--dim", 6, *flags
    )


def test_definitions_bring_words_together(train, wordnet, tmp_path, capsys):
    assert train("sgns", "--objective", "sgns", "--epochs", 10) == 0
    flags = ["--objective", "dict2vec", "--definitions", wordnet, "--epochs", 10]
    assert train("dict2vec", *flags) == 0
    pairs = (load_facet(tmp_path / name / "w2").embed(["otter", "mammal"]) for name in ("sgns", "dict2vec"))
    before, after = (first @ second / np.linalg.norm(first) / np.linalg.norm(second) for first, second in pairs)
    assert after > before + 0.5
    assert str(tmp_path) not in (tmp_path / "dict2vec/w2/facet.json").read_text()

    assert train("dict2vec", *flags) == 0
    assert "Already finished" in capsys.readouterr().err
    (wordnet / "data.adj").unlink()
    assert train("dict2vec", *flags) == 2
    assert "differs in: definitions_sha256" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--objective dict2vec", "go together"),
        ("--definitions words.txt", "go together"),
        ("--objective dict2vec --definitions words.txt --contexts document", "only windows"),
        ("--objective dict2vec --definitions words.txt", "No word of the corpus is defined by another in words.txt"),
    ],
)
def test_mistakes(flags, message, train, write, monkeypatch, capsys):
    monkeypatch.chdir(write("words.txt", "Otter\tein Marder").parent)
    assert train("out", *flags.split()) == 2
    assert message in capsys.readouterr().err
