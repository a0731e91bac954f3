"""What the labels of texts are: one class, several, or a score. It is decided once, for all the splits together."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from ..core.errors import InputError, check_choice
from ..files.messages import count, listing, quote, warn
from .base import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION, Examples, NoLabelsError
from .cells import NEARLY_ALL, NO_NUMBER, as_number
from .columns import CLASS_NAMES, SCORE_NAMES, leaf_name, plain_name
from .joined_labels import find_separator, may_be_joined, split_labels
from .spellings import find_twins, with_one_spelling

PROBLEM_TYPES = (SINGLE_LABEL, MULTI_LABEL, REGRESSION)

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+)?")
_CODE = re.compile(r"0\d.*")  # no program writes a number with a zero in front
# Up to this many different values could well be classes, whatever they look like.
_FEW_CLASSES = 50
# Under this share, rows with several labels may be slips in data that has one a row.
_RARE = 0.01
# Over this share, rows with an empty list of labels may be rows that nobody got to.
_MANY_EMPTY = 1 / 3


def settle_labels(
    splits: Sequence[Examples], problem_type: str | None, separator: str | None = None, known: Collection[str] = ()
) -> tuple[list[Examples], str]:
    """The splits with a string, a list of strings or a float as each label, and the problem type that this is.

    Args:
        problem_type: if None, it is found from the labels.
        separator: what joins several labels in a string. If None, it is found from the labels.
        known: a saved model's labels, which are never cut up.
    """
    if problem_type is not None:
        check_choice("problem type", problem_type, PROBLEM_TYPES)
    if separator is not None and problem_type not in (None, MULTI_LABEL):
        raise InputError(f"--label-separator is for multi-label data, not for {problem_type}. Leave it out.")
    if separator == "":
        raise InputError("--label-separator is empty. Give what stands between two labels, such as ',' or ' '.")

    splits = with_one_spelling(splits, "label", known)
    if separator is not None:
        problem_type = MULTI_LABEL
    elif problem_type == MULTI_LABEL:
        separator = find_separator(_strings(splits), known, expected=True)
    elif problem_type is None:
        problem_type, separator = _find_problem_type(splits)

    if problem_type == MULTI_LABEL:
        return [_as_label_sets(split, separator, known) for split in splits], problem_type
    convert = _as_scores if problem_type == REGRESSION else as_classes
    return [convert(split) for split in splits], problem_type


def _strings(splits: Sequence[Examples]) -> Counter[str]:
    """How often each label occurs that was written as a string, not as a list."""
    labels = chain.from_iterable(split.columns["label"] for split in splits)
    return Counter(label for label in labels if isinstance(label, str) and label)


def _find_problem_type(splits: Sequence[Examples]) -> tuple[str, str | None]:
    """The problem type, and what joins the labels if they are joined."""
    for split in splits:
        if split.label_per_column and any(x is not None and len(x) != 1 for x in split.columns["label"]):
            return MULTI_LABEL, None

    strings = _strings(splits)
    separator = find_separator(strings)
    several = [
        (split, row)
        for split in splits
        for row, label in enumerate(split.columns["label"])
        if label and len(split_labels(label, separator)) > 1
    ]
    if not several:
        return REGRESSION if _are_scores(strings, splits[0]) else SINGLE_LABEL, None

    split, row = several[0]
    label = split.columns["label"][row]
    if len(several) == 1:  # as likely a slip as a kind of task, and either guess would change the whole model
        found = split_labels(label, separator)
        raise split.origin.error(
            row,
            f"{len(found)} labels on one row ({listing(found, 4)}), though no other row has more than one. "
            f"Keep one, or set --problem-type {MULTI_LABEL}.",
        )
    if isinstance(label, str):
        split.origin.warn(
            [row],
            f"{quote(label)} was read as several labels joined by {quote(separator)}, so the task is multi-label. "
            f"Set --label-separator to be sure, or --problem-type {SINGLE_LABEL} if it is one class.",
        )
    elif len(several) < _RARE * sum(map(len, splits)):
        split.origin.warn(
            [row for other, row in several if other is split],
            f"the task was read as multi-label, though only {len(several):,} rows have several labels. "
            f"Keep one label in each, or set --problem-type {MULTI_LABEL} to be sure.",
        )
    return MULTI_LABEL, separator


def _are_scores(counts: Counter[str], first: Examples) -> bool:
    """Whether these labels are numbers to predict. Whole numbers are classes."""
    source = first.origin.source
    column = leaf_name(first.chosen.get("label_column", ""))
    filled = [label for label in counts if label.casefold() not in NO_NUMBER]
    parsed = {label: as_number(label) for label in filled}
    numbers = {label: number for label, number in parsed.items() if number is not None}
    if not numbers or sum(counts[label] for label in numbers) < NEARLY_ALL * sum(counts[label] for label in filled):
        return False

    distinct = len(set(numbers.values()))
    fractions = [label for label, number in numbers.items() if not number.is_integer()]
    are_codes = column in CLASS_NAMES or any(map(_CODE.fullmatch, numbers))
    if not fractions or are_codes:
        if fractions or (column in SCORE_NAMES and distinct > 2):
            shown = listing(sorted(numbers, key=numbers.__getitem__), 5)
            warn(
                f"{source}: each of the labels {shown} was read as a class. "
                f"To predict them as numbers, set --problem-type {REGRESSION}."
            )
        return False
    if column not in SCORE_NAMES and distinct <= _FEW_CLASSES:
        warn(
            f"{source}: labels such as {quote(fractions[0])} were read as scores, so the task is regression. "
            f"If they name classes, set --problem-type {SINGLE_LABEL}."
        )
    return True


def _one_each(examples: Examples, problem_type: str) -> list[str]:
    """Each row's only label, or an empty string."""
    labels = []
    for row, label in enumerate(examples.columns["label"]):
        if not isinstance(label, list):
            labels.append(label or "")
        elif len(label) <= 1:
            labels.append("".join(label))
        else:
            raise examples.origin.error(
                row,
                f"{len(label)} labels on one row ({listing(label, 4)}), but {problem_type} has one. "
                f"Keep one, or train a model with --problem-type {MULTI_LABEL}.",
            )
    return labels


def _with_labels(examples: Examples, labels: list[Any], lack: str = "no label") -> Examples:
    """The examples with these labels, less those whose label is None."""
    examples.origin.skip([row for row, label in enumerate(labels) if label is None], lack)
    kept = [row for row, label in enumerate(labels) if label is not None]
    columns = {name: [column[row] for row in kept] for name, column in (examples.columns | {"label": labels}).items()}
    origin = examples.origin.select(kept)

    texts = [column for name, column in columns.items() if name != "label"]
    if not all(map(any, texts)):
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    empty = [row for row, parts in enumerate(zip(*texts, strict=True)) if not all(parts)]
    origin.warn(empty, f"no text in {count(len(empty), 'labelled row')}, kept as empty.")
    return replace(examples, columns=columns, origin=origin)


def _as_scores(examples: Examples) -> Examples:
    labels = _one_each(examples, REGRESSION)
    scores = list(map(as_number, labels))
    has_points = any("." in label for label in labels)
    for row, (label, score) in enumerate(zip(labels, scores, strict=True)):
        if score is None and label.casefold() not in NO_NUMBER:
            remedy = "Write it with digits and a decimal point alone, or set --label-column."
            raise examples.origin.error(row, f"the label {quote(label)} is not a number, as regression needs. {remedy}")
        if has_points and "," in label:
            raise examples.origin.error(
                row,
                f"the score {quote(label)} has a comma, where others have a point, so one may separate thousands. "
                "Write them all with a decimal point alone.",
            )
    return _with_labels(examples, scores, "no score")


def _as_label_sets(examples: Examples, separator: str | None, known: Collection[str]) -> Examples:
    written = examples.columns["label"]
    known = set(known)
    sets = [None if label is None else split_labels(label, separator, known) for label in written]
    empty = [row for row, labels in enumerate(sets) if labels == []]
    is_doubtful = "" in written or len(empty) > _MANY_EMPTY * len(sets)
    if is_doubtful and not examples.label_per_column:
        examples.origin.warn(
            empty,
            f"{count(len(empty), 'row')} without labels, kept as texts to which no label applies. "
            "If nobody has labelled them yet, remove them.",
        )
    examples = _with_labels(examples, sets)
    _warn_of_twins(examples.columns["label"], examples)
    return examples


def as_classes(examples: Examples) -> Examples:
    """The examples with one class each."""
    labels = _one_each(examples, SINGLE_LABEL)
    distinct = set(labels) - {""}
    numbers = [number for number in map(_WHOLE_NUMBER.fullmatch, distinct) if number]
    if len(numbers) == len(distinct):  # pandas writes 1.0 in a column that has a gap
        whole = {number[0]: number[1] for number in numbers}
        labels = [whole.get(label, "") for label in labels]

    is_snli = plain_name(examples.chosen.get("label_column", "")) == "goldlabel" or "entailment" in distinct
    if is_snli and "-" in distinct:
        examples = _with_labels(examples, [None if x in ("", "-") else x for x in labels], "no gold label ('-')")
    else:
        examples = _with_labels(examples, [label or None for label in labels])
    _warn_of_odd_classes(examples)
    return examples


def check_labelled(examples: Examples) -> None:
    """Refuse a file that has no labels at all, as a benchmark's test split often has not."""
    labels, source = examples.columns["label"], examples.origin.source
    if not any(labels) and not (examples.label_per_column and [] in labels):
        raise NoLabelsError(f"{source}: every row has no label. Give labelled data, or set --label-column.")
    if all(label in ("-1", "-1.0", ["-1"]) for label in labels):
        raise NoLabelsError(f"{source}: every label is -1, which marks unlabelled rows. Give labelled data.")


def check_tags_wanted(examples: Examples, problem_type: str | None, separator: str | None) -> None:
    """Refuse the options for labelled texts where tagged tokens were found."""
    if problem_type not in (None, TOKEN_CLASSIFICATION) or separator is not None:
        option = "--problem-type" if separator is None else "--label-separator"
        raise InputError(f"{examples.origin.source} holds tagged tokens, and {option} is for texts. Leave it out.")


def _warn_of_odd_classes(examples: Examples) -> None:
    labels, origin = examples.columns["label"], examples.origin
    counts = Counter(labels)
    if len(counts) > max(_FEW_CLASSES, len(labels) / 2):
        warn(
            f"{origin.source} has {len(counts):,} different labels in {len(labels):,} rows, such as "
            f"{listing(labels[:3])}. Each is a class of its own. If these are scores, set --problem-type {REGRESSION}; "
            "if each is several labels, --label-separator; if they are texts, --label-column."
        )
        return
    if doubtful := may_be_joined(counts):
        warn(
            f"{origin.source}: {listing(doubtful, 3)} are each taken as one class. "
            "If they are several labels, set --label-separator to a space."
        )
    numbers = set(filter(_WHOLE_NUMBER.fullmatch, counts))
    odd = [row for row, label in enumerate(labels) if label not in numbers]
    if len(numbers) > 1 and odd and len(labels) - len(odd) > NEARLY_ALL * len(labels):
        origin.warn(odd, f"the label {quote(labels[odd[0]])} is a class of its own, though the others are numbers.")
    if {"-1", "0", "2"} <= counts.keys() and "-2" not in counts:
        rows = [row for row, label in enumerate(labels) if label == "-1"]
        origin.warn(rows, "the label -1 is a class of its own. If it marks rows without a label, remove them.")
    _warn_of_twins([[label] for label in labels], examples)


def _warn_of_twins(label_sets: list[list[str]], examples: Examples) -> None:
    twins = find_twins(Counter(chain.from_iterable(label_sets)))
    if not twins:
        return
    rows = [row for row, labels in enumerate(label_sets) if not twins.keys().isdisjoint(labels)]
    twin = next(label for label in label_sets[rows[0]] if label in twins)
    both = f"{quote(twins[twin])} and {quote(twin)}"
    examples.origin.warn(rows, f"the labels {both} were read as separate classes. If they are one, spell them alike.")
