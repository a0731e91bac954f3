"""What a tagger makes of a teacher's probabilities."""

from types import SimpleNamespace

import numpy as np
import tiny
import torch
from datasets import Dataset

from modeling_prism.data.splits import Splits
from modeling_prism.training.fitting import fit
from modeling_prism.training.recipe import Recipe
from modeling_prism.training.teachers.labels import Labelled
from modeling_prism.training.teachers.loss import as_taught

TEACHER = SimpleNamespace(kind=SimpleNamespace(per_word=True))


def tags_learned(folder, labelled, answers, words):
    """The tags of single `words`, after `labelled` words and a teacher's `answers`: words' probabilities by tag."""
    labels = list(answers[0][1])
    best = [[max(shares, key=shares.get)] for _, shares in answers]
    logits = [np.log([list(shares.values())], dtype=np.float32) for _, shares in answers]
    raw = Dataset.from_dict({"tokens": [[word] for word, _ in answers], "tags": best})
    taught = as_taught(raw, Labelled(labels, best, logits), TEACHER, beside_many_labels=False, may_choose=True)

    train = Dataset.from_list([{"tokens": [word], "tags": [tag]} for word, tag in labelled])
    arguments = {"max_steps": 60, "learning_rate": 0.03, "load_best_model_at_end": False}
    recipe = Recipe(facets=[tiny.word_facet()], config=tiny.SMALL | {"dropout": 0}, arguments=arguments, taught=taught)
    fitted = fit(Splits(train, train, None, "tagging", "train.conll"), recipe, folder)
    with torch.no_grad():
        found = fitted.model.eval()(**fitted.tokenizer(words, return_tensors="pt")).logits[:, 0].argmax(dim=1)
    return [fitted.model.config.id2label[number] for number in found.tolist()]


def test_a_few_labels_outweigh_many_doubtful_answers_and_sure_ones_are_learned(tmp_path):
    doubtful = ("Ana", {"O": 0.55, "B-PER": 0.45})
    sure = [("Omar", {"O": 0.001, "B-PER": 0.999}), ("flew", {"O": 0.999, "B-PER": 0.001})]
    labelled = [("Ana", "B-PER"), ("to", "O")] * 4
    found = tags_learned(tmp_path, labelled, [doubtful, *sure] * 60, ["Ana", "Omar", "flew"])
    assert found == ["B-PER", "B-PER", "O"]


def test_a_label_that_the_teacher_lacks_is_not_its_answer(tmp_path):
    answers = [("Omar", {"O": 0.3, "B-PER": 0.7}), ("flew", {"O": 0.7, "B-PER": 0.3})]
    labelled = [("Oslo", "B-LOC"), ("Ana", "B-PER"), ("to", "O")] * 4
    assert tags_learned(tmp_path, labelled, answers * 60, ["Omar", "flew", "Oslo"]) == ["B-PER", "O", "B-LOC"]
