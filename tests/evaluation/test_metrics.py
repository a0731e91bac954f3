"""The metrics and the calibration, beside seqeval, scikit-learn and SciPy."""

import numpy as np
import pytest
import scipy.stats
import seqeval.metrics
import sklearn.metrics
import torch
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_prism.evaluation.scoring import baseline_scores, calibration_error
from modeling_prism.tasks import sigmoid, softmax, task_for

TAGGING, ONE_LABEL, SEVERAL_LABELS = "token_classification", "single_label_classification", "multi_label_classification"
TAGS = ["O", "B-PER", "I-PER", "B-work-of-art", "I-work-of-art"]
pairs_of = lambda labels: st.lists(st.tuples(st.sampled_from(labels), st.sampled_from(labels)), min_size=1, max_size=9)  # noqa: E731


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(pairs_of(TAGS), min_size=1, max_size=5))
def test_span_scores_equal_seqeval_and_token_f1_equals_scikit_learn(sentences):
    predicted, gold = ([[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1))
    metrics = score(TAGGING, TAGS, predicted, gold).metrics
    for name in ("f1", "precision", "recall"):
        assert metrics[name] == pytest.approx(
            getattr(seqeval.metrics, f"{name}_score")(gold, predicted, zero_division=0)
        )
    flat_gold, flat_predicted = ([tag for tags in each for tag in tags] for each in (gold, predicted))
    expected = sklearn.metrics.f1_score(flat_gold, flat_predicted, labels=TAGS[1:], average="micro", zero_division=0)
    assert metrics["token_f1"] == pytest.approx(expected)
    assert metrics["accuracy"] == pytest.approx(seqeval.metrics.accuracy_score(gold, predicted))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(pairs_of(["a", "b", "NA", "1"]))
def test_classification_scores_equal_scikit_learn(pairs):
    predicted, gold = map(list, zip(*pairs, strict=True))
    metrics, classes = score(ONE_LABEL, ["a", "b"], predicted, gold)
    assert metrics["accuracy"] == pytest.approx(sklearn.metrics.accuracy_score(gold, predicted))
    assert metrics["macro_f1"] == pytest.approx(sklearn.metrics.f1_score(gold, predicted, average="macro"))
    assert classes[gold[0]]["support"] == gold.count(gold[0])


def test_plain_tags_are_not_scored_as_spans():
    assert score(TAGGING, ["VB", "NB"], [["VB", "NB"]], [["NB", "NB"]]).metrics == {"accuracy": 0.5}


def score(problem_type, labels, predictions, references):
    return task_for(problem_type, labels).score(predictions, references)


def test_multi_label_scores_equal_scikit_learn():
    predicted, gold = np.random.default_rng(0).random((2, 30, 4)) < 0.3
    names = np.array(list("abcd"))
    lists = ([names[row].tolist() for row in rows] for rows in (predicted, gold))
    metrics, classes = score(SEVERAL_LABELS, names, *lists)
    for average in ("macro", "micro"):
        assert metrics[f"{average}_f1"] == pytest.approx(sklearn.metrics.f1_score(gold, predicted, average=average))
    assert classes["b"]["recall"] == pytest.approx(sklearn.metrics.recall_score(gold[:, 1], predicted[:, 1]))


def test_regression_scores_equal_scipy_even_with_ties():
    predicted, gold = np.random.default_rng(0).normal(size=(2, 40)).round(1).tolist()
    expected = {
        "spearman": scipy.stats.spearmanr(predicted, gold)[0],
        "pearson": scipy.stats.pearsonr(predicted, gold)[0],
        "mse": sklearn.metrics.mean_squared_error(gold, predicted),
    }
    assert score("regression", ["score"], predicted, gold).metrics == pytest.approx(expected)


@pytest.mark.parametrize(
    ("problem_type", "train", "test", "expected"),
    [
        ("single_label_classification", ["a", "b", "b"], ["b", "a", "a", "c"], {"accuracy": 0.25}),
        ("multi_label_classification", [["a", "b"], ["b"], []], [["b"], ["a"]], {"micro_f1": 0.5}),
        ("regression", [1.0, 3.0], [0.0, 2.0], {"mse": 2.0, "spearman": 0.0}),
    ],
)
def test_a_baseline_answers_every_text_alike(problem_type, train, test, expected):
    splits = (Dataset.from_dict({"text": [""] * len(labels), "label": labels}) for labels in (train, test))
    assert baseline_scores(*splits, problem_type)[1].items() >= expected.items()


def test_a_taggers_baseline_is_each_words_commonest_tag():
    train = Dataset.from_dict({"tokens": [["May", "May", "May", "x", "y"]], "tags": [["O", "B-P", "B-P", "O", "O"]]})
    test = Dataset.from_dict({"tokens": [["May", "new"]], "tags": [["B-P", "B-P"]]})
    name, metrics = baseline_scores(train, test, "token_classification")
    assert (name, metrics["precision"], metrics["recall"]) == ("each word's commonest tag", 1, 0.5)


def test_the_calibration_error_weighs_each_bin_by_its_size():
    claims = [(0.9, True), (0.9, True), (0.9, False), (0.5, True)]
    assert calibration_error(claims) == pytest.approx(3 / 4 * (0.9 - 2 / 3) + 1 / 4 * 0.5)
    assert calibration_error([]) is None


def test_a_text_without_an_answer_counts_as_wrong():
    metrics, classes = score(ONE_LABEL, ["a", "b"], ["a", None], ["a", "b"])
    assert metrics["accuracy"] == 0.5 and list(classes) == ["a", "b"]
    assert score("regression", ["value"], [1.0, None], [1.0, 5.0]).metrics["mse"] == 2


def fitted_scale(logits, gold):
    task = task_for(ONE_LABEL, map(str, range(logits.shape[1])))
    return task.evaluate(logits, list(map(str, gold))).calibration.scale


@pytest.mark.parametrize("factor", [0.25, 3])
def test_the_temperature_that_spoiled_the_scores_is_found(factor):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    gold = (softmax(logits).cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    assert fitted_scale(factor * logits, gold) == pytest.approx(1 / factor, rel=0.1)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.array([[2.0, 0], [0, 2], [2, 0]])
    assert 0.7 < fitted_scale(logits, logits.argmax(axis=1)) < 1.2


def test_thresholds_come_near_the_best_f1_of_scikit_learns_curve():
    rng = np.random.default_rng(0)
    logits = rng.normal([-4, -2, 0], 1.5, size=(8000, 3))
    gold = rng.random(logits.shape) < sigmoid(logits)
    names = np.array(list("abc"))
    result = task_for(SEVERAL_LABELS, names.tolist()).evaluate(logits, [names[row].tolist() for row in gold])
    for name, scores, marks in zip(names, logits.T, gold.T, strict=True):
        precision, recall, _ = sklearn.metrics.precision_recall_curve(marks, scores)
        best = (2 * precision * recall / np.maximum(precision + recall, 1e-9)).max()
        assert sklearn.metrics.f1_score(marks, [name in labels for labels in result.predictions]) > best - 0.02


def test_a_label_weighs_less_as_the_model_disagrees_but_not_for_being_rare():
    task = task_for(ONE_LABEL, ["rare", "usual"], gold=["rare"] + ["usual"] * 9)
    probabilities = torch.tensor([[0.1, 0.9], [0.1, 0.9], [0.01, 0.99]])
    weights = task.label_weights(probabilities.log(), torch.tensor([0, 1, 0]))
    assert weights.tolist() == pytest.approx([1, 1, 0.1 / 1.1])
