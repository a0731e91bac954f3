"""`prism review`, in both its forms."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest
import tiny

from modeling_prism import Predictor, read_dataset


@pytest.fixture
def review(tmp_path, capsys, monkeypatch):
    """Runs the command, and gives what it printed, which is also saved as `reviewed.jsonl`."""
    monkeypatch.chdir(tmp_path)

    def review(*words):
        capsys.readouterr()
        assert tiny.prism("review", *words) == 0
        printed = capsys.readouterr().out
        Path("reviewed.jsonl").write_text(printed, encoding="utf-8")
        return json.loads(printed) if "--label-studio" in words else list(map(json.loads, printed.splitlines()))

    return review


@pytest.fixture
def check(review):
    """Lists the doubtful ones of these rows. The file's first line is empty."""
    tiny.word_facet().save("words")

    def check(rows, count, *words):
        Path("train.jsonl").write_text("".join("\n" + json.dumps(row) for row in rows))
        return review("--train-file", "train.jsonl", "--count", count, "--facets", "words", *words)

    return check


def opinions(count):
    every = [(person, verb, place) for person in tiny.PEOPLE for verb in ("likes", "hates") for place in tiny.PLACES]
    rng = random.Random(0)
    return [(*rng.choice(every), *rng.sample(tiny.OTHERS[:6], 2)) for _ in range(count)]


@pytest.mark.parametrize(
    "labels",
    [{"likes": "good", "hates": "bad"}, {"likes": ["good", "warm"], "hates": ["bad"]}, {"likes": 9.5, "hates": 0.5}],
    ids=["one label", "several", "a number"],
)
def test_wrong_labels_come_first_with_their_lines(check, labels):
    rows = [{"text": " ".join(words), "label": labels[words[1]]} for words in opinions(200)]
    right = {}
    for row in (3, 70, 199):
        right[row + 2] = rows[row]["label"]
        rows[row]["label"] = next(label for label in labels.values() if label != rows[row]["label"])
    listed = check(rows, 4, *["--problem-type", "regression"] * isinstance(labels["likes"], float))
    assert {each["line"] for each in listed[:3]} == set(right)
    assert [each["score"] for each in listed] == sorted((each["score"] for each in listed), reverse=True)
    for each in listed[:3]:
        assert {"text": each["text"], "label": each["given"]} == rows[each["line"] - 2]
        wanted = right[each["line"]]
        assert each["suggested"] == (pytest.approx(wanted, abs=3) if isinstance(wanted, float) else wanted)


def test_a_wrong_type_a_wrong_border_and_a_missing_entity_are_found(check):
    rows = [{"tokens": words, "tags": tags} for words, tags in tiny.sentences(150)]
    words = ["Ana", "flew", "to", "New", "Oslo", "."]
    for tags in ("B-LOC O O B-LOC I-LOC O", "B-PER O B-LOC I-LOC I-LOC O", "B-PER O O O O O"):
        rows.append({"tokens": words, "tags": tags.split()})
    listed = sorted(check(rows, 3), key=lambda each: each["line"])
    assert [each["line"] for each in listed] == [152, 153, 154]
    assert listed[0]["word"] == "Ana" and listed[0]["given"][0]["entity_group"] == "LOC"
    for each in listed:
        found = [(span["entity_group"], each["text"][span["start"] : span["end"]]) for span in each["suggested"]]
        assert found == [("PER", "Ana"), ("LOC", "New Oslo")]


def test_a_taggers_example_is_listed_with_the_files_own_text(check):
    rows = [{"text": f"{name}  flew to Oslo, alone.", "entities": {"LOC": ["Oslo"]}} for name in "ABCDEFGH"]
    for each in check(rows, 2):
        assert each["text"] == rows[each["line"] - 2]["text"]
        assert each["given"] == [{"entity_group": "LOC", "word": "Oslo", "start": 11, "end": 15}]


def write_texts(texts):
    Path("raw.txt").write_text("\n".join(texts), encoding="utf-8")
    return "--unlabeled-file", "raw.txt"


TEXTS = [" ".join(words) for words, _ in tiny.sentences(60)]


def test_the_least_sure_text_comes_first_and_copies_are_passed_over(review):
    tiny.save("model", "text")
    long_texts = [" ".join(TEXTS[number : number + 2]) for number in range(0, 20, 2)]
    copies = [f"{text} {number}" for text in long_texts for number in range(30)]
    texts = ["", *copies, *(text.upper() for text in copies)]
    listed = review("model", *write_texts(texts), "--count", 6)
    assert len({each["text"].lower().rsplit(" ", 1)[0] for each in listed}) == 6

    answers = Predictor("model")(texts[1:301], top_k=2)
    least_margin = min(answer["labels"][0]["score"] - answer["labels"][1]["score"] for answer in answers)
    assert listed[0]["score"] == pytest.approx(1 - least_margin, abs=1e-4)
    assert all(texts[each["line"] - 1] == each["text"] for each in listed)
    assert all(each["label"] == [Predictor("model")(each["text"])["label"]] for each in listed)  # as Doccano has it


def test_a_text_in_which_an_entity_was_nearly_found_counts(review):
    model, tokenizer = tiny.build()
    model.classifier.bias.data[0] += 3  # so that nothing is found
    model.collapse().save_pretrained("model")
    tokenizer.save_pretrained("model")
    listed = review("model", *write_texts(TEXTS), "--count", 5)
    assert all(each["label"] == [] and each["score"] > 0 for each in listed)
    assert listed[0]["text"] != TEXTS[0]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("tagging", {}),
        ("tagging", {"id2label": {0: "NOUN", 1: "VERB"}}),
        ("text", {}),
        ("pair", {}),
        ("text", {"problem_type": "multi_label_classification", "thresholds": [0, 0, 1]}),
        ("text", {"problem_type": "regression", "id2label": {0: "value"}}),
    ],
)
def test_the_chosen_texts_are_read_back_with_the_models_answers(review, kind, settings):
    tiny.save("model", kind, **settings)
    texts = [f"{text}\tAna met Li" if kind == "pair" else text for text in TEXTS]
    listed = review("model", *write_texts(texts), "--count", 12)
    predictor = Predictor("model")
    answers = predictor([texts[each["line"] - 1] for each in listed])
    read_back = read_dataset("reviewed.jsonl")["tags" if kind == "tagging" else "label"][:]
    assert len(listed) == 12
    for found, answer in zip(read_back, answers, strict=True):
        wanted = predictor.task.prediction(answer)
        assert sorted(found) == sorted(wanted) if "labels" in answer else found == tiny.roughly(wanted)


@pytest.mark.parametrize("kind", ["tagging", "text"])
def test_label_studios_tasks_train_as_the_json_lines_do_once_they_are_accepted(review, kind):
    tiny.save("model", kind)
    words = "model", *write_texts(TEXTS), "--count", 12
    review(*words)
    wanted = read_dataset("reviewed.jsonl").to_dict()
    tasks = review(*words, "--label-studio")
    results = [result for task in tasks for result in task["predictions"][0]["result"]]
    assert all(result.keys() == {"from_name", "to_name", "type", "value"} for result in results)
    assert all(result["type"] in result["value"] for result in results)
    Path("export.json").write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    assert read_dataset("export.json").to_dict() == wanted


def test_a_tables_texts_are_chosen_by_their_column(review):
    tiny.save("model", "text")
    Path("rows.csv").write_text('id,body\n1,"Ana flew\nto Oslo"\n2,\n3,Omar\n')
    listed = review("model", "--unlabeled-file", "rows.csv", "--text-column", "body")
    assert {each["text"]: each["line"] for each in listed} == {"Ana flew\nto Oslo": 2, "Omar": 5}


def test_a_longer_file_needs_no_more_memory(review, monkeypatch):
    tiny.save("model", "text")
    monkeypatch.setattr("modeling_prism.review.choosing._BATCH_CHARACTERS", 5000)
    rng, peaks = random.Random(0), []
    for lines in (10, 2000, 12000):
        words = write_texts(" ".join(rng.choices(tiny.OTHERS, k=30)) for _ in range(lines))
        tracemalloc.start()
        review("model", *words, "--count", 5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "No data was named"),
        ("model", "give both"),
        ("--unlabeled-file raw.txt", "give both"),
        ("--train-file few.conll --count 0", "above 0"),
        ("--train-file few.conll", "a review needs"),
        ("--test-file few.conll", "Give it as --train-file"),
        ("model --unlabeled-file raw.txt --train-file few.conll", "does not go with MODEL"),
        ("model --unlabeled-file raw.txt", "holds no text"),
        ("model --unlabeled-file many.conll", "not plain text"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    tiny.save("model")
    tiny.write_conll(tmp_path / "few.conll", 3)
    tiny.write_conll(tmp_path / "many.conll")
    write_texts(["", " "])
    assert tiny.prism("review", *words.split()) == 2
    assert message in capsys.readouterr().err
