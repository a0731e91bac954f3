"""Several labels, scores, rare classes, calibration, and the rows that are held out."""

import json
import random

import pytest
import sklearn.metrics
import tiny
from transformers import pipeline

from modeling_prism import InputError, Predictor, PrismConfig, train


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def trips(count):
    rng = random.Random(0)
    return [(rng.choice(tiny.PEOPLE), rng.choice(["likes", "hates"]), rng.choice(tiny.PLACES)) for _ in range(count)]


@pytest.fixture
def classifying(tagging):
    return tagging | {"test_file": None, "num_train_epochs": 4, "per_device_train_batch_size": 16}


def test_several_labels_are_learned_each_with_its_threshold(classifying, tmp_path):
    wanted = {"Ana", "likes", "Oslo"}
    rows = [{"text": " ".join(words), "labels": sorted(wanted.intersection(words))} for words in trips(160)]
    metrics = train(**classifying | {"train_file": write_rows(tmp_path / "sets.jsonl", rows)})
    assert metrics["eval_micro_f1"] > 0.9
    answers = Predictor(classifying["output_dir"])(["Ana hates Oslo", "Ken hates Lima"])
    assert [{each["label"] for each in answer["labels"]} for answer in answers] == [{"Ana", "Oslo"}, set()]
    assert len(PrismConfig.from_pretrained(classifying["output_dir"]).thresholds) == 3
    with pytest.raises(InputError, match="does not apply to multi_label"):
        train(
            **classifying | {"train_file": tmp_path / "sets.jsonl", "output_dir": tmp_path / "b"},
            label_smoothing_factor=0.1,
        )


def test_long_texts_are_told_apart_by_how_often_their_words_occur(classifying, tmp_path):
    rng = random.Random(0)

    def reviews(name, count):
        """Every text has every word, so that their maximum says nothing."""
        rows = []
        for label, other in [("likes", "hates"), ("hates", "likes")] * count:
            words = [label] * 12 + [other] * 4 + [*tiny.PEOPLE, *tiny.PLACES] * 15
            rows.append({"text": " ".join(rng.sample(words, len(words))), "label": label})
        return write_rows(tmp_path / name, rows)

    files = {"train_file": reviews("train.jsonl", 20), "test_file": reviews("test.jsonl", 30)}
    metrics = train(**classifying | files)
    assert metrics["eval_accuracy"] == 1 and metrics["test_accuracy"] > 0.95


@pytest.mark.parametrize("pairs", [False, True])
def test_a_regressor_answers_in_the_units_of_its_data(classifying, tmp_path, pairs):
    rows = [{"text": " ".join(words), "label": 5000.5 + 900 * (words[1] == "likes")} for words in trips(160)]
    if pairs:
        rows = [row | {"text_pair": "Li likes Rome"} for row in rows]
    files = {"train_file": write_rows(tmp_path / "prices.jsonl", rows)}
    metrics = train(**classifying | files, problem_type="regression", metric_for_best_model="mse")
    assert metrics["eval_mse"] < 150**2 and metrics["eval_pearson"] > 0.9
    text = {"text": "Ken likes Lima", "text_pair": "Li likes Rome"} if pairs else "Ken likes Lima"
    piped = pipeline("text-classification", str(classifying["output_dir"]))([text])
    assert piped[0]["score"] == pytest.approx(5900, abs=250)


@pytest.mark.parametrize(("least", "step"), [(1.7e9, 3.0), (-1e14, 1e12), (0.0, 1e-12)])
def test_a_regressor_tells_labels_apart_at_any_size(classifying, tmp_path, least, step):
    rows = [{"text": " ".join(words), "label": least + step * (words[1] == "likes")} for words in trips(160)]
    classifying |= {"train_file": write_rows(tmp_path / "times.jsonl", rows), "problem_type": "regression"}
    train(**classifying)
    further = {"facets": None, "embedding_dim": 12, "model_name_or_path": classifying["output_dir"]}
    train(**classifying | further | {"output_dir": tmp_path / "further", "num_train_epochs": 1, "learning_rate": 1e-4})
    for folder in (classifying["output_dir"], tmp_path / "further"):
        for engine in ("native", "torch"):
            answers = Predictor(folder, engine=engine)(["Ken hates Lima", "Ken likes Lima"])
            assert [(answer["value"] - least) / step for answer in answers] == pytest.approx([0, 1], abs=0.3)


@pytest.mark.parametrize("size", [1e39, -1e200, 1e-45])
def test_labels_beyond_float32_are_refused(classifying, tmp_path, size):
    rows = [{"text": " ".join(words), "label": size * (words[1] == "likes")} for words in trips(40)]
    with pytest.raises(InputError, match="other units"):
        train(**classifying | {"train_file": write_rows(tmp_path / "far.jsonl", rows)}, problem_type="regression")


def test_a_rare_class_that_is_never_the_likeliest_is_still_found(classifying, tmp_path, capsys):
    rng = random.Random(1)
    is_rare = lambda words: words[0] == "Ana" and rng.random() < 0.35  # noqa: E731
    rows = [{"text": " ".join(words), "label": "rare" if is_rare(words) else "usual"} for words in trips(600)]
    classifying |= {"train_file": write_rows(tmp_path / "rare.jsonl", rows), "per_device_train_batch_size": 64}
    train(**classifying)
    answers = Predictor(classifying["output_dir"])([row["text"] for row in rows])
    found, gold = ([each["label"] for each in some] for some in (answers, rows))
    assert sklearn.metrics.f1_score(gold, found, pos_label="rare") > 0.4
    assert "baseline: the majority class" in capsys.readouterr().err


def test_a_class_that_is_never_predicted_is_warned_of(classifying, tmp_path):
    rows = [{"text": "Ana", "label": "usual"}] * 30 + [{"text": "Ana", "label": "odd"}]
    files = dict.fromkeys(["train_file", "validation_file"], write_rows(tmp_path / "same.jsonl", rows))
    with pytest.warns(UserWarning, match="never predicts 'odd'"):
        train(**classifying | files, metric_for_best_model="accuracy")


def test_held_out_rows_are_trained_on_too(classifying, tmp_path):
    words = [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS[:8], "Apple", "New", "brca1"]
    rows = [{"text": word, "label": "ab"[number % 2]} for number, word in enumerate(words)]
    settings = {"num_train_epochs": 16, "dropout": 0.0, "word_dropout": 0.0, "per_device_train_batch_size": 4}
    settings |= {"save_strategy": "no", "eval_strategy": "no"}
    train(**classifying | settings | {"train_file": write_rows(tmp_path / "words.jsonl", rows)})
    assert [each["label"] for each in Predictor(classifying["output_dir"])(words)] == [row["label"] for row in rows]
    assert PrismConfig.from_pretrained(classifying["output_dir"]).provenance["sizes"]["train"] == len(rows)
