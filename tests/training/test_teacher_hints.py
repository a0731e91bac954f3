import numpy as np
import pytest
import torch
import transformers
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from tiny_teachers import SENTENCES, bert

from modeling_prism.training import hint_loss
from modeling_prism.training.teachers import hints
from modeling_prism.training.teachers.choosing import ready_teacher
from modeling_prism.training.teachers.encoder import TeacherEncoder

TEXTS = [tuple(words) for words, _ in SENTENCES]


@pytest.mark.parametrize("words", [3, 200])
def test_the_loss_is_that_of_a_weighted_ridge_regression(words):
    random = np.random.default_rng(0)
    states, wanted, weights = random.normal(size=(words, 8)), random.normal(size=(words, 4)), random.random(words)
    inputs = np.column_stack([states, np.ones(words)])
    ridge = Ridge(alpha=hint_loss._RIDGE, fit_intercept=False).fit(inputs, wanted, sample_weight=weights)
    errors = weights @ np.square(ridge.predict(inputs) - wanted).sum(axis=1)

    given, rows = torch.tensor(states, requires_grad=True), torch.tensor(np.column_stack([wanted, weights]))
    assert hint_loss.hint_loss(given, rows).item() == pytest.approx(errors + ridge.alpha * np.square(ridge.coef_).sum())
    assert torch.autograd.gradcheck(lambda states: hint_loss.hint_loss(states, rows), given)


@pytest.fixture
def teacher(tmp_path, monkeypatch):
    monkeypatch.setattr(TeacherEncoder, "has_bfloat16", False)
    monkeypatch.setattr(hints, "_WIDTH", 4)
    monkeypatch.setattr(hints, "_PART_WORDS", 400)
    return ready_teacher(bert(tmp_path, ["O", "PER", "LOC"], num_hidden_layers=6, initializer_range=0.2))


def test_hints_are_the_components_of_an_inner_layer_at_each_words_first_piece(teacher, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path)
    states = []
    for text in TEXTS:
        encoded = tokenizer(list(text), is_split_into_words=True, return_tensors="pt")
        firsts = [encoded.word_ids().index(word) for word in range(len(text))]
        states.append(model(**encoded, output_hidden_states=True).hidden_states[5][0, firsts].detach().numpy())
    sample = np.concatenate(states[::3])
    components = PCA(4).fit(sample / sample.std(axis=0))
    expected = components.transform(np.concatenate(states) / sample.std(axis=0))

    found = hints.hints_for(teacher, TEXTS, [["PER"] * len(text) for text in TEXTS], tmp_path)
    assert list(map(len, found)) == list(map(len, TEXTS))
    vectors = np.concatenate(found)[:, :-1].astype(np.float64)
    for column, reference in zip(vectors.T[::-1], expected.T, strict=True):
        assert abs(np.corrcoef(column, reference)[0, 1]) > 0.999
    assert np.square(vectors).sum(axis=1).mean() == pytest.approx(1, abs=0.1)


def test_hints_weigh_spans_most_and_are_kept_for_the_same_texts(teacher, tmp_path, monkeypatch):
    texts, tags = [("Ana", "\u200b", "met", "Oslo") * 20], [["PER", "O", "O", "LOC"] * 20]
    (first,) = hints.hints_for(teacher, texts, tags, tmp_path)
    assert np.isfinite(first).all() and first[:, -1].tolist() == pytest.approx([1, 0.2, 0.2, 1] * 20, abs=1e-3)
    assert len(hints.hints_for(teacher, [("Li",)], [["PER"]], tmp_path)[0]) == 1
    monkeypatch.setattr(transformers.BertModel, "forward", None)
    np.testing.assert_array_equal(hints.hints_for(teacher, texts, tags, tmp_path)[0], first)
