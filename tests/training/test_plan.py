"""What a run decides, and what it says of that and of its scores."""

import json
import random
import re
import sys
from dataclasses import replace

import pytest
import tiny
import torch
from transformers import TrainingArguments

from modeling_prism import InputError, Predictor, read_dataset, train
from modeling_prism.data.splits import DataSource
from modeling_prism.training.fitting import fit
from modeling_prism.training.inputs import Flags, load_data
from modeling_prism.training.plan import make_plan


def provenance(folder):
    return json.loads((folder / "config.json").read_text())["provenance"]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def noise(path, count):
    """Distinct texts with random labels: a model can learn them by heart, and can know nothing of others."""
    rng, words = random.Random(0), [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS]
    return write_rows(
        path, [{"text": " ".join(rng.sample(words, 5)), "label": rng.choice("abcd")} for _ in range(count)]
    )


@pytest.fixture
def texts(tagging):
    return tagging | {"test_file": None, "per_device_train_batch_size": 16}


def test_the_plan_is_printed_with_its_reasons_and_saved(tagging, capsys):
    del tagging["num_train_epochs"]
    train(**tagging | {"per_device_train_batch_size": 96, "test_file": None})
    plan, said = provenance(tagging["output_dir"])["plan"], capsys.readouterr().err
    assert re.search(rf"epochs +{plan['num_train_epochs']} \(the recipe 'tagging' for \d+ words", said)
    assert re.search(r"facets +words pieces \(given\)\n +token pattern +\w", said)
    assert said.count("validation f1") >= 1 and plan["learning_rate"] == tagging["learning_rate"]


@pytest.mark.parametrize(
    ("has_cuda", "given", "use_cpu"),
    [(False, None, True), (True, None, False), (True, True, True), (False, False, False)],
)
def test_only_cuda_is_taken_unasked(tagging, monkeypatch, has_cuda, given, use_cpu):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(TrainingArguments, "__post_init__", lambda self: sys.exit(self.use_cpu))
    with pytest.raises(SystemExit) as stop:
        train(**tagging, **{} if given is None else {"use_cpu": given})
    assert stop.value.code is use_cpu


@pytest.mark.parametrize("fresh_rows", [0, 40], ids=["a copy", "a copy with more"])
def test_validation_rows_that_are_trained_on_are_not_scored(texts, tmp_path, fresh_rows):
    files = {
        "train_file": noise(tmp_path / "a.jsonl", 120),
        "validation_file": noise(tmp_path / "b.jsonl", 120 + fresh_rows),
    }
    metrics = train(
        **texts | files | {"test_file": files["train_file"], "num_train_epochs": 25, "load_best_model_at_end": False}
    )
    assert metrics["eval_accuracy"] < 0.5 < metrics["test_accuracy"]
    assert provenance(texts["output_dir"])["sizes"]["validation"] == (fresh_rows or 12)


def test_without_rows_to_hold_out_there_is_no_validation_score(texts, tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [{"text": "Ana", "label": "a"}, {"text": "Oslo", "label": "b"}])
    assert train(**texts | {"train_file": file, "validation_file": file}) == {}


def test_fine_tuning_reports_held_out_rows_as_they_were_before_it_learned_them(texts, tmp_path, capsys):
    train(**texts | {"train_file": noise(tmp_path / "a.jsonl", 40)}, max_steps=1)
    again = {"train_file": noise(tmp_path / "b.jsonl", 100), "output_dir": tmp_path / "tuned", "learning_rate": 0.03}
    metrics = train(**again, model_name_or_path=texts["output_dir"], num_train_epochs=8)
    said = re.search(r"validation examples, macro_f1 went from \S+ to ([\d.]+),", capsys.readouterr().err)
    assert float(said[1]) == pytest.approx(metrics["eval_macro_f1"], abs=1e-4)


def test_a_classifiers_score_has_an_interval_and_tf_idfs_beside_it(texts, tmp_path, capsys):
    metrics = train(**texts | {"train_file": noise(tmp_path / "a.jsonl", 200)}, max_steps=5)
    record, said = provenance(texts["output_dir"]), capsys.readouterr().err
    low, high = record["intervals"]["eval_macro_f1"]
    assert low < metrics["eval_macro_f1"] < high and f"{low:.3f} to {high:.3f}" in said
    assert f"with the weight {record['plan']['linear_weight']}" in said
    assert re.search(rf"TF-IDF +{record['other_baselines'][0]['metrics']['eval_macro_f1']:.4f}", said)


def test_class_probabilities_are_learned_as_they_are(texts, tmp_path):
    shares = {"likes": 0.9, "hates": 0.35}
    rows = [
        {"text": f"{person} {verb} {place}", "labels": ["good", "bad"], "scores": [share, 1 - share]}
        for person in tiny.PEOPLE
        for place in tiny.PLACES
        for verb, share in shares.items()
    ]
    file = write_rows(tmp_path / "a.jsonl", rows * 4)
    assert "probabilities" in read_dataset(file).column_names
    train(**texts | {"train_file": file, "learning_rate": 0.01})
    answers = Predictor(texts["output_dir"])(["Ana likes Oslo", "Ana hates Oslo"])
    assert [answer["label"] for answer in answers] == ["good", "bad"]
    assert [answer["score"] for answer in answers] == pytest.approx([0.9, 0.65], abs=0.06)


@pytest.mark.filterwarnings("ignore:.*read as scores")
def test_large_numbers_are_learned_and_kept_through_a_correction(texts, tmp_path):
    def rows(start):
        pairs = [(f"{person} {verb}", place) for person in tiny.PEOPLE for verb in tiny.OTHERS for place in tiny.PLACES]
        return [
            {"text": f"{person} to {place}", "label": start + 20.5 * tiny.PLACES.index(place)}
            for person, place in pairs
        ]

    file = write_rows(tmp_path / "a.jsonl", rows(1.7e9))
    train(**texts | {"train_file": file, "learning_rate": 0.01})
    train(model_name_or_path=texts["output_dir"], train_file=file, output_dir=tmp_path / "again", max_steps=2)
    for folder in (texts["output_dir"], tmp_path / "again"):
        values = [answer["value"] for answer in Predictor(folder)([f"Ana flew to {place}" for place in tiny.PLACES])]
        assert values == pytest.approx([1.7e9 + 20.5 * number for number in range(4)], abs=10)
    too_large = write_rows(tmp_path / "b.jsonl", [row | {"label": row["label"] * 1e39} for row in rows(1.5)])
    with pytest.raises(InputError, match="other units"):
        train(**texts | {"train_file": too_large, "output_dir": tmp_path / "none"}, problem_type="regression")


def test_entities_that_the_labeller_mostly_missed_are_found(tagging, tmp_path):
    rng = random.Random(0)
    rows = [{"tokens": words, "tags": tags} for words, tags in tiny.sentences(200)]
    for row in rng.sample(rows, 110):
        row["tags"] = [tag if "LOC" in tag else "O" for tag in row["tags"]]
    files = {"train_file": write_rows(tmp_path / "a.jsonl", rows), "validation_file": tagging["test_file"]}
    assert train(**tagging | files | {"num_train_epochs": 4}, load_best_model_at_end=False)["test_recall"] > 0.9


def test_a_regressor_is_corrected_with_rows_that_have_no_text(texts, tmp_path, capsys):
    rows = [{"text": f"Ana to {place}", "label": number + 0.5} for number, place in enumerate(tiny.PLACES)] * 5
    train(**texts | {"train_file": write_rows(tmp_path / "a.jsonl", rows)}, problem_type="regression", max_steps=1)
    file = write_rows(tmp_path / "b.jsonl", [*rows, {"text": "", "label": 1.5}])
    with pytest.warns(UserWarning, match="no text"):
        train(model_name_or_path=texts["output_dir"], train_file=file, output_dir=tmp_path / "again", max_steps=1)
    assert re.search(r"trained on, .* moved by \d", capsys.readouterr().err)


def test_the_last_stage_leaves_the_scores_as_sure_as_they_were_calibrated(texts, tmp_path):
    settings = {name: texts[name] for name in texts if name not in ("train_file", "test_file", "output_dir")}
    flags = Flags.from_keywords(**settings, metric_for_best_model="accuracy", load_best_model_at_end=False)
    data = load_data(DataSource(train_file=noise(tmp_path / "a.jsonl", 100)), flags)
    spreads = []
    for has_last_stage in (False, True):
        fitted = fit(data, replace(make_plan(data, flags), train_on_held_out=has_last_stage))
        logits = tiny.logits(fitted.model, fitted.tokenizer, data.train["text"][:])
        spreads.append(float(logits.var(dim=1).mean()))
    assert spreads[1] == pytest.approx(spreads[0], rel=1e-3)
