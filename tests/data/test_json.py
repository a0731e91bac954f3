import io
import json

import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

ROWS = [{"text": "2024-01-02", "label": 1}, {"text": "cold\u2028soup", "label": 0}]
TEXT = "Mira Voss flew to Oslo."
TAGGED = [("Mira|Voss|flew|to|Oslo|.", "B-PER|I-PER|O|O|B-LOC|O")]
TRIPLES = [[18, 22, "LOC"], [0, 9, "PER"]]


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        lines(*ROWS),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps(Dataset.from_list(ROWS).to_dict()),
        lines(*({"data": row["text"], "label": [row["label"]]} for row in ROWS)),
        lines(*({"text": row["text"], "cats": {"1": row["label"], "0": 1 - row["label"]}} for row in ROWS)),
        *(pd.DataFrame(ROWS).to_json(orient=o) for o in ("records", "columns", "split", "index", "table", "values")),
    ],
)
def test_layouts_of_the_same_rows(read, content):
    assert read(content) == [("2024-01-02", "1"), ("cold\u2028soup", "0")]


def test_label_values(read):
    rows = [{"text": "a", "label": label} for label in (True, 2.0, None, float("nan"), [])]
    assert read(lines(*rows), "lines 3, 4, 5: 3 rows with no label") == [("a", "true"), ("a", "2")]


def test_pairs_without_a_gold_label_are_skipped(read):
    rows = [{"sentence1": "a", "sentence2": "b", "gold_label": label} for label in ("-", "neutral")]
    assert read(lines(*rows), "line 1: 1 row with no gold label") == [("a", "b", "neutral")]


def test_token_lists(read):
    row = {"text": "Oslo!", "tokens": ["Oslo", "!"], "pos_tags": ["NNP", "."], "ner_tags": ["U-LOC", "O"]}
    assert read(lines(row)) == [("Oslo|!", "B-LOC|O")]
    assert read(lines({"text": "Oslo!", "tokens": ["Oslo", "!"], "bio": ["B-LOC", "O"]})) == [("Oslo|!", "B-LOC|O")]
    assert read(lines(row, row), label_column="pos_tags") == [("Oslo|!", "NNP|.")] * 2
    assert read(lines({"tokens": ["a", "b"], "tags": [0, 3]}), "the tags are numbers") == [("a|b", "0|3")]
    assert read(lines({"tokens": ["so", "good"], "label": "pos"})) == [("so good", "pos")]


def spans(start="start", end="end"):
    return [{start: first, end: last, "label": label} for first, last, label in TRIPLES]


def studio_spans():
    return [{"start": start, "end": end, "text": TEXT[start:end], "labels": [label]} for start, end, label in TRIPLES]


def studio_task(text, *answers, **more):
    annotations = [{"result": [{"value": value} for value in values], **more} for values in answers]
    return {"id": 1, "data": {"text": text}, "annotations": annotations}


@pytest.mark.parametrize(
    "content",
    [
        lines({"id": 1, "text": TEXT, "label": TRIPLES, "Comments": []}),
        lines({"text": TEXT, "entities": spans("start_offset", "end_offset"), "relations": []}),
        lines({"text": TEXT, "spans": spans(), "tokens": [{"text": "Mira"}], "answer": "accept"}),
        json.dumps([studio_task(TEXT, studio_spans())]),
        json.dumps([{"text": TEXT, "label": studio_spans(), "annotator": 1}]),
        json.dumps([[TEXT, {"entities": TRIPLES}]]),
        json.dumps([[TEXT, TRIPLES]]),
        json.dumps([studio_task(TEXT, studio_spans())]).replace("annotations", "completions"),
        lines({"text": TEXT, "annotations": spans("start_offset", "end_offset"), "meta": {}}),
        lines({"text": TEXT, "ents": spans(), "tokens": [{"id": 0, "start": 0, "end": 4}]}),
        json.dumps({"classes": ["PER", "LOC"], "annotations": [[TEXT, {"entities": TRIPLES}]]}),
        pd.DataFrame({"text": [TEXT], "label": [json.dumps(studio_spans())]}).to_csv(),
        lines({"text": TEXT, "label": [[0, 10, "PER"], [17, 22, "LOC"], [17, 22, "LOC"]]}),
    ],
)
def test_character_offsets(read, content):
    assert read(content) == TAGGED


def test_spans_off_token_borders_and_overlapping_ones_warn(read):
    content = lines({"text": "Hi", "label": []}, {"text": TEXT, "label": [[0, 9, "PER"], [5, 9, "X"], [18, 21, "LOC"]]})
    warned = ("line 2: widened 1 span that didn't fall on token borders, such as 'Osl' to 'Oslo'", "left out 1 span")
    assert read(content, *warned) == [("Hi", "O"), *TAGGED]


def test_offsets_that_count_an_emoji_twice(read):
    span = {"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}
    assert read(json.dumps([studio_task("🙂 Oslo", [span])])) == [("🙂|Oslo", "O|B-LOC")]
    for start in (2, 3):
        assert read(lines({"text": "🙂 Oslo", "label": [[start, start + 4, "LOC"]]})) == [("🙂|Oslo", "O|B-LOC")]


def test_rows_as_lists(read):
    content = json.dumps([["pos", "warm tea"], None, ["neg", "cold soup"], [None, "a bun"]])
    assert read(content, "records 2, 4: 2 rows with no label") == [("warm tea", "pos"), ("cold soup", "neg")]


def test_nltks_tagged_sentences(read, refusal):
    triples = [("Ana", "NNP", "B-PER"), ("left", "VBD", "O"), ("left", "RB", "O")]
    pairs = [triple[:2] for triple in triples]
    tagged = [("Ana|left|left", "NNP|VBD|RB")]
    assert read(json.dumps([pairs, pairs])) == read(lines(pairs, pairs)) == tagged * 2
    assert read(lines({"text": "Ana left left", "tags": pairs})) == read(f"text\tpos\nAna left left\t{pairs}") == tagged
    assert read(lines(triples, triples)) == [("Ana|left|left", "B-PER|O|O")] * 2
    mentions = {"text": "Ana left us", "entities": [("Ana", "PER"), ("left", "O")]}
    assert read(lines(mentions)) == [("Ana|left|us", "B-PER|O|O")]
    assert "can't tell" in refusal(lines([["a", "b"], ["O", "O"]], [["a", "b", "c"], ["O", "O", "O"]]))


def test_label_studios_taxonomy(read):
    assert read(json.dumps([studio_task("a", [{"taxonomy": [["Food", "Tea"]]}])])) == [("a", "Food > Tea")]


def test_unfinished_annotations_are_skipped(read):
    prodigy = [{"text": TEXT, "spans": spans(), "answer": answer} for answer in ("reject", "accept", "ignore")]
    assert read(lines(*prodigy), "lines 1, 3: skipped 2 examples") == TAGGED
    tasks = [
        studio_task("a"),
        studio_task("b", [{"choices": ["x"]}], was_cancelled=True),
        studio_task("c", [{"choices": ["x"]}], [{"choices": ["y"]}]),
    ]
    assert read(json.dumps(tasks), "record 3: the annotations", "records 1, 2: skipped") == [("c", "y")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(ROWS[0]) + '{"text": "b", "label": 1\n' + lines(ROWS[0]), "line 2: not valid JSON"),
        ('[\n{"text": "a", "label": 1},\n]', "line 3, column 1: not valid JSON"),
        ("[" * 100000, "nested too deeply"),
        (lines({"text": "a", "spans": None, "label": None}), "every row has no label"),
        (lines(ROWS[0], 7), "line 2: 7 is not an object"),
        (lines(ROWS[0], {"text": "b", "label": ["x", "y"]}), "line 2: 2 labels on one row"),
        (lines({"text": {"a": 1}, "label": 1}), "where a string should"),
        (lines(ROWS[0]) + '{"text": "\\ud83d", "label": 1}', "line 2: '\\ud83d' is half of a character"),
        (json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        (lines({"tokens": ["a", "b"], "tags": ["O"]}), "line 1: 2 tokens but 1 tag"),
        (lines({"text": "Oslo", "label": [[0, 9, "LOC"]]}), "not within its text"),
        (lines({"text": "Oslo", "label": [[0, "LOC"]]}), "is not a span"),
        (lines({"text": "Oslo", "label": [{"start": 0, "end": 4, "labels": ["A", "B"]}]}), "several labels"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(refusal, content, message):
    assert message in refusal(content)


def parquet(columns, features):
    Dataset.from_dict(columns, Features(features)).to_parquet(stream := io.BytesIO())
    return stream.getvalue()


def test_parquet_gives_class_names(read):
    features = {"sentence": Value("string"), "label": ClassLabel(names=["no", "yes"])}
    content = parquet({"sentence": ["a", "b"], "label": [1, -1]}, features)
    assert read(content, "row 2: 1 row with no label") == [("a", "yes")]
    features = {"tokens": List(Value("string")), "ner_tags": List(ClassLabel(names=["O", "B-LOC"]))}
    assert read(parquet({"tokens": [["in", "Oslo"]], "ner_tags": [[0, 1]]}, features)) == [("in|Oslo", "O|B-LOC")]
