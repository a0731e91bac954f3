"""What a run says: its plan, its scores beside the alternatives', and how a saved model's answers moved."""

from collections import Counter
from typing import Any

import numpy as np
from datasets import Dataset

from ..core.configuration_word_prism import label_names
from ..core.errors import printable
from ..data.base import REGRESSION
from ..evaluation.baselines import tfidf_scores
from ..evaluation.scoring import CONFIDENCE, PREFIXES, baseline_scores, gold_labels, inputs_of, interval, predictions_of
from ..export.cards import without_folders
from ..files.messages import count, format_table, listing, say, warn
from ..inference.predictor import Predictor
from ..tasks import Task
from .fitting import Fitted
from .plan import Data, Mode, Plan, Saved, unseen_rows

_TELLING_EXAMPLES = 5  # with fewer in the validation data, a class may go unpredicted by chance
_CHECKED_EXAMPLES = 30  # of a class's training examples, to see whether it is predicted at all
_SHOWN_MOVES = 5
_COMPARED_EXAMPLES = 5000


def say_plan(plan: Plan, data: Data) -> None:
    settings, reasons = plan.settings(), plan.reasons
    length = f"{settings['max_steps']:,} steps" if settings.get("max_steps", -1) > 0 else settings["num_train_epochs"]
    optimizer, batch = settings.get("optim", "adamw"), settings["per_device_train_batch_size"]
    rows = {
        "start": plan.mode.value,
        "facets": f"{' '.join(map(without_folders, plan.facets))} ({reasons['facets']})".lstrip(),
        "token pattern": reasons["token pattern"],
        "epochs": f"{length} ({reasons['epochs']})",
        "optimizer": f"{optimizer} at {settings['learning_rate']:g}, in batches of {batch}",
        "model": ", ".join(f"{name}={value}" for name, value in plan.config.items() if value is not None) or "as saved",
    }
    if plan.linear_weight:
        rows["at the end"] = f"a ridge regression is added to the head, with the weight {plan.linear_weight}"
    say(f"The plan for {count(len(data.gold), 'example')}, by the preset {plan.preset}:")
    say("\n".join(f"  {name:15}{printable(value)}" for name, value in rows.items()))
    if plan.mode is Mode.NEW_HEAD and plan.saved is not None and plan.saved.problem_type is not None:
        dropped = printable(listing(label_names(plan.saved.model.config)))
        say(f"The data is for another task or has only new labels, so the model loses its own: {dropped}.")


def evaluate(fitted: Fitted, data: Data, plan: Plan, teacher: dict[str, Any] | None) -> dict[str, Any]:
    """Score the model, say how it did, and return the card's record of that, with the `teacher`'s."""
    result = Saved(fitted.model, fitted.tokenizer)
    task, splits = fitted.task, data.present()
    shown = sorted(task.metric_names, key=lambda name: name != plan.metric)[:2]
    predictions = {"validation": fitted.predictions} if data.validation_source != "training" else {}
    if data.test is not None:
        predictions["test"] = _predict(result, data.test)
        if repeats := len(data.test) - len(unseen_rows(data.test, splits["train"])):
            say(f"The training data has {repeats:,} of the test examples too, so the test scores are too high.")

    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    baseline: dict[str, Any] = {"metrics": {}}
    for split, predicted in predictions.items():
        gold = gold_labels(splits[split])
        scores = task.score(predicted, gold).metrics
        if split == "validation" and data.validation_source == "teacher":
            say(f"Agreement with the teacher on {count(len(gold), 'held-out text')}: {scores[shown[0]]:.4f}.")
            say("How often it is right, only labelled data can show: give some as --test-file.")
            metrics |= {} if teacher and teacher["classes"] else _named(split, scores)
            continue
        metrics |= _named(split, scores)
        intervals[PREFIXES[split] + shown[0]] = interval(shown[0], predicted, gold)
        baseline["name"], scores = baseline_scores(splits["train"], splits[split], data.problem_type)
        baseline["metrics"] |= _named(split, scores)
    record: dict[str, Any] = {"metrics": metrics, "intervals": intervals} | ({"teacher": teacher} if teacher else {})

    if plan.saved is not None and plan.mode in (Mode.FINE_TUNE, Mode.CORRECT):
        _say_how_answers_moved(plan.saved, result, predictions, data, task, shown[0])
    _warn_of_unpredicted(result, fitted, data, plan)
    if not intervals:
        return record
    others = {"its teacher": teacher and teacher["metrics"], f"baseline: {baseline['name']}": baseline["metrics"]}
    has_own_labels = plan.mode is not Mode.CORRECT and plan.repeats > 0  # or TF-IDF would have no fair training data
    if not data.per_word and has_own_labels and (tfidf := tfidf_scores(data, plan.metric)):
        others = {"TF-IDF": tfidf} | others
        record["other_baselines"] = [{"name": "TF-IDF", "metrics": tfidf}]
    _say_scores(metrics, intervals, others, shown)
    return record | {"baseline": baseline}


def _named(split: str, metrics: dict[str, float]) -> dict[str, float]:
    """As all_results.json names them."""
    return {PREFIXES[split] + name: value for name, value in metrics.items()}


def _predict(model: Saved, dataset: Dataset) -> list[Any]:
    """The model's answers, in the form of the gold labels."""
    predictor = Predictor.from_model(*model)
    return predictions_of(predictor, predictor(inputs_of(dataset)))


def _say_scores(
    metrics: dict[str, float], intervals: dict[str, tuple[float, float]], others: dict[str, Any], shown: list[str]
) -> None:
    """A table of the `shown` metrics, with a row for this model, for its intervals and for each of the others."""
    prefixes = [prefix for prefix in PREFIXES.values() if prefix + shown[0] in intervals]
    names = [prefix + name for prefix in prefixes for name in shown]
    ranges = {name: f"{low:.3f} to {high:.3f}" for name, (low, high) in intervals.items()}
    table = [
        ["", *names],
        ["this model", *(f"{metrics[name]:.4f}" for name in names)],
        [f"  {CONFIDENCE:.0%} interval", *(ranges.get(name, "") for name in names)],
    ]
    for title, scores in others.items():
        if scores:
            table.append([title, *(f"{scores[name]:.4f}" if name in scores else "" for name in names)])
    say(format_table(table, left=1))


def _warn_of_unpredicted(model: Saved, fitted: Fitted, data: Data, plan: Plan) -> None:
    task, splits = fitted.task, data.present()
    unpredicted = task.classes_in(data.gold).keys() - task.classes_in(fitted.predictions).keys()
    in_validation = task.classes_in(gold_labels(splits["validation"]))
    in_doubt = {name for name in unpredicted if in_validation[name] < _TELLING_EXAMPLES}
    if in_doubt:
        rows, taken = [], Counter[str]()
        for row, answer in enumerate(data.gold):
            names = [name for name in task.classes_in([answer]) if name in in_doubt]
            if any(taken[name] < _CHECKED_EXAMPLES for name in names):
                rows.append(row)
                taken.update(names)
        unpredicted -= in_doubt & task.classes_in(_predict(model, splits["train"].select(rows))).keys()
    if not unpredicted:
        return
    missed = listing(sorted(unpredicted))
    if plan.mode is Mode.CORRECT:  # it may well predict them on other texts
        warn(f"The model did not learn the examples of {missed}. Add more of them, or raise --learning-rate.")
    else:
        warn(f"The model never predicts {missed}. Add examples of such a class, or merge it with another.")


def _say_how_answers_moved(
    before: Saved, after: Saved, held_out: dict[str, list[Any]], data: Data, task: Task, metric: str
) -> None:
    """Compare the saved model with the result. `held_out` are the result's answers for rows that it had not met."""
    splits = {name: data.present()[name] for name in ("train", *held_out)}
    for split, dataset in splits.items():
        dataset = dataset.select(range(min(len(dataset), _COMPARED_EXAMPLES)))
        old, gold = _predict(before, dataset), gold_labels(dataset)
        new = held_out[split][: len(dataset)] if split in held_out else _predict(after, dataset)
        scores = [task.score(answers, gold).metrics[metric] for answers in (old, new)]
        rows = count(len(dataset), "example") + " that it was trained on"
        say(
            f"On {rows if split == 'train' else count(len(dataset), f'{split} example')}, {metric} went from "
            f"{scores[0]:.4f} to {scores[1]:.4f}, and {_moves(task, old, new)}."
        )


def _moves(task: Task, old: list[Any], new: list[Any]) -> str:
    if task.problem_type == REGRESSION:
        distances = np.abs(np.array(new, dtype=float) - np.array(old, dtype=float))  # NaN for an empty text
        return f"the answers moved by {np.nanmean(distances):.3g} on average"
    moves = Counter[tuple[str, str]]()
    changed = 0
    for pair in zip(old, new, strict=True):
        if task.per_word:
            found = [tags for tags in zip(*pair, strict=True) if tags[0] != tags[1]]
        else:
            first, second = (", ".join(sorted(task.labels_of(answer))) or "no label" for answer in pair)
            found = [(first, second)] if first != second else []
        moves.update(found)
        changed += bool(found)
    commonest = [f"{first} to {second}: {number:,}" for (first, second), number in moves.most_common(_SHOWN_MOVES)]
    details = f" ({printable('; '.join(commonest))})" if moves else ""
    return f"{count(changed, 'answer')} changed{details}"
