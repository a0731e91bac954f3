import random

import pytest
import tiny
from datasets import Dataset

from modeling_prism.evaluation.baselines import TfidfModel

WORDS = [*tiny.PEOPLE, *tiny.PLACES]


def texts(count, seed, answer):
    rng = random.Random(seed)
    words = [rng.sample(WORDS, 3) for _ in range(count)]
    return Dataset.from_dict({"text": [" ".join(each) for each in words], "label": list(map(answer, words))})


@pytest.mark.parametrize(
    ("problem_type", "metric", "answer"),
    [
        ("single_label_classification", "accuracy", lambda words: "yes" if "Oslo" in words else "no"),
        ("multi_label_classification", "macro_f1", lambda words: sorted({"Ana", "Rome"} & {*words} | {"always"})),
        ("regression", "mse", lambda words: 2.0 * ("Ken" in words) + 1),
    ],
)
def test_each_problem_type_is_learned(problem_type, metric, answer):
    model = TfidfModel(texts(150, 0, answer), texts(40, 1, answer), problem_type=problem_type, metric=metric)
    test = texts(20, 2, answer)
    expected = pytest.approx(test["label"][:], abs=0.4) if problem_type == "regression" else test["label"][:]
    assert model.predict(test) == expected


def test_the_likeness_of_a_pair_carries_over_to_other_words():
    def pairs(words):
        rows = [(a, b, str(a == b)) for a in words for b in (a, words[words.index(a) - 1])]
        return Dataset.from_list([dict(zip(("text", "text_pair", "label"), row, strict=True)) for row in rows])

    model = TfidfModel(pairs(WORDS), pairs(WORDS), problem_type="single_label_classification", metric="accuracy")
    test = pairs(["Omaria", "Oslima", "Kenro"])
    assert model.predict(test) == test["label"][:]
