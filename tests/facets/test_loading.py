import json
import subprocess
import sys

import numpy as np
import pytest
from facets.vector_files import VECTORS, WORDS, assert_reads, text_bytes, write, write_transformer

from modeling_prism import Facet, InputError, load_facet
from modeling_prism.core.words import plain_spelling
from modeling_prism.facets.loading import load_spec
from modeling_prism.files.loading import fetch_folder


@pytest.mark.parametrize(
    ("file", "name"), [("glove.6B.50d.txt", "glove.6B.50d"), ("cc.de.300.VEC.gz", "cc.de.300"), ("mine", "mine")]
)
def test_name_and_origin_hold_no_local_path(tmp_path, file, name):
    facet = load_facet(write(tmp_path, text_bytes(), file), limit=np.int64(3))
    assert facet.name == name
    assert json.loads(json.dumps(facet.origin)) == {"source": file, "format": "text vectors", "limit": 3}


def test_a_spec_passes_its_options(tmp_path):
    facet = load_spec(f"{write(tmp_path, text_bytes())},limit=2,name=small, or not,encoding=UTF8")
    assert_reads(facet, WORDS[:2], VECTORS[:2])
    assert facet.name == "small, or not"
    assert load_spec(facet) is facet


@pytest.mark.parametrize("file", ["a,b.txt", "sg,dim=4/w,limit=1", "dim=4.txt"])
def test_a_path_may_hold_commas_and_equals_signs(tmp_path, file):
    path = write(tmp_path, text_bytes(), file)
    assert_reads(load_spec(path))
    assert load_spec(f"{path},limit=2").words == WORDS[:2]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, text_bytes())
    assert load_spec("~/vectors.txt,limit=1").words == WORDS[:1]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("vectors.txt,limt=2", "unknown option 'limt'. The options are: name, limit"),
        ("vectors.txt,limit=2,limit=3", "gives limit twice"),
        ("vectors.txt,limit=many", "limit must be a number"),
        ("vectors.txt,limit=0", "limit must be a number"),
        ("vectors.txt,name=", "name must be a string"),
        ("vectors.txt,encoding=klingon", "Unknown encoding"),
        ("vectors.txt,encoding=base64", "Unknown encoding"),
        ("vectors.txt,member=a", "member= chooses a file in a zip"),
        ("vectors.txt,revision=main", "revision= is for Hub repositories"),
        ("vectors.txt,vectors.txt", "Separate facets with spaces"),
        ("vectros.txt", r"vectros\.txt does not exist. Did you mean vectors\.txt\?"),
        ("./missing", "does not exist"),
        ("a/b/c", "does not exist"),
        pytest.param("x" * 5000 + ".txt", "does not exist", id="long name"),
        ("", "does not exist"),
        ("empty", "empty holds no vector file"),
        ({"otter": [0.5]}, "not a dict.*from_vectors"),
    ],
)
def test_a_mistaken_spec_is_explained(tmp_path, monkeypatch, spec, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, text_bytes())
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=message):
        load_spec(spec)


def test_a_local_folder_is_not_fetched(tmp_path):
    assert fetch_folder(tmp_path, patterns=["*.json"]) == tmp_path
    with pytest.raises(InputError, match="is a file"):
        fetch_folder(write(tmp_path, "text"))


def test_loading_imports_no_heavy_library(tmp_path):
    write_transformer(tmp_path / "bert")
    Facet.from_vectors("mine", WORDS, VECTORS).save(tmp_path / "mine")
    sources = [tmp_path / "bert", tmp_path / "mine", write(tmp_path, text_bytes())]
    script = (
        "import sys; from modeling_prism import load_facet\n"
        "print([load_facet(source).embed(['otter']).shape for source in sys.argv[1:]])\n"
        "print({'torch', 'transformers', 'spacy', 'gensim', 'pandas'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *sources], text=True)
    assert output == "[(1, 4), (1, 4), (1, 4)]\nset()\n"


@pytest.mark.shared_data
def test_real_glove_reads_as_in_gensim(shared):
    from gensim.models import KeyedVectors

    path = shared / "data/vectors/glove.6B.50d.top100k.txt.gz"
    facet = load_facet(path)
    reference = KeyedVectors.load_word2vec_format(str(path), no_header=True)
    np.testing.assert_array_equal(facet.word_table.table.values, reference.vectors)

    # GloVe lists some words with straight and with curly quotes. Both get the row of the straight form.
    words = reference.index_to_key
    found = [plain_spelling(word) if plain_spelling(word) in reference else word for word in words]
    assert_reads(facet, words, reference[found])


@pytest.mark.shared_data
def test_a_real_pipeline_reads_as_in_spacy():
    vocab = pytest.importorskip("en_core_web_lg").load().vocab
    facet = load_facet("spacy:en_core_web_lg")
    assert facet.word_table.index == {vocab.strings[key]: row for key, row in vocab.vectors.key2row.items()}
    assert facet.words[:3] == [".", ",", "the"]
    np.testing.assert_array_equal(facet.word_table.table.values, vocab.vectors.data)
