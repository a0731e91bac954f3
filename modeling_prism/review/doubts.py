"""The labels most in doubt: those that a model finds unlikely when it was trained on the other examples alone.

A model that was trained on an example has memorised its label, wrong or not. So the data is cut into folds, and each
fold is judged by a model of the others.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.errors import InputError
from ..data.patterns import WordFinder
from ..data.splits import DataSource, example_keys
from ..evaluation.scoring import gold_labels, inputs_of
from ..files.messages import count, say
from ..inference.predictor import Predictor
from ..tasks import TASKS, MultiLabel, Regression, Task, sigmoid, tags_to_spans, task_for
from ..training.fitting import build_model, fit
from ..training.plan import Data, Flags, make_plan, read_data

_FOLDS = 4
_EPOCH_SHARE = 0.35  # of a training run's epochs, for each fold. All folds then cost about as much as one run
_LEAST_PROBABILITY = 1e-12


class _Doubt(NamedTuple):
    """
    Attributes:
        margin: the log of the odds against the given label. A regressor's is its error, in standard deviations.
        suggested: the models' prediction.
        word: the place of a tagger's most doubtful tag.
    """

    margin: float
    suggested: Any
    word: int = 0


def doubtful_examples(source: DataSource, wanted: int, *, facets: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The training examples whose labels are most in doubt, the most doubtful first."""
    if source.validation_file is not None or source.test_file is not None:
        raise InputError("prism review checks one file. Give it as --train-file, whichever split it is.")
    flags = Flags(facets=facets, arguments={"eval_strategy": "no", "save_strategy": "no"})
    data = read_data(source, flags)
    if data.train is None:
        raise InputError(f"{data.name} has no training split to check. Give --train-file.")
    examples, gold = data.train, data.gold
    task = task_for(data.problem_type, TASKS[data.problem_type].labels_for(gold), gold)
    outputs = _judge(data, flags, task, _folds(examples, task))
    keys = example_keys(examples)  # a text without words gets no answer
    doubts = {row: _doubt(task, outputs[row], gold[row]) for row, key in enumerate(keys) if "".join(key).strip()}

    most_doubtful = sorted(doubts, key=lambda row: -doubts[row].margin)[:wanted]
    return [_describe(task, data, row, doubts[row]) for row in most_doubtful]


def _folds(dataset: Dataset, task: Task) -> list[list[int]]:
    """Row numbers. Each fold gets its share of each class, and examples with the same input stay together."""
    by_input = defaultdict(list)
    for row, key in enumerate(example_keys(dataset)):
        by_input[key].append(row)
    if len(by_input) < 2 * _FOLDS:
        raise InputError(f"There are {count(len(by_input), 'distinct example')}, and a review needs {2 * _FOLDS}.")
    groups, gold = list(by_input.values()), gold_labels(dataset)
    random.Random(0).shuffle(groups)
    groups.sort(key=lambda rows: sorted(task.classes_in([gold[rows[0]]])))
    return [[row for rows in groups[fold::_FOLDS] for row in rows] for fold in range(_FOLDS)]


def _judge(data: Data, flags: Flags, task: Task, folds: list[list[int]]) -> list[np.ndarray]:
    """Train a model for each fold, and give the `_outputs` for each example."""
    examples = data.present()["train"]
    inputs = inputs_of(examples)
    data = replace(data, validation=examples.select(folds[0]))
    plan = make_plan(data, flags)
    epochs = max(1, _EPOCH_SHARE * plan.arguments["num_train_epochs"])
    plan = replace(plan, arguments=plan.arguments | {"num_train_epochs": epochs}, allows_mistakes=False)
    untrained = build_model(plan, data)

    outputs: list[Any] = [0.0] * len(examples)
    for number, fold in enumerate(folds, start=1):
        say(f"Training model {number} of {len(folds)}.")
        others = sorted(set(range(len(examples))).difference(fold))
        parts = replace(data, train=examples.select(others), validation=examples.select(fold))
        fitted = fit(parts, plan, learner=untrained._replace(model=deepcopy(untrained.model)))
        predictor = Predictor.from_model(fitted.model, fitted.tokenizer)

        # A tagger's short training learns a rare name that is right sooner than a wrong tag. So all models judge
        # all its examples, which keeps the merely hard ones off the list.
        judged, judges = (range(len(examples)), len(folds)) if task.per_word else (fold, 1)
        for row, output in zip(judged, _outputs(predictor, [inputs[row] for row in judged]), strict=True):
            outputs[row] = outputs[row] + output / judges
    return outputs


def _outputs(predictor: Predictor, inputs: list[Any]) -> list[Any]:
    """For each input, the log of each label's probability, or a regressor's value."""
    if isinstance(predictor.task, Regression):
        return [np.float64(answer["value"]) for answer in predictor(inputs)]
    return [np.log(np.maximum(each, _LEAST_PROBABILITY)) for each in predictor.probabilities(inputs)]


def _doubt(task: Task, output: np.ndarray, given: Any) -> _Doubt:
    if isinstance(task, Regression):
        return _Doubt(abs(output.item() - given) / task.deviation, output.item())
    [targets] = task.targets([given])
    if isinstance(task, MultiLabel):
        log_odds = output - np.log(np.maximum(-np.expm1(output), _LEAST_PROBABILITY))
        suggested = [label for label, odds in zip(task.labels, log_odds, strict=True) if odds > 0]
        return _Doubt(float(np.where(targets, -log_odds, log_odds).max()), suggested)

    rows = np.atleast_2d(output)  # one for each word, or one for the text
    is_given = np.arange(len(task.labels)) == np.reshape(targets, (-1, 1))
    margins = np.where(is_given, -np.inf, rows).max(axis=1) - rows[is_given]
    best = [task.labels[number] for number in rows.argmax(axis=1)]
    return _Doubt(float(margins.max()), best if task.per_word else best[0], int(margins.argmax()))


def _describe(task: Task, data: Data, number: int, doubt: _Doubt) -> dict[str, Any]:
    example, line = data.present()["train"][number], data.origins["train"].numbers[number]
    if task.per_word:
        words = example["tokens"]
        if "train" in data.texts:  # the file's own text, by which the user finds and corrects the example
            text = data.texts["train"][number]
            extents = [extent for _, extent in WordFinder(data.token_pattern).spans(text)]
        else:
            text = " ".join(words)
            starts = accumulate((len(word) + 1 for word in words), initial=0)
            extents = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
        row = {"text": text, "line": line, "word": words[doubt.word]}
        given, suggested = (
            _entities(text, extents, tags) if task.has_spans else tags for tags in (example["tags"], doubt.suggested)
        )
    else:
        row = {name: example[name] for name in ("text", "text_pair") if name in example} | {"line": line}
        given, suggested = example["label"], doubt.suggested
    score = doubt.margin if isinstance(task, Regression) else float(sigmoid(np.array(doubt.margin)))
    return row | {"given": given, "suggested": suggested, "score": round(score, 6)}


def _entities(text: str, extents: list[tuple[int, int]], tags: list[str]) -> list[dict[str, Any]]:
    """As in a `Predictor`'s answer. `extents` are the offsets of the text's words."""
    spans = ((kind, extents[first][0], extents[stop - 1][1]) for kind, first, stop in tags_to_spans(tags))
    return [{"entity_group": kind, "word": text[start:end], "start": start, "end": end} for kind, start, end in spans]
