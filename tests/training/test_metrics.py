import pytest
import seqeval.metrics
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_prism.evaluation.metrics import score

TAGS = ["O", "B-PER", "I-PER", "B-work-of-art", "I-work-of-art"]
pairs_of = lambda labels: st.lists(st.tuples(st.sampled_from(labels), st.sampled_from(labels)), min_size=1, max_size=9)  # noqa: E731


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(pairs_of(TAGS), min_size=1, max_size=5))
def test_span_scores_equal_seqeval_and_token_f1_equals_scikit_learn(sentences):
    predicted, gold = ([[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1))
    metrics = score("tagging", TAGS, predicted, gold).metrics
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
    metrics, classes = score("text", ["a", "b"], predicted, gold)
    assert metrics["accuracy"] == pytest.approx(sklearn.metrics.accuracy_score(gold, predicted))
    assert metrics["macro_f1"] == pytest.approx(sklearn.metrics.f1_score(gold, predicted, average="macro"))
    assert classes[gold[0]]["support"] == gold.count(gold[0])


def test_plain_tags_are_not_scored_as_spans():
    assert score("tagging", ["VB", "NB"], [["VB", "NB"]], [["NB", "NB"]]).metrics == {"accuracy": 0.5}
