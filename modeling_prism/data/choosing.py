"""Choosing a table's columns of texts and labels: as asked, by their names, or else by what they hold."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..core.errors import InputError
from ..files.messages import listing, quote, warn
from .base import MAJORITY, MULTI_LABEL, REGRESSION, NoLabelsError, ReadOptions, Records
from .cells import are_meant_as_switches
from .columns import (
    LABEL_NAMES,
    PAIR_NAMES,
    SAMPLE_ROWS,
    SCORE_NAMES,
    SECOND_TEXT_NAMES,
    SENTENCE_ID_NAMES,
    TEXT_NAMES,
    TOKEN_NAMES,
    asked_columns,
    asked_label_columns,
    first_filled,
    flag,
    leaf_name,
    named,
    named_labels,
    plain_name,
    span_columns,
    warn_of_other_labels,
)
from .span_fields import holds_spans

_ID_NAME = re.compile(r"|id|idx|index|unnamed\d*|column\d+")
_GUESSES = re.compile("pred|suggest")
_LABEL_ENDINGS = ("label", "sentiment", "class", "category")
_TIME = re.compile(r".{0,20}\d:\d\d:\d\d.{0,16}")
_FRACTION = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")
# In fewer rows than this, even a column of labels may have no value twice.
_FEW_ROWS = 10
# Where fewer of its values differ than this share, a column with spaces holds names of classes, not prose.
_LEAST_VARIETY_OF_PROSE = 0.1
_LONGEST_USUAL_LABEL = 10  # characters
_LONGEST_UNSPACED_WORD = 5  # characters, in Chinese or Japanese


@dataclass(frozen=True)
class Choice:
    """Names of columns. There are several `labels` if each label has a column of 0 and 1."""

    text: str
    text_pair: str | None
    labels: list[str]

    def by_option(self) -> dict[str, str]:
        chosen = {"label_column": ",".join(self.labels), "text_column": self.text}
        if self.text_pair is not None:
            chosen["text_pair_column"] = self.text_pair
        return chosen


@dataclass(frozen=True)
class _Profile:
    """What a sample of a column's filled cells is like."""

    values: list[str]

    @property
    def variety(self) -> float:
        return len(set(self.values)) / len(self.values)

    @property
    def length(self) -> float:
        return fmean(map(len, self.values))

    @property
    def is_prose(self) -> bool:
        return fmean(map(_is_phrase, self.values)) > MAJORITY and self.variety > _LEAST_VARIETY_OF_PROSE

    @property
    def is_sentences(self) -> bool:
        """Such values can't be labels. They may be the halves of lines of prose that a comma cuts in two."""
        all_differ = len(self.values) > 2 and self.variety == 1
        return all_differ and all(" " in value for value in self.values) and self.length > _LONGEST_USUAL_LABEL

    @property
    def is_scores(self) -> bool:
        return fmean(bool(_FRACTION.fullmatch(value)) for value in self.values) > MAJORITY

    @property
    def is_keys(self) -> bool:
        codes = all(" " not in value and value.isascii() and any(map(str.isdigit, value)) for value in self.values)
        return codes and self.variety == 1

    @property
    def is_class_numbers(self) -> bool:
        return all(value.isdecimal() and len(value) <= 2 for value in self.values)


def _is_phrase(value: str) -> bool:
    """Some scripts have no spaces, so a long run of letters beyond ASCII counts too."""
    return " " in value or (len(value) > _LONGEST_UNSPACED_WORD and not value.isascii())


def choose_columns(records: Records, options: ReadOptions) -> Choice:
    source = records.origin.source
    labels = asked_label_columns(list(records.columns), options)
    chosen = asked_columns(source, list(records.columns), options.without_labels() if labels else options)
    if "label_column" in chosen:
        labels = [chosen.pop("label_column")]

    def free() -> list[str]:
        return [name for name in records.columns if name not in (*chosen.values(), *labels)]

    if not labels:
        labels = _named_labels(records, free(), options)
    if "text_column" not in chosen:
        chosen = _named_texts(records, free(), labels) | chosen

    guessed: dict[str, str] = {}
    if not labels or "text_column" not in chosen:
        wanted = (not labels) + ("text_column" not in chosen)
        profiles = _profiles(records, free(), wanted)
        if not labels:
            labels = _guess_labels(records, free(), profiles, has_text="text_column" in chosen)
            guessed["label_column"] = ",".join(labels)
        if "text_column" not in chosen:
            profiles = {name: profile for name, profile in profiles.items() if name not in labels}
            texts = _guess_texts(records, profiles, has_pair="text_pair_column" in chosen)
            chosen |= texts
            guessed |= texts
    if guessed and (records.named or free()):
        choices = " ".join(f"{flag(option)} {quote(name, 200)}" for option, name in guessed.items())
        warn(f"{source}: going by what the columns hold, it was read with {choices}. Set that to be sure.")
    return Choice(chosen["text_column"], chosen.get("text_pair_column"), labels)


def _named_labels(records: Records, names: list[str], options: ReadOptions) -> list[str]:
    columns = {name: records.columns[name] for name in names}
    scores = named(names, SCORE_NAMES)
    if options.problem_type == REGRESSION and scores:
        return scores[:1]
    offsets = [name for name in names if holds_spans(columns[name])]
    if offsets and all("." in name or name in offsets for name in named(names, LABEL_NAMES)):
        # No usual name says otherwise. A nested one may well be the list of all labels, as in Ground Truth.
        return [_choose_spans(records.origin.source, offsets)]
    found = named_labels(records.origin.source, columns)
    if options.problem_type == MULTI_LABEL:
        switches = _switch_columns(records, names)
        if switches and found in (None, *switches):
            return switches
    if found is not None:
        return [found]
    spans = span_columns(columns)
    return spans if records.named and len(spans) == 1 else []


def _choose_spans(source: str, names: list[str]) -> str:
    """A column with a usual name, else the first. A model's guesses, which tools export too, come last."""
    ranked = list(dict.fromkeys([*named(names, LABEL_NAMES), *names]))
    chosen, *others = sorted(ranked, key=lambda name: bool(_GUESSES.search(plain_name(name))))
    if others:
        warn_of_other_labels(source, chosen, others)
    return chosen


def _switch_columns(records: Records, names: list[str]) -> list[str]:
    """The columns of 0 and 1, if there are several and they have names to give to their labels."""
    names = [name for name in names if records.named and not _ID_NAME.fullmatch(plain_name(name))]
    switches = [name for name in names if are_meant_as_switches(records.columns[name])]
    return switches if len(switches) > 1 else []


def _named_texts(records: Records, names: list[str], labels: list[str]) -> dict[str, str]:
    source = records.origin.source
    for first, second in PAIR_NAMES:
        firsts, seconds = named(names, [first]), named(names, [second])
        if firsts and seconds:
            return {"text_column": firsts[0], "text_pair_column": seconds[0]}

    tokens, texts = named(names, TOKEN_NAMES), named(names, TEXT_NAMES)
    if not texts:
        return {"text_column": tokens[0]} if tokens else {}
    if tokens and labels:
        token, label = first_filled(records.columns[tokens[0]]), first_filled(records.columns[labels[0]])
        if _is_labelled_by_token(token, label, texts[0]):
            return {"text_column": tokens[0]}
    if len(texts) > 1 and leaf_name(texts[0]) not in ("text", "sentence"):
        warn(
            f"{source}: the texts were read from the column {quote(texts[0])}, not from {listing(texts[1:])}. "
            "To choose, set --text-column."
        )
    seconds = named(names, SECOND_TEXT_NAMES)
    if seconds:
        warn(f"{source}: the column {quote(seconds[0])} was not read. For pairs, set --text-pair-column.")
    return {"text_column": texts[0]}


def _is_labelled_by_token(token: Any, label: Any, text_name: str) -> bool:
    """Whether a table that has both texts and tokens labels the tokens."""
    if isinstance(token, list):
        return isinstance(label, list) and not isinstance(label[0], list | dict)
    # A token a row, beside its sentence's number or text; or lists that were written as strings.
    return plain_name(text_name) in SENTENCE_ID_NAMES or str(label).startswith("[")


def _profiles(records: Records, names: list[str], wanted: int) -> dict[str, _Profile]:
    """The columns that could hold texts or labels: no ids, no times, and no keys if enough others are left."""
    step = max(1, len(records.origin.numbers) // SAMPLE_ROWS)
    profiles = {}
    for name in names:
        cells = [value for value in records.columns[name][::step] if value not in (None, "")]
        if any(isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in cells):
            continue
        values = [str(cell).strip() for cell in cells]
        if values and not _ID_NAME.fullmatch(plain_name(name)) and not all(map(_TIME.fullmatch, values)):
            profiles[name] = _Profile(values)
    if len(profiles) <= wanted:
        return profiles
    others = {name: profile for name, profile in profiles.items() if not profile.is_keys}
    could_be_labels = [each for each in others.values() if not each.is_prose and len(set(each.values)) > 1]
    if could_be_labels:
        return others
    return {name: each for name, each in profiles.items() if name in others or each.is_scores}


def _guess_labels(records: Records, names: list[str], profiles: dict[str, _Profile], *, has_text: bool) -> list[str]:
    """The columns of labels, if only one reading is likely. Labels repeat, and are shorter than texts."""
    if has_text:
        likely = [name for name, each in profiles.items() if each.variety < 1 or len(each.values) < _FEW_ROWS]
        if all(len(set(profiles[name].values)) == 1 for name in likely):  # scores may all differ
            likely = [name for name, each in profiles.items() if each.is_scores] or likely
    elif len(profiles) == 2:
        ranks = {name: (each.is_prose, each.variety, each.length) for name, each in profiles.items()}
        likely = [min(reversed(ranks), key=ranks.__getitem__)]
    elif len(profiles) > 2:
        likely = [name for name, each in profiles.items() if not each.is_prose]
    else:
        likely = []

    switches = _switch_columns(records, names)
    if len(likely) > 1 and records.named:
        by_ending = [name for name in likely if plain_name(name).endswith(_LABEL_ENDINGS)]
        likely = by_ending or ([] if switches else named(likely, SCORE_NAMES))
    elif len(likely) > 1:  # class numbers beside other notes, as in CoLA and Sentiment140
        likely = [name for name in likely if profiles[name].is_class_numbers]

    if len(likely) == 1 and not profiles[likely[0]].is_sentences:
        return likely
    if switches:
        return switches
    raise NoLabelsError(
        f"{records.origin.source}: can't tell which column holds the labels. Set --label-column to one of: "
        f"{listing(list(records.columns), 30)}."
    )


def _guess_texts(records: Records, profiles: dict[str, _Profile], *, has_pair: bool) -> dict[str, str]:
    texts = list(profiles)
    if len(texts) > 1:
        texts = [name for name in texts if profiles[name].is_prose]
    if len(texts) == 1:
        return {"text_column": texts[0]}
    if len(texts) == 2 and not records.named and not has_pair:
        return {"text_column": texts[0], "text_pair_column": texts[1]}
    raise InputError(
        f"{records.origin.source}: can't tell which column holds the texts. Set --text-column, and for pairs "
        f"--text-pair-column, to one of: {listing(list(records.columns), 30)}."
    )
