"""The labels most in doubt: those that a model finds unlikely when it was trained on the other examples alone.

A model that was trained on an example has memorised its label, wrong or not. So the data is cut into folds, and each
fold is judged by a model of the others.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.errors import InputError
from ..core.words import SPACE_PATTERN
from ..data.base import Object
from ..data.patterns import WordFinder
from ..data.splits import DataSource, example_keys, shuffled_groups
from ..evaluation.scoring import gold_labels, inputs_of
from ..files.messages import count, say
from ..inference.predictor import Predictor
from ..tasks import TASKS, MultiLabel, Regression, Task, sigmoid, tags_to_spans, task_for
from ..training.fitting import build_model, fit
from ..training.inputs import Data, Flags, read_data
from ..training.plan import make_plan

_FOLDS = 4
_EPOCH_SHARE = 0.35  # of a training run's epochs, for each fold. All folds then cost about as much as one run
_LEAST_PROBABILITY = 1e-12


class _Doubt(NamedTuple):
    """What the models make of an example.

    Attributes:
        margin: the log of the odds against the given label. A regressor's is its error, in standard deviations.
        suggested: the models' prediction.
        word: the place of a tagger's most doubtful tag.
    """

    margin: float
    suggested: Any
    word: int = 0


def doubtful_examples(source: DataSource, wanted: int, *, facets: Sequence[str] | None = None) -> list[Object]:
    """The training examples whose labels are most in doubt, the most doubtful first."""
    if source.validation_file is not None or source.test_file is not None:
        raise InputError("prism review checks one file. Give it as --train-file, whichever split it is.")
    flags = Flags(facets=facets, arguments={"eval_strategy": "no", "save_strategy": "no"})
    data = read_data(source, flags)
    if data.train is None:
        raise InputError(f"{data.name} has no training split to check. Give --train-file.")
    gold = data.gold
    labels = TASKS[data.problem_type].labels_for(gold)
    task = task_for(data.problem_type, labels, gold)

    outputs = _predict_out_of_fold(data, data.train, flags, task)
    doubts = {}
    for row, key in enumerate(example_keys(data.train)):
        if "".join(key).strip():  # a text without words gets no answer
            doubts[row] = _doubt(task, outputs[row], gold[row])

    most_doubtful = sorted(doubts, key=lambda row: -doubts[row].margin)
    return [_describe(task, data, row, doubts[row]) for row in most_doubtful[:wanted]]


def _folds(dataset: Dataset, task: Task) -> list[list[int]]:
    """Row numbers. Each fold gets its share of each class, and examples with the same input stay together."""
    groups = shuffled_groups(dataset, seed=0)
    if len(groups) < 2 * _FOLDS:
        raise InputError(f"There are {count(len(groups), 'distinct example')}, and a review needs {2 * _FOLDS}.")
    gold = gold_labels(dataset)
    groups.sort(key=lambda rows: sorted(task.classes_in([gold[rows[0]]])))
    return [list(chain(*groups[fold::_FOLDS])) for fold in range(_FOLDS)]


def _predict_out_of_fold(data: Data, examples: Dataset, flags: Flags, task: Task) -> list[np.ndarray]:
    """Train a model for each fold, and give the `_outputs` for each example."""
    folds = _folds(examples, task)
    inputs = inputs_of(examples)
    all_rows = range(len(examples))

    data = replace(data, validation=examples.select(folds[0]))
    plan = make_plan(data, flags)
    epochs = max(1, _EPOCH_SHARE * plan.arguments["num_train_epochs"])
    plan = replace(plan, arguments=plan.arguments | {"num_train_epochs": epochs}, allows_mistakes=False)
    untrained = build_model(plan, data)

    outputs: list[Any] = [0.0] * len(examples)
    for number, fold in enumerate(folds, start=1):
        say(f"Training model {number} of {_FOLDS}.")
        others = sorted(set(all_rows) - set(fold))
        parts = replace(data, train=examples.select(others), validation=examples.select(fold))
        fitted = fit(parts, plan, learner=untrained._replace(model=deepcopy(untrained.model)))
        predictor = Predictor.from_model(fitted.model, fitted.tokenizer)

        # A tagger's short training learns a rare name that is right sooner than a wrong tag. So all models judge
        # all its examples, which keeps the merely hard ones off the list.
        rows = all_rows if task.per_word else fold
        models = _FOLDS if task.per_word else 1
        found = _outputs(predictor, [inputs[row] for row in rows])
        for row, output in zip(rows, found, strict=True):
            outputs[row] += output / models
    return outputs


def _outputs(predictor: Predictor, inputs: list[Any]) -> list[Any]:
    """For each input, the log of each label's probability, or a regressor's value."""
    if isinstance(predictor.task, Regression):
        return [np.float64(answer["value"]) for answer in predictor(inputs)]
    return [np.log(np.maximum(each, _LEAST_PROBABILITY)) for each in predictor.probabilities(inputs)]


def _doubt(task: Task, output: np.ndarray, given: Any) -> _Doubt:
    if isinstance(task, Regression):
        value = output.item()
        return _Doubt(abs(value - given) / task.deviation, value)

    [targets] = task.targets([given])
    if isinstance(task, MultiLabel):
        against = np.maximum(-np.expm1(output), _LEAST_PROBABILITY)
        log_odds = output - np.log(against)
        margins = np.where(targets, -log_odds, log_odds)
        return _Doubt(margins.max(), list(compress(task.labels, log_odds > 0)))

    rows = np.atleast_2d(output)  # one for each word, or one for the text
    is_given = np.arange(len(task.labels)) == np.reshape(targets, (-1, 1))
    best_others = np.where(is_given, -np.inf, rows).max(axis=1)
    margins = best_others - rows[is_given]
    best = [task.labels[number] for number in rows.argmax(axis=1)]
    return _Doubt(margins.max(), best if task.per_word else best[0], margins.argmax())


def _describe(task: Task, data: Data, number: int, doubt: _Doubt) -> Object:
    """An example as the command prints it."""
    example = data.present()["train"][number]
    line = data.origins["train"].numbers[number]
    suggested = doubt.suggested
    if task.per_word:
        words, given = example["tokens"], example["tags"]
        # The file's own text, by which the user finds and corrects the example.
        text = data.texts["train"][number] if "train" in data.texts else " ".join(words)
        row = {"text": text, "line": line, "word": words[doubt.word]}
        if task.has_spans:
            finder = WordFinder(data.token_pattern if "train" in data.texts else SPACE_PATTERN)
            starts = finder.starts(text, words)
            given = _entities(text, words, starts, given)
            suggested = _entities(text, words, starts, suggested)
    else:
        row = {name: example[name] for name in ("text", "text_pair") if name in example}
        row["line"] = line
        given = example["label"]

    score = doubt.margin
    if not isinstance(task, Regression):
        score = sigmoid(np.array(score)).item()
    return row | {"given": given, "suggested": suggested, "score": round(score, 6)}


def _entities(text: str, words: list[str], starts: list[int], tags: list[str]) -> list[Object]:
    """The entities that tags mark, as in a `Predictor`'s answer."""
    entities = []
    for kind, first, stop in tags_to_spans(tags):
        start = starts[first]
        end = starts[stop - 1] + len(words[stop - 1])
        entities.append({"entity_group": kind, "word": text[start:end], "start": start, "end": end})
    return entities
