"""The errors of a tagger, by mention. Where tags are plain, each word is a mention of its tag."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..tasks import tags_to_spans
from ..tasks.metrics import Counts
from .findings import Findings, Mistake, Part, Rows, ScoredSplit, against_the_threshold, precision_recall_f1

RIGHT, WRONG_TYPE, WRONG_BORDERS, BOTH_WRONG = "right", "wrong type", "wrong borders", "both wrong"
MISSED, SPURIOUS = "missed", "spurious"
_OUTCOMES = (RIGHT, WRONG_TYPE, WRONG_BORDERS, BOTH_WRONG, MISSED, SPURIOUS)
_SAME, _OTHER, _UNSEEN = "Seen with this label", "Seen only with other labels", "Unseen"
_CONTEXT_WORDS = 15  # on each side of a mistake, since an example may be a whole document


class Mention(NamedTuple):
    label: str
    start: int
    end: int

    def overlap(self, other: "Mention") -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))


class Match(NamedTuple):
    """A labelled mention and a predicted one that overlap, or one that overlaps none."""

    row: int
    gold: Mention | None
    predicted: Mention | None

    @property
    def labels(self) -> tuple[str | None, str | None]:
        return self.gold.label if self.gold else None, self.predicted.label if self.predicted else None

    @property
    def outcome(self) -> str:
        if self.gold is None or self.predicted is None:
            return MISSED if self.gold else SPURIOUS
        same_borders = self.gold[1:] == self.predicted[1:]
        if self.gold.label == self.predicted.label:
            return RIGHT if same_borders else WRONG_BORDERS
        return WRONG_TYPE if same_borders else BOTH_WRONG


def analyse_tagger(scored: ScoredSplit) -> Findings:
    task = scored.predictor.task
    probabilities = scored.predictor.probabilities(scored.inputs)
    is_outside = np.array(task.labels) == "O"
    matches = []  # for each labelled mention, and for each spurious one
    wrong, missed = [], []
    claims = scored.claims if task.has_spans else []
    for row, words in enumerate(probabilities):
        gold = _mentions(scored, scored.gold[row])
        predicted = _mentions(scored, scored.predictions[row])
        for mention, found in _counterparts(gold, predicted):
            matches.append(Match(row, mention, found))
            if found is None:
                score = (words[mention.start : mention.end] @ is_outside).mean()
                missed.append(_mistake(scored, matches[-1], score))
        for number, (mention, labelled) in enumerate(_counterparts(predicted, gold)):
            if task.has_spans:
                score = scored.answers[row]["entities"][number]["score"]
            else:
                score = float(words[number].max())
                claims.append((score, labelled == mention))
            if labelled is None:
                matches.append(Match(row, None, mention))
            if labelled != mention:
                wrong.append(_mistake(scored, Match(row, labelled, mention), score))
    return Findings(
        wrong=wrong,
        missed=missed if task.has_spans else None,
        kinds=_kinds_of_mistake(matches) if task.has_spans else None,
        confusions=Counter(match.labels for match in matches),
        familiarity=_seen_mentions(scored),
        **against_the_threshold(claims, sum(match.gold is not None for match in matches)),
    )


def _mentions(scored: ScoredSplit, tags: Sequence[str], first: int = 0) -> list[Mention]:
    """`first` is the place of the first of these tags in its example."""
    if scored.predictor.task.has_spans:
        return [Mention(label, first + start, first + end) for label, start, end in tags_to_spans(tags)]
    return [Mention(tag, place, place + 1) for place, tag in enumerate(tags, first)]


def _counterparts(own: list[Mention], others: list[Mention]) -> Iterator[tuple[Mention, Mention | None]]:
    """Each of `own` with the overlapping mention of its type, or else with the one that it overlaps most."""
    covering = {place: other for other in others for place in range(other.start, other.end)}
    for mention in own:
        touched = [covering[place] for place in range(mention.start, mention.end) if place in covering]
        alike = [other for other in touched if other.label == mention.label]
        yield mention, max(alike or touched, key=mention.overlap, default=None)


def _mistake(scored: ScoredSplit, match: Match, score: float) -> Mistake:
    _, starts, ends = zip(*filter(None, (match.gold, match.predicted)), strict=True)
    focus = Mention("", min(starts), max(ends))
    words = scored.inputs[match.row]
    lines = {
        "Labelled": _in_context(scored, words, scored.gold[match.row], focus),
        "Predicted": _in_context(scored, words, scored.predictions[match.row], focus),
    }
    remark = f"{match.outcome}, score {score:.3f}"
    return Mistake(score, match.row, *match.labels, remark, lines)


def _in_context(scored: ScoredSplit, words: list[str], tags: list[str], focus: Mention) -> list[Part]:
    """The words around `focus`, with the mentions that overlap it highlighted."""
    place = max(0, focus.start - _CONTEXT_WORDS)
    last = focus.end + _CONTEXT_WORDS
    parts = [Part("…")] if place else []
    for label, start, end in filter(focus.overlap, _mentions(scored, tags[place:last], place)):
        parts.append(Part(" ".join(words[place:start])))
        parts.append(Part(" ".join(words[start:end]), label))
        place = end
    parts.append(Part(" ".join(words[place:last])))
    if last < len(words):
        parts.append(Part("…"))
    return parts


def _kinds_of_mistake(matches: Sequence[Match]) -> Rows:
    by_type: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for match in matches:
        gold, predicted = match.labels
        by_type[str(gold or predicted)][match.outcome] += 1
    named = [("All types", Counter(match.outcome for match in matches))]
    if len(by_type) > 1:
        named += sorted(by_type.items(), key=lambda item: -item[1].total())
    table = [["Type", *map(str.capitalize, _OUTCOMES)]]
    for name, counts in named:
        table.append([name, *(f"{counts[outcome]:,}" for outcome in _OUTCOMES)])
    return table


def _seen_mentions(scored: ScoredSplit) -> Rows:
    labels_of = defaultdict(set)  # each phrase's, in the training data
    for words, tags in zip(scored.train_inputs, scored.train_gold, strict=True):
        for label, start, end in _mentions(scored, tags):
            labels_of[tuple(words[start:end])].add(label)

    tallies = {name: np.zeros(3, dtype=int) for name in (_SAME, _OTHER, _UNSEEN)}  # the fields of `Counts`
    for words, gold_tags, predicted_tags in zip(scored.inputs, scored.gold, scored.predictions, strict=True):
        gold = set(_mentions(scored, gold_tags))
        predicted = set(_mentions(scored, predicted_tags))
        for column, mentions in enumerate((predicted, gold, predicted & gold)):
            for label, start, end in mentions:
                known = labels_of.get(tuple(words[start:end]), ())
                if label in known:
                    tallies[_SAME][column] += 1
                else:
                    tallies[_OTHER if known else _UNSEEN][column] += 1
    table = [["Mentions", "Labelled", "Precision", "Recall", "F1"]]
    for name, tally in tallies.items():
        counts = Counts(*tally)
        table.append([name, f"{counts.gold:,}", *precision_recall_f1(counts)])
    return table
