"""The errors of a model that answers once for a text or a pair: with one label, with several, or with a number."""

from collections import Counter
from itertools import product

import numpy as np
from datasets import Dataset

from ...inference.predictor import Predictor, runner_of
from ...inference.runner import Text
from ..bootstrap import plain_score
from ..charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale
from ..measures import measure_of
from ..scoring import inputs_of
from .findings import (
    CHECK_THE_LABELS,
    Breakdown,
    Confusions,
    Figure,
    Findings,
    Mistake,
    ScoredSplit,
    Stretch,
    threshold_figure,
    worst_mistakes,
)

_SHOWN_CHARACTERS = 600  # of a text, which may be a whole document
_MOST_DOTS = 2000  # more would hide each other, and only make the file larger
_RANGES = 5


def analyse_single_label(scored: ScoredSplit) -> Findings:
    scores = [answer["score"] for answer in scored.answers]
    is_right = [gold == predicted for gold, predicted in zip(scored.gold, scored.predictions, strict=True)]

    def describe(candidate: tuple[float, int]) -> Mistake:
        score, row = candidate
        lines = _lines(scored.dataset, row)
        return Mistake(row + 1, scored.gold[row], scored.predictions[row], f"score {score:.3f}", lines)

    wrong = [(score, row) for row, score in enumerate(scores) if not is_right[row]]
    note = "The answers that prism predict would keep with this --min-score. The others' label would be null."
    return Findings(
        familiarity=_seen_texts(scored, "accuracy"),
        confusions=Counter(zip(scored.gold, scored.predictions, strict=True)),
        confusions_note="Counted in examples.",
        figure=threshold_figure(scores, is_right, len(scores), note),
        mistakes=[worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, wrong, describe)],
    )


def analyse_multi_label(scored: ScoredSplit) -> Findings:
    probabilities = _probabilities(scored.predictor, scored.dataset)
    columns = {label: column for column, label in enumerate(scored.predictor.labels)}
    scores, is_right, extra, missed = [], [], [], []
    for row, (gold, answer) in enumerate(zip(scored.gold, scored.answers, strict=True)):
        for entry in answer["labels"]:
            scores.append(entry["score"])
            is_right.append(entry["label"] in gold)
            if entry["label"] not in gold:
                extra.append((entry["score"], row, f"{entry['label']} has the score {entry['score']:.3f}"))
        for label in gold:
            if label not in scored.predictions[row]:
                score = float(probabilities[row, columns[label]]) if label in columns else 0.0
                missed.append((1 - score, row, f"{label} has the score {score:.3f}"))

    def describe(candidate: tuple[float, int, str]) -> Mistake:
        _, row, remark = candidate
        gold = ", ".join(scored.gold[row]) or None
        predicted = ", ".join(scored.predictions[row]) or None
        return Mistake(row + 1, gold, predicted, remark, _lines(scored.dataset, row))

    note = "The labels that prism predict would keep with this --min-score. Each must also reach its own threshold."
    return Findings(
        familiarity=_seen_texts(scored, "micro_f1"),
        confusions=_swapped_labels(scored),
        confusions_note="Each label that an example missed, with each that it got in error.",
        figure=threshold_figure(scores, is_right, sum(map(len, scored.gold)), note),
        mistakes=[
            worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, extra, describe),
            worst_mistakes("Missed labels", "Those with the lowest score come first.", missed, describe),
        ],
    )


def _probabilities(predictor: Predictor, dataset: Dataset) -> np.ndarray:
    """(examples, labels). An answer holds only those that reach their thresholds."""
    runner = runner_of(predictor)
    batches = runner.batches(map(runner.split, inputs_of(dataset)))
    return np.concatenate([runner.engine.decode(*runner.scores(batch)) for batch in batches])


def _swapped_labels(scored: ScoredSplit) -> Confusions:
    confusions: Confusions = Counter()
    for gold, predicted in zip(scored.gold, scored.predictions, strict=True):
        confusions.update((label, label) for label in gold if label in predicted)
        missed = [label for label in gold if label not in predicted]
        extra = [label for label in predicted if label not in gold]
        if missed or extra:
            confusions.update(product(missed or [None], extra or [None]))
    return confusions


def analyse_regression(scored: ScoredSplit) -> Findings:
    gold, predicted = np.array(scored.gold), np.array(scored.predictions)

    def describe(candidate: tuple[float, int]) -> Mistake:
        error, row = candidate
        lines = _lines(scored.dataset, row)
        return Mistake(row + 1, f"{gold[row]:.4g}", f"{predicted[row]:.4g}", f"off by {error:.4g}", lines)

    errors = [(error, row) for row, error in enumerate(np.abs(predicted - gold).tolist()) if error]
    return Findings(
        familiarity=_seen_texts(scored, "mse"),
        figure=Figure("Predicted value", _scatter(gold, predicted), _errors_by_range(gold, predicted)),
        mistakes=[worst_mistakes("The largest errors", "Check the labels here first.", errors, describe)],
    )


def _scatter(gold: np.ndarray, predicted: np.ndarray) -> Chart:
    ends = [float(min(gold.min(), predicted.min())), float(max(gold.max(), predicted.max()))]
    x = Scale.around(ends, LEFT, RIGHT)
    y = Scale.around(ends, BOTTOM, TOP)
    rows = np.random.default_rng(0).permutation(len(gold))[:_MOST_DOTS]
    dots = [(x(gold[row]), y(predicted[row])) for row in rows]
    diagonal = Curve("no error", [(x(end), y(end)) for end in ends])
    return Chart("labelled value", x.ticks(), y.ticks(), [diagonal], dots)


def _errors_by_range(gold: np.ndarray, predicted: np.ndarray) -> Breakdown:
    inner_edges = np.quantile(gold, np.arange(1, _RANGES) / _RANGES)
    ranges = np.searchsorted(inner_edges, gold)
    rows = []
    for number in np.unique(ranges):
        own_gold, own_predicted = gold[ranges == number], predicted[ranges == number]
        means = [own_gold.mean(), own_predicted.mean(), np.abs(own_predicted - own_gold).mean()]
        name = f"{own_gold.min():.4g} to {own_gold.max():.4g}"
        rows.append([name, f"{len(own_gold):,}", *(f"{mean:.4g}" for mean in means)])
    return Breakdown(
        "Predicted against labelled values",
        f"A dot is an example, of up to {_MOST_DOTS:,}. The ranges have about as many examples each.",
        ["Range", "Count", "Mean label", "Mean prediction", "Mean error"],
        rows,
    )


def _seen_texts(scored: ScoredSplit, metric: str) -> Breakdown | None:
    if scored.train is None:
        return None
    runner = runner_of(scored.predictor)

    def words_of(text: Text) -> list[str]:
        split = runner.split(text)
        return [word.casefold() for word in split.words + split.second]

    known_texts = set(inputs_of(scored.train))
    known_words = {word for text in known_texts for word in words_of(text)}
    same, familiar, unseen = [], [], []
    for row, text in enumerate(inputs_of(scored.dataset)):
        if text in known_texts:
            same.append(row)
        elif known_words.issuperset(words_of(text)):
            familiar.append(row)
        else:
            unseen.append(row)

    measure, table = measure_of(metric), []
    for name, rows in {
        "Seen whole": same,
        "New, with only seen words": familiar,
        "With an unseen word": unseen,
    }.items():
        predictions = [scored.predictions[row] for row in rows]
        gold = [scored.gold[row] for row in rows]
        score = measure.text(plain_score(metric, predictions, gold)) if rows else "–"
        table.append([name, f"{len(rows):,}", score])
    return Breakdown(
        "Seen against unseen texts",
        "Seen means in the training data. Examples that were seen whole make the scores too high.",
        ["Examples", "Count", measure.heading],
        table,
    )


def _lines(dataset: Dataset, row: int) -> dict[str, list[Stretch]]:
    example = dataset[row]
    if "text_pair" in example:
        return {"First": _shortened(example["text"]), "Second": _shortened(example["text_pair"])}
    return {"": _shortened(example["text"])}


def _shortened(text: str) -> list[Stretch]:
    if len(text) <= _SHOWN_CHARACTERS:
        return [Stretch(text)]
    return [Stretch(text[:_SHOWN_CHARACTERS]), Stretch("…")]
