import struct

import numpy as np
import pytest
from facets.vector_files import PACKINGS, VECTORS, WORDS, assert_reads, binary_bytes, fasttext_bytes, write
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

from modeling_prism import InputError, load_facet
from modeling_prism.export.shrinking import _prune_splitter

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PROBES = [*WORDS, "otters", "Zzyzx", "x", "naïve🦦"]


@pytest.fixture(scope="module")
def fasttext_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fasttext") / "cc.xx.8.bin"
    model = FastText([WORDS] * 5, vector_size=8, min_count=1, min_n=1, max_n=4, bucket=500, workers=1, epochs=1)
    save_facebook_model(model, str(path))
    return path


@pytest.mark.parametrize("binary", [True, False])
def test_files_that_gensim_writes(tmp_path, binary):
    words = [f"wört{row}" for row in range(1500)]
    keyed = KeyedVectors(200)
    keyed.add_vectors(words, np.random.default_rng(0).normal(size=(1500, 200)))
    keyed.save_word2vec_format(str(tmp_path / "vectors"), binary=binary)
    assert_reads(load_facet(tmp_path / "vectors"), words, keyed.vectors)


@pytest.mark.parametrize("end", [b"\n", b""])
@pytest.mark.parametrize("value", [b"\n\n\n?", b"   ?", b"\n 1\n", b"\0\0\0\0", b"333?"])
def test_values_may_look_like_separators(tmp_path, value, end):
    vectors = VECTORS.copy()
    vectors[:, 0] = np.frombuffer(value, dtype="<f4")
    assert_reads(load_facet(write(tmp_path, binary_bytes(WORDS, vectors, end=end))), WORDS, vectors)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (binary_bytes()[:-5], "ends inside entry 5 of 5"),
        (binary_bytes()[:-20], "ends inside entry 5 of 5"),
        (binary_bytes(["a", "sea otter", "b", "c", "d"]), "entry 2: the values after 'sea' .* a word holds a space"),
        (binary_bytes(WORDS, np.where(np.eye(5, 4, -2), np.nan, VECTORS)), "entry 3: non-finite .* 'café'"),
        (binary_bytes(WORDS, VECTORS.astype(np.float64)), "float32"),
        (binary_bytes(WORDS, VECTORS.astype(">f4")), "big-endian"),
        (binary_bytes()[:46] + bytes(70_000), "longer than the limit"),
        (binary_bytes().replace(b"5 4", b"5 %d" % 10**12, 1), "width is over the limit"),
        (fasttext_bytes(quantised=True), "quantised"),
        (fasttext_bytes()[:110], "ends inside its dictionary"),
        (fasttext_bytes()[:230], "ends too soon"),
        (fasttext_bytes(buckets=2**31 - 1), "does not match its header"),
        (fasttext_bytes(WORDS[:3], np.where(np.eye(5, 4, -4), np.inf, VECTORS), buckets=2), "non-finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"vectors\.bin.*{message}"):
        load_facet(write(tmp_path, data, "vectors.bin"))


def test_a_header_that_claims_a_trillion_rows_allocates_nothing(tmp_path):
    with pytest.warns(UserWarning, match="1,000,000,000,000 words, but 5"):
        assert_reads(load_facet(write(tmp_path, binary_bytes().replace(b"5", b"%d" % 10**12, 1))))


def test_fasttext_gives_gensims_vectors_for_known_and_unknown_words(fasttext_file):
    facet, reference = load_facet(fasttext_file), load_facebook_vectors(str(fasttext_file))
    assert (facet.name, facet.words) == ("cc.xx.8", reference.index_to_key)
    np.testing.assert_allclose(facet.embed(PROBES), reference[PROBES], atol=1e-6)


def test_fasttext_from_before_the_magic_number_gives_gensims_vectors(tmp_path):
    words, buckets = ["the", "otter"], 3
    data = struct.pack("<12id", 4, 5, 5, 1, 5, 1, 2, 2, buckets, 2, 3, 100, 1e-4) + struct.pack("<3iq", 2, 2, 0, 99)
    data += b"".join(word.encode() + struct.pack("<xqb", 9, 0) for word in words)
    data += struct.pack("<2q", 5, 4) + VECTORS.tobytes() + struct.pack("<2q", 2, 4) + bytes(32)
    path = write(tmp_path, data, "early.bin")
    probes = [*words, "otters"]
    np.testing.assert_allclose(load_facet(path).embed(probes), load_facebook_vectors(str(path))[probes], atol=1e-6)


def test_fasttext_under_a_limit_keeps_its_ngrams(fasttext_file):
    whole, cut = load_facet(fasttext_file), load_facet(fasttext_file, limit=2)
    assert cut.words == whole.words[:2]
    probes = [*cut.words, "otters"]
    np.testing.assert_array_equal(cut.embed(probes), whole.embed(probes))


def test_fasttext_buckets_can_be_pruned(fasttext_file):
    (pieces,) = load_facet(fasttext_file).piece_tables
    words = [pieces.splitter.words[0], "otters"]
    pruned, rows = _prune_splitter(pieces.splitter, 1, np.array(pieces.splitter.split(["otters"])[0]))
    assert (pruned.words, pruned.size) == (words[:1], len(rows))
    assert len(rows) < 60
    np.testing.assert_array_equal(pieces.table.select(rows).mean(pruned.split(words)), pieces.embed(words))


def test_a_fasttext_classifiers_labels_are_not_words(tmp_path):
    assert_reads(load_facet(write(tmp_path, fasttext_bytes(labels=["__label__good"]))))


def test_the_checksum_of_a_packed_fasttext_model_is_checked(tmp_path):
    data = bytearray(PACKINGS["gz"](fasttext_bytes()))
    data[-6] ^= 1
    with pytest.raises(InputError, match="CRC"):
        load_facet(write(tmp_path, data))


def test_windows_line_ends_are_no_part_of_the_words(tmp_path):
    assert_reads(load_facet(write(tmp_path, binary_bytes(end=b"\r\n"))))
