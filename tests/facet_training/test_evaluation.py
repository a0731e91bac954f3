import gzip
import json

import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.stats import spearmanr

from modeling_prism.cli import main
from modeling_prism.core.errors import InputError
from modeling_prism.core.words import NgramSplitter
from modeling_prism.facet_tools.evaluation import evaluate_facet, read_questions
from modeling_prism.facets.facet import Facet
from modeling_prism.files.tables import PieceTable, Table

ROYAL = {
    "man": [1, 0, 0],
    "woman": [1, 1, 0],
    "Woman": [0.05, 0.5, 1],
    "king": [0, 0, 1],
    "queen": [0, 1, 1],
    "apple": [-1, 0, 0],
    "nothing": [0, 0, 0],
}


@pytest.fixture
def royal():
    return Facet.from_vectors("royal", ROYAL, list(ROYAL.values()))


@pytest.fixture
def questions(tmp_path):
    def read(text):
        (tmp_path / "q.txt").write_text(text)
        return read_questions(tmp_path / "q.txt")

    return read


def test_spearman_is_scipys_over_the_covered_pairs(questions):
    random = np.random.default_rng(0)
    table = random.normal(size=(40, 5))
    rows = [(n, n + 1, int(random.integers(5))) for n in range(49)]
    facet = Facet.from_vectors("f", [f"w{n}" for n in range(40)], table)
    score = evaluate_facet(facet, questions("".join(f"W{a} w{b} {value}\n" for a, b, value in rows)))
    expected = spearmanr([-cosine(table[a], table[b]) for a, b, _ in rows[:39]], [row[2] for row in rows[:39]])
    assert (score.score, score.covered, score.coverage) == (pytest.approx(expected.statistic), 39, 39 / 49)


@pytest.mark.parametrize(
    "text",
    [
        "a b 1\nc d 2.5\n",
        "# comment\na\tb\t1\n\nc\td\t2.5",
        "Word 1,Word 2,Human (mean)\r\na,b,1\r\nc,d,2.5\r\n",
        "word1\tword2\tPOS\tSimLex999\tconc\na\tb\tN\t1\t7\nc\td\tV\t2.5\t8\n",
        "a;b;1\nc;d;2.5\n",
        "a|b|1\nc | d | 2.5\n",
        '"w1","w2","rating"\n"a","b",1\n"c","d",2.5\n',
        ",word1,word2,similarity\n0,a,b,1\n1,c,d,2.5\n",
        "\tword1\tword2\tPOS\tscore\n0\ta\tb\tN\t1\n1\tc\td\tV\t2.5\n",
        '"","w1","w2","rating"\n"1","a","b",1\n"2","c","d",2.5\n',
        '"w1" "w2" "rating"\n"1" "a" "b" 1\n"2" "c" "d" 2.5\n',
        "1 a b 1\n2 c d 2.5\n",
    ],
)
def test_pair_files_as_they_are_published(text, questions):
    found = questions(text)
    assert (found.kind, found.items, found.scores) == ("pairs", [["a", "b"], ["c", "d"]], [1, 2.5])


def test_numbers_and_quotes_may_be_words(questions):
    assert questions('1 one 9 0.5\n2 " 1 0.5\n').items == [["1", "one"], ["2", '"']]
    assert questions("two | 2 | 3\nbig | large | red\n").kind == "choices"
    assert questions("big | large | red\ntwo | 2 | 3\nhot | warm | wet\n").kind == "choices"


def test_analogies_leave_out_every_spelling_of_the_question(royal, questions):
    text = ": royal\nman woman king Queen\nman woman king apple\nman woman prince queen\nman woman king empress\n"
    score = evaluate_facet(royal, questions(text))
    assert (score.kind, score.score, score.covered, score.total) == ("analogies", 0.5, 2, 4)


def test_analogies_equal_gensims(tmp_path):
    gensim = pytest.importorskip("gensim")
    random = np.random.default_rng(0)
    words = [f"w{n}" for n in range(12)]
    theirs = gensim.models.KeyedVectors(4)
    theirs.add_vectors(words, random.normal(size=(12, 4)))
    lines = [" ".join(random.choice([*words, "absent"], 4, replace=False)) for _ in range(400)]
    (tmp_path / "q.txt").write_text("\n".join([": all", *lines]))
    score = evaluate_facet(Facet.from_vectors("f", words, theirs.vectors), read_questions(tmp_path / "q.txt"))
    assert 0 < score.score == theirs.evaluate_word_analogies(str(tmp_path / "q.txt"))[0]


def test_choices_and_a_tie_is_wrong(royal, questions):
    text = "king | queen | apple | man\nking | apple | queen\nnothing | man | king\nking | ruler | man\n"
    score = evaluate_facet(royal, questions(text))
    assert (score.kind, score.score, score.covered) == ("choices", pytest.approx(1 / 3), 3)


@pytest.mark.parametrize("text", ["x y 1\ny z 2", "man king 1\nman queen 1", "w x y z", "x | y | z"])
def test_an_undefined_score_is_none(text, royal, questions):
    assert evaluate_facet(royal, questions(text)).score is None


def test_a_subword_facet_covers_every_word(questions):
    splitter = NgramSplitter(words=["a"], min_n=2, max_n=3, buckets=50)
    table = Table(np.random.default_rng(0).normal(size=(51, 4)).astype(np.float32))
    facet = Facet("pieces", piece_tables=[PieceTable(splitter, table)])
    score = evaluate_facet(facet, questions("otter otters 9\notter zebra 1\n"))
    assert (score.score, score.coverage) == (pytest.approx(1), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "q.txt is empty"),
        ("a b 1\nc d 2\ne f high\n", "q.txt, line 3: found 'e f high'. Write two words and a score"),
        ("a b 1\nc d nan\n", "line 2"),
        ("a b c d\na b c d\n\na b c\n", "line 4.*four words"),
        ("a | b | c\na | b\n", "line 2.*wrong choices"),
    ],
)
def test_bad_lines_are_named(text, message, questions):
    with pytest.raises(InputError, match=message):
        questions(text)


def test_the_command(royal, tmp_path, capsys):
    royal.save(tmp_path / "one")
    royal.save(tmp_path / "two")
    (tmp_path / "p.txt.gz").write_bytes(gzip.compress(b"king queen 9\nking apple 1\nking zebra 2\n"))
    one, two, pairs = (str(tmp_path / name) for name in ("one", "two", "p.txt.gz"))
    assert main(["facets", "eval", one, "--pairs", pairs]) == 0
    assert capsys.readouterr().out.split()[6:] == ["royal", "p.txt.gz", "spearman", "1.000", "66.7%", "2/3"]
    assert main(["facets", "eval", one, two, "--pairs", pairs, "--json"]) == 0
    shared = {"file": "p.txt.gz", "kind": "pairs", "metric": "spearman", "covered": 2, "total": 3, "coverage": 2 / 3}
    expected = [{"facet": name, "score": pytest.approx(1), **shared} for name in (one, two)]
    assert json.loads(capsys.readouterr().out) == expected
    assert main(["facets", "eval", one, "--pairs", one]) == 2
    assert "is not a file" in capsys.readouterr().err


@pytest.mark.shared_data
def test_the_published_files(shared):
    found = {file.name: read_questions(file) for file in (shared / "data" / "intrinsic").iterdir()}
    sizes = {"questions-words.txt.gz": 19_544, "wordsim353.tsv.gz": 353, "EN-SIMLEX-999.txt.gz": 999}
    assert {name: len(found[name].items) for name in sizes} == sizes
