"""Correcting a saved model: it learns new examples, and keeps what it knows.

The data that it was trained on is gone, but it records which words it met. So texts are made up of those words, and
are trained on beside the corrections, with the model's present scores as targets: pseudo-rehearsal (Robins 1995).
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from ..core.configuration_word_prism import label_names
from ..core.tokenization_word_prism import lookup_of
from ..core.words import UNK_ID
from ..data.base import MULTI_LABEL
from ..data.patterns import WordFinder
from ..data.splits import example_keys
from ..distillation import SoftLabels
from ..evaluation.scoring import gold_labels, predict_dataset
from ..files.messages import listing, say
from ..inference.predictor import Predictor
from ..model.tokenizer import PrismTokenizer, vocabulary_of
from ..tasks import Task, tags_to_spans
from .fitting import Fitted, fit
from .inputs import Data
from .plan import Mode, Plan
from .trainer import Learner

_FEWEST_TEXTS, _USUAL_TEXTS = 100, 1000  # one for each word that the model knows, within these bounds
_TEXTS_A_ROW, _MOST_TEXTS = 5, 5000  # more for many corrections, which would otherwise outweigh them
_MOST_WORDS = 20_000  # the commonest of those that the model met
_TYPICAL_WORDS = 20  # for each label
# Where each word of a made-up text comes from: the example that it is modelled on, a label's typical words, or any.
_SHARES = (0.5, 0.25, 0.25)
# The examples' weight beside that of all made-up texts. More finds more of a new label. With one label a text, it also
# takes more from the old ones.
_WEIGHT_WITH_ONE_LABEL, _WEIGHT_WITH_SEVERAL = 0.1, 1 / 3
_CERTAIN = 10.0  # the logit of an example's own label, and minus that of the others
_MOST_ITERATIONS = 60
_TEXT_COLUMNS = ("text", "text_pair")


def correct(learner: Learner, data: Data, plan: Plan, folder: Path | None, *, overwrite: bool = False) -> Fitted:
    """`fit` a saved model to the data and to made-up texts that stand for what it knows."""
    assert plan.saved is not None
    old_labels = label_names(plan.saved.model.config)
    if unlabelled := unlabelled_classes(learner.task, plan, data):
        say(
            f"The data has a new class and no {listing(sorted(unlabelled))}, so the model's answers for those stand. "
            "They are scored only on data that has them."
        )
        predictor = Predictor.from_model(*plan.saved)
        data = replace(data, train=_completed(data.present()["train"], predictor, unlabelled))
        if unlabelled.isdisjoint(learner.task.classes_in(gold_labels(data.present()["validation"]))):
            data.validation = _completed(data.present()["validation"], predictor, unlabelled)
    rehearsal = _rehearsal(learner, data.present()["train"], len(old_labels), plan.seed)
    return fit(data, plan, folder, learner=learner, soft=rehearsal, overwrite=overwrite)


def unlabelled_classes(task: Task, plan: Plan, data: Data) -> set[str]:
    """A corrected model's classes that examples of a new one leave out altogether, though their texts may have them."""
    if plan.saved is None or plan.mode is not Mode.CORRECT:
        return set()
    old = {name for label in label_names(plan.saved.model.config) if (name := task.class_of(label))}
    given = set(task.classes_in(data.gold))
    can_coexist = task.has_spans or task.problem_type == MULTI_LABEL
    return old - given if can_coexist and given - old else set()


def _completed(rows: Dataset, predictor: Predictor, classes: set[str]) -> Dataset:
    """The rows with the model's own labels or entities of these classes. An entity of the user's goes before them."""
    gold, per_word = gold_labels(rows), predictor.task.per_word
    for given, predicted in zip(gold, predict_dataset(predictor, rows), strict=True):
        if not per_word:
            given += classes.intersection(predicted)
            continue
        for name, start, stop in tags_to_spans(predicted):
            if name in classes and set(given[start:stop]) == {"O"}:
                given[start:stop] = predicted[start:stop]
    columns = rows.to_dict() | {"tags" if per_word else "label": gold}
    columns.pop("probabilities", None)
    return Dataset.from_dict(columns)


def _rehearsal(learner: Learner, rows: Dataset, old_labels: int, seed: int) -> SoftLabels:
    """Made-up texts with the model's scores for them. A classifier's new labels get their start first."""
    model, tokenizer, task = learner
    adds_to_classifier = not task.per_word and len(task.labels) > old_labels
    disputed: set[str] = set()
    if task.per_word:
        disputed = _disputed_words(rows, learner.logits(rows), task)
    elif adds_to_classifier:
        disputed = _unmet_words(model, tokenizer, rows)
    texts = _made_up_texts(learner, rows, disputed, seed)
    if adds_to_classifier:
        _fit_new_labels(learner, old_labels, rows, texts)
    return SoftLabels(texts, task.labels, learner.logits(texts), task.distillation_loss)


def _made_up_texts(learner: Learner, rows: Dataset, disputed: set[str], seed: int) -> Dataset:
    """In the shape of `rows`, and without the `disputed` words."""
    model, tokenizer, task = learner
    random = np.random.default_rng(seed)
    known = [word for word in _known_words(model, tokenizer) if word not in disputed]
    words = np.array(known or ["."], dtype=object)
    typical = _typical_words(learner, words, rows)

    def made_up(example: Sequence[str], label: int) -> list[str]:
        of_label = random.choice(typical[label], len(example))
        at_random = random.choice(words, len(example))
        sources = random.choice(len(_SHARES), len(example), p=_SHARES)
        picked = np.choose(sources, [np.array(example, dtype=object), of_label, at_random])
        return [other if word in disputed else word for word, other in zip(picked, at_random, strict=True)]

    size = max(_FEWEST_TEXTS, min(len(words), _USUAL_TEXTS), min(_TEXTS_A_ROW * len(rows), _MOST_TEXTS))
    # The examples' labels stay in place to fill the column. They are not trained on.
    columns = rows.select(np.resize(np.arange(len(rows)), size)).to_dict()
    labels = random.integers(len(typical), size=size)
    if task.per_word:
        columns["tokens"] = list(map(made_up, columns["tokens"], labels))
    finder = WordFinder(tokenizer.token_pattern)
    for name in _TEXT_COLUMNS:
        if name in columns:
            examples = map(finder.words, columns[name])
            columns[name] = [" ".join(text) for text in map(made_up, examples, labels)]
    return Dataset.from_dict(columns, features=rows.features)


def _known_words(model: Any, tokenizer: PrismTokenizer) -> list[str]:
    """Those whose ids were all met in training."""
    seen = model.get_input_embeddings().seen.cpu().numpy()
    vocabulary = vocabulary_of(tokenizer)
    words = [vocabulary[number] for number in np.flatnonzero(seen[: len(vocabulary)]) if number > UNK_ID]
    if not words:  # there are only subword facets
        listed = next((splitter.words for splitter in tokenizer.splitters if splitter.words), [])
        words = _met(model, tokenizer, listed)
    return words[:_MOST_WORDS]


def _met(model: Any, tokenizer: PrismTokenizer, words: list[str]) -> list[str]:
    seen = model.get_input_embeddings().seen.cpu().numpy()
    met = []
    for word, (word_id, pieces) in zip(words, lookup_of(tokenizer).entries(words), strict=True):
        if all(seen[number] for number in (word_id, *pieces) if number > UNK_ID):
            met.append(word)
    return met


def _unmet_words(model: Any, tokenizer: PrismTokenizer, rows: Dataset) -> set[str]:
    """The model knows nothing of these that is worth keeping, and they may be what marks a new class."""
    finder = WordFinder(tokenizer.token_pattern)
    words = {word for texts in example_keys(rows) for text in texts for word in finder.words(text)}
    return words.difference(_met(model, tokenizer, list(words)))


def _disputed_words(rows: Dataset, scores: list[np.ndarray], task: Task) -> set[str]:
    """The words whose tags are being corrected. Rehearsing those would teach the mistake again."""
    disputed = set()
    for words, tags, own in zip(rows["tokens"][:], rows["tags"][:], scores, strict=True):
        for word, tag, best in zip(words, tags, own.argmax(axis=1), strict=True):
            if task.class_of(tag) != task.class_of(task.labels[best]):
                disputed.add(word)
    return disputed


def _typical_words(learner: Learner, words: np.ndarray, like: Dataset) -> np.ndarray:
    """(labels, few): the words that speak most for each label, when each is a text of its own."""
    if learner.task.per_word:
        columns = {"tokens": [[word] for word in words]}
    else:
        columns = {name: words.tolist() for name in _TEXT_COLUMNS if name in like.column_names}
    scores = np.vstack(learner.logits(Dataset.from_dict(columns)))
    if scores.shape[1] > 1:
        scores -= scores.mean(axis=1, keepdims=True)
    best_first = np.argsort(-scores, axis=0)
    return words[best_first[:_TYPICAL_WORDS].T]


def _fit_new_labels(learner: Learner, old_labels: int, rows: Dataset, made_up: Dataset) -> None:
    """Fit the head's rows after the first `old_labels`, in place, by logistic regression on the model's features.

    A correction's few, gentle steps cannot grow a row from nothing. The examples say where a new label applies, and the
    made-up texts where it doesn't. A tagger gains nothing from this: its states hold little about a type it never had.
    """
    task, head = learner.task, cast(torch.nn.Linear, learner.model.classifier)
    row_features, row_scores = _features_and_scores(learner, head, rows)
    made_up_features, made_up_scores = _features_and_scores(learner, head, made_up)
    marks = [[label in task.labels_of(answer) for label in task.labels] for answer in gold_labels(rows)]
    row_targets = torch.where(torch.tensor(marks), _CERTAIN, -_CERTAIN)
    share = _WEIGHT_WITH_ONE_LABEL if task.has_one_label else _WEIGHT_WITH_SEVERAL
    row_weight = max(1.0, share * len(made_up) / len(rows))
    losses_a_row = 1 if task.has_one_label else len(task.labels)  # of which the loss takes the mean

    # The prior lets a new row differ from the old ones as much as those differ from each other.
    spread = head.weight[:old_labels].detach().var(dim=0, correction=0).mean().sqrt()
    centre = made_up_features.mean(dim=0)
    weight = torch.zeros(head.out_features - old_labels, head.in_features, requires_grad=True)
    bias = torch.zeros(len(weight), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=_MOST_ITERATIONS, line_search_fn="strong_wolfe")

    def moved(features: Tensor, scores: Tensor) -> Tensor:
        new = scores[:, old_labels:] + (features - centre) @ (spread * weight).T + bias
        return torch.cat([scores[:, :old_labels], new], dim=1)

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        on_rows = task.distillation_loss(moved(row_features, row_scores), row_targets)
        on_made_up = task.distillation_loss(moved(made_up_features, made_up_scores), made_up_scores)
        loss = losses_a_row * (row_weight * on_rows + on_made_up) + weight.square().sum() / 2
        loss.backward()
        return loss

    optimizer.step(evaluate)
    with torch.no_grad():
        head.weight[old_labels:] += spread * weight
        head.bias[old_labels:] += bias - spread * weight @ centre


def _features_and_scores(learner: Learner, head: torch.nn.Linear, texts: Dataset) -> tuple[Tensor, Tensor]:
    """What the head reads for each text, and what it gives."""
    features: list[Tensor] = []
    with head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])):
        scores = learner.logits(texts)
    return torch.cat(features).float(), torch.from_numpy(np.stack(scores))
