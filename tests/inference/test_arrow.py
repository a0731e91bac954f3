"""`predict_arrow` gives, as columns, what a call gives."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tiny

from modeling_prism import InputError, Predictor

TEXTS = [*tiny.TEXTS, None, "Zoë 🙂 flew\nto 東京 and Oslo", "é Li"] * 40
COLUMNS = {
    "string": pa.array,
    "large": lambda texts: pa.array(texts, pa.large_string()),
    "view": lambda texts: pa.array(texts, pa.string_view()),
    "dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "sliced chunks": lambda texts: pa.chunked_array([["Ana", *texts[:9]], [], texts[9:]], pa.string()).slice(1),
    "pandas": lambda texts: pd.Series(texts, index=range(5, 5 + len(texts))),
    "pandas objects": lambda texts: pd.Series([float("nan") if text is None else text for text in texts], dtype=object),
    "pandas values": lambda texts: pd.Series(texts).to_numpy(),
    "polars": pl.Series,
    "list": list,
}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tagger"))


def rows_of(predictor, texts, *keys, **options):
    answers = predictor([text or "" for text in texts], **options)
    return [{key: answer[key] for key in keys or answer} for answer in answers]


@pytest.mark.parametrize("column", COLUMNS)
def test_any_column_of_strings_gives_a_row_for_each_text(tagger, column):
    predictor = Predictor(tagger, batch_size=50, threads=2)
    expected = rows_of(predictor, TEXTS, "entities")
    assert predictor.predict_arrow(COLUMNS[column](TEXTS)).to_pylist() == expected
    assert any(row["entities"] for row in expected)


@pytest.mark.parametrize(
    ("kind", "settings", "options", "keys"),
    [
        ("tagging", {}, {"min_score": 0.3, "pretokenized": True}, ["entities"]),
        ("tagging", {"collapse": False}, {}, ["entities"]),
        ("tagging", {"id2label": {0: "NOUN", 1: "VERB"}}, {}, ["tags"]),
        ("text", {}, {"min_score": 0.4, "top_k": 2}, ["label", "score", "labels"]),
        ("text", {"problem_type": "multi_label_classification"}, {}, ["labels"]),
        ("text", {"id2label": {0: "stars"}}, {}, ["value"]),
    ],
)
def test_each_kind_has_its_columns_and_one_schema(kind, settings, options, keys, tmp_path):
    predictor = Predictor(tiny.save(tmp_path, kind, **settings))
    table = predictor.predict_arrow(pa.array(TEXTS), **options)
    table.validate(full=True)
    assert table.column_names == keys and table.to_pylist() == tiny.roughly(rows_of(predictor, TEXTS, *keys, **options))
    for texts in ([], [None]):
        empty = predictor.predict_arrow(pa.array(texts), **options)
        assert (empty.schema, len(empty)) == (table.schema, len(texts))


def test_words_pairs_and_rules(tagger, tmp_path):
    (tmp_path / "rules.csv").write_text("New York,CITY\n")
    with pytest.warns(UserWarning, match="CITY"):
        predictor = Predictor(tagger, rules=tmp_path / "rules.csv")
    words = [["Zoë", "", "New", "York"], None, []]
    found = predictor.predict_arrow(pa.array(words)).to_pylist()
    assert found == rows_of(predictor, words, "entities") and found[0]["entities"][-1]["entity_group"] == "CITY"
    pairs = Predictor(tiny.save(tmp_path / "pair", "pair"))
    expected = pairs([("Ana", "Li flew")])
    assert [pairs.predict_arrow(pa.array([each])).to_pylist() for each in ("Ana\tLi flew", ["Ana", "Li flew"])] == [
        expected
    ] * 2


@pytest.mark.parametrize(
    "wrong",
    [
        pa.array([1, 2]),
        pa.array([b"\xff"]).view(pa.string()),
        pd.Series(["Ana", 1], dtype=object),
        pa.table({"text": ["Ana"]}),
        pl.DataFrame({"text": ["Ana"]}),
        "Ana",
    ],
    ids=range(6),
)
def test_what_is_no_column_of_strings_is_refused(tagger, wrong):
    with pytest.raises(InputError):
        Predictor(tagger).predict_arrow(wrong)
