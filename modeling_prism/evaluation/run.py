"""`prism eval`: a model's scores on labelled data, with its predictions and its error report if they are asked for."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, printable
from ..data.base import Origin
from ..data.splits import DataSource
from ..files.folders import own_files
from ..files.messages import format_table, listing, warn
from ..files.streams import local_path
from ..inference.predictor import Predictor
from ..tasks import Regression, Scores, SingleLabel
from .baselines import TrivialBaseline, trivial_baseline
from .findings import ScoredSplit, analyse_classifier, analyse_regressor
from .pages import TEMPLATES, render_page, write_page
from .scoring import calibration_error, gold_labels, inputs_of, labels_in, load_held_out, predictions_of
from .tagger_findings import analyse_tagger

Source = str | os.PathLike[str]

_MOST_CONFUSIONS = 15
_MOST_MATRIX_LABELS = 20  # a wider matrix would not fit a desktop's page


class EvalResult(NamedTuple):
    """`data` names the file, or the data set, of the `split` that was scored."""

    data: str
    split: str
    scores: Scores
    baseline: TrivialBaseline
    min_score: float | None = None
    answered: float | None = None  # the share of texts that a classifier still labels under `min_score`

    def to_json(self) -> dict[str, Any]:
        found = {
            **self.scores.metrics,
            "classes": self.scores.classes,
            "baseline": self.baseline.to_json(),
            "data": self.data,
            "split": self.split,
            "min_score": self.min_score,
            "answered": self.answered,
        }
        return {key: value for key, value in found.items() if value is not None}

    def to_text(self) -> str:
        sections = [printable(f"{self.data}, {self.split} split")]
        if self.scores.classes:
            names = ("precision", "recall", "f1")
            rows = [["", *names, "support"]]
            for label, scores in self.scores.classes.items():
                rows.append([label, *(f"{scores[name]:.4f}" for name in names), f"{scores['support']:,}"])
            sections.append(format_table(rows))
        rows = [["", "model", "baseline"]]
        for name, value in self.scores.metrics.items():
            baseline = self.baseline.metrics.get(name)
            rows.append([name, _number(value), "" if baseline is None else _number(baseline)])
        sections.append(f"{format_table(rows)}\nThe baseline is {self.baseline.name}.")
        if self.answered:
            precision = self.scores.metrics["accuracy"] / self.answered
            sections.append(
                f"{self.answered:.1%} of the texts reach --min-score {self.min_score}, and {precision:.1%} of those "
                "get the right label. The others count as wrong."
            )
        return "\n\n".join(sections)


def _number(value: float) -> str:
    """Four decimals, unless they would hide a small squared error."""
    return f"{value:.3g}" if 0 < value < 0.001 else f"{value:.4f}"


def evaluate_model(
    model: Source,
    source: DataSource,
    *,
    rules: Source | None = None,
    min_score: float | None = None,
    threads: int | None = None,
    predictions: Source | None = None,
    report: Source | None = None,
) -> EvalResult:
    """Score the test split, or the validation split if there is none.

    Args:
        min_score: score the answers that `prism predict` gives with it.
        predictions: a file that gets a JSON object for each example, with the right answer under `gold`.
        report: a file that gets the error report, as HTML.
    """
    model_files = [local_path(model) / name for name in own_files(local_path(model))]
    read = [source.train_file, source.validation_file, source.test_file, rules, *model_files]
    _check_output("--predictions", predictions, read)
    _check_output("--report", report, [*read, predictions])

    predictor = Predictor(model, rules=rules, threads=threads)
    predictor([], min_score=min_score)  # refuses a bad one before the data is read
    splits, split = load_held_out(predictor, source)
    dataset = splits.present()[split]
    unknown = sorted(labels_in(dataset).difference(predictor.labels))
    if unknown:
        warn(f"The model lacks the labels {listing(unknown, 20)}. They count as wrong.")

    task = predictor.task
    inputs = inputs_of(dataset)
    gold = gold_labels(dataset)
    all_answers = predictor(inputs)
    answers = all_answers if min_score is None else predictor(inputs, min_score=min_score)
    predicted = predictions_of(predictor, answers)
    answered = None
    if min_score is not None and isinstance(task, SingleLabel):
        answered = 1 - predicted.count(None) / len(predicted)
    file = getattr(source, f"{split}_file")
    name = splits.name if file is None else _name_of(file)
    result = EvalResult(name, split, task.score(predicted, gold), trivial_baseline(splits, split), min_score, answered)

    claims = [claim for pair in zip(all_answers, gold, strict=True) for claim in task.claims(*pair)]
    scored = ScoredSplit(
        predictor=predictor,
        inputs=inputs,
        gold=gold,
        answers=answers,
        predictions=predicted,
        claims=claims,
        train_inputs=inputs_of(splits.train) if splits.train else [],
        train_gold=gold_labels(splits.train) if splits.train else [],
    )
    if predictions is not None:
        texts = {name: dataset[name][:] for name in ("text", "text_pair") if name in dataset.column_names}
        with _with_folder(predictions).open("w", encoding="utf-8") as lines:
            for row, answer in enumerate(answers):
                text = {name: column[row] for name, column in texts.items()}
                lines.write(json.dumps({**text, **answer, "gold": gold[row]}) + "\n")
    if report is not None:
        heading = {"model": _name_of(model), "rules": None if rules is None else _name_of(rules), "evaluation": result}
        write_page(_with_folder(report), _error_report(scored, splits.origins[split], heading))
    return result


def _error_report(scored: ScoredSplit, origin: Origin, heading: dict[str, Any]) -> str:
    """The page. `origin` says where each example begins in the user's file."""
    task = scored.predictor.task
    analyse = analyse_regressor if isinstance(task, Regression) else analyse_classifier
    findings = analyse_tagger(scored) if task.per_word else analyse(scored)
    totals: Counter[str | None] = Counter()  # how often each label is the labelled one
    for (gold, predicted), times in findings.confusions.items():
        totals[gold] += times
        totals[predicted] += 0
    # An example with several labels is in several cells of a row, so its rows would not add up.
    has_matrix = task.has_one_label and len(totals) <= _MOST_MATRIX_LABELS
    wrong = [(*pair, times) for pair, times in findings.confusions.most_common() if pair[0] != pair[1]]
    values = {
        "findings": findings,
        "task": task,
        "origin": origin,
        "examples": len(scored.gold),
        "training_examples": len(scored.train_gold),
        "calibration_error": calibration_error(scored.claims),
        "confusions": wrong[:_MOST_CONFUSIONS],
        "other_confusions": len(wrong[_MOST_CONFUSIONS:]),
        "matrix_labels": sorted(totals, key=lambda label: (label is None, -totals[label])) if has_matrix else [],
    }
    return render_page(TEMPLATES / "errors.html.jinja", values | heading, {})


def _check_output(flag: str, output: Source | None, others: Sequence[Source | None]) -> None:
    if output is None:
        return
    path = local_path(output)
    if path.is_dir():
        raise InputError(f"{flag} {path} is a folder. Give the name of a file.")
    for other in (local_path(each) for each in others if each is not None):
        is_linked = path.is_file() and other.is_file() and path.samefile(other)
        if is_linked or path.resolve() == other.resolve():
            raise InputError(f"{flag} {path} would overwrite another file of this command. Give a file of its own.")


def _with_folder(output: Source) -> Path:
    path = local_path(output)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _name_of(source: Source) -> str:
    """A Hub id, or a name without its folders, which a report that is passed on should not reveal."""
    path = local_path(source)
    return path.resolve().name if path.exists() else os.fspath(source)
