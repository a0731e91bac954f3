"""svd and cca."""

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA

from modeling_prism import InputError, load_facet
from modeling_prism.facet_tools import editing
from modeling_prism.facet_tools.refine import refine

WORDS = [f"w{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"]
STRANGERS = ["only", "Only", "WAB", "Zzyzx", "東京", ""]


@pytest.mark.parametrize("second", [tiny.word_facet("b", ["only", *WORDS[::-1]], 5, 1), tiny.piece_facet(dim=5)])
def test_svd_is_pca_of_the_scaled_facets_on_every_string(second, tmp_path):
    facets = [tiny.word_facet("a", WORDS, 7), second]
    scales = [np.sqrt(facet.embed(WORDS).var(axis=0).sum()) for facet in facets]

    def stacked(words):
        return np.hstack([facet.embed(words) / scale for facet, scale in zip(facets, scales, strict=True)])

    refine("svd", facets, dim=4).save(tmp_path)
    found, expected = load_facet(tmp_path).embed(WORDS + STRANGERS), PCA(4).fit(stacked(WORDS))
    expected = expected.transform(stacked(WORDS + STRANGERS))
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-4)


def test_cca_gives_the_sums_of_canonical_variates(monkeypatch):
    monkeypatch.setattr(editing, "RIDGE", 0)
    facets = [tiny.word_facet("a", WORDS, 6), tiny.word_facet("b", WORDS, 4, seed=1)]
    variates = CCA(3, tol=1e-12, max_iter=5000).fit_transform(*(facet.embed(WORDS).astype(float) for facet in facets))
    expected = sum(each / each.std(axis=0) for each in variates) / np.sqrt(2)
    found = refine("cca", facets, dim=3).embed(WORDS)
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-3)


def test_merged_subword_facets_are_saved_and_collapse(tmp_path):
    refine("cca", [tiny.piece_facet(), tiny.ngram_facet()], dim=6).save(tmp_path)
    model, tokenizer = tiny.build(given=[load_facet(tmp_path)])
    assert_allclose(tiny.logits(model.collapse(), tokenizer), tiny.logits(model, tokenizer), atol=1e-4)


@pytest.mark.parametrize(
    ("second", "dim", "message"),
    [
        (tiny.word_facet("b", WORDS), 25, "more than the 24 columns"),
        (tiny.word_facet("b", WORDS[:5]), None, "share 5 words, and 12 columns"),
        (tiny.Facet.from_vectors("flat", WORDS, np.ones((64, 2))), None, "flat gives all the shared words one vector"),
    ],
)
def test_mistakes(second, dim, message):
    with pytest.raises(InputError, match=message):
        refine("cca", [tiny.word_facet("a", WORDS), second], dim=dim)
