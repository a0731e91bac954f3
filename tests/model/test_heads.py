import pytest
import tiny
import torch
from datasets import Dataset
from torch.nn import functional
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments, pipeline

from modeling_prism import InputError
from modeling_prism.model.building import fold_calibration, with_labels
from modeling_prism.tasks import Calibration

MULTI = {"problem_type": "multi_label_classification"}
VALUE = {"id2label": {0: "score"}}
POOLED = {"classifier_head": "pooled"}
STILL = {"dropout": 0.0, "word_dropout": 0.0, "classifier_dropout": 0.0}


def inputs_of(tokenizer, kind):
    return tokenizer(tiny.TEXTS, tiny.TEXTS[::-1] if kind == "pair" else None, padding=True, return_tensors="pt")


@pytest.mark.parametrize(
    ("settings", "labels", "reference"),
    [
        (MULTI, torch.eye(3).repeat(2, 1), functional.binary_cross_entropy_with_logits),
        ({}, torch.eye(3).repeat(2, 1), functional.binary_cross_entropy_with_logits),
        (VALUE, torch.arange(6.0), lambda logits, labels: functional.mse_loss(logits[:, 0], labels)),
        ({"problem_type": "single_label_classification"}, torch.full((6, 3), 1 / 3), functional.cross_entropy),
    ],
    ids=["multi-label", "inferred", "regression", "soft"],
)
def test_the_loss_is_that_of_the_problem_type(settings, labels, reference):
    model, tokenizer = tiny.build("text", **settings)
    inputs = inputs_of(tokenizer, "text")
    output = model(**inputs, labels=labels)
    torch.testing.assert_close(output.loss, reference(output.logits, labels))
    with pytest.raises(InputError, match="shape"):
        model(**inputs, labels=torch.zeros(6, 2))


def test_the_pooled_head_is_linear_in_the_maximum_and_the_mean():
    model, tokenizer = tiny.build("text", **POOLED)
    output = model(**tokenizer(tiny.TEXTS[2], return_tensors="pt"), output_hidden_states=True)
    vectors, states = output.hidden_states
    torch.testing.assert_close(output.logits, model.classifier(torch.cat([states.amax(1), vectors.mean(1)], dim=1)))


@pytest.mark.parametrize(("kind", "settings"), [("text", MULTI), ("pair", VALUE)], ids=["multi-label", "regression"])
def test_the_stock_trainer_and_pipeline_learn_label_sets_and_values(kind, settings, tmp_path):
    model, tokenizer = tiny.build(kind, **settings, **POOLED, **STILL)
    texts = ["Ana likes Oslo", "Omar hates Rome", "the", "Li flew"]
    if kind == "text":
        columns = {"label": [["a"], ["b", "c"], [], ["c"]]}
    else:
        columns = {"text_pair": texts[::-1], "label": [3.0, -1.0, 0.5, 2.0]}
    data = tokenizer.encode_dataset(Dataset.from_dict({"text": texts, **columns}), model.config.label2id)
    arguments = TrainingArguments(tmp_path, max_steps=40, learning_rate=0.03, save_strategy="no", use_cpu=True)
    Trainer(model, arguments, DataCollatorWithPadding(tokenizer), data).train()
    model.collapse().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    run = pipeline("text-classification", str(tmp_path), top_k=None)
    if kind == "text":
        found = [sorted(each["label"] for each in answer if each["score"] > 0.5) for answer in run(texts)]
        assert found == columns["label"]
    else:
        pairs = [{"text": text, "text_pair": pair} for text, pair in zip(texts, texts[::-1], strict=True)]
        assert [answer[0]["score"] for answer in run(pairs)] == pytest.approx(columns["label"], abs=0.4)


@pytest.mark.parametrize("thresholds", [[0.5], [0.5, 0.5, 2], "abc", 0.5])
def test_wrong_thresholds_are_refused(thresholds):
    with pytest.raises(InputError, match="list of 3 numbers"):
        tiny.build("text", thresholds=thresholds, **MULTI)


@pytest.mark.parametrize(("kind", "settings"), [("pair", POOLED), ("tagging", {"crf": True, "documents": True})])
def test_a_calibration_is_folded_into_the_weights(kind, settings):
    model, tokenizer = tiny.build(kind, **settings, **STILL)
    inputs, bias = inputs_of(tokenizer, kind), [0.0, 1.0, 2.0] if kind == "pair" else 0.0  # a tagger gets none
    decoded = model(**inputs).logits
    fold_calibration(model, Calibration(scale=0.5, bias=bias))
    expected = (decoded / 2 + torch.tensor(bias)).where(decoded > -1e4, decoded)
    torch.testing.assert_close(model(**inputs).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "settings", "labels"),
    [
        ("text", MULTI | POOLED | {"thresholds": [0.1, 0.2, 0.3]}, ["c", "new", "a", "b"]),
        ("tagging", {"crf": True, "documents": True}, ["O", "B-NEW", "I-NEW", *tiny.TAGS[1:]]),
    ],
)
def test_a_head_with_more_labels_keeps_its_scores(kind, settings, labels):
    model, tokenizer = tiny.build(kind, **settings, **STILL)
    grown, inputs = with_labels(model.train(), labels), inputs_of(tokenizer, kind)
    columns = [labels.index(label) for label in model.config.label2id]
    torch.testing.assert_close(grown(**inputs).logits[..., columns], model(**inputs).logits)
    assert grown.config.thresholds == (None if kind == "tagging" else [0.3, 0.5, 0.1, 0.2])
