from importlib import metadata

import numpy as np
import pytest
import tiny

from modeling_prism import InputError, Predictor, load_facet
from modeling_prism.cli import main


@pytest.fixture(scope="module")
def clusters():
    return load_facet("word-clusters", limit=20_000)


def test_words_share_a_vector_exactly_where_spacy_gives_them_one_cluster(clusters):
    lookups = pytest.importorskip("spacy.lookups").load_lookups("en", ["lexeme_cluster"])
    numbers = [lookups.get_table("lexeme_cluster")[word] for word in clusters.words]
    _, kinds = np.unique(clusters.embed(clusters.words), axis=0, return_inverse=True)
    assert len(clusters.words) == 20_000 and all(numbers)
    assert len(set(zip(numbers, kinds.ravel().tolist(), strict=True))) == len(set(numbers)) == kinds.max() + 1 > 500


def test_clusters_on_one_branch_are_alike(clusters):
    vectors = clusters.embed(["Germany", "London", "quickly"])
    country, city, adverb = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert country @ city > country @ adverb + 0.2


def test_a_small_export_keeps_one_row_a_cluster(clusters, tmp_path):
    model = tiny.save(tmp_path / "model", given=[clusters])
    assert main(["export", str(model), "--format", "onnx", "--output-dir", str(tmp_path / "export")]) == 0
    exported = load_facet(model)
    assert len(exported.word_table.table) <= len(clusters.word_table.table)
    tags = [[answer["tags"] for answer in Predictor(folder)(tiny.TEXTS)] for folder in (model, tmp_path / "export")]
    assert tags[0] == tags[1]


def test_mistakes_name_their_cause(monkeypatch):
    with pytest.raises(InputError, match=r"'fr'.*en.*de.*es"):
        load_facet("word-clusters", language="fr")
    with pytest.raises(InputError, match="member= does not apply to word-clusters"):
        load_facet("word-clusters", member="a.txt")
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    with pytest.raises(InputError, match="pip install spacy-lookups-data"):
        load_facet("word-clusters")


def test_the_list_is_parsed_once_and_gives_the_same_facet_from_the_cache(clusters, monkeypatch):
    load_facet("word-clusters", limit=20_000)
    monkeypatch.setattr("gzip.decompress", lambda data: pytest.fail("parsed again"))
    cached = load_facet("word-clusters", limit=20_000)
    assert (cached.words, cached.origin) == (clusters.words, clusters.origin)
    np.testing.assert_array_equal(cached.embed(cached.words), clusters.embed(clusters.words))
