import gzip
import json
from collections import Counter

import numpy as np
import pytest
import tiny
from tokenizers import Tokenizer, models

import modeling_prism
from modeling_prism import Facet
from modeling_prism.cli import main
from modeling_prism.core.words import TokenizerSplitter
from modeling_prism.facets.coverage import measure_coverage, nearest_words
from modeling_prism.files.tables import PieceTable, Table
from modeling_prism.inspection.report import is_data_file, name_splits

VECTORS = "oslo 1.0 0.0\nrome 0.8 0.6\nin 0.0 1.0\nrain -1.0 0.1\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "towns.txt").write_text(VECTORS)
    (tmp_path / "train.conll").write_text("in O\nOslo I-LOC\n\nin O\nOslo O\n\nZed I-PER\nZed I-PER\nin O\n")
    (tmp_path / "test.conll").write_text("in O\nOslo I-LOC\n\nrain O\n")


@pytest.fixture
def inspect(capsys):
    def inspect(*words):
        assert main(["inspect", *words]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return inspect


def test_data_and_its_coverage(inspect):
    report = inspect("test.conll", "train.conll", "--facets", "towns.txt", "--json")
    assert report == inspect("towns.txt", "--train_file", "train.conll", "--test-file", "test.conll", "--json")
    assert (report["data"]["kind"], report["data"]["scheme"]) == ("tagging", "IOB1")
    assert report["data"]["splits"]["train"] == {
        "format": "CoNLL",
        "columns": {"text_column": "1", "label_column": "2"},
        "examples": 3,
        "tokens": 7,
        "longest": 3,
        "labels": {"O": 4, "B-LOC": 1, "B-PER": 1, "I-PER": 1},
        "spans": {"LOC": 1, "PER": 1},
        "repeated": 1,
        "conflicting": 1,
    }
    assert report["data"]["overlap"] == [{"split": "test", "also_in": "train", "examples": 1}]
    shares = {"listed": 0.5, "fallback": 0.3, "pieces": 0, "missing": 0.2}
    assert report["facets"][0]["coverage"] == {**shares, "commonest_missing": {"Zed": 2}}


def test_the_text_report(inspect):
    printed = inspect("train.conll", "test.conll", "--facets", "towns.txt", "--word", "Oslo")
    for part in ("IOB1 spans", "test: 1 example (50.0%) also in train", "Missing from towns: Zed (2)", "rome 0.80"):
        assert part in printed


def test_texts_are_counted_in_tokens_and_labels_are_escaped(inspect, tmp_path):
    (tmp_path / "pairs.csv").write_text("premise,hypothesis,label\nIt isn't wet.,No,\x1b[2Jno\n")
    split = inspect("pairs.csv", "--json")["data"]["splits"]["train"]
    assert (split["tokens"], split["longest"], split["spans"]) == (6, 5, None)
    assert "\\x1b[2Jno" in inspect("pairs.csv")


def test_several_labels_and_numbers_are_summarised(inspect, tmp_path):
    def write(*answers):
        rows = ({"text": text, "label": answer} for text, answer in zip("aabc", answers, strict=True))
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    write(["x", "y"], ["y", "x"], ["x"], [])
    data = inspect("rows.jsonl", "--json")["data"]
    split = data["splits"]["train"]
    assert data["problem_type"] == "multi_label_classification"
    assert (split["labels"], split["conflicting"]) == ({"x": 3, "y": 2}, 0)
    assert split["labels_per_example"] == {"none": 1, "one": 1, "several": 2}
    assert "labelled texts, multi-label" in inspect("rows.jsonl")

    write(0.5, 1.5, 1.5, 4.5)
    flags = ("rows.jsonl", "--problem-type", "regression")
    split = inspect(*flags, "--json")["data"]["splits"]["train"]
    assert split["values"] == {"lowest": 0.5, "median": 1.5, "mean": 2, "highest": 4.5, "deviation": 1.5}
    assert (split["labels"], split["conflicting"]) == ({}, 1)
    assert "  highest      4.5" in inspect(*flags)


def test_a_multi_label_model_shows_its_thresholds(inspect):
    tiny.save("model", "text", problem_type="multi_label_classification", thresholds=[0.25, 0.5, 0.75])
    assert inspect("model", "--json")["model"]["problem_type"] == "multi_label_classification"
    assert "a 0.25, b 0.50, c 0.75" in inspect("model")


def test_a_facet(inspect):
    (facet,) = inspect("towns.txt,limit=3,name=few", "--word", "oslo", "--json")["facets"]
    assert (facet["name"], facet["words"], facet["dim"], facet["coverage"]) == ("few", 3, 2, None)
    assert facet["neighbours"] == pytest.approx({"rome": 0.8, "in": 0})
    assert "no vector for this word" in inspect("towns.txt", "--word", "Zed")
    assert inspect("towns.txt,limit=3", "--word", "OSLO", "--json")["facets"][0]["neighbours"] == facet["neighbours"]


def test_neighbours_are_those_of_gensim():
    from gensim.models import KeyedVectors

    words, vectors = [f"w{n}" for n in range(20000)], np.random.default_rng(0).normal(size=(20000, 8))
    reference = KeyedVectors(8)
    reference.add_vectors(words, vectors)
    found = nearest_words(Facet.from_vectors("random", words, vectors), "w7")
    assert list(found) == [word for word, _ in reference.most_similar("w7")]
    assert found == pytest.approx(dict(reference.most_similar("w7")), abs=1e-5)


def test_coverage_of_a_subword_facet():
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "dog": 1, "##s": 2}, unk_token="[UNK]"))
    pieces = PieceTable(TokenizerSplitter(tokenizer=json.loads(tokenizer.to_str())), Table(np.eye(3, dtype="f4")))
    coverage = measure_coverage(Facet("pieces", piece_tables=[pieces]), Counter(dog=5, dogs=3, cat=2))
    assert (coverage["listed"], coverage["pieces"], coverage["commonest_missing"]) == (0.5, 0.3, {"cat": 2})


@pytest.mark.parametrize(
    ("content", "is_data"),
    [
        (VECTORS.encode(), False),
        (VECTORS.encode("utf-16"), False),
        (gzip.compress(b"2 3\na 1 0 1\nb 0 1 0\n"), False),
        (b"2 2\na " + np.float32([1, 2]).tobytes() + b"\nb " + np.float32([3, 4]).tobytes(), False),
        (b"good\t1\nso bad\t0\n", True),
        (b"rated 10\t1\nrated 2\t0\n", True),
        (b"so very bad" + b"\t0\t1" * 6 + b"\n", True),
        (b"__label__a it cost 1.5\n", True),
    ],
    ids=range(8),
)
def test_data_is_told_from_vectors(tmp_path, content, is_data):
    (tmp_path / "file").write_bytes(content)
    assert is_data_file("file") == is_data


def test_files_are_splits_by_name_or_in_order():
    assert name_splits(["eng.testa", "eng.testb"]) == {"validation": "eng.testa", "test": "eng.testb"}
    assert name_splits(["latest.csv", "dev.csv"]) == {"train": "latest.csv", "validation": "dev.csv"}


def save_model(method, collapse):
    facets = [modeling_prism.load_facet("towns.txt")]
    tokenizer = modeling_prism.PrismTokenizer.from_facets(facets)
    model = modeling_prism.PrismForTokenClassification.from_facets(
        facets, tokenizer, id2label={0: "O", 1: "B-LOC"}, method=method, hidden_size=2, facet_norm=None
    )
    (model.collapse() if collapse else model).save_pretrained("model")
    tokenizer.save_pretrained("model")


@pytest.mark.parametrize("collapse", [True, False])
def test_a_model(inspect, collapse):
    save_model("prism", collapse)
    report = inspect("model", "train.conll", "--facets", "towns.txt", "--word", "oslo", "--json")
    model, (facet,) = report["model"], report["facets"]
    assert (model["method"], model["collapsed"], model["labels"]) == ("prism", collapse, ["O", "B-LOC"])
    assert model["neighbours"] == pytest.approx(facet["neighbours"], abs=1e-4)  # a rotation keeps cosines
    assert model["coverage"] == facet["coverage"]
    assert "towns, 2 wide, weight 1.000" in inspect("model")


def test_a_model_without_a_table(inspect):
    save_model("dme", collapse=False)
    with pytest.warns(UserWarning, match="no table of word vectors"):
        model = inspect("model", "--word", "oslo", "--json")["model"]
    assert model["neighbours"] is None
    assert list(model["facets"][0]["neighbours"]) == ["rome", "in", "rain"]


def test_a_model_shows_the_facets_that_it_holds(inspect):
    cased = Facet.from_vectors("cased", ["Rome", "Oslo", "Zed"], [[1, 2], [2, 1], [-1, 0]])
    facets = [modeling_prism.load_facet("towns.txt"), cased, tiny.piece_facet()]
    tokenizer = modeling_prism.PrismTokenizer.from_facets(facets)
    model = modeling_prism.PrismModel.from_facets(facets, tokenizer, hidden_size=2)
    for folder, saved in {"whole": model, "collapsed": model.collapse()}.items():
        saved.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    held = inspect("whole", "--word", "Oslo", "--json")["model"]["facets"]
    for entry, facet in zip(held[:2], facets, strict=False):
        found, expected = entry["neighbours"], nearest_words(facet, "Oslo")
        assert len(found) == len(expected)
        assert {word.lower(): x for word, x in found.items()} == pytest.approx(
            {word.lower(): x for word, x in expected.items()}
        )
    assert held[2]["neighbours"] == pytest.approx(nearest_words(facets[2], "Oslo"))
    assert "its facet cased" in inspect("whole", "--word", "Oslo")
    assert "Name them in --facets" in inspect("collapsed", "--word", "Oslo")


@pytest.mark.parametrize("word", ["iphone", "iPhone"])
def test_a_held_facet_lists_no_words_that_only_fall_back_to_it(inspect, word):
    other = Facet.from_vectors("other", ["iPhone", "1999", "2005", "McCoy"], np.eye(4, 2))
    plain = Facet.from_vectors("plain", ["iphone", "0000", "mccoy"], [[1, 0], [4, 3], [0, 1]])
    tokenizer = modeling_prism.PrismTokenizer.from_facets([other, plain])
    modeling_prism.PrismModel.from_facets([other, plain], tokenizer, hidden_size=2).save_pretrained("model")
    tokenizer.save_pretrained("model")
    held = inspect("model", "--word", word, "--json")["model"]["facets"][1]
    assert held["neighbours"] == pytest.approx({"0000": 0.8, "mccoy": 0})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Nothing to inspect"),
        (["missing.conll"], "does not exist"),
        (["train.conll", "--word", "a"], "--facets"),
        (["train.conll", "--task", "wsj"], "each name the data"),
        (["towns.txt", "--encoding", "gbk"], "SOURCE,key=value"),
        (["train.conll"] * 4, "at most three"),
    ],
)
def test_mistakes(capsys, words, message):
    assert main(["inspect", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_folder_for_each_class_is_data(tmp_path, capsys):
    for label in ("likes", "hates"):
        (tmp_path / "mail" / label).mkdir(parents=True)
        (tmp_path / "mail" / label / "first.txt").write_text(f"Ana {label} Oslo")
    assert tiny.prism("inspect", tmp_path / "mail", "--json") == 0
    assert json.loads(capsys.readouterr().out)["data"]["splits"]["train"]["labels"] == {"likes": 1, "hates": 1}
