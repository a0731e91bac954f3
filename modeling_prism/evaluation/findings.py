"""What the error report shows: the parts that all tasks share, and the errors of models that answer once a text."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from datasets import Dataset

from ..data.patterns import WordFinder
from ..inference.predictor import Predictor
from ..tasks import Answer
from ..tasks.metrics import Counts
from .bootstrap import plain_score
from .pages import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale
from .scoring import inputs_of, measure_of

CHECK_THE_LABELS = "Check the labels here first: where a good model is sure and disagrees, the label is often wrong."

_MOST_MISTAKES = 100  # of a list: about as many as someone checks at one sitting
_TABLE_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_WANTED_PRECISIONS = (0.9, 0.95, 0.99)
_SHOWN_CHARACTERS = 600  # of a text, which may be a whole document
_MOST_DOTS = 2000  # more would hide each other, and only make the file larger
_RANGES = 5

Candidate = TypeVar("Candidate", bound=tuple[Any, ...])
# How often each labelled class got each predicted one. None is no mention, or no label.
Confusions = Counter[tuple[str | None, str | None]]


@dataclass(frozen=True)
class ScoredSplit:
    """Each example of `dataset` with its labels, the predictor's answer, and the part of that which is scored.

    Attributes:
        claims: each score that the model gave, before any --min-score, and whether what it scores is right.
    """

    predictor: Predictor
    dataset: Dataset
    gold: list[Any]
    answers: list[Answer]
    predictions: list[Any]
    claims: list[tuple[float, bool]]
    train: Dataset | None


class Stretch(NamedTuple):
    """Part of a text. One with a `label` is highlighted."""

    text: str
    label: str | None = None


class Mistake(NamedTuple):
    """`row` is its place in the data set. `lines` are the text in one or two versions, or a pair's two, by caption."""

    row: int
    gold: str | None
    predicted: str | None
    remark: str
    lines: dict[str, list[Stretch]]


class MistakeList(NamedTuple):
    title: str
    note: str
    total: int
    shown: list[Mistake]


class Breakdown(NamedTuple):
    """A table. Its first column names the rows."""

    title: str
    note: str
    header: Sequence[str]
    rows: list[list[str]]


class Figure(NamedTuple):
    title: str
    chart: Chart
    table: Breakdown
    for_precisions: Breakdown | None = None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The sections of the report.

    Attributes:
        kinds: the kinds of mistake, where there are several.
        familiarity: the scores on what the training data holds and on the rest. None without training data.
        confusions_note: says what the confusions count.
    """

    kinds: Breakdown | None = None
    familiarity: Breakdown | None
    confusions: Confusions = field(default_factory=Counter)
    confusions_note: str = ""
    figure: Figure
    mistakes: list[MistakeList]


def percent(share: Any, whole: Any) -> str:
    """A share of `whole` things, of which there may be none."""
    return f"{100 * share:.1f}" if whole else "–"


def precision_recall_f1(counts: Counts) -> list[str]:
    return [
        percent(counts.precision(), counts.predicted),
        percent(counts.recall(), counts.gold),
        percent(counts.f1(), counts.predicted + counts.gold),
    ]


def worst_mistakes(
    title: str, note: str, candidates: Sequence[Candidate], describe: Callable[[Candidate], Mistake]
) -> MistakeList:
    """The candidates whose first item is highest, in the order of the data where it is equal."""
    worst = heapq.nlargest(_MOST_MISTAKES, candidates, key=lambda candidate: candidate[0])
    return MistakeList(title, note, len(candidates), [describe(candidate) for candidate in worst])


def threshold_figure(claims: Sequence[tuple[float, bool]], gold: int, note: str) -> Figure:
    """Precision and recall if only the predictions that reach a threshold are kept.

    Args:
        claims: each prediction's score, and whether it is right.
        gold: how many there are to be found.
    """
    scores = np.sort([score for score, _ in claims])
    right_scores = np.sort([score for score, is_right in claims if is_right])

    def counts_at(threshold: Any) -> Counts:
        kept, right = (len(each) - np.searchsorted(each, threshold) for each in (scores, right_scores))
        return Counts(kept, np.array(gold), right)

    def cells_at(threshold: float) -> list[str]:
        counts = counts_at(threshold)
        return [f"{counts.predicted:,}", *precision_recall_f1(counts)]

    x = Scale(0, 1, LEFT, RIGHT)
    y = Scale(0, 100, BOTTOM, TOP)
    precision, recall = [], []
    for threshold in np.linspace(0, 1, 201)[:-1].tolist():
        counts = counts_at(threshold)
        if counts.predicted:
            precision.append((x(threshold), y(100 * counts.precision())))
        recall.append((x(threshold), y(100 * counts.recall())))
    chart = Chart("threshold", x.ticks(), y.ticks(), [Curve("precision", precision), Curve("recall", recall)])

    columns = ["Threshold", "Kept", "Precision", "Recall", "F1"]
    rows = [[f"{threshold:.2f}", *cells_at(threshold)] for threshold in _TABLE_THRESHOLDS]
    table = Breakdown("Precision and recall against the threshold", note, columns, rows)

    distinct = np.unique(scores)
    rows = []
    for wanted in _WANTED_PRECISIONS:
        reaching = np.flatnonzero(counts_at(distinct).precision() >= wanted)
        if not len(reaching):
            rows.append([f"{wanted:.0%}", "not reached", "", "", "", ""])
            continue
        lowest = reaching[0]
        threshold = _shortest_decimal(distinct[lowest - 1], distinct[lowest]) if lowest else 0.0
        rows.append([f"{wanted:.0%}", np.format_float_positional(threshold, trim="-"), *cells_at(threshold)])
    wanted_note = "The lowest threshold that gives each precision on this data. Where few are kept, it may be luck."
    return Figure("Percent", chart, table, Breakdown("For a precision", wanted_note, ["Wanted", *columns], rows))


def _shortest_decimal(above: float, at_most: float) -> float:
    """The number with the fewest digits in this range, for a user to type."""
    rounded_down = (math.floor(at_most * 10**digits) / 10**digits for digits in count(1))
    return next(value for value in rounded_down if above < value <= at_most)


def analyse_single_label(scored: ScoredSplit) -> Findings:
    def describe(candidate: tuple[float, int]) -> Mistake:
        score, row = candidate
        lines = _lines(scored.dataset, row)
        return Mistake(row, scored.gold[row], scored.predictions[row], f"score {score:.3f}", lines)

    wrong = [
        (answer["score"], row)
        for row, answer in enumerate(scored.answers)
        if answer["label"] not in (None, scored.gold[row])
    ]
    note = "The answers that prism predict would keep with this --min-score. The others' label would be null."
    return Findings(
        familiarity=_seen_texts(scored, "accuracy"),
        confusions=Counter(zip(scored.gold, scored.predictions, strict=True)),
        confusions_note="Counted in examples.",
        figure=threshold_figure(scored.claims, len(scored.gold), note),
        mistakes=[worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, wrong, describe)],
    )


def analyse_multi_label(scored: ScoredSplit) -> Findings:
    probabilities = scored.predictor.probabilities(inputs_of(scored.dataset))  # an answer lacks the low ones
    columns = scored.predictor.task.label2id
    extra, missed = [], []
    for row, (gold, answer) in enumerate(zip(scored.gold, scored.answers, strict=True)):
        for entry in answer["labels"]:
            if entry["label"] not in gold:
                extra.append((entry["score"], row, f"{entry['label']} has the score {entry['score']:.3f}"))
        for label in gold:
            if label not in scored.predictions[row]:
                score = float(probabilities[row][columns[label]]) if label in columns else 0.0
                missed.append((1 - score, row, f"{label} has the score {score:.3f}"))

    def describe(candidate: tuple[float, int, str]) -> Mistake:
        _, row, remark = candidate
        gold = ", ".join(scored.gold[row]) or None
        predicted = ", ".join(scored.predictions[row]) or None
        return Mistake(row, gold, predicted, remark, _lines(scored.dataset, row))

    note = "The labels that prism predict would keep with this --min-score. Each must also reach its own threshold."
    return Findings(
        familiarity=_seen_texts(scored, "micro_f1"),
        confusions=_swapped_labels(scored),
        confusions_note="Each label that an example missed, with each that it got in error.",
        figure=threshold_figure(scored.claims, sum(map(len, scored.gold)), note),
        mistakes=[
            worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, extra, describe),
            worst_mistakes("Missed labels", "Those with the lowest score come first.", missed, describe),
        ],
    )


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
    gold = np.array(scored.gold)
    predicted = np.nan_to_num(np.array(scored.predictions, dtype=np.float64), nan=gold.mean())  # as the metrics do
    shown = _number_format(gold)

    def describe(candidate: tuple[float, int]) -> Mistake:
        error, row = candidate
        lines = _lines(scored.dataset, row)
        return Mistake(row, shown(gold[row]), shown(predicted[row]), f"off by {error:.4g}", lines)

    errors = [(error, row) for row, error in enumerate(np.abs(predicted - gold).tolist()) if error]
    return Findings(
        familiarity=_seen_texts(scored, "mse"),
        figure=Figure("Predicted value", _scatter(gold, predicted), _errors_by_range(gold, predicted)),
        mistakes=[worst_mistakes("The largest errors", "Check the labels here first.", errors, describe)],
    )


def _number_format(values: np.ndarray) -> Callable[[float], str]:
    """Shows four digits beyond those that all the values share."""
    shared = math.log10(max(1, np.abs(values).max() / np.ptp(values))) if np.ptp(values) else 0
    return f"{{:.{4 + int(shared)}g}}".format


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
    shown = _number_format(gold)
    rows = []
    for number in np.unique(ranges):
        own_gold, own_predicted = gold[ranges == number], predicted[ranges == number]
        name = f"{shown(own_gold.min())} to {shown(own_gold.max())}"
        error = np.abs(own_predicted - own_gold).mean()
        rows.append([name, f"{len(own_gold):,}", shown(own_gold.mean()), shown(own_predicted.mean()), f"{error:.4g}"])
    return Breakdown(
        "Predicted against labelled values",
        f"A dot is an example, of up to {_MOST_DOTS:,}. The ranges have about as many examples each.",
        ["Range", "Count", "Mean label", "Mean prediction", "Mean error"],
        rows,
    )


def _seen_texts(scored: ScoredSplit, metric: str) -> Breakdown | None:
    if scored.train is None:
        return None
    finder = WordFinder(scored.predictor.spec.token_pattern)

    def words_of(text: str | tuple[str, str]) -> list[str]:
        parts = [text] if isinstance(text, str) else text
        return [word.casefold() for part in parts for word in finder.words(part)]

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
    groups = {"Seen whole": same, "New, with only seen words": familiar, "With an unseen word": unseen}
    for name, rows in groups.items():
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
