import random

import numpy as np
import pytest
from tiny_teachers import SENTENCES

from modeling_prism.training.teachers import context

# Stories of two lines, which name the same thing.
STORIES = [(*words, f"Thing{row // 2}") for row, (words, _) in enumerate(SENTENCES)]


def test_stories_are_running_text():
    assert context.is_running_text(STORIES)


@pytest.mark.parametrize(
    "texts",
    [random.Random(0).sample(STORIES, len(STORIES)), sorted(text[::-1] for text in STORIES), STORIES[:1], []],
    ids=["shuffled", "sorted", "one line", "none"],
)
def test_other_lines_are_not(texts):
    assert not context.is_running_text(texts)


def read(texts, shift=0):
    """Logits whose second column is the higher for a long word."""
    return [np.array([[3.5, len(word) + shift] for word in text]) for text in texts]


def test_each_word_gets_the_mean_of_its_own_two_readings():
    passages = context.joined(STORIES)
    assert 1 < len(passages) < len(STORIES) / 10
    means = context.mean_of_readings(read(STORIES), read(passages, 0.25))
    np.testing.assert_equal(means, read(STORIES, 0.125))


def test_a_teacher_that_is_lost_in_passages_keeps_its_first_reading(capsys):
    means = context.mean_of_readings(read(STORIES), read(context.joined(STORIES), 10))
    np.testing.assert_equal(means, read(STORIES))
    assert "only the lines count" in capsys.readouterr().err


def test_a_headline_loses_its_capitals_and_an_acronym_keeps_them():
    assert context.joined([("WAR", "IN", "PERU"), ("The", "UN", "met")]) == [("War", "In", "Peru", "The", "UN", "met")]
