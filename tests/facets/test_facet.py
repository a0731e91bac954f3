"""The Facet, its saved folder, and the tables and splitters inside it."""

import json
import pickle

import numpy as np
import pytest
from facets.vector_files import PIECES, VECTORS, WORDS, assert_reads, wordpiece
from gensim.models.fasttext import ft_ngram_hashes
from safetensors.numpy import load_file, save_file

from modeling_prism import Facet, InputError, load_facet
from modeling_prism.core.errors import CHECKSUMS_FILE
from modeling_prism.core.words import NgramSplitter, TokenizerSplitter
from modeling_prism.files.tables import FacetLstm, PieceTable, Table, WordTable, lstm_shapes

PROBES = [*WORDS, "Otter", "otters", "Zzyzx", "", "[CLS]", "🦦"]


def tokenizer_splitter(**keywords):
    return TokenizerSplitter(tokenizer=json.loads(wordpiece().to_str()), **keywords)


def mixed_facet(dtype="float32"):
    """Shared word rows and both kinds of pieces, as a collapsed model has."""
    rng = np.random.default_rng(0)
    splitters = [tokenizer_splitter(title_caps=True, skip=[1]), NgramSplitter(words=WORDS, min_n=2, max_n=3, buckets=9)]
    pieces = [PieceTable(each, Table(rng.normal(size=(each.size, 4))).astype(dtype)) for each in splitters]
    listed = WordTable(WORDS, Table(VECTORS[:3]).astype(dtype), np.array([2, 0, 0, 1, 2]), VECTORS[4], ("lower",))
    return Facet("mixed", word_table=listed, piece_tables=pieces, origin={"source": "me/ner", "format": "prism model"})


def test_a_missing_word_takes_a_fallback_and_then_the_centroid():
    facet = Facet.from_vectors("mine", ["Apple", "apple", "pear", "00th", "x"], VECTORS)
    found = facet.embed(["apple", "APPLE", "Pear", "19th", "Zzyzx", ""])
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [*VECTORS[[1, 0, 2, 3]], *[VECTORS.mean(axis=0)] * 2], atol=1e-6)
    assert facet.embed([]).shape == (0, 4)


def test_a_facet_shares_no_memory_with_its_caller():
    vectors = VECTORS.copy()
    facet = Facet.from_vectors("mine", iter(WORDS), vectors)
    vectors[:] = facet.embed(WORDS)[:] = 0
    assert_reads(facet)


@pytest.mark.parametrize(
    ("name", "words", "vectors", "message"),
    [
        ("", WORDS, VECTORS, "name must be"),
        ("x", WORDS[:2], VECTORS, "2 words and vectors of shape"),
        ("x", [], np.zeros((0, 4)), "at least one word"),
        ("x", ["a", "a"], VECTORS[:2], "'a' more than once"),
        ("x", ["a", 1], VECTORS[:2], "words must be strings"),
        ("x", "ab", VECTORS[:2], "not one string"),
        ("x", ["a", "b"], [[1], [1, 2]], "2-D array"),
        ("x", ["a", "b"], [[1], [np.inf]], "non-finite value for the word 'b'"),
    ],
)
def test_from_vectors_checks_its_input(name, words, vectors, message):
    with pytest.raises(InputError, match=message):
        Facet.from_vectors(name, words, vectors)


@pytest.mark.parametrize(("words", "message"), [("otter", "not one string"), (["a", None], "one is None")])
def test_embed_checks_its_input(words, message):
    with pytest.raises(InputError, match=message):
        mixed_facet().embed(words)


def test_a_vector_is_the_sum_over_the_tables():
    facet = mixed_facet()
    parts = [table.table.values[table.splitter.split(["otter"])[0]].mean(axis=0) for table in facet.piece_tables]
    np.testing.assert_allclose(facet.embed(["otter"])[0], VECTORS[0] + sum(parts), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_saving_and_pickling_change_nothing(tmp_path, dtype):
    facet = mixed_facet(dtype)
    facet.save(tmp_path)
    for copy in (load_facet(tmp_path), pickle.loads(pickle.dumps(facet))):
        assert (copy.name, copy.words, copy.origin) == (facet.name, facet.words, facet.origin)
        assert copy.word_table.table.values.dtype == dtype
        np.testing.assert_array_equal(copy.embed(PROBES), facet.embed(PROBES))


def test_a_facet_can_be_saved_over_the_folder_that_it_maps(tmp_path):
    Facet.from_vectors("mine", WORDS, VECTORS).save(tmp_path)
    loaded = load_facet(tmp_path)
    load_facet(tmp_path, limit=2).save(tmp_path)
    assert_reads(loaded)
    assert_reads(load_facet(tmp_path), WORDS[:2], VECTORS[:2])


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("facet.json", {"format_version": 99}, "Upgrade word-prisms"),
        ("facet.json", {"dim": 5}, "has shape"),
        ("facet_vocabulary.json", {"words": WORDS[:2]}, "words and rows do not match"),
        ("facet_vocabulary.json", {"words": [1, *WORDS[1:]]}, "not a list of strings"),
        ("facet_vocabulary.json", {"fallbacks": ["stem"]}, "Unknown fallback"),
        ("facet.safetensors", {"words.rows": np.full(5, 3)}, "words and rows do not match"),
        ("facet.safetensors", {"words.rows": np.zeros(5)}, "words and rows do not match"),
        ("facet.safetensors", {"words.unknown": np.zeros(4, "u1")}, "type that no facet has"),
        ("facet.safetensors", {"pieces.0.values": np.full((len(PIECES), 4), np.nan, "f4")}, "non-finite"),
    ],
)
def test_a_saved_facet_is_checked(tmp_path, file, change, message):
    mixed_facet().save(tmp_path)
    (tmp_path / CHECKSUMS_FILE).unlink()  # as in a facet that an earlier release saved
    if file.endswith(".json"):
        (tmp_path / file).write_text(json.dumps(json.loads((tmp_path / file).read_text()) | change))
    else:
        save_file({key: array.copy() for key, array in load_file(tmp_path / file).items()} | change, tmp_path / file)
    with pytest.raises(InputError, match=message):
        load_facet(tmp_path)


def test_the_mean_of_bags_equals_a_plain_loop():
    bags = [[0, 1], [], [4], [2, 2, 3], [3, 0]]
    expected = [VECTORS[bag].mean(axis=0) if bag else np.zeros(4) for bag in bags]
    np.testing.assert_allclose(Table(VECTORS).mean(bags), expected, atol=1e-6)


def test_int8_is_within_half_a_step_of_each_rows_scale():
    values = VECTORS * np.array([[1e-3], [1], [1e6], [0], [5]], dtype=np.float32)
    error = np.abs(Table(values).astype("int8").take(slice(None)) - values)
    assert (error <= np.abs(values).max(axis=1, keepdims=True) / 253).all()
    with pytest.raises(InputError, match="too large for float16"):
        Table(values).astype("float16")


def test_special_tokens_in_a_word_are_plain_text():
    assert tokenizer_splitter().split(["[CLS]", "", "otters"]) == [[1, 1, 1], [], [7, 9]]
    assert tokenizer_splitter(skip=[1]).split(["[the]"]) == [[5]]


@pytest.mark.parametrize(("min_n", "max_n"), [(3, 6), (1, 2), (5, 5)])
def test_ngrams_hash_as_in_gensim(min_n, max_n):
    splitter = NgramSplitter(words=[], min_n=min_n, max_n=max_n, buckets=2_000_000)
    for word in filter(None, PROBES):
        assert sorted(splitter.split([word])[0]) == sorted(ft_ngram_hashes(word, min_n, max_n, 2_000_000))


def test_a_contextual_facet_keeps_its_lstm_when_saved(tmp_path):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in lstm_shapes(4, 3, 1).items()}
    facet = Facet.from_vectors("mine", ["a", "b"], rng.normal(size=(2, 4)))
    facet.save(tmp_path / "static")
    facet.lstm = FacetLstm.from_states(weights, rng.normal(size=(20, 6)))
    facet.save(tmp_path / "contextual")

    assert load_facet(tmp_path / "static").lstm is None
    np.testing.assert_equal(load_facet(tmp_path / "contextual", limit=1).lstm.arrays(), facet.lstm.arrays())


def test_any_word_is_saved_as_it_is_written(tmp_path):
    words = ["简单", "caf\udce9", "\\\udce9", "\\u00e9"]  # the middle two are not Unicode, as after surrogateescape
    Facet.from_vectors("odd", words, np.eye(4)).save(tmp_path)
    assert load_facet(tmp_path).words == words
    assert "简单" in (tmp_path / "facet_vocabulary.json").read_text(encoding="utf-8")
