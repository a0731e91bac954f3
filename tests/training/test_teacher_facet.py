import numpy as np
import pytest
import tiny
import torch
import transformers

from modeling_prism.training.teachers import word_facet
from modeling_prism.training.teachers.encoder import TeacherEncoder

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "(", ")", "Os", "##lo", "Ana", "Lima", "rain"]
WORDS = ["Oslo", "Ana", "Oslololo", "Lima", "rain"]
SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 4, "pad_token_id": 0}


@pytest.fixture
def teacher(tmp_path, monkeypatch):
    """Makes a tiny one of any architecture. Its states are kept as they are, to be compared."""
    monkeypatch.setattr(TeacherEncoder, "has_bfloat16", False)
    monkeypatch.setattr(word_facet, "_principal_components", lambda states: states)

    def make(architecture, **settings):
        vocabulary = {piece: row for row, piece in enumerate(PIECES)}
        tokenizer = transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False, model_max_length=16)
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
        tokenizer.save_pretrained(tmp_path / "teacher")
        config = transformers.AutoConfig.for_model(architecture, vocab_size=len(PIECES), **settings)
        transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path / "teacher")
        return TeacherEncoder(tmp_path / "teacher", transformers.AutoModelForTokenClassification)

    return make


def lent(encoder, words, folder, per_word=True):
    return word_facet.Lender(encoder, "teacher", {}, per_word, folder).facet(words).embed(words)


@torch.no_grad()
def layers(encoder, text):
    return encoder.model(**encoder.tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "albert", "electra"])
def test_a_tagger_lends_the_middle_layer_for_a_word_in_brackets(architecture, teacher, tmp_path):
    encoder = teacher(architecture, **SIZES)
    expected = [layers(encoder, f"( {word} )")[2][0, 2:-2].mean(dim=0) for word in WORDS]
    np.testing.assert_allclose(lent(encoder, WORDS, tmp_path), expected, atol=2e-3)


def test_a_classifier_lends_the_last_layer_for_a_word_alone(teacher, tmp_path):
    encoder = teacher("bert", **SIZES)
    lent(encoder, WORDS, tmp_path)  # a tagger's facet of the same words is not taken for it
    expected = [layers(encoder, word)[-1][0].mean(dim=0) for word in WORDS]
    np.testing.assert_allclose(lent(encoder, WORDS, tmp_path, per_word=False), expected, atol=2e-3)


def test_a_tagger_that_cannot_be_halved_lends_its_last_layer(teacher, tmp_path):
    encoder = teacher("funnel", d_model=16, n_head=2, d_head=8, d_inner=8, block_sizes=[1, 1])
    expected = [layers(encoder, f"( {word} )")[-1][0, 2:-2].mean(dim=0) for word in WORDS]
    np.testing.assert_allclose(lent(encoder, WORDS, tmp_path), expected, atol=2e-3)


def test_a_word_that_is_longer_than_the_teachers_window_has_a_row(teacher, tmp_path):
    vectors = lent(teacher("bert", **SIZES), ["Os" + "lo" * 18, "Ana"], tmp_path)
    assert np.linalg.norm(vectors, axis=1).min() > 1


def test_a_facets_names_go_before_its_capitalised_common_words(monkeypatch):
    facet = tiny.word_facet(words=["the", "The", "Oslo", "rain", "oslo", "Rain", "Lima"])
    assert word_facet.choose_words([], [facet], only_capitalised=True) == ["Oslo", "Lima", "The", "Rain"]
    monkeypatch.setattr(word_facet, "MOST_WORDS", 3)
    assert word_facet.choose_words(["Rain", "Rain"], [facet], only_capitalised=True) == ["Rain", "Oslo", "Lima"]
