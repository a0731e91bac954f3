"""Scoring a model on labelled data: for `prism eval`, `compare` and `export`, and after training."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..core.errors import InputError
from ..core.task_kind import Answer
from ..core.task_kinds import kind_for
from ..data.examples import KIND_NAMES
from ..data.splits import DataSource, Splits, load_splits
from ..inference.predictor import Predictor, runner_of, task_of
from .metrics import Scores, score

PREFIXES = {"validation": "eval_", "test": "test_"}


def gold_labels(dataset: Dataset) -> list[Any]:
    return dataset["tags" if "tags" in dataset.column_names else "label"][:]


def labels_in(dataset: Dataset) -> set[str]:
    """The tags or the classes that occur. A regressor's numbers are none."""
    gold = gold_labels(dataset)
    if gold and isinstance(gold[0], float):
        return set()
    return set(chain.from_iterable(gold) if gold and isinstance(gold[0], list) else gold)


def inputs_of(dataset: Dataset) -> list[Any]:
    """Each example as `Predictor` takes it: its words, its text, or its two texts."""
    if "tokens" in dataset.column_names:
        return dataset["tokens"][:]
    if "text_pair" in dataset.column_names:
        return list(zip(dataset["text"][:], dataset["text_pair"][:], strict=True))
    return dataset["text"][:]


def score_dataset(predictor: Predictor, dataset: Dataset) -> tuple[Scores, list[Answer]]:
    """The scores, and the objects of `prism predict` that they come from."""
    kind = runner_of(predictor).kind
    answers = predictor(inputs_of(dataset))
    predictions = [kind.prediction(answer) for answer in answers]
    return score(kind.problem_type, kind.labels, predictions, gold_labels(dataset)), answers


def baseline_scores(train: Dataset, dataset: Dataset, problem_type: str) -> tuple[str, dict[str, float]]:
    """What answering without a model scores on `dataset`: the baseline's name in words, and its metrics."""
    kind = kind_for(problem_type, sorted(labels_in(train)))
    name, predictions = kind.baseline(inputs_of(train), gold_labels(train), inputs_of(dataset))
    return name, kind.score(predictions, gold_labels(dataset)).metrics


def score_splits(predictor: Predictor, splits: Splits) -> dict[str, float]:
    """The metrics of the validation and the test split, as all_results.json has them."""
    _check_kind(predictor, splits)
    return {
        PREFIXES[split] + name: value
        for split, dataset in splits.present().items()
        if split in PREFIXES
        for name, value in score_dataset(predictor, dataset)[0].metrics.items()
    }


def load_held_out(predictor: Predictor, source: DataSource) -> tuple[Splits, str]:
    """The data, and the split to score: test, or validation where there is no labelled test split."""
    spec = task_of(predictor)
    splits = load_splits(
        source,
        token_pattern=spec.token_pattern,
        documents=spec.documents,
        model_problem_type=predictor.problem_type,
        model_labels=predictor.labels,
    )
    _check_kind(predictor, splits)
    if splits.test is None and splits.validation is None:
        raise InputError(f"{splits.name} has no test or validation split to score. Give --test-file.")
    return splits, "validation" if splits.test is None else "test"


def scorer_for(source: DataSource) -> Callable[[Predictor], tuple[dict[str, float], dict[str, Any]]]:
    """A function that gives a predictor's metrics on this data, which it reads once, and the data's names."""
    read: list[Splits] = []
    files = {"validation": source.validation_file, "test": source.test_file}
    file_names = {split: Path(file).name for split, file in files.items() if file is not None}

    def scorer(predictor: Predictor) -> tuple[dict[str, float], dict[str, Any]]:
        if not read:
            read.append(load_held_out(predictor, source)[0])
        return score_splits(predictor, read[0]), {"scored_on": read[0].name, "scored_files": file_names}

    return scorer


def _check_kind(predictor: Predictor, splits: Splits) -> None:
    inputs = task_of(predictor).kind
    if splits.kind != inputs:
        names: dict[Any, str] = KIND_NAMES
        raise InputError(
            f"{splits.name} holds {names[splits.kind]}, but the model is for {names[inputs]}. "
            "`prism inspect FILE` shows how a file is read."
        )
    if splits.problem_type != predictor.problem_type:
        raise InputError(
            f"The labels of {splits.name} are read for {splits.problem_type}, but the model is for "
            f"{predictor.problem_type}. Leave out --problem-type and --label-separator, or give other data."
        )
