"""The language model and the translation model, and their contextual facets."""

import random
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from modeling_prism import InputError, load_facet
from modeling_prism.facet_tools import language_models
from modeling_prism.facet_tools.language_models import CharacterCnn, LanguageModel
from modeling_prism.facet_tools.minibatches import seeded
from modeling_prism.facet_tools.train import train_facets
from modeling_prism.facet_tools.word_lists import read_translations


def states(facet, sentences):
    """By a stock LSTM, for sentences of one length."""
    saved = facet.lstm
    lstm = torch.nn.LSTM(facet.dim, saved.hidden_size, saved.layers, batch_first=True, bidirectional=True)
    lstm.load_state_dict({name: torch.tensor(weight) for name, weight in saved.weights.items()})
    return lstm(torch.tensor(np.stack([facet.embed(sentence) for sentence in sentences])))[0].detach().numpy()


def test_a_spelling_decides_its_vector():
    """A long word is read by its ends, and characters that occur once are alike."""
    words = ["ab", "abab" * 9, "abab" * 4, "ax", "ay"]
    with seeded(0):
        vectors = CharacterCnn(words, dim=10)(torch.tensor([4, 3, 2, 1, 0])).detach()
    assert_allclose(vectors[[0, 2]], vectors[[1, 3]], atol=1e-6)
    assert not np.allclose(vectors[0], vectors[4])


def test_neither_direction_sees_the_word_that_it_predicts():
    """The chances of one word of a run of two, given the other, then sum to 1."""
    with seeded(0):
        model = LanguageModel(torch.nn.Embedding(4, 6), dim=6, predicted=3)
    outputs = []
    model.softmax.register_forward_hook(lambda _, __, result: outputs.append(result.output.detach().exp()))
    model(torch.tensor([[1, word] for word in range(4)]))
    model(torch.tensor([[word, 1] for word in range(4)]))
    assert_allclose([outputs[0][:4].sum(), outputs[1][4:].sum()], 1, atol=1e-5)


def test_char_lm_puts_misspellings_near_their_words_and_joins_a_prism(tmp_path, capsys):
    draw = random.Random(0)
    kinds = [["elephant", "crocodile", "squirrel"], ["swallows", "whistles", "remembers"], ["quietly", "tomorrow"]]
    (tmp_path / "c.txt").write_text("\n".join(" ".join(map(draw.choice, kinds)) for _ in range(300)))
    flags = ["--objective", "char-lm", "--dim", 8, "--epochs", 1, "--output-dir", tmp_path / "out"]
    assert tiny.prism("facets", "train", tmp_path / "c.txt", *flags) == 0
    spelling, sentence = map(load_facet, capsys.readouterr().out.split())
    assert (spelling.name, spelling.lstm, sentence.name) == ("spelling", None, "sentence")
    typos = {"elephent": "elephant", "crocodil": "crocodile", "whistels": "whistles", "tommorrow": "tomorrow"}
    centre = spelling.embed(spelling.words).mean(axis=0)
    listed, misspelled = (spelling.embed(words) - centre for words in (spelling.words, typos))
    nearest = (misspelled @ listed.T / np.linalg.norm(listed, axis=1)).argmax(axis=1)
    assert [spelling.words[row] for row in nearest] == list(typos.values())

    model, tokenizer = tiny.build("tagging", [sentence])
    first, second = (tiny.logits(model, tokenizer, [text]) for text in ("squirrel whistles", "squirrel remembers"))
    assert not np.allclose(first, second)
    with pytest.raises(InputError, match="cannot collapse"):
        model.collapse()


def test_a_probe_tells_senses_from_cove_and_not_from_its_static_vectors(tmp_path, monkeypatch):
    """`bank` has two translations, and its neighbours decide."""
    draw = random.Random(0)
    cues = [(["wet", "deep"], ["river", "lake"]), (["rich", "cheap"], ["money", "loan"])]

    def example():
        sense = draw.randrange(2)
        return [*map(draw.choice, cues[sense]), "bank"], ["ufer", "kasse"][sense], sense

    examples = [example() for _ in range(100)]
    (tmp_path / "en.txt").write_text("\n".join(" ".join(words) for words, _, _ in examples))
    (tmp_path / "de.txt").write_text("\n".join(translation for _, translation, _ in examples))
    monkeypatch.setattr(language_models, "minimize", Mock(wraps=language_models.minimize))
    options = {"objective": "cove", "translations": tmp_path / "de.txt", "dim": 8, "epochs": 2}
    facet = load_facet(train_facets(tmp_path / "en.txt", tmp_path / "out", **options)["translation"])
    translator, _, batches, *_ = language_models.minimize.call_args.args
    assert translator(next(batches())) < 0.25  # without the source, the mean of log 2 and 0, or 0.35
    sentences, _, senses = zip(*(example() for _ in range(300)), strict=True)

    def probe(features):
        return LogisticRegression().fit(features[:150], senses[:150]).score(features[150:], senses[150:])

    assert probe(states(facet, sentences)[:, 2]) > 0.95
    assert probe(facet.embed(words[2] for words in sentences)) < 0.65
    assert facet.origin["training"]["translations"] == "de.txt"


@pytest.mark.parametrize(
    "content",
    ["a b\tx y\tcredit\n\nc\tz\n", "a b\r\nx y\r\n0-0 1-1 \r\nc\r\nz\r\n0-0\r\n", "x y\n\nz\n\n"],
    ids=["tabs", "comtrans", "line by line"],
)
def test_each_layout_of_translations(content, tmp_path):
    (tmp_path / "c.txt").write_text("a b\nuntranslated\nc")
    (tmp_path / "t.txt").write_bytes(content.encode())
    assert read_translations(tmp_path / "t.txt", [tmp_path / "c.txt"]) == [("a b", "x y"), ("c", "z")]


def test_the_encoder_reads_the_side_that_the_corpus_knows(corpus, tmp_path, capsys):
    (tmp_path / "t.txt").write_text("der x\tthe a1\nx\tb1 unknown\n")
    train_facets(corpus, tmp_path / "out", objective="cove", translations=tmp_path / "t.txt", dim=3, epochs=1)
    assert "reads the second sentence of each, and the corpus has 75%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ny\n", "has 2 lines and the corpus's files have 179"),
        ("a1\tx\nb1 y\nb1\ty\n", "line 2 has no tab"),
        ("x\ty\n", "The corpus has no word of"),
        ("a1 " * 99 + "\tx\n", "no pair of sentences of up to 80 words"),
    ],
    ids=range(4),
)
def test_mistakes_in_translations(content, message, corpus, tmp_path):
    (tmp_path / "t.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        train_facets(corpus, tmp_path / "out", objective="cove", translations=tmp_path / "t.txt", dim=4)
