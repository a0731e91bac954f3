"""Answers of language models and tools that could pass for something else."""

import json

import pytest

from modeling_prism import InputError, read_dataset

TEXT = "Mira Voss flew to Oslo."
TAGGED = ("Mira|Voss|flew|to|Oslo|.", "B-PER|I-PER|O|O|B-LOC|O")
SPANS = [("Mira Voss", "PER", 0, 9), ("Oslo", "LOC", 18, 22)]
LISTED = [{"text": text, "type": kind} for text, kind, *_ in SPANS]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "form",
    [
        lambda text, kind, start, end: {"entity_name": text, "entity_type": kind},
        lambda text, kind, start, end: {"extraction_text": text, "extraction_class": kind, "attributes": {"type": "x"}},
        lambda text, kind, start, end: {"name": text, "type": kind, "mentions": [{"content": text, "type": "PROPER"}]},
        lambda text, kind, start, end: [start, end, text, kind],
        lambda text, kind, start, end: [start, end, kind, text],
        lambda text, kind, start, end: [start, end, kind, ""],
        lambda text, kind, start, end: [text, kind, start, end],
        lambda text, kind, start, end: [text, kind, 0.9],
    ],
)
def test_a_spans_label_is_told_from_its_other_strings(read, form):
    assert read(lines({"text": TEXT, "entities": [form(*span) for span in SPANS]})) == [TAGGED]


@pytest.mark.parametrize(
    "answer",
    [
        {"entities": ["Mira Voss", "Oslo"], "types": ["PER", "LOC"]},
        {"entities": [*LISTED, {"text": "flew", "type": "O"}]},
        {"output": "<think>Oslo is a place.</think>\n" + json.dumps(LISTED)},
        {"output": "<think>Oslo is a place.</think>\n<PER>Mira Voss</PER> flew to <LOC>Oslo</LOC>."},
        {
            "entities": [
                {"entity": "B-PER", "word": "Mira", "start": 0, "end": 4},
                {"entity": "I-PER", "word": "Voss", "start": 5, "end": 9},
                {"entity": "B-LOC", "word": "Oslo", "start": 18, "end": 22},
            ]
        },
    ],
)
def test_whole_answers(read, answer):
    assert read(lines({"text": TEXT} | answer)) == [TAGGED]


def test_two_numbers_under_a_type_are_offsets_only_if_they_can_be_nothing_else(read, refusal):
    row = {"text": "We had 3 teas and 9 buns", "entities": {"N": [3, 9]}}
    assert read(lines(row)) == [("We|had|3|teas|and|9|buns", "O|O|B-N|O|O|B-N|O")]
    assert read(lines({"text": TEXT, "entities": {"PER": [0, 9], "LOC": [18, 22]}})) == [TAGGED]
    assert "'3' is not in its text" in refusal(lines(row | {"text": TEXT}))


def test_a_type_may_have_the_name_of_an_html_tag(read):
    assert read("<PER>Mira</PER> typed <CODE>X7</CODE>\n") == [("Mira|typed|X7", "B-PER|O|B-CODE")]


def test_a_row_without_any_of_the_types_lists_has_no_answer(read):
    good = {"text": TEXT, "PER": ["Mira Voss"], "LOC": ["Oslo"], "ORG": []}
    assert read(lines(good, {"text": "Tam left Rome"}), "line 2: left out 1 example") == [TAGGED]


@pytest.mark.parametrize("entities", [[{"text": "Oslo"}], ["LOC: Oslo"]])
def test_a_file_of_which_only_texts_without_entities_are_left_is_refused(refusal, entities):
    content = lines({"text": TEXT, "entities": entities}, {"text": "It rains", "entities": []})
    assert "No example with entities is left" in refusal(content)


@pytest.mark.parametrize("place", [lambda span: {"entity": span[0]}, lambda span: {"start": span[2], "end": span[3]}])
def test_an_entity_a_row_is_not_taken_for_classes(read, refusal, place):
    content = lines(*({"text": TEXT, "label": span[1]} | place(span) for span in SPANS))
    assert "--problem-type single_label_classification" in refusal(content)
    assert read(content, problem_type="single_label_classification") == [(TEXT, "PER"), (TEXT, "LOC")]


@pytest.mark.parametrize(
    "answer",
    [
        {"labels": ["travel", "other"], "confidence": [0.75, 0.25]},
        {"labels": ["travel", "other"], "score": [0.75, 0.25]},
        {"label": "travel", "travel_prob": 0.75, "other_prob": 0.25},
    ],
)
def test_probabilities_beside_the_labels(read, answer):
    assert read(lines({"text": TEXT} | answer)) == [(TEXT, "travel", {"other": 0.25, "travel": 0.75})]


def test_label_studios_tasks_before_their_import_have_their_predictions_as_labels(read):
    result = {"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": ["travel"]}}
    task = {"data": {"text": TEXT, "line": 3}, "predictions": [{"model_version": "prism", "result": [result]}]}
    assert read(json.dumps([task])) == [(TEXT, "travel")]


@pytest.mark.parametrize(
    "names", [("news-train/a/1.txt", "news-test/a/1.txt"), ("Train/1.txt", "Test/1.txt"), ("en/a.csv", "de/a.csv")]
)
def test_folders_of_splits_or_of_tables_are_not_classes(write, tmp_path, names):
    for name in names:
        write("some text", name)
    with pytest.raises(InputError, match="the folder of one split"):
        read_dataset(tmp_path)


def test_rasas_yaml_with_a_comment(read):
    assert read("nlu:  # intents\n- intent: greet\n  examples: |\n    - hello\n") == [("hello", "greet")]


def test_japanese_in_the_bytes_of_ascii(read):
    text = "温かいお茶はすぐに来ました"
    assert read(f"text,label\n{text},good\n".encode("iso2022_jp"), "line 2: this is not UTF-8") == [(text, "good")]
