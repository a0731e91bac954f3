import numpy as np
from scipy.special import softmax
from sklearn.neighbors import KNeighborsRegressor

from modeling_prism.training.teachers import neighbours
from modeling_prism.training.teachers.neighbours import with_votes_of_neighbours


def test_the_votes_are_those_of_scikit_learns_neighbours():
    logits = np.random.default_rng(0).normal(size=(700, 4)).astype(np.float32)
    own = softmax(2 * logits, axis=1)
    votes = KNeighborsRegressor(8).fit(logits, own).predict(logits)
    np.testing.assert_allclose(np.exp(with_votes_of_neighbours(list(logits))), 0.3 * own + 0.7 * votes, atol=1e-5)


def test_few_texts_keep_their_own_classes_and_no_logit_is_infinite():
    logits = 100 * np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    found = np.stack(with_votes_of_neighbours(list(logits)))
    assert (found.argmax(axis=1) == logits.argmax(axis=1)).all() and np.isfinite(found).all()


def test_a_rare_class_is_not_outvoted():
    classes = np.repeat([0, 1, 2], [500, 500, 2])
    logits = 3 * np.eye(3)[classes] + np.random.default_rng(0).normal(0, 0.1, (len(classes), 3))
    assert (np.argmax(with_votes_of_neighbours(list(logits)), axis=1) == classes).all()


def test_many_texts_vote_in_even_groups(monkeypatch):
    logits = list(np.random.default_rng(0).normal(size=(701, 3)))
    expected = with_votes_of_neighbours(logits[1::2])
    monkeypatch.setattr(neighbours, "_MOST_COMPARED", 400)
    np.testing.assert_allclose(with_votes_of_neighbours(logits)[1::2], expected)
