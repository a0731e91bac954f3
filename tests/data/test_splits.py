import argparse
from collections import Counter
from dataclasses import fields

import pytest
from datasets import Dataset

from modeling_prism import InputError
from modeling_prism.cli.data_flags import add_data_arguments, data_keywords
from modeling_prism.data.splits import MOST_HELD_OUT, DataSource, hold_out, load_splits


def test_the_flags_are_the_fields():
    add_data_arguments(parser := argparse.ArgumentParser())
    keywords = data_keywords(parser.parse_args(["--test-file", "a"]))
    assert list(keywords) == [field.name for field in fields(DataSource)]
    assert DataSource(**keywords) == DataSource(test_file="a")


def test_a_test_file_alone(write):
    splits = load_splits(DataSource(test_file=write("text,label\na,1\n", "reviews.csv")))
    assert (splits.train, splits.validation, splits.test.to_list()) == (None, None, [{"text": "a", "label": "1"}])
    assert (splits.kind, splits.name, splits.hub_id, splits.stand_in) == ("text", "reviews.csv", None, False)


def test_the_scheme_is_decided_over_all_splits(write):
    train, test = write("a O\nb O\nMira NAME\n", "train"), write("Tam NAME\nVoss NAME\n\nIda NAME\n", "test")
    with pytest.warns(UserWarning, match="'I-NAME' .1 token. is not in the training data"):
        splits = load_splits(DataSource(train_file=train, test_file=test))
    assert (splits.scheme, splits.test["tags"][:]) == ("IO", [["B-NAME", "I-NAME"], ["B-NAME"]])


def test_labels_missing_from_training_are_reported_and_kept(write):
    train, validation = write("text,label\na,pos\n", "train"), write("text,label\na,pos\nb,neutral\n", "dev")
    with pytest.warns(UserWarning, match=r"dev: label 'neutral' \(1 row\) is not in the training data.* wrong"):
        assert len(load_splits(DataSource(train, validation)).validation) == 2


def test_the_token_pattern_cuts_texts_with_offsets(write):
    source = DataSource(write('{"text": "to Oslo.", "label": [[3, 8, "LOC"]]}'))
    assert load_splits(source).train["tokens"][0] == ["to", "Oslo", "."]
    assert load_splits(source, token_pattern=r"\S+").train["tokens"][0] == ["to", "Oslo."]


def test_splits_of_different_kinds_are_refused(write):
    with pytest.raises(InputError, match=r"a holds tagged tokens, but .*b holds labelled texts"):
        load_splits(DataSource(write("Oslo B-LOC\n", "a"), write("text,label\na,1\n", "b")))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "No data was named"),
        ({"test_file": "a", "task": "wsj"}, "--test-file and --task each"),
        ({"dataset_name": "a/b", "task": "wsj"}, "--dataset-name and --task each"),
        ({"train_file": "a", "data_dir": "b"}, "--data-dir goes with --task"),
        ({"task": "wsj", "label_column": "b"}, "--label-column goes with"),
        ({"dataset_name": "a/b", "encoding": "gbk"}, "--encoding goes with --train-file"),
        ({"task": "imdb"}, "Unknown task 'imdb'"),
    ],
)
def test_contradictory_flags(flags, message):
    with pytest.raises(InputError, match=message):
        load_splits(DataSource(**flags))


def labelled(texts, labels):
    return Dataset.from_dict({"text": list(map(str, texts)), "label": list(map(str, labels))})


def test_hold_out_takes_a_tenth_by_the_seed():
    dataset = labelled(range(200), [0, 1] * 100)
    train, validation = hold_out(dataset, 1)
    assert len(validation) == 20
    assert sorted(train["text"][:] + validation["text"][:], key=int) == dataset["text"][:]
    assert validation["text"][:] == hold_out(dataset, 1)[1]["text"][:] != hold_out(dataset, 2)[1]["text"][:]
    assert len(hold_out(labelled(range(60000), [0] * 60000), 1)[1]) == MOST_HELD_OUT


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_keeps_every_label_and_keeps_repeats_together(seed):
    texts = [*range(30), *range(30), *["often"] * 40]
    train, validation = hold_out(labelled(texts, [*range(20), *["x"] * 80]), seed)
    assert len(set(train["label"])) == 21
    assert Counter(Counter(validation["text"]).values()) == {2: 5}
    assert not set(train["text"]) & set(validation["text"])


def test_hold_out_of_tagged_sentences():
    tags = [["O", "O"]] + [["O", f"B-{number}"] for number in range(9)]
    dataset = Dataset.from_dict({"tokens": [["a", str(number)] for number in range(10)], "tags": tags})
    assert hold_out(dataset, 3)[1]["tokens"][:] == [["a", "0"]]


def test_hold_out_of_too_little():
    with pytest.raises(InputError, match=r"too small.*--validation-file"):
        hold_out(labelled("ab", "01"), 1)
