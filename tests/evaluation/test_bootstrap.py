import itertools
import random

import numpy as np
import pytest
import tiny
from scipy import stats
from seqeval import metrics as seqeval
from sklearn.metrics import accuracy_score, f1_score, mean_squared_error
from sklearn.preprocessing import MultiLabelBinarizer

from modeling_prism.evaluation.bootstrap import Difference, resample_seeds, seed_margin
from modeling_prism.evaluation.scoring import interval, resample_examples, tally


def noisy(gold, labels, share, seed):
    rng = random.Random(seed)

    def spoil(label):
        return rng.choice(labels) if rng.random() < share else label

    return [spoil(each) if isinstance(each, str) else list(map(spoil, each)) for each in gold]


def flat(sentences):
    return list(itertools.chain.from_iterable(sentences))


TAGS = [tags for _, tags in tiny.sentences(40)]
LABELS = random.Random(0).choices("abcd", [20, 10, 3, 1], k=40)
REFERENCES = [
    ("f1", TAGS, seqeval.f1_score),
    ("precision", TAGS, seqeval.precision_score),
    ("recall", TAGS, seqeval.recall_score),
    ("token_f1", TAGS, lambda gold, found: f1_score(flat(gold), flat(found), labels=tiny.TAGS[1:], average="micro")),
    ("accuracy", TAGS, lambda gold, found: accuracy_score(flat(gold), flat(found))),
    ("accuracy", LABELS, accuracy_score),
    ("macro_f1", LABELS, lambda gold, found: f1_score(gold, found, average="macro")),
]


@pytest.mark.parametrize(("metric", "gold", "reference"), REFERENCES)
def test_a_resample_scores_as_seqeval_and_scikit_learn_score_those_examples(metric, gold, reference):
    found = noisy(gold, tiny.TAGS if gold is TAGS else "abcde", 0.3, seed=1)
    drawn = [np.arange(40), *np.random.default_rng(0).integers(40, size=(4, 40)), np.array([3, 3, 7])]
    draws = np.stack([np.bincount(rows, minlength=40) for rows in drawn], axis=1).astype(float)
    expected = [reference([gold[row] for row in rows], [found[row] for row in rows]) for rows in drawn]
    assert tally(metric, found, gold).scores(draws) == pytest.approx(expected)


LABEL_SETS = [random.Random(row).sample("abcd", row % 3) for row in range(40)]
VALUES = random.Random(0).choices([0, 0.5, 1, 2.25, 4], k=40)


def multi_label_f1(average):
    def f1(gold, found):
        indicators = MultiLabelBinarizer().fit([*gold, *found]).transform
        return f1_score(indicators(gold), indicators(found), average=average)

    return f1


@pytest.mark.parametrize(
    ("metric", "gold", "reference"),
    [
        ("micro_f1", LABEL_SETS, multi_label_f1("micro")),
        ("macro_f1", LABEL_SETS, multi_label_f1("macro")),
        ("pearson", VALUES, lambda gold, found: stats.pearsonr(gold, found).statistic),
        ("spearman", VALUES, lambda gold, found: stats.spearmanr(gold, found).statistic),
        ("mse", VALUES, mean_squared_error),
    ],
)
def test_several_labels_and_numbers_score_as_in_scikit_learn_and_scipy(metric, gold, reference):
    found = [gold[row if row % 4 else -row] for row in range(40)]
    drawn = [np.arange(40), *np.random.default_rng(0).integers(40, size=(4, 40))]
    draws = np.stack([np.bincount(rows, minlength=40) for rows in drawn], axis=1).astype(float)
    expected = [reference([gold[row] for row in rows], [found[row] for row in rows]) for rows in drawn]
    assert tally(metric, found, gold).scores(draws) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_a_constant_answer_has_no_correlation(metric):
    assert not resample_examples([tally(metric, [0.1] * 40, VALUES)], 50).any()


def test_one_scores_interval_is_near_the_binomial_one():
    gold = ["a", "b"] * 200
    found = [label if row % 5 else "c" for row, label in enumerate(gold)]
    assert interval("accuracy", found, gold) == pytest.approx(stats.binomtest(320, 400).proportion_ci(), abs=0.01)
    assert interval("accuracy", gold[:16], gold[:16]) == pytest.approx(
        stats.binomtest(16, 16).proportion_ci(), abs=0.02
    )


def test_a_lower_error_is_better():
    assert Difference(-2, -3, -1, lower_is_better=True).outcome == "better"
    assert Difference(2, 1, 3, lower_is_better=True).outcome == "worse"


def interval_of(difference):
    return difference.low, difference.high


def difference(first, second, gold):
    """Of two models' accuracy, each given as the predictions of its seeds."""
    scores = resample_examples([tally("accuracy", found, gold) for found in (*first, *second)])
    means = resample_seeds(scores[: len(first)], "first"), resample_seeds(scores[len(first) :], "second")
    value = np.mean(np.array(first) == gold) - np.mean(np.array(second) == gold)
    return Difference.of(value, means[0] - means[1])


def test_the_interval_is_scipys_paired_percentile_interval():
    gold = random.Random(0).choices("ab", k=300)
    first = noisy(gold, "ab", 0.5, seed=1)
    second = noisy(first, "ab", 0.2, seed=2)
    right = [np.array(found) == gold for found in (first, second)]

    def interval(paired):
        def gap(a, b, axis):
            return a.mean(axis) - b.mean(axis)

        result = stats.bootstrap(right, gap, paired=paired, method="percentile", n_resamples=5000, random_state=1)
        return tuple(result.confidence_interval)

    assert interval_of(difference([first], [second], gold)) == pytest.approx(interval(True), abs=0.005)
    assert interval(False) != pytest.approx(interval(True), abs=0.02)


def test_with_several_seeds_the_interval_is_that_of_a_plain_loop():
    gold, rng = random.Random(0).choices("ab", k=200), np.random.default_rng(5)
    first = [noisy(gold, "ab", share, seed) for seed, share in enumerate((0.1, 0.3, 0.6))]
    second = [noisy(gold, "ab", share, seed) for seed, share in enumerate((0.4, 0.5), 10)]
    right, gaps = [np.array(runs) == gold for runs in (first, second)], []
    for _ in range(3000):
        examples = rng.integers(200, size=200)
        a, b = (each[rng.integers(len(each), size=len(each))][:, examples].mean() for each in right)
        gaps.append(a - b)
    assert interval_of(difference(first, second, gold)) == pytest.approx(np.percentile(gaps, [2.5, 97.5]), abs=0.012)


def test_outcomes():
    gold = random.Random(0).choices("ab", k=400)
    good, bad = noisy(gold, "ab", 0.1, seed=1), noisy(gold, "ab", 0.6, seed=2)
    assert difference([good], [bad], gold).outcome == "better"
    assert difference([bad], [good], gold).outcome == "worse"
    assert difference([good], [good], gold) == Difference(0, 0, 0)
    assert difference([good], [good], gold).outcome == "no real difference"
    assert difference([good, bad, bad], [bad] * 3, gold).outcome == "no real difference"  # one lucky seed


def test_the_least_margin_is_that_of_scipys_welch_test():
    ones, others = [0.80, 0.83, 0.81], [0.70, 0.78, 0.75, 0.71]
    expected = stats.ttest_ind(ones, others, equal_var=False).confidence_interval()
    value = np.mean(ones) - np.mean(others)
    assert interval_of(Difference.of(value, np.full(9, value), seed_margin(ones, others))) == pytest.approx(
        tuple(expected)
    )
    assert interval_of(Difference.of(0, np.linspace(-1, 1, 41), seed_margin(ones, others))) == pytest.approx(
        (-0.95, 0.95)
    )
    assert seed_margin(ones, [0.7]) == seed_margin([0.7, 0.7], [0.8, 0.8]) == 0
