"""The errors of a tagger: by mention if its tags mark spans, and otherwise by word."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from ..tasks import tags_to_spans
from ..tasks.metrics import Counts
from .findings import (
    CHECK_THE_LABELS,
    Breakdown,
    Confusions,
    Findings,
    Mistake,
    ScoredSplit,
    Stretch,
    percent,
    precision_recall_f1,
    threshold_figure,
    worst_mistakes,
)

RIGHT, WRONG_TYPE, WRONG_BORDERS, BOTH_WRONG = "right", "wrong type", "wrong borders", "both wrong"
MISSED, SPURIOUS = "missed", "spurious"
_OUTCOMES = (RIGHT, WRONG_TYPE, WRONG_BORDERS, BOTH_WRONG, MISSED, SPURIOUS)
_FAMILIARITIES = ("Seen with this label", "Seen only with other labels", "Unseen")
_CONTEXT_WORDS = 15  # on each side of a mistake, since an example may be a whole document


class Mention(NamedTuple):
    label: str
    start: int
    end: int

    def overlap(self, other: "Mention") -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))


class Match(NamedTuple):
    """A mention, and the one on the other side that it most resembles, if any overlaps it."""

    row: int
    mention: Mention
    counterpart: Mention | None

    def outcome(self, if_alone: str) -> str:
        if self.counterpart is None:
            return if_alone
        same_borders = (self.mention.start, self.mention.end) == (self.counterpart.start, self.counterpart.end)
        if self.mention.label == self.counterpart.label:
            return RIGHT if same_borders else WRONG_BORDERS
        return WRONG_TYPE if same_borders else BOTH_WRONG

    @property
    def is_right(self) -> bool:
        return self.mention == self.counterpart


def analyse_tagger(scored: ScoredSplit) -> Findings:
    if scored.predictor.task.has_spans:
        return _analyse_mentions(scored)
    return _analyse_words(scored)


def _mentions(tags: Sequence[str]) -> list[Mention]:
    return [Mention(*span) for span in tags_to_spans(tags)]


def _matches(own: Sequence[list[Mention]], others: Sequence[list[Mention]]) -> Iterator[Match]:
    """Each of `own` with the overlapping mention of its type, or else with the one that it overlaps most."""
    for row, (mentions, candidates) in enumerate(zip(own, others, strict=True)):
        covering = {place: other for other in candidates for place in range(other.start, other.end)}
        for mention in mentions:
            touched = [covering[place] for place in range(mention.start, mention.end) if place in covering]
            alike = [other for other in touched if other.label == mention.label]
            yield Match(row, mention, max(alike or touched, key=mention.overlap, default=None))


def _analyse_mentions(scored: ScoredSplit) -> Findings:
    sentences = scored.dataset["tokens"][:]
    gold = [_mentions(tags) for tags in scored.gold]
    predicted = [_mentions(tags) for tags in scored.predictions]
    gold_matches = list(_matches(gold, predicted))
    predicted_matches = list(_matches(predicted, gold))
    scores = [entity["score"] for answer in scored.answers for entity in answer["entities"]]

    def describe(candidate: tuple[float, int, str, Mention | None, Mention | None]) -> Mistake:
        score, row, outcome, labelled, found = candidate
        both = [mention for mention in (labelled, found) if mention is not None]
        focus = Mention("", min(mention.start for mention in both), max(mention.end for mention in both))
        lines = {
            "Labelled": _in_context(sentences[row], focus, gold[row]),
            "Predicted": _in_context(sentences[row], focus, predicted[row]),
        }
        labels = [None if mention is None else mention.label for mention in (labelled, found)]
        return Mistake(row, labels[0], labels[1], f"{outcome}, score {score:.3f}", lines)

    wrong = [
        (score, match.row, match.outcome(SPURIOUS), match.counterpart, match.mention)
        for score, match in zip(scores, predicted_matches, strict=True)
        if not match.is_right
    ]
    outside = np.array(scored.predictor.labels) == "O"
    word_scores = [words @ outside for words in scored.predictor.probabilities(sentences)]
    missed = [
        (word_scores[row][mention.start : mention.end].mean(), row, MISSED, mention, None)
        for row, mention, counterpart in gold_matches
        if counterpart is None
    ]
    kept_note = "The entities that prism predict would keep with this --min-score."
    missed_note = "The score is the model's confidence that these words are no mention."
    return Findings(
        kinds=_kinds_of_mistake(gold_matches, predicted_matches),
        familiarity=_seen_mentions(scored.train, sentences, gold_matches, predicted_matches),
        confusions=_confused_types(gold_matches, predicted_matches),
        confusions_note="The types of mentions that overlap, whether or not their borders agree.",
        figure=threshold_figure(scored.claims, len(gold_matches), kept_note),
        mistakes=[
            worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, wrong, describe),
            worst_mistakes("Missed mentions", missed_note, missed, describe),
        ],
    )


def _kinds_of_mistake(gold_matches: Sequence[Match], predicted_matches: Sequence[Match]) -> Breakdown:
    by_type: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for match in gold_matches:
        by_type[match.mention.label][match.outcome(MISSED)] += 1
    for match in predicted_matches:
        if match.counterpart is None:
            by_type[match.mention.label][SPURIOUS] += 1
    named = [("All types", sum(by_type.values(), Counter[str]()))]
    if len(by_type) > 1:
        named += sorted(by_type.items(), key=lambda item: -item[1].total())
    return Breakdown(
        "Wrong types and wrong borders",
        "Each labelled mention counts once, by the prediction that overlaps it. A spurious prediction overlaps none.",
        ["Type", *(outcome.capitalize() for outcome in _OUTCOMES)],
        [[name, *(f"{counts[outcome]:,}" for outcome in _OUTCOMES)] for name, counts in named],
    )


def _confused_types(gold_matches: Sequence[Match], predicted_matches: Sequence[Match]) -> Confusions:
    confusions: Confusions = Counter()
    for _, mention, counterpart in gold_matches:
        confusions[mention.label, None if counterpart is None else counterpart.label] += 1
    for _, mention, counterpart in predicted_matches:
        if counterpart is None:
            confusions[None, mention.label] += 1
    return confusions


class _TrainingLabels:
    """The labels that each word or phrase has in the training data."""

    def __init__(self, uses: Iterable[tuple[Hashable, str]]) -> None:
        self._uses = set(uses)
        self._texts = {text for text, _ in self._uses}

    def familiarity(self, text: Hashable, label: str) -> str:
        same, other, unseen = _FAMILIARITIES
        if (text, label) in self._uses:
            return same
        return other if text in self._texts else unseen


def _seen_mentions(
    train: Dataset | None,
    sentences: Sequence[list[str]],
    gold_matches: Sequence[Match],
    predicted_matches: Sequence[Match],
) -> Breakdown | None:
    if train is None:
        return None
    known = _TrainingLabels(
        (tuple(words[start:end]), label)
        for words, tags in zip(train["tokens"][:], train["tags"][:], strict=True)
        for label, start, end in tags_to_spans(tags)
    )

    def familiarity(match: Match) -> str:
        label, start, end = match.mention
        return known.familiarity(tuple(sentences[match.row][start:end]), label)

    gold = Counter(map(familiarity, gold_matches))
    predicted = Counter(map(familiarity, predicted_matches))
    right = Counter(familiarity(match) for match in gold_matches if match.is_right)
    rows = []
    for name in _FAMILIARITIES:
        counts = Counts(*np.array([predicted[name], gold[name], right[name]]))
        rows.append([name, f"{gold[name]:,}", *precision_recall_f1(counts)])
    return Breakdown(
        "Seen against unseen mentions",
        "A mention is seen if the same words, in the same case, are a mention in the training data. "
        "The unseen ones say most about new text.",
        ["Mentions", "Labelled", "Precision", "Recall", "F1"],
        rows,
    )


class _TaggedWord(NamedTuple):
    score: float
    row: int
    place: int
    text: str
    gold: str
    predicted: str


def _analyse_words(scored: ScoredSplit) -> Findings:
    sentences = scored.dataset["tokens"][:]
    word_scores = [words.max(axis=1).tolist() for words in scored.predictor.probabilities(sentences)]
    words = [
        _TaggedWord(word_scores[row][place], row, place, text, scored.gold[row][place], scored.predictions[row][place])
        for row, sentence in enumerate(sentences)
        for place, text in enumerate(sentence)
    ]

    def describe(word: _TaggedWord) -> Mistake:
        focus = Mention("", word.place, word.place + 1)
        lines = {"": _in_context(sentences[word.row], focus, [focus])}
        return Mistake(word.row, word.gold, word.predicted, f"score {word.score:.3f}", lines)

    claims = [(word.score, word.gold == word.predicted) for word in words]
    wrong = [word for word in words if word.gold != word.predicted]
    return Findings(
        familiarity=_seen_words(scored.train, words),
        confusions=Counter((word.gold, word.predicted) for word in words),
        confusions_note="Counted in words.",
        figure=threshold_figure(claims, len(words), "Only the tags whose score reaches the threshold are kept."),
        mistakes=[worst_mistakes("The most confident mistakes", CHECK_THE_LABELS, wrong, describe)],
    )


def _seen_words(train: Dataset | None, words: Sequence[_TaggedWord]) -> Breakdown | None:
    if train is None:
        return None
    known = _TrainingLabels(
        use
        for sentence, tags in zip(train["tokens"][:], train["tags"][:], strict=True)
        for use in zip(sentence, tags, strict=True)
    )
    total = Counter(known.familiarity(word.text, word.gold) for word in words)
    right = Counter(known.familiarity(word.text, word.gold) for word in words if word.gold == word.predicted)
    return Breakdown(
        "Seen against unseen words",
        "A word is seen if it is in the training data, in the same case. The unseen ones say most about new text.",
        ["Words", "Count", "Accuracy"],
        [
            [name, f"{total[name]:,}", percent(right[name] / max(1, total[name]), total[name])]
            for name in _FAMILIARITIES
        ],
    )


def _in_context(words: Sequence[str], focus: Mention, mentions: Iterable[Mention]) -> list[Stretch]:
    """The words around `focus`, with the mentions that overlap it highlighted."""
    start = max(0, focus.start - _CONTEXT_WORDS)
    end = focus.end + _CONTEXT_WORDS
    stretches = [Stretch("…")] if start > 0 else []
    for mention in mentions:
        if mention.overlap(focus):
            stretches.append(Stretch(" ".join(words[start : mention.start])))
            stretches.append(Stretch(" ".join(words[mention.start : mention.end]), mention.label))
            start = mention.end
    stretches.append(Stretch(" ".join(words[start:end])))
    if max(start, end) < len(words):
        stretches.append(Stretch("…"))
    return stretches
