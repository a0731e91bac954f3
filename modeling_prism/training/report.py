"""What a run says: its plan, its scores beside the alternatives', and how a saved model's answers moved."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from datasets import Dataset

from ..core.configuration_word_prism import label_names
from ..core.errors import printable
from ..data.base import REGRESSION
from ..evaluation.baselines import tfidf_scores
from ..evaluation.scoring import CONFIDENCE, PREFIXES, baseline_scores, gold_labels, interval, predict_dataset
from ..export.cards import without_folders
from ..files.messages import count, format_table, listing, say, warn
from ..inference.predictor import Predictor
from ..tasks import Task
from .correcting import unlabelled_classes
from .fitting import Fitted
from .inputs import Data, Saved, unseen_rows
from .plan import Mode, Plan

_TELLING_EXAMPLES = 5  # with fewer in the validation data, a class may go unpredicted by chance
_CHECKED_EXAMPLES = 30  # of a class's training examples, to see whether it is predicted at all
_SHOWN_MOVES = 5
_COMPARED_EXAMPLES = 5000


def say_plan(plan: Plan, data: Data) -> None:
    settings, reasons = plan.settings(), plan.reasons
    steps = settings.get("max_steps", -1)
    length = f"{steps:,} steps" if steps > 0 else settings["num_train_epochs"]
    facets = " ".join(map(without_folders, plan.facets))
    optimizer, batch = settings.get("optim", "adamw"), settings["per_device_train_batch_size"]
    network = ", ".join(f"{name}={value}" for name, value in plan.config.items() if value is not None)
    rows = {
        "start": plan.mode.value,
        "facets": f"{facets} ({reasons['facets']})".lstrip(),
        "token pattern": reasons["token pattern"],
        "epochs": f"{length} ({reasons['epochs']})",
        "optimizer": f"{optimizer} at {settings['learning_rate']:g}, in batches of {batch}",
        "model": network or "as saved",
    }
    if plan.linear_weight:
        rows["at the end"] = f"a ridge regression is added to the head, with the weight {plan.linear_weight}"
    say(f"The plan for {count(len(data.gold), 'example')}, by the preset {plan.preset}:")
    for name, value in rows.items():
        say(f"  {name:15}{printable(value)}")
    if plan.mode is Mode.NEW_HEAD and plan.saved is not None and plan.saved.problem_type is not None:
        dropped = printable(listing(label_names(plan.saved.model.config)))
        say(f"The data is for another task or has only new labels, so the model loses its own: {dropped}.")


def evaluate(fitted: Fitted, data: Data, plan: Plan, teacher: dict[str, Any] | None) -> dict[str, Any]:
    """Score the model, say how it did, and return the card's record of that, with the `teacher`'s."""
    result = Saved(fitted.model, fitted.tokenizer)
    task, splits = fitted.task, data.present()
    shown = sorted(task.metric_names, key=lambda name: name != plan.metric)[:2]
    predictions = {}  # for the splits that were not trained on
    if data.validation_source != "training":
        predictions["validation"] = fitted.predictions
    if data.test is not None:
        predictions["test"] = _predict(result, data.test)
        if repeats := len(data.test) - len(unseen_rows(data.test, splits["train"])):
            say(f"The training data has {repeats:,} of the test examples too, so the test scores are too high.")

    unlabelled = unlabelled_classes(task, plan, data)
    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    baseline: dict[str, Any] = {"metrics": {}}
    for split, predicted in predictions.items():
        gold = gold_labels(splits[split])
        predicted = _scorable(task, predicted, gold, unlabelled)
        scores = task.score(predicted, gold).metrics
        if split == "validation" and data.validation_source == "teacher":
            say(f"Agreement with the teacher on {count(len(gold), 'held-out text')}: {scores[shown[0]]:.4f}.")
            say("How often it is right, only labelled data can show: give some as --test-file.")
            if teacher and not teacher["classes"]:
                metrics |= _named(split, scores)
            continue
        metrics |= _named(split, scores)
        intervals[PREFIXES[split] + shown[0]] = interval(shown[0], predicted, gold)
        baseline["name"], scores = baseline_scores(splits["train"], splits[split], data.problem_type)
        baseline["metrics"] |= _named(split, scores)

    if plan.saved is not None and plan.mode in (Mode.FINE_TUNE, Mode.CORRECT):
        _say_how_answers_moved(plan.saved, result, predictions, data, task, shown[0], unlabelled)
    _warn_of_unpredicted(result, fitted, data, plan)

    record: dict[str, Any] = {"metrics": metrics, "intervals": intervals}
    if teacher:
        record["teacher"] = teacher
    if not intervals:
        return record
    others = {}
    has_own_labels = plan.mode is not Mode.CORRECT and plan.repeats > 0  # or TF-IDF would have no fair training data
    if not data.per_word and has_own_labels and (tfidf := tfidf_scores(data, plan.metric)):
        others["TF-IDF"] = tfidf
        record["other_baselines"] = [{"name": "TF-IDF", "metrics": tfidf}]
    if teacher and teacher["metrics"]:
        others["its teacher"] = teacher["metrics"]
    others[f"baseline: {baseline['name']}"] = baseline["metrics"]
    _say_scores(metrics, intervals, others, shown)
    return record | {"baseline": baseline}


def _scorable(task: Task, answers: list[Any], gold: list[Any], unlabelled: set[str]) -> list[Any]:
    """The answers without the `unlabelled` classes, of which `gold` cannot say whether they are right."""
    unknown = unlabelled.difference(task.classes_in(gold))
    if not unknown:
        return answers
    if task.per_word:
        return [["O" if task.class_of(tag) in unknown else tag for tag in tags] for tags in answers]
    return [[label for label in task.labels_of(answer) if label not in unknown] for answer in answers]


def _named(split: str, metrics: dict[str, float]) -> dict[str, float]:
    """As all_results.json names them."""
    return {PREFIXES[split] + name: value for name, value in metrics.items()}


def _predict(model: Saved, dataset: Dataset) -> list[Any]:
    return predict_dataset(Predictor.from_model(*model), dataset)


def _say_scores(
    metrics: dict[str, float], intervals: dict[str, tuple[float, float]], others: dict[str, Any], shown: list[str]
) -> None:
    """A table of the `shown` metrics, with a row for this model, for its intervals and for each of the others."""
    prefixes = [prefix for prefix in PREFIXES.values() if prefix + shown[0] in intervals]
    names = [prefix + name for prefix in prefixes for name in shown]
    ranges = {name: f"{low:.3f} to {high:.3f}" for name, (low, high) in intervals.items()}
    table = [["", *names]]
    for title, scores in ({"this model": metrics} | others).items():
        cells = [f"{scores[name]:.4f}" if name in scores else "" for name in names]
        table.append([title, *cells])
    table.insert(2, [f"  {CONFIDENCE:.0%} interval", *(ranges.get(name, "") for name in names)])
    say(format_table(table, left=1))


def _warn_of_unpredicted(model: Saved, fitted: Fitted, data: Data, plan: Plan) -> None:
    task, splits = fitted.task, data.present()
    rows_of = defaultdict(list)
    for row, answer in enumerate(data.gold):
        for name in task.classes_in([answer]):
            rows_of[name].append(row)
    unpredicted = rows_of.keys() - task.classes_in(fitted.predictions)
    in_validation = task.classes_in(gold_labels(splits["validation"]))
    in_doubt = {name for name in unpredicted if in_validation[name] < _TELLING_EXAMPLES}
    if in_doubt:
        rows = {row for name in in_doubt for row in rows_of[name][:_CHECKED_EXAMPLES]}
        predictions = _predict(model, splits["train"].select(sorted(rows)))
        unpredicted -= in_doubt.intersection(task.classes_in(predictions))
    if not unpredicted:
        return
    missed = listing(sorted(unpredicted))
    if plan.mode is Mode.CORRECT:  # it may well predict them on other texts
        warn(f"The model did not learn the examples of {missed}. Add more of them, or raise --learning-rate.")
    else:
        warn(f"The model never predicts {missed}. Add examples of such a class, or merge it with another.")


def _say_how_answers_moved(
    before: Saved,
    after: Saved,
    held_out: dict[str, list[Any]],
    data: Data,
    task: Task,
    metric: str,
    unlabelled: set[str],
) -> None:
    """Compare the saved model with the result. `held_out` are the result's answers for rows that it had not met."""
    for split in ("train", *held_out):
        dataset = data.present()[split]
        dataset = dataset.take(min(len(dataset), _COMPARED_EXAMPLES))
        old = _predict(before, dataset)
        if split == "train":
            new, rows = _predict(after, dataset), f"{count(len(dataset), 'example')} that it was trained on"
        else:
            new, rows = held_out[split][: len(dataset)], count(len(dataset), f"{split} example")
        gold = gold_labels(dataset)
        old_score = task.score(_scorable(task, old, gold, unlabelled), gold).metrics[metric]
        new_score = task.score(_scorable(task, new, gold, unlabelled), gold).metrics[metric]
        say(f"On {rows}, {metric} went from {old_score:.4f} to {new_score:.4f}, and {_moves(task, old, new)}.")


def _moves(task: Task, old: list[Any], new: list[Any]) -> str:
    if task.problem_type == REGRESSION:
        distances = np.abs(np.array(new, dtype=float) - np.array(old, dtype=float))
        distances = distances[~np.isnan(distances)]  # an empty text has no answer
        return f"the answers moved by {distances.mean() if len(distances) else 0:.3g} on average"
    moves = Counter[str]()
    changed = 0
    for before, after in zip(old, new, strict=True):
        if not task.per_word:  # a text's labels move as one
            before = [", ".join(sorted(task.labels_of(before))) or "no label"]
            after = [", ".join(sorted(task.labels_of(after))) or "no label"]
        moves.update(f"{first} to {second}" for first, second in zip(before, after, strict=True) if first != second)
        changed += before != after
    commonest = "; ".join(f"{move}: {number:,}" for move, number in moves.most_common(_SHOWN_MOVES))
    details = f" ({printable(commonest)})" if moves else ""
    return f"{count(changed, 'answer')} changed{details}"
