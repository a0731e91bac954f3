"""What the error report shows: the parts that all tasks share, and the errors of models that answer once a text."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np

from ..data.patterns import WordFinder
from ..inference.predictor import Predictor
from ..tasks import Answer
from ..tasks.metrics import Counts
from .pages import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale
from .scoring import measure_of

_TABLE_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_WANTED_PRECISIONS = (0.9, 0.95, 0.99)
_SHOWN_CHARACTERS = 600  # of a text, which may be a whole document
_MOST_DOTS = 2000  # more would hide each other, and only make the file larger

Rows = list[list[str]]  # a table, whose first row and first column are its headings
Confusions = Counter[tuple[str | None, str | None]]
Claims = list[tuple[float, bool]]  # each score that the model gave, and whether what it scores is right


@dataclass(frozen=True, kw_only=True)
class ScoredSplit:
    """Each example's input and labels, the predictor's answer, and the part of that which is scored.

    Attributes:
        claims: those of the answers before any --min-score.
        train_inputs, train_gold: the training examples, which are empty if none were given.
    """

    predictor: Predictor
    inputs: list[Any]
    gold: list[Any]
    answers: list[Answer]
    predictions: list[Any]
    claims: Claims
    train_inputs: list[Any]
    train_gold: list[Any]


class Part(NamedTuple):
    """Part of a text. One with a `label` is highlighted."""

    text: str
    label: str | None = None


class Mistake(NamedTuple):
    """One wrong answer. The report lists those of the highest `rank`.

    Attributes:
        row: the example's place in the data set.
        lines: the text in one or two versions, or a pair's two, by caption.
    """

    rank: float
    row: int
    gold: str | None
    predicted: str | None
    remark: str
    lines: dict[str, list[Part]]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The sections of the report. errors.html.jinja has their titles and explanations.

    Attributes:
        wrong: the wrong predictions.
        missed: the labels that the model did not find, if it can give several.
        kinds: how many mentions have a wrong type, wrong borders, and so on.
        confusions: how often each labelled class got each predicted one. None is no mention, or no label.
        familiarity: the scores on what the training data holds and on the rest.
        chart: precision and recall against the threshold, or a regressor's values against the labelled ones.
        thresholds, for_precisions: the scores at round thresholds, and at those that give round precisions.
    """

    wrong: list[Mistake]
    missed: list[Mistake] | None = None
    kinds: Rows | None = None
    confusions: Confusions = field(default_factory=Counter)
    familiarity: Rows
    chart: Chart
    thresholds: Rows | None = None
    for_precisions: Rows | None = None


def precision_recall_f1(counts: Counts) -> list[str]:
    """In percent, with a dash for a share of nothing."""
    shares = counts.precision(), counts.recall(), counts.f1()
    wholes = counts.predicted, counts.gold, counts.predicted + counts.gold
    return [f"{100 * share:.1f}" if whole else "–" for share, whole in zip(shares, wholes, strict=True)]


def against_the_threshold(claims: Claims, gold: int) -> dict[str, Any]:
    """The `Findings` on keeping only the predictions that reach a threshold. `gold` are to be found."""
    scores = np.sort([score for score, _ in claims])
    right_scores = np.sort([score for score, is_right in claims if is_right])

    def counts_at(threshold: Any) -> Counts:
        kept = len(scores) - np.searchsorted(scores, threshold)
        right = len(right_scores) - np.searchsorted(right_scores, threshold)
        return Counts(kept, np.array(gold), right)

    def cells_at(threshold: float) -> list[str]:
        counts = counts_at(threshold)
        return [f"{counts.predicted:,}", *precision_recall_f1(counts)]

    x = Scale(0, 1, LEFT, RIGHT)
    y = Scale(0, 100, BOTTOM, TOP)
    precision, recall = [], []
    for threshold in np.arange(0, 1, 0.005):
        counts = counts_at(threshold)
        if counts.predicted:
            precision.append((x(threshold), y(100 * counts.precision())))
        recall.append((x(threshold), y(100 * counts.recall())))
    curves = [Curve("precision", precision), Curve("recall", recall)]
    chart = Chart("threshold", x.ticks(), y.ticks(), curves)

    header = ["Threshold", "Kept", "Precision", "Recall", "F1"]
    thresholds = [header]
    for threshold in _TABLE_THRESHOLDS:
        thresholds.append([f"{threshold:.2f}", *cells_at(threshold)])

    for_precisions = [["Wanted", *header]]
    for wanted in _WANTED_PRECISIONS:
        reaching = np.flatnonzero(counts_at(scores).precision() >= wanted)
        cells = ["not reached", "", "", "", ""]
        if len(reaching):
            lowest = reaching[0]
            threshold = _shortest_decimal(scores[lowest - 1], scores[lowest]) if lowest else 0.0
            cells = [np.format_float_positional(threshold, trim="-"), *cells_at(threshold)]
        for_precisions.append([f"{wanted:.0%}", *cells])
    return {"chart": chart, "thresholds": thresholds, "for_precisions": for_precisions}


def _shortest_decimal(above: float, at_most: float) -> float:
    """The number with the fewest digits in this range, for a user to type."""
    rounded_down = (math.floor(at_most * 10**digits) / 10**digits for digits in count(1))
    return next(value for value in rounded_down if above < value <= at_most)


def analyse_classifier(scored: ScoredSplit) -> Findings:
    """For one label a text or several. Each label that a text missed counts as confused with each that it got."""
    task = scored.predictor.task
    probabilities = scored.predictor.probabilities(scored.inputs)  # an answer lacks the low ones
    wrong: list[Mistake] = []
    missed: list[Mistake] = []
    confusions: Confusions = Counter()
    for row, text in enumerate(scored.inputs):
        gold = task.labels_of(scored.gold[row])
        predicted = task.labels_of(scored.predictions[row])
        lacking: list[Any] = [label for label in gold if label not in predicted]
        extra: list[Any] = [label for label in predicted if label not in gold]
        confusions.update((label, label) for label in gold if label in predicted)
        if lacking or extra:
            confusions.update(product(lacking or [None], extra or [None]))
        for label in extra + lacking:
            score = probabilities[row][task.label2id[label]] if label in task.label2id else 0.0
            remark = f"{label} has the score {score:.3f}"
            mistake = Mistake(score, row, ", ".join(gold) or None, ", ".join(predicted) or None, remark, _lines(text))
            if label in extra:
                wrong.append(mistake)
            else:
                missed.append(mistake._replace(rank=-score))
    return Findings(
        wrong=wrong,
        missed=None if task.has_one_label else missed,
        confusions=confusions,
        familiarity=_seen_texts(scored, "accuracy" if task.has_one_label else "micro_f1"),
        **against_the_threshold(scored.claims, task.classes_in(scored.gold).total()),
    )


def analyse_regressor(scored: ScoredSplit) -> Findings:
    gold = np.array(scored.gold)
    predicted = np.nan_to_num(np.array(scored.predictions, dtype=np.float64), nan=gold.mean())  # as the metrics do
    wrong = []
    for row, error in enumerate(np.abs(predicted - gold)):
        if error:
            shown = f"{gold[row]:.12g}", f"{predicted[row]:.12g}"
            wrong.append(Mistake(error, row, *shown, f"off by {error:.4g}", _lines(scored.inputs[row])))

    ends = [np.min([gold, predicted]), np.max([gold, predicted])]
    x = Scale.around(ends, LEFT, RIGHT)
    y = Scale.around(ends, BOTTOM, TOP)
    rows = np.random.default_rng(0).permutation(len(gold))[:_MOST_DOTS]
    dots = [(x(gold[row]), y(predicted[row])) for row in rows]
    diagonal = Curve("no error", [(x(end), y(end)) for end in ends])
    chart = Chart("labelled value", x.ticks(), y.ticks(), [diagonal], dots)
    return Findings(wrong=wrong, familiarity=_seen_texts(scored, "mse"), chart=chart)


def _seen_texts(scored: ScoredSplit, metric: str) -> Rows:
    finder = WordFinder(scored.predictor.spec.token_pattern)

    def words_of(text: str | Sequence[str]) -> list[str]:
        whole = text if isinstance(text, str) else "\n".join(text)
        return [word.casefold() for word in finder.words(whole)]

    known_texts = set(scored.train_inputs)
    known_words = {word for text in known_texts for word in words_of(text)}
    same, familiar, unseen = [], [], []
    for row, text in enumerate(scored.inputs):
        if text in known_texts:
            same.append(row)
        elif known_words.issuperset(words_of(text)):
            familiar.append(row)
        else:
            unseen.append(row)

    measure = measure_of(metric)
    table = [["Examples", "Count", measure.heading]]
    groups = {"Seen whole": same, "New, with only seen words": familiar, "With an unseen word": unseen}
    for name, rows in groups.items():
        predictions = [scored.predictions[row] for row in rows]
        gold = [scored.gold[row] for row in rows]
        score = measure.text(scored.predictor.task.score(predictions, gold).metrics[metric]) if rows else "–"
        table.append([name, f"{len(rows):,}", score])
    return table


def _lines(text: str | Sequence[str]) -> dict[str, list[Part]]:
    texts = {"": text} if isinstance(text, str) else {"First": text[0], "Second": text[1]}
    lines = {}
    for caption, each in texts.items():
        ellipsis = " …" if len(each) > _SHOWN_CHARACTERS else ""
        lines[caption] = [Part(each[:_SHOWN_CHARACTERS] + ellipsis)]
    return lines
