"""`prism eval`: a model's scores on labelled data, with its predictions and its error report if they are asked for."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, printable
from ..core.task_kind import Scores
from ..data.examples import listing, warn
from ..data.splits import DataSource
from ..files.folders import own_files
from ..files.hub import local_path
from ..files.text_tables import format_table
from ..inference.predictor import Predictor, runner_of
from .error_analysis.findings import ScoredSplit
from .error_analysis.report import error_report
from .pages import write_page
from .scoring import gold_labels, labels_in, load_held_out, score_dataset
from .trivial_baseline import TrivialBaseline, trivial_baseline

Source = str | os.PathLike[str]


class EvalResult(NamedTuple):
    data: str
    split: str
    scores: Scores
    baseline: TrivialBaseline

    def to_json(self) -> dict[str, Any]:
        others = {"baseline": self.baseline.to_json(), "data": self.data, "split": self.split}
        return {**self.scores.metrics, "classes": self.scores.classes, **others}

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
        return "\n\n".join(sections)


def _number(value: float) -> str:
    """Four decimals, unless they would hide a small squared error."""
    return f"{value:.3g}" if 0 < value < 0.001 else f"{value:.4f}"


def evaluate_model(
    model: Source,
    source: DataSource,
    *,
    rules: Source | None = None,
    threads: int | None = None,
    predictions: Source | None = None,
    report: Source | None = None,
) -> EvalResult:
    """Score the test split, or the validation split if there is none.

    Args:
        predictions: a file that gets a JSON object for each example, with the right answer under `gold`.
        report: a file that gets the error report, as HTML.
    """
    model_files = [local_path(model) / name for name in own_files(local_path(model))]
    inputs = [source.train_file, source.validation_file, source.test_file, rules, *model_files]
    _check_output("--predictions", predictions, inputs)
    _check_output("--report", report, [*inputs, predictions])

    predictor = Predictor(model, rules=rules, threads=threads)
    splits, split = load_held_out(predictor, source)
    dataset = splits.present()[split]
    unknown = sorted(labels_in(dataset).difference(predictor.labels))
    if unknown:
        warn(f"The model lacks the labels {listing(unknown, 20)}. They count as wrong.")
    scores, answers = score_dataset(predictor, dataset)
    result = EvalResult(splits.name, split, scores, trivial_baseline(splits, split))

    predicted = [runner_of(predictor).kind.prediction(answer) for answer in answers]
    scored = ScoredSplit(predictor, dataset, gold_labels(dataset), answers, predicted, splits.train)
    if predictions is not None:
        _write_predictions(_with_folder(predictions), scored)
    if report is not None:
        rules_name = None if rules is None else _name_of(rules)
        html = error_report(scored, model=_name_of(model), rules=rules_name, evaluation=result)
        write_page(_with_folder(report), html)
    return result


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


def _write_predictions(path: Path, scored: ScoredSplit) -> None:
    dataset = scored.dataset
    texts = {name: dataset[name][:] for name in ("text", "text_pair") if name in dataset.column_names}
    with path.open("w", encoding="utf-8") as file:
        for row, answer in enumerate(scored.answers):
            inputs = {name: column[row] for name, column in texts.items()}
            file.write(json.dumps({**inputs, **answer, "gold": scored.gold[row]}) + "\n")
