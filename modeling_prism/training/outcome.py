"""What a run says of its result: the scores beside a baseline, classes that are never predicted, answers that moved."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset

from ..core.errors import printable
from ..data.examples import REGRESSION, count, listing, warn
from ..data.splits import Splits
from ..evaluation.scoring import PREFIXES, baseline_scores, gold_labels, inputs_of
from ..files.text_tables import format_table
from ..inference.predictor import Predictor, runner_of
from .correcting import Kinship
from .fitting import Fitted
from .problems import Problem
from .progress import say

_TELLING_EXAMPLES = 5  # with fewer in the validation data, a class may go unpredicted by chance
_CHECKED_EXAMPLES = 30  # of a class's training examples, to see whether it is predicted at all
_SHOWN_MOVES = 5
_COMPARED_EXAMPLES = 5000


def answers_of(predictor: Predictor, dataset: Dataset) -> list[Any]:
    """In the form of the gold labels."""
    return list(map(runner_of(predictor).kind.prediction, predictor(inputs_of(dataset))))


def baseline(splits: Splits) -> dict[str, Any]:
    """The name and the metrics, as in all_results.json, of what can be had without a model."""
    record: dict[str, Any] = {"metrics": {}}
    for split, dataset in splits.present().items():
        if split in PREFIXES:
            record["name"], metrics = baseline_scores(splits.present()["train"], dataset, splits.problem_type)
            record["metrics"] |= {PREFIXES[split] + name: value for name, value in metrics.items()}
    return record


def say_scores(rows: dict[str, dict[str, float]], metrics: Sequence[str]) -> None:
    """A table of these metrics, with a row for each model. Its scores are named as in all_results.json."""
    first = next(iter(rows.values()))
    names = [prefix + name for prefix in PREFIXES.values() for name in metrics if prefix + name in first]
    table = [["", *names]]
    for title, scores in rows.items():
        table.append([title, *(f"{scores[name]:.4f}" if name in scores else "" for name in names)])
    say(format_table(table, left=1))


def warn_of_unpredicted(predictor: Predictor, fitted: Fitted) -> None:
    problem, splits = fitted.problem, fitted.splits.present()
    gold = gold_labels(splits["train"])
    unpredicted = problem.classes_in(gold).keys() - problem.classes_in(fitted.verdict.answers).keys()
    in_validation = problem.classes_in(gold_labels(splits["validation"]))
    in_doubt = {name for name in unpredicted if in_validation[name] < _TELLING_EXAMPLES}
    if in_doubt:
        rows, taken = [], Counter[str]()
        for row, answer in enumerate(gold):
            names = [name for name in problem.classes_in([answer]) if name in in_doubt]
            if any(taken[name] < _CHECKED_EXAMPLES for name in names):
                rows.append(row)
                taken.update(names)
        unpredicted -= in_doubt & problem.classes_in(answers_of(predictor, splits["train"].select(rows))).keys()
    if unpredicted and fitted.kinship is Kinship.CORRECTION:  # it may well predict them on other texts
        warn(
            f"The model did not learn the examples of {listing(sorted(unpredicted))}. "
            "Add more of them, or raise --learning-rate."
        )
    elif unpredicted:
        warn(
            f"The model never predicts {listing(sorted(unpredicted))}. "
            "Add examples of such a class, or merge it with another."
        )


def say_how_answers_moved(before: Predictor, after: Predictor, fitted: Fitted, metric: str) -> None:
    """Compare the saved model that a run started from with its result, on each split."""
    problem = fitted.problem
    for split, dataset in fitted.splits.present().items():
        dataset = dataset.select(range(min(len(dataset), _COMPARED_EXAMPLES)))
        old, new, gold = answers_of(before, dataset), answers_of(after, dataset), gold_labels(dataset)
        scores = [problem.metrics(answers, gold)[metric] for answers in (old, new)]
        say(
            f"On {count(len(dataset), f'{split} example')}, {metric} went from {scores[0]:.4f} to {scores[1]:.4f}, "
            f"and {_moves(problem, old, new)}."
        )


def _moves(problem: Problem, old: list[Any], new: list[Any]) -> str:
    if problem.problem_type == REGRESSION:
        return f"the answers moved by {np.abs(np.subtract(new, old)).mean():.3g} on average"
    moves = Counter[tuple[str, str]]()
    changed = 0
    for pair in zip(old, new, strict=True):
        if problem.per_word:
            found = [tags for tags in zip(*pair, strict=True) if tags[0] != tags[1]]
        else:
            first, second = (", ".join(sorted(problem.labels_of(answer))) or "no label" for answer in pair)
            found = [(first, second)] if first != second else []
        moves.update(found)
        changed += bool(found)
    commonest = [f"{first} to {second}: {number:,}" for (first, second), number in moves.most_common(_SHOWN_MOVES)]
    details = f" ({printable('; '.join(commonest))})" if moves else ""
    return f"{count(changed, 'answer')} changed{details}"
