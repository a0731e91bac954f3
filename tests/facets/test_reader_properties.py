"""Seeded round trips of each format, and damage that must give a finite table or an InputError."""

import json
import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from facets.vector_files import (
    FORMATS,
    PACKINGS,
    VECTORS,
    WORDS,
    assert_reads,
    fasttext_bytes,
    write,
    write_transformer,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from modeling_prism import Facet, InputError, load_facet

EXAMPLES = int(os.environ.get("PRISM_EXAMPLES", "40"))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=EXAMPLES)
words = st.text(st.characters(codec="utf-8", min_codepoint=0x21, exclude_characters="\ufeff"), min_size=1, max_size=6)
edits = st.lists(
    st.tuples(st.integers(0, 9999), st.sampled_from([0, 1, 1, 4, 9999]), st.binary(max_size=4)), max_size=3
)


@st.composite
def tables(draw):
    listed = draw(st.lists(words, min_size=1, max_size=6, unique=True))
    return listed, draw(
        arrays(np.float32, (len(listed), draw(st.integers(2, 5))), elements=st.floats(-1e6, 1e6, width=32))
    )


@contextmanager
def new_folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def write_authors_folder(folder, listed=WORDS, vectors=VECTORS):
    np.save(folder / "V.npy", vectors)
    write(folder, "".join(f"{word}\n" for word in listed), "dictionary")


def write_static_model(folder):
    write_transformer(folder, key="embeddings")
    write(folder, json.dumps([{"path": ".", "type": "sentence_transformers.models.StaticEmbedding"}]), "modules.json")


def write_spacy_pipeline(folder):
    write(folder, '{"lang": "en", "name": "tiny"}', "meta.json")
    write(folder, b"\x82\xcd\x01\xb0\x00\xcd\x01\xc1\x01", "vocab/key2row")  # {432: 0, 449: 1}: "number" and "root"
    write(folder, '["otter"]', "vocab/strings.json")
    with (folder / "vocab/vectors").open("wb") as stream:
        np.save(stream, VECTORS)


FOLDERS = {
    "saved facet": lambda folder, *table: Facet.from_vectors("mine", *(table or (WORDS, VECTORS))).save(folder),
    "V.npy": write_authors_folder,
    "transformer": write_transformer,
    "static model": write_static_model,
    "spaCy": write_spacy_pipeline,
}


def damage(data, changes):
    for place, removed, added in changes:
        place %= len(data) + 1
        data = data[:place] + added + data[place + removed :]
    return data


def assert_sound_or_refused(source, changes):
    with suppress(*([InputError] if changes else [])):
        facet = load_facet(source)
        vectors = facet.embed([*facet.words, "unseen"])
        assert vectors.shape == (len(facet.words) + 1, facet.dim)
        assert np.isfinite(vectors).all()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", FORMATS)
@seeded
@given(table=tables(), packing=st.sampled_from(list(PACKINGS)))
def test_files_round_trip(kind, table, packing):
    with new_folder() as folder:
        assert_reads(load_facet(write(folder, PACKINGS[packing](FORMATS[kind](*table)))), *table)


@pytest.mark.parametrize("kind", ["saved facet", "V.npy"])
@seeded
@given(table=tables())
def test_folders_round_trip(kind, table):
    with new_folder() as folder:
        FOLDERS[kind](folder, *table)
        assert_reads(load_facet(folder), *table)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [*FORMATS, "fastText with n-grams"])
@seeded
@given(changes=edits)
def test_damaged_files_raise_only_our_error(kind, changes):
    data = FORMATS[kind](WORDS, VECTORS) if kind in FORMATS else fasttext_bytes(WORDS[:2], buckets=3)
    with new_folder() as folder:
        assert_sound_or_refused(write(folder, damage(data, changes)), changes)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("packing", list(PACKINGS)[1:])
@seeded
@given(changes=edits)
def test_damaged_archives_raise_only_our_error(packing, changes):
    with new_folder() as folder:
        data = PACKINGS[packing](FORMATS["GloVe"](WORDS, VECTORS))
        assert_sound_or_refused(write(folder, damage(data, changes)), changes)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", FOLDERS)
@seeded
@given(which=st.integers(0, 11), changes=edits)
def test_damaged_folders_raise_only_our_error(kind, which, changes):
    with new_folder() as folder:
        FOLDERS[kind](folder)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        file = files[which % len(files)]
        file.write_bytes(damage(file.read_bytes(), changes))
        assert_sound_or_refused(folder, changes)
