"""spaCy pipelines, against spaCy, and the folder of the paper's authors."""

import json
import re
import shutil

import numpy as np
import pytest
import spacy
from facets.vector_files import VECTORS, WORDS, assert_reads, binary_bytes, write
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.lang.norm_exceptions import BASE_NORMS
from spacy.strings import hash_string
from spacy.symbols import IDS
from spacy.vectors import Vectors

from modeling_prism import InputError, load_facet
from modeling_prism.facets.spacy_vectors import SYMBOLS, hash_words

ROWS = {"the": 4, "number": 0, "otter": 2, "Otter": 2, "root": 1, "a" * 40: 3, "水": 0}


def save_pipeline(folder, rows=ROWS):
    pipeline = spacy.blank("xx")
    pipeline.vocab.vectors = Vectors(strings=pipeline.vocab.strings, data=VECTORS)
    for word, row in rows.items():
        pipeline.vocab.vectors.add(pipeline.vocab.strings.add(word), row=row)
    pipeline.meta.update(name="tiny", version="1.2.0", license="MIT")
    folder.mkdir(parents=True, exist_ok=True)
    pipeline.to_disk(folder)
    return pipeline


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=30)))
def test_hashes_are_spacys(words):
    assert hash_words(words).tolist() == [hash_string(word) for word in words]


def test_symbols_are_spacys():
    assert {key: name for name, key in IDS.items() if name and not re.match(r"(FLAG|DEPRECATED)\d", name)} == SYMBOLS


def test_a_pipeline_folder_gives_spacys_vectors_in_the_order_of_its_keys(tmp_path):
    pipeline = save_pipeline(tmp_path)
    facet = load_facet(tmp_path)
    assert_reads(facet, ROWS, [pipeline.vocab.get_vector(word) for word in ROWS])
    assert (facet.name, facet.origin["license"], len(facet.word_table.table)) == ("xx_tiny", "MIT", 5)


def key_by(folder, attr):
    """spaCy reads this setting for any vectors, though it writes it only for floret's."""
    write(folder, json.dumps({"mode": "default", "attr": IDS[attr]}), "vocab/vectors.cfg")


@pytest.mark.parametrize("attr", ["NORM", "LOWER"])
def test_vectors_keyed_by_another_attribute_are_spacys(tmp_path, attr):
    rows = {"Otter": 0, "otter": 1, "color": 2, "colour": 3, "$": 4} | dict.fromkeys(BASE_NORMS.values(), 4)
    pipeline = save_pipeline(tmp_path, rows)
    pipeline.vocab["colour"].norm_ = "color"
    pipeline.to_disk(tmp_path)
    key_by(tmp_path, attr)
    pipeline = spacy.load(tmp_path)
    words = ["Otter", "OTTER", "otter", "colour", "Color", *(BASE_NORMS if attr == "NORM" else ())]
    expected = [pipeline.vocab.get_vector(word) for word in words]
    np.testing.assert_array_equal(load_facet(tmp_path).embed(words), expected)


def test_vectors_keyed_by_what_needs_the_pipeline_are_refused(tmp_path):
    save_pipeline(tmp_path)
    key_by(tmp_path, "LEMMA")
    with pytest.raises(InputError, match="looked up by LEMMA"):
        load_facet(tmp_path)


def test_limit_keeps_only_the_rows_of_the_first_words(tmp_path):
    save_pipeline(tmp_path)
    facet = load_facet(tmp_path, limit=4)
    assert_reads(facet, list(ROWS)[:4], VECTORS[[4, 0, 2, 2]])
    assert len(facet.word_table.table) == 3


@pytest.mark.parametrize("source", ["spacy:xx_tiny", "xx_tiny"])
def test_an_installed_pipeline_is_found_but_not_imported(tmp_path, monkeypatch, source):
    save_pipeline(tmp_path / "xx_tiny/xx_tiny-1.2.0")
    write(tmp_path, (tmp_path / "xx_tiny/xx_tiny-1.2.0/meta.json").read_bytes(), "xx_tiny/meta.json")
    write(tmp_path, "raise SystemExit", "xx_tiny/__init__.py")
    monkeypatch.syspath_prepend(tmp_path)
    facet = load_facet(source)
    assert (facet.words, facet.origin["source"]) == (list(ROWS), "xx_tiny")


@pytest.mark.parametrize("source", ["spacy:xx_core_news_lg", "xx_core_news_lg"])
def test_a_missing_pipeline_says_how_to_get_it(source):
    with pytest.raises(InputError, match="python -m spacy download xx_core_news_lg"):
        load_facet(source)


def test_pipelines_without_listed_words_are_refused(tmp_path):
    save_pipeline(tmp_path, {})
    with pytest.raises(InputError, match="has no word vectors"):
        load_facet(tmp_path)
    write(tmp_path, json.dumps({"mode": "floret"}), "vocab/vectors.cfg")
    with pytest.raises(InputError, match="floret"):
        load_facet(tmp_path)


def test_vectors_whose_words_are_not_stored_are_counted(tmp_path):
    save_pipeline(tmp_path)
    write(tmp_path, json.dumps(["the", "otter"]), "vocab/strings.json")
    with pytest.warns(UserWarning, match="left out 3 vectors"):
        assert_reads(load_facet(tmp_path), ["the", "number", "otter", "root"], VECTORS[[4, 0, 2, 1]])


@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_the_authors_folder(tmp_path, end, encoding):
    np.save(tmp_path / "V.npy", np.asfortranarray(VECTORS, dtype=">f8"))
    write(tmp_path, end.join(WORDS).encode(encoding), "dictionary")
    assert_reads(load_facet(tmp_path))
    assert_reads(load_facet(tmp_path, limit=2), WORDS[:2], VECTORS[:2])


def test_duplicates_in_the_authors_folder_keep_the_rows_aligned(tmp_path):
    np.save(tmp_path / "V.npy", VECTORS)
    write(tmp_path, "a\nb\na\n\x85\nc\n", "dictionary")
    with pytest.warns(UserWarning, match="'a' at line 3"):
        assert_reads(load_facet(tmp_path), ["a", "b", "\x85", "c"], VECTORS[[0, 1, 3, 4]])


@pytest.mark.parametrize(
    ("values", "dictionary", "message"),
    [
        (VECTORS, b"a\nb\n", r"2 lines in dictionary, but V.npy has shape \(5, 4\)"),
        (VECTORS[:2], b"\xef\xbb\xbfa\ncaf\xe9\n", "line 2: .*encoding="),
        (np.array([[0.5], [np.nan]]), b"a\nb\n", "non-finite value for the word 'b'"),
        (np.array([[print], [print]]), b"a\nb\n", "V.npy .* Python objects"),
    ],
)
def test_a_faulty_authors_folder_is_named(tmp_path, values, dictionary, message):
    np.save(tmp_path / "V.npy", values)
    write(tmp_path, dictionary, "dictionary")
    with pytest.raises(InputError, match=message):
        load_facet(tmp_path)


def test_what_gloves_trainer_writes(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, len(WORDS), 5))
    path = write(tmp_path, rows.tobytes(), "run/vectors.bin")
    write(tmp_path, "".join(f"{word} 7\n" for word in WORDS), "run/vocab.txt")
    summed = (rows[0] + rows[1])[:, :-1]
    for source in (path.parent, path):
        assert_reads(load_facet(source), WORDS, summed)
        assert load_facet(source).name == "run"
    assert_reads(load_facet(path, limit=2), WORDS[:2], summed[:2])
    for root, inside, name in [(tmp_path, "run", "run"), (path.parent, ".", "glove")]:
        archive = shutil.make_archive(tmp_path / "glove", "zip", root, inside)
        for options in [{}, {"member": "vectors.bin"}]:
            assert_reads(load_facet(archive, **options), WORDS, summed)
        assert load_facet(archive).name == name
    renamed = load_facet(write(tmp_path, rows.tobytes(), "run/wiki.bin"))  # by the trainer's -save-file
    assert_reads(renamed, WORDS, summed)
    assert renamed.name == "wiki"
    write(tmp_path, '{"model_type": "prism"}', "run/config.json")  # the file is read, whatever else is in its folder
    assert_reads(load_facet(path), WORDS, summed)
    path.write_bytes(rows.tobytes()[:-8])
    with pytest.raises(InputError, match="not two rows of doubles for each of the 5 words"):
        load_facet(path)
    path.write_bytes(binary_bytes())  # word2vec saves such a vocabulary too
    assert_reads(load_facet(path))
