"""mimick, charagram, nonce and backoff, on facets whose missing vectors are known."""

import random
from itertools import product

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from modeling_prism import Facet, InputError
from modeling_prism.facet_tools import spelling_models
from modeling_prism.facet_tools.refine import refine
from modeling_prism.facet_tools.spelling_models import margin_loss

STEMS, ENDINGS = ["walk", "jump", "tri", "bé", "cook", "fly"], ["", "s", "ed", "ing", "er", "able"]


@pytest.fixture(scope="module")
def spelled():
    """Every word's true vector, a stem's plus an ending's, a facet that lacks some, and those words."""
    stems, endings = tiny.vectors(6, 8, seed=0), tiny.vectors(6, 8, seed=1)
    true = Facet.from_vectors("true", map("".join, product(STEMS, ENDINGS)), (stems[:, None] + endings).reshape(36, 8))
    held_out = ["walking", "jumped", "cookable"]
    listed = [word for word in true.words if word not in held_out]
    return true, Facet.from_vectors("spelled", listed, true.embed(listed)), held_out


def error(facet, true, words):
    return np.linalg.norm(facet.embed(words) - true.embed(words), axis=1).mean()


def test_mimick_spells_unknown_words_and_changes_no_other(spelled, write):
    true, facet, held_out = spelled
    text, state = write("text.txt", "Walking walking jumped cookable Walk 東 " + "x" * 99), torch.get_rng_state()
    result = refine("mimick", [facet], text=text, epochs=30)
    assert result.words == [*facet.words, *held_out, "東", "x" * 99]
    assert error(result, true, held_out) < 0.7 * error(facet, true, held_out)
    assert_array_equal(result.embed([*facet.words, "other"]), facet.embed([*facet.words, "other"]))
    assert torch.equal(state, torch.get_rng_state())


def test_mimick_follows_its_seed_and_min_count(spelled, write):
    options = {"text": write("text.txt", "Walking walking jumped"), "epochs": 1, "min_count": 2}
    first, again, other = (refine("mimick", [spelled[1]], seed=seed, **options) for seed in (1, 1, 2))
    assert first.words[len(spelled[1].words) :] == ["walking"]
    assert_array_equal(first.embed(["walking"]), again.embed(["walking"]))
    assert not np.allclose(first.embed(["walking"]), other.embed(["walking"]))


def test_charagram_is_ridge_regression_on_mean_ngrams(spelled, monkeypatch):
    monkeypatch.setattr(spelling_models, "_TOLERANCE", 1e-6)
    true, facet, held_out = spelled
    counter = CountVectorizer(analyzer="char", ngram_range=(2, 6), min_df=2, preprocessor="<{}>".format)
    known, centroid = normalize(counter.fit_transform(facet.words), "l1"), facet.embed(facet.words).mean(axis=0)
    ridge = Ridge(spelling_models.RIDGE, fit_intercept=False).fit(known.toarray(), facet.embed(facet.words) - centroid)
    result = refine("charagram", [facet])
    assert_allclose(
        result.embed(held_out), centroid + ridge.predict(normalize(counter.transform(held_out), "l1")), atol=1e-3
    )
    assert error(result, true, held_out) < 0.7 * error(facet, true, held_out)


def test_charagram_keeps_listed_words_in_every_case(spelled, monkeypatch):
    monkeypatch.setattr(spelling_models, "MOST_FITTED_WORDS", 30)  # the last words are not fitted
    facet = spelled[1]
    words = [spell(word) for word in facet.words for spell in (str, str.title, str.upper)] + ["", "東京"]
    assert_allclose(refine("charagram", [facet]).embed(words), facet.embed(words), atol=1e-5)


def test_charagram_takes_word2vecs_end_marker(spelled):
    facet = tiny.word_facet(words=["</s>", *spelled[1].words])
    words = ["</s>", "walks", "Walks", "WALKS"]
    assert_allclose(refine("charagram", [facet]).embed(words), facet.embed(words), atol=1e-5)


def test_charagram_collapses(spelled):
    model, tokenizer = tiny.build(given=[refine("charagram", [spelled[1]]), tiny.word_facet()])
    texts = [*tiny.TEXTS, "Walking cookable flyers WALKS"]
    assert_allclose(tiny.logits(model.collapse(), tokenizer, texts), tiny.logits(model, tokenizer, texts), atol=1e-4)


def test_the_margin_loss_of_a_worked_example():
    vectors = torch.tensor([[1.0, 0], [0, 2], [0.6, 0.8], [0, 1]])  # pairs: rows 0 and 2, rows 1 and 3
    terms = [0, 0.4 - 1 + 0.8, 0.4 - 0.6 + 0.8, 0.4 - 1 + 0.8]
    assert margin_loss(vectors, torch.arange(4)).item() == pytest.approx(sum(terms))
    assert margin_loss(vectors[[0, 0, 2, 2]], torch.tensor([0, 0, 2, 2])).item() == 0


def test_paraphrases_bring_pairs_and_their_other_forms_together(spelled, write):
    lexicon = write("pairs.txt", "walk fly", "walks flys", "walked flyed", "cook jump", "cooks jumps", "tri bé")
    results = [refine("charagram", [spelled[1]], **options) for options in ({}, {"lexicon": lexicon, "epochs": 5})]
    for pair in (["walk", "fly"], ["walker", "flyer"]):
        before, after = (np.dot(*normalize(result.embed(pair))) for result in results)
        assert 1 - after < (1 - before) / 2


@pytest.fixture
def topics():
    """Four topics of twenty words, and lines that each keep to one."""
    words = [f"{topic}{letter}" for topic in "abcd" for letter in "abcdefghijklmnopqrst"]
    centres = 3 * tiny.vectors(4, 6, seed=0)
    facet = Facet.from_vectors("topics", words, centres.repeat(20, axis=0) + 0.3 * tiny.vectors(80, 6, seed=1))
    draw = random.Random(0)
    return facet, centres, [" ".join(draw.sample(words[n % 4 * 20 :][:20], 8)) for n in range(80)]


def test_nonce_places_words_by_their_own_lines(topics, write, capsys):
    facet, centres, lines = topics
    text = write("text.txt", *lines, f"{lines[1]} Zorb", f"zorb {lines[5]}", f"quix {lines[2]}", "lonely", lines[3])
    result = refine("nonce", [facet], text=text)
    assert result.words == [*facet.words, "zorb", "quix"]
    misses, usual = (np.linalg.norm(each.embed(["Zorb", "quix"]) - centres[1:3], axis=1) for each in (result, facet))
    assert (misses < 0.3 * usual).all()
    assert "1 words share no line" in capsys.readouterr().err


def test_nonce_needs_running_text(topics, write):
    with pytest.raises(InputError, match="For a list of words, use mimick"):
        refine("nonce", [topics[0]], text=write("list.txt", "zorb", "aa"))
    with pytest.warns(UserWarning, match="labelled columns"):
        refine("nonce", [topics[0]], text=write("columns.txt", "zorb aa", "ab ba"))


@pytest.mark.filterwarnings("error")
def test_nonce_takes_short_records_for_running_text(topics, write):
    text = write("text.jsonl", *(f'{{"text": "{line} zorb"}}' for line in topics[2]))
    assert refine("nonce", [topics[0]], text=text).words[-1] == "zorb"


@pytest.mark.parametrize("width", [8, 11])
def test_backoff_undoes_a_turn_a_scale_and_a_shift(spelled, width):
    true, facet, held_out = spelled
    turned = 3 * true.embed(true.words) @ ortho_group.rvs(width, random_state=0)[:8] + 5
    result = refine("backoff", [facet, Facet.from_vectors("second", true.words, turned)])
    assert result.words == facet.words + held_out
    assert_allclose(result.embed(true.words), true.embed(true.words), atol=1e-3)


def test_backoff_spells_the_words_of_a_text_with_a_subword_facet(spelled, write):
    second = tiny.ngram_facet()
    facet = Facet.from_vectors("first", spelled[1].words, second.embed(spelled[1].words)[:, ::-1])
    result = refine("backoff", [facet, second], text=write("text.txt", "walk zzyzx"))
    assert result.words == [*facet.words, "zzyzx"]
    assert_allclose(result.embed(["zzyzx"]), second.embed(["zzyzx"])[:, ::-1], atol=1e-4)


def test_backoff_asks_a_cased_facet_for_words_as_the_text_writes_them(spelled, write):
    facet = spelled[1]
    vectors = np.concatenate([facet.embed(facet.words), tiny.vectors(3, 8, seed=2)])
    second = Facet.from_vectors("cased", [*facet.words, "BRCA1", "iPhone", "IPhone"], vectors)
    result = refine("backoff", [facet, second], text=write("text.txt", "brca1 brca1 brca1 BRCA1 IPhone iPhone iPhone"))
    assert result.words == [*facet.words, "brca1", "iphone"]
    assert_allclose(result.embed(["BRCA1", "iPhone"]), second.embed(["BRCA1", "iPhone"]), atol=1e-3)


def test_nothing_to_add_or_to_fit_is_an_error(spelled, write):
    true, facet, _ = spelled
    for method, facets, options, message in [
        ("mimick", [facet], {"text": write("a.txt", "Walk")}, "already has every word of a.txt"),
        ("mimick", [facet], {"text": write("b.txt", "zorb"), "min_count": 2}, "Lower --min-count"),
        ("nonce", [facet], {"text": write("c.txt", " ")}, "c.txt holds no words"),
        ("backoff", [true, facet], {}, "spelled has no word to add"),
        ("backoff", [facet, tiny.word_facet()], {}, "share 0 words"),
        ("charagram", [tiny.word_facet(words=["a", "b"])], {}, "No two words"),
    ]:
        with pytest.raises(InputError, match=message):
            refine(method, facets, **options)
