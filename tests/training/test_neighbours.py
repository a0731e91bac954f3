import numpy as np
from scipy.special import softmax
from sklearn.neighbors import KNeighborsRegressor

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
