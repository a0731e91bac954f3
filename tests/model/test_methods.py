import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from modeling_prism import Facet, InputError, PrismConfig, PrismForTokenClassification, PrismModel, PrismTokenizer
from modeling_prism.files.tables import Table, WordTable
from modeling_prism.model.preparation import Vocabulary

LINEAR = [
    {"method": "prism"},
    {"method": "prism", "projection": "unconstrained"},
    {"method": "prism", "projection": "none"},
    {"method": "average"},
    {"method": "concat"},
]
WORDS = ["Ana", "ana", "otter", "Zzyzx", "OSLO", "times", "the", "a b"]


def meta_embeddings(model, tokenizer, words):
    inputs = tokenizer([words], is_split_into_words=True, return_tensors="pt")
    return model(**inputs, output_hidden_states=True).hidden_states[0][0].detach().numpy()


@pytest.mark.parametrize("settings", LINEAR, ids=str)
def test_the_meta_embedding_is_equation_1(settings):
    facets = [tiny.word_facet(), tiny.piece_facet(dim=12), tiny.facets()[2]]
    model, tokenizer = tiny.build(given=facets, facet_norm=None, **settings)
    biases = getattr(model.prism.embeddings.method, "bias", torch.zeros(3, 1)).detach().numpy()
    matrices, weights = model.projections(), model.facet_weights()
    expected = sum(
        weights[facet.name] * (facet.embed(WORDS) @ matrices[facet.name].numpy()[:, : facet.dim].T + bias)
        for facet, bias in zip(facets, biases, strict=True)
    )
    np.testing.assert_allclose(meta_embeddings(model, tokenizer, WORDS), expected, atol=1e-5)


def test_a_word_that_a_facet_lacks_takes_its_centroid():
    first = Facet.from_vectors("first", ["x", "y"], [[1, 0], [3, 2]])
    second = Facet.from_vectors("second", ["y", "z"], [[10, 10], [20, 30]])
    model, tokenizer = tiny.build(given=[first, second], method="concat", facet_norm=None)
    assert meta_embeddings(model, tokenizer, ["x", "z", "?"]).tolist() == [
        [1, 0, 15, 20],
        [2, 1, 20, 30],
        [2, 1, 15, 20],
    ]


def test_a_wide_facet_is_reduced_to_its_principal_axes_centred_and_scaled():
    from sklearn.decomposition import PCA

    words = [f"w{number}" for number in range(200)]
    values = tiny.vectors(200, 30, 0) * np.linspace(0.2, 3, 30, dtype=np.float32)
    model, tokenizer = tiny.build(given=[Facet.from_vectors("wide", words, values)], method="average", facet_norm=4.0)
    found, expected = meta_embeddings(model, tokenizer, words), PCA(12).fit_transform(values.astype(float))
    expected *= 4 / np.linalg.norm(expected, axis=1).mean()
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=2e-3)


@pytest.mark.parametrize("kind", ["tagging", "pair"])
@pytest.mark.parametrize("settings", LINEAR, ids=str)
def test_collapse_keeps_the_logits_and_leaves_the_model_alone(kind, settings):
    model, tokenizer = tiny.build(kind, [*tiny.facets(), tiny.ngram_facet()], **settings)
    pairs = tiny.TEXTS[::-1] if kind == "pair" else None
    before = tiny.logits(model, tokenizer, pairs=pairs)
    small = model.collapse()
    assert type(small) is type(model) and small.config.collapsed and not model.config.collapsed
    assert small.facet_weights() == model.facet_weights()
    for each in (small, small.collapse()):
        torch.testing.assert_close(tiny.logits(each, tokenizer, pairs=pairs), before, atol=1e-4, rtol=0)
    for parameter in small.parameters():
        parameter.data.zero_()
    assert tiny.logits(model, tokenizer, pairs=pairs).equal(before)


@pytest.mark.parametrize("settings", LINEAR, ids=str)
@pytest.mark.parametrize("pick", [slice(None), slice(1), slice(1, 2), slice(1, None)], ids=str)
def test_to_facet_gives_the_meta_embeddings(settings, pick):
    model, tokenizer = tiny.build(given=tiny.facets()[pick], **settings)
    words = [*WORDS, "[UNK]", "[PAD]", "", "BRCA1", "17"]
    np.testing.assert_allclose(
        model.to_facet(tokenizer).embed(words), meta_embeddings(model, tokenizer, words), atol=1e-4
    )


def test_a_collapsed_prism_is_a_facet_of_another():
    model, tokenizer = tiny.build()
    facet = model.to_facet(tokenizer)
    second, its_tokenizer = tiny.build(given=[facet], method="average", facet_norm=None)
    np.testing.assert_allclose(meta_embeddings(second.collapse(), its_tokenizer, WORDS), facet.embed(WORDS), atol=1e-5)


@pytest.mark.parametrize("method", ["dme", "cdme"])
def test_dynamic_methods_say_that_they_cannot_collapse(method):
    model, tokenizer = tiny.build(method=method)
    assert [tuple(matrix.shape) for matrix in model.projections().values()] == [(256, 12), (256, 20), (256, 5)]
    for call in (model.collapse, model.facet_weights, lambda: model.to_facet(tokenizer)):
        with pytest.raises(InputError, match=f"{method} model cannot"):
            call()


def test_dme_weighs_facets_by_a_softmax():
    facets = [tiny.word_facet(), tiny.piece_facet()]
    model, tokenizer = tiny.build(given=facets, method="dme", facet_norm=None)
    method = model.prism.embeddings.method
    with torch.no_grad():
        projected = [
            layer(torch.from_numpy(facet.embed(WORDS))) for layer, facet in zip(method.maps, facets, strict=True)
        ]
        share = torch.sigmoid(method.score(projected[0]) - method.score(projected[1]))
    expected = (share * projected[0] + (1 - share) * projected[1]).relu()
    np.testing.assert_allclose(meta_embeddings(model, tokenizer, WORDS), expected, atol=1e-5)


def test_facets_are_frozen_and_not_copied():
    facet = tiny.word_facet()
    model, _ = tiny.build(given=[facet])
    assert np.shares_memory(model.prism.embeddings.tables[0].values.numpy(), facet.word_table.table.values)
    assert not [name for name, _ in model.named_parameters() if "tables" in name]


def test_one_facet_twice_gets_two_names_and_saves(tmp_path):
    facet = tiny.word_facet()
    tiny.save(tmp_path, given=[facet, facet], collapse=False)
    assert list(PrismModel.from_pretrained(tmp_path).facet_weights()) == ["words", "words-2"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "sum"}, "Unknown method 'sum'"),
        ({"projection": "cayley"}, "orthogonal, unconstrained, none"),
        ({"dropout": 1.5}, "dropout must be"),
        ({"embedding_dim": 0}, "embedding_dim must be"),
        ({"hiden_size": 3}, "no field hiden_size"),
        ({"id2label": {0: "a", 2: "b"}}, "id2label"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        tiny.build(**settings)


def test_a_model_needs_facets_and_their_own_tokenizer():
    with pytest.raises(InputError, match="from_facets"):
        PrismModel(PrismConfig())
    with pytest.raises(InputError, match="load_facet"):
        PrismTokenizer.from_facets(["glove.txt"])
    for others in ([tiny.piece_facet()], [tiny.word_facet(words=["x", "y"])]):
        with pytest.raises(InputError, match="other facets"):
            PrismForTokenClassification.from_facets([tiny.word_facet()], PrismTokenizer.from_facets(others))


SPELLINGS = st.lists(st.text("aAB10", min_size=1, max_size=2), unique=True)


@given(SPELLINGS, SPELLINGS, st.permutations(["title", "lower", "digits"]), st.integers(0, 3))
def test_a_vocabulary_finds_the_rows_that_a_facet_finds_word_by_word(words, listed, order, count):
    rows = np.arange(len(listed)) // 2 - 1  # shared, and -1 as in a collapsed model
    table = WordTable(listed, Table(np.zeros((len(listed), 1), np.float32)), rows, fallbacks=tuple(order[:count]))
    found = Vocabulary(["[PAD]", "[UNK]", *words], table.fallbacks).rows_in(table)
    assert found.tolist() == [-1, -1, *table.find(words)]
