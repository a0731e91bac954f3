import codecs
import csv

import numpy as np
import pandas as pd
import pytest
from facets.vector_files import VECTORS, WORDS, assert_reads, text_bytes, write

from modeling_prism import InputError, load_facet
from modeling_prism.facets.rows import MAX_WIDTH, MAX_WORD_BYTES
from modeling_prism.facets.vector_files import MAX_LINE_BYTES

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SAVED_AS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "UTF-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda data: data.decode().encode("utf-16-be"),
    "UTF-32": lambda data: data.decode().encode("utf-32"),
    "tabs": lambda data: data.replace(b" ", b"\t"),
    "a tab after the word": lambda data: b"\n".join(line.replace(b" ", b"\t", 1) for line in data.split(b"\n")),
    "aligned columns": lambda data: data.replace(b" ", b"   "),
    "trailing spaces": lambda data: data.replace(b"\n", b" \n"),
    "indented": lambda data: b" " + data.replace(b"\n", b"\n "),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
    "no last newline": lambda data: data[:-1],
}
GOOD = "a 0.125 -0.5 0.25\nb 0.375 1.5 0.75\n"


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("form", SAVED_AS)
def test_ways_of_saving_read_alike(tmp_path, form, header):
    assert_reads(load_facet(write(tmp_path, SAVED_AS[form](text_bytes(header=header)))))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "word",
    ['"', "#", "nan", "1999", "0.5", "<html>", '{"', "\xa0", "\x85", "\u2028", " ", "\t", ". . .", "pier 39", "a\rb"],
)
def test_odd_words_are_kept_as_they_are(tmp_path, word, place, header):
    words = [*WORDS[:place], word, *WORDS[place + 1 :]]
    assert_reads(load_facet(write(tmp_path, text_bytes(words, header=header))), words)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "c 0.5 0.25\nd 1 2 3\n", "line 3: 2 values where 3 are expected. Repair"),
        (GOOD + "c 0.5 -", "line 3: 1 values where 3 are expected; the file looks cut short"),
        (GOOD + "c 0.625 0.5 0.25 1.5\n", "line 3: 4 values where 3"),
        ("a 1 2 3\nb 4 5 6\nc 7 8 9 1\n", "line 3: 4 values where 3"),
        ("a 0.125 -0.5 0.25\nb 0.5 0.5\n", "line 2: 2 values where 3"),
        (GOOD + "c 0.5 0.5 0.5d 0.5 0.5 0.5\n", "line 3: there is more than one word"),
        ("a\t0.5\t0.5\nb\t0.5\t0.5\nc\tnoun\t0.5\t0.5\n", "line 3: there is more than one word"),
        (GOOD + "\n\nc 0.5 n/a 0.25\n", "line 5: 'n/a' is not a number"),
        (GOOD + "c\n", "line 3: 0 values"),
        (GOOD + "c 0.5 -nan 0.25\n", "line 3: non-finite value .* 'c'"),
        (GOOD + "c 0.5 1e60 0.25\n", "line 3: non-finite value"),
        ("My word vectors\n" + GOOD, "line 1: 'My word vectors' is not a word and numbers"),
        ("2 2\n" + GOOD, "line 2: 3 values where the header says 2"),
        ("2 4\n" + GOOD, "line 2: 3 values where the header says 4"),
        ("2 3\n" + GOOD.replace(".", ","), "line 2: .* with decimal points"),
        (GOOD.replace(" ", ","), "line 1: .* separated by spaces or tabs"),
        (GOOD.replace(" ", ";").replace(".", ","), "line 1: .* separated by spaces or tabs"),
        ('"a" "0.5" "0.25"\n', "line 1: .* no quotes"),
        ("0.125\t0.5\t0.5\n-0.25\t0.5\t0.5\n", "line 1: the lines hold numbers but no words"),
        ("the 1061396\nof 593677\n", "line 1: .* list of counts"),
        ("EU NNP B-ORG\nrejects VBZ O\n", "line 1: 'EU NNP B-ORG' is not a word and numbers"),
        ("", "holds no vectors"),
        ("0 300\n", "holds no vectors"),
        pytest.param(f"1 {MAX_WIDTH + 1}\na 0.5\n", "line 1: .* width is over the limit", id="wide header"),
        pytest.param("a" + " 0.5" * (MAX_WIDTH + 9), "line 1: .* width is over the limit", id="wide row"),
        pytest.param(GOOD + "c" * (MAX_LINE_BYTES + 1), "line 3: the line is longer than the limit", id="long line"),
        pytest.param(GOOD + "c" * (MAX_WORD_BYTES + 1) + " 1 2 3\n", "line 3: a word is longer", id="long word"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"vectors\.txt.*{message}"):
        load_facet(write(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message", "words"),
    [
        ("3 3\n" + GOOD, "says 3 words, but 2 were found .*incomplete", ["a", "b"]),
        ("1 3\n" + GOOD, "says 1 words, but 2 were found", ["a", "b"]),
        (GOOD + "a 1 2 3\nc 1 2 3\n", r"1 duplicate word \('a' at line 3\); the first", ["a", "b", "c"]),
        (GOOD + " 1 2 3\nc 1 2 3\n", "1 empty word", ["a", "b", "c"]),
        (GOOD + "web 2.0 0.25 0.5 0.125\n", "'web 2.0' at line 3", ["a", "b", "web 2.0"]),
        ("a 0.125 0.125 0.125 0.125\nb 0.125 0.125 0.125 0.1", "last number, at line 2, looks cut short", ["a", "b"]),
        ((GOOD + "é 1 2 3\n").encode() + b"\xe6\xb0 1 2 3\n", "1 undecodable word", ["a", "b", "é"]),
        (GOOD.encode() + ("水" * 2).encode()[:-1] + b" 1 2 3\n", "1 undecodable word", ["a", "b"]),
        (GOOD.encode() + b"x" * 97 + b"\xc3 1 2 3\n", "1 undecodable word", ["a", "b"]),
    ],
)
def test_what_is_left_out_or_doubtful_is_warned_about(tmp_path, content, message, words):
    with pytest.warns(UserWarning, match=rf"vectors\.txt.*{message}"):
        facet = load_facet(write(tmp_path, content))
    assert facet.words == words
    assert facet.embed(["a"])[0, 0] == 0.125


def test_a_header_that_claims_a_trillion_rows_allocates_nothing(tmp_path):
    with pytest.warns(UserWarning, match="1,000,000,000,000 words, but 2"):
        assert load_facet(write(tmp_path, f"{10**12} 3\n{GOOD}")).words == ["a", "b"]


LEGACY_WORDS = {
    "latin-1": "café été déjà français très après être même",
    "cp1251": "выдра река вода рыба берег который может время человек только",
    "gbk": "中国 我们 他们 时间 工作 问题 国家 发展 社会 经济 可以 没有",
}


@pytest.mark.parametrize(("encoding", "text"), LEGACY_WORDS.items())
def test_another_encoding_is_read_and_named(tmp_path, encoding, text):
    words = text.split()
    rows = "".join(f"{word} 1 2 3\n" for word in words)
    path = write(tmp_path, f"{2 + len(words)} 3\n{GOOD}{rows}".encode(encoding))
    with pytest.warns(UserWarning, match=r"line 4 is not UTF-8.*encoding="):
        facet = load_facet(path)
    assert facet.words == ["a", "b", *words]
    assert facet.embed(words[:1]).tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match=r"line 4: .*encoding="):
        load_facet(path, encoding="utf-8")
    assert load_facet(path, encoding=encoding).words == ["a", "b", *words]


def test_rows_stay_aligned_across_blocks_and_batches(tmp_path):
    words = [f"word {row}th" if row % 997 == 0 else f"w{row}" for row in range(12_000)]
    vectors = np.random.default_rng(0).normal(size=(len(words), 16)).astype(np.float32)
    data = text_bytes(words, vectors)
    assert len(data) > 2 << 20
    assert_reads(load_facet(write(tmp_path, data)), words, vectors)
    with pytest.raises(InputError, match="line 12002: 1 values"):
        load_facet(write(tmp_path, data + b"last 0.5\n"))


def test_limit_counts_the_words_kept_and_ignores_what_follows(tmp_path):
    path = write(tmp_path, GOOD + "a 1 2 3\nc 1 2 3\n" + "junk 1\n" * 50)
    with pytest.warns(UserWarning, match="duplicate"):
        assert load_facet(path, limit=3).words == ["a", "b", "c"]


class TestNumberbatch:
    KEYS = ("/c/de/gift", "/c/en/##", "/c/en/gift", "/c/eng/gift", "/c/fr/loutre")

    def test_language_takes_one_language(self, tmp_path):
        facet = load_facet(write(tmp_path, text_bytes(self.KEYS)), language="en")
        assert_reads(facet, ["##", "gift"], VECTORS[1:3])
        assert (facet.origin["license"], facet.origin["language"]) == ("CC-BY-SA-4.0", "en")

    def test_limit_counts_within_the_language(self, tmp_path):
        assert load_facet(write(tmp_path, text_bytes(self.KEYS)), language="en", limit=1).words == ["##"]

    @pytest.mark.parametrize("options", [{}, {"language": "sv"}])
    def test_the_languages_are_listed(self, tmp_path, options):
        with pytest.raises(InputError, match=r"de, en, eng, fr\. Choose one, as in language=en"):
            load_facet(write(tmp_path, text_bytes(self.KEYS)), **options)

    def test_limit_does_not_choose_the_first_language(self, tmp_path):
        with pytest.raises(InputError, match="language="):
            load_facet(write(tmp_path, text_bytes(self.KEYS)), limit=1)

    def test_a_single_language_needs_no_option(self, tmp_path):
        assert_reads(load_facet(write(tmp_path, text_bytes([f"/c/en/{word}" for word in WORDS]))))

    def test_language_without_prefixes_warns(self, tmp_path):
        with pytest.warns(UserWarning, match="language= changed nothing"):
            facet = load_facet(write(tmp_path, text_bytes(), "numberbatch-en.txt"), language="en")
        assert facet.origin["license"] == "CC-BY-SA-4.0"


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize(("index", "prefix"), [(None, ""), ("word", ""), ("Wort", "dim_")])
def test_a_table_saved_by_pandas(tmp_path, separator, index, prefix):
    words = ["the", "sea otter", '"', "word", "水"]
    table = pd.DataFrame(VECTORS, index=pd.Index(words, name=index)).add_prefix(prefix)
    with pytest.warns(UserWarning, match="line 1 names the columns"):
        assert_reads(load_facet(write(tmp_path, table.to_csv(sep=separator))), words)
    with pytest.raises(InputError, match="separated by spaces or tabs"):
        load_facet(write(tmp_path, table.to_csv()))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize(("index", "columns"), [(None, [0, 1, 2, 3]), ("word", [1, 2, 3, 4]), ("word", ["0", "1"])])
def test_numbered_columns_are_not_taken_for_a_vector(tmp_path, quoting, index, columns):
    vectors = VECTORS[:, : len(columns)]
    table = pd.DataFrame(vectors.astype(float), index=pd.Index(WORDS, name=index), columns=columns)
    with pytest.warns(UserWarning, match="line 1 names the columns"):
        assert_reads(load_facet(write(tmp_path, table.to_csv(sep="\t", quoting=quoting))), WORDS, vectors)


def test_quotes_and_counting_values_are_data_unless_a_table_wrote_them(tmp_path):
    assert_reads(load_facet(write(tmp_path, text_bytes([f'"{word}"' for word in WORDS], header=False))))
    assert load_facet(write(tmp_path, 'a 1 2 3\n"b" 0.5 1 2\n')).words == ["a", '"b"']


def test_a_column_of_counts_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="the word's count"):
        load_facet(write(tmp_path, text_bytes([f"{word} 70" for word in WORDS], header=False)))
