import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from datasets import Dataset

from modeling_prism.core.task_kinds import kind_for
from modeling_prism.evaluation.metrics import calibration_error, score
from modeling_prism.evaluation.scoring import baseline_scores


def test_multi_label_scores_equal_scikit_learn():
    predicted, gold = np.random.default_rng(0).random((2, 30, 4)) < 0.3
    names = np.array(list("abcd"))
    lists = ([names[row].tolist() for row in rows] for rows in (predicted, gold))
    metrics, classes = score("multi_label_classification", names, *lists)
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
    answers = [{"label": "a", "score": value} for value in (0.9, 0.9, 0.9, 0.5)]
    found = calibration_error(kind_for("text", ["a", "b"]), answers, ["a", "a", "b", "a"])
    assert found == pytest.approx(3 / 4 * (0.9 - 2 / 3) + 1 / 4 * 0.5)
    tagged = {"tags": ["B-P", "I-P", "B-P"], "entities": [{"score": 1.0}, {"score": 0.8}]}
    found = calibration_error(kind_for("tagging", ["O", "B-P", "I-P"]), [tagged], [["B-P", "O", "B-P"]])
    assert found == pytest.approx((1.0 + 0.2) / 2)
    assert calibration_error(kind_for("regression"), [{"value": 1.0}], [1.0]) is None
