"""What the labels of texts are: one class, several, or a score. It is decided once, for all the splits together.

Where two readings are plausible, an error gives the flag for each.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from ..core.errors import InputError, check_choice
from ..files.messages import listing, quote, warn
from .base import MAJORITY, MULTI_LABEL, NEARLY_ALL, REGRESSION, SINGLE_LABEL, Column, Examples, rows_where, select
from .cells import as_list, in_ascii_digits, is_absent
from .columns import CLASS_NAMES, SCORE_NAMES, leaf_name
from .schemes import find_twins, with_one_spelling

PROBLEM_TYPES = (SINGLE_LABEL, MULTI_LABEL, REGRESSION)

_SEPARATORS = "|;,\n#"  # marks that seldom stand in a class's name
_WEAK_SEPARATORS = " +/"  # and those that often do
_MANY_COMBINATIONS = 5  # joined by a weak separator. Fewer may be classes such as "pop rock"
_FEW_CLASSES = 50  # up to this many different values could well be classes, whatever they look like
_RARE = 0.01  # under this share, rows with several labels may be slips in data that has one a row
_MANY_EMPTY = 1 / 3  # over this share, rows with an empty list of labels may be rows that nobody got to

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+)?")
_CODE = re.compile(r"[1-9]\d*(?:[.,]([1-9]\d?|0[1-9]))?")  # of a section, say
_QUARTERS = {"0", "5", "50", "25", "75"}  # the decimals of ratings, which go by halves or quarters
_THOUSANDS = re.compile(r"\d[,.' ]\d{3}\b(?<!\.000)")
_MEASURE = re.compile(r"\D{0,4}\d[\d,]*(?:\.\d+)?(?: ?[^\d\s.]{0,10}| ?/ ?\d+)")  # such as "1.5 kg" or "4.5/5"
_NUMBERED = re.compile(r"[^\W\d]+[-_]?\d+")  # a class such as "c12", and no amount
_FEW_CODES = 12  # without a decimal point, so many may be classes such as "A1" or "2nd", however few the rows
_UNIT = r"[A-Z]{0,2}[$¢£¤¥\u20a0-\u20bf]|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|円|元"
_SCORE = re.compile(
    rf"(?P<minus>-|(?P<bracket>\())?\+?(?P<before>{_UNIT})? ?(?P<sign>-)?(?P<digits>\d(?:[\d.,' ]*[\d.])?|[.,]\d+)"
    rf"(?P<exponent>[eE][-+]?\d+)? ?(?P<after>{_UNIT})?(?(bracket)\))",
    re.ASCII,
)
_DIGITS = {  # the whole part and the decimals, for each decimal mark
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{2,3})*[.' ]\d{3})(?:,(\d*))?"),
}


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
    if separator is not None:
        if problem_type not in (None, MULTI_LABEL):
            raise InputError(f"--label-separator is for multi-label data, not for {problem_type}. Leave it out.")
        if not separator:
            raise InputError("--label-separator is empty. Give what stands between two labels, such as ',' or ' '.")
        problem_type = MULTI_LABEL

    if soft := _labels_of_type(dict, splits):
        problem_type = problem_type or (SINGLE_LABEL if _are_exclusive(soft) else MULTI_LABEL)
        splits = [_with_hard_labels(split, problem_type) for split in splits]
    splits = with_one_spelling(splits, "label", known)
    strings = Counter(filter(None, _labels_of_type(str, splits)))
    if problem_type is None:
        problem_type, separator = _find_problem_type(splits, strings)
    elif problem_type == MULTI_LABEL and separator is None:
        separator = _expected_separator(strings, known)

    if problem_type == REGRESSION:
        return [_as_scores(split, strings) for split in splits], problem_type
    if problem_type == MULTI_LABEL:
        splits = [_as_label_sets(split, separator, set(known)) for split in splits]
    else:
        splits = list(map(as_classes, splits))
    return list(map(_with_all_probabilities, splits)), problem_type


def _labels_of_type(kind: type, splits: Sequence[Examples]) -> list[Any]:
    return [label for split in splits for label in split.columns["label"] if isinstance(label, kind)]


def _find_problem_type(splits: Sequence[Examples], strings: Counter[str]) -> tuple[str, str | None]:
    """The problem type, and what joins the labels if they are joined."""
    by_column = [split for split in splits if split.label_per_column]
    if any(len(label) != 1 for label in _labels_of_type(list, by_column)):
        return MULTI_LABEL, None

    source = splits[0].origin.source
    are_numbers = _are_numbers(strings)
    separator = None
    if not are_numbers:
        measures = [label for label in strings if _MEASURE.fullmatch(label) and not _NUMBERED.fullmatch(label)]
        few = 2 if "." in "".join(measures) else _FEW_CODES
        if len(measures) > max(few, MAJORITY * strings.total()):
            raise _classes_or_scores(source, measures, "leave the units out and set ")
        separator = _find_separator(strings, source)

    def has_several(label: Any) -> bool:
        return len(_split(label or [], separator)) > 1

    several = [rows_where(has_several, split.columns["label"]) for split in splits]
    total = sum(map(len, several))
    for split, rows in zip(splits, several, strict=True):
        if rows and total == 1:  # as likely a slip as a kind of task, and either guess would change the whole model
            found = _split(split.columns["label"][rows[0]], separator)
            raise split.origin.error(
                rows[0],
                f"{len(found)} labels on one row ({listing(found, 4)}), though no other row has more than one. Keep "
                f"one, or set --problem-type {MULTI_LABEL}. If it is one class, set --problem-type {SINGLE_LABEL}.",
            )
        if total < _RARE * sum(map(len, splits)):
            split.origin.warn(
                rows,
                f"the task was read as multi-label, though only {total:,} rows have several labels. "
                f"Keep one label in each, or set --problem-type {MULTI_LABEL} to be sure.",
            )
    if total:
        return MULTI_LABEL, separator
    return REGRESSION if are_numbers and _are_scores(strings, splits[0]) else SINGLE_LABEL, None


def _with_labels(examples: Examples, labels: Column, lack: str = "no label") -> Examples:
    """The examples with these labels, less those whose label is None."""
    examples.origin.skip([row for row, label in enumerate(labels) if label is None], lack)
    kept = [row for row, label in enumerate(labels) if label is not None]
    columns = select(examples.columns | {"label": labels}, kept)
    origin = examples.origin.select(kept)
    for name in sorted(columns.keys() & {"text", "text_pair"}):
        if not any(columns[name]):
            raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
        origin.warn(rows_where("".__eq__, columns[name]), "no text in {}, kept as empty.", "labelled row")
    return replace(examples, columns=columns, origin=origin)


def _one_each(examples: Examples, problem_type: str) -> list[str]:
    """Each row's only label, or an empty string."""

    def only(label: Any) -> str:
        if isinstance(label, list) and len(label) > 1:
            raise ValueError(
                f"{len(label)} labels on one row ({listing(label, 4)}), but {problem_type} has one. "
                f"Keep one, or train a model with --problem-type {MULTI_LABEL}."
            )
        return "".join(label or "")

    return examples.origin.map(only, examples.columns["label"])


# One class.


def as_classes(examples: Examples) -> Examples:
    """The examples with one class each."""
    labels = _one_each(examples, SINGLE_LABEL)
    classes = {label: label for label in labels if label}
    if all(map(_WHOLE_NUMBER.fullmatch, classes)):  # pandas writes 1.0 in a column that has a gap
        classes = {label: label.partition(".")[0] for label in classes}
    is_snli = "entailment" in classes or _column_name(examples) == "goldlabel"
    lack = "no gold label ('-')" if is_snli and classes.pop("-", "") else "no label"
    examples = _with_labels(examples, list(map(classes.get, labels)), lack)
    _warn_of_odd_classes(examples)
    return examples


def _column_name(examples: Examples) -> str:
    return leaf_name(examples.chosen.get("label_column", ""))


def _warn_of_odd_classes(examples: Examples) -> None:
    labels, origin = examples.columns["label"], examples.origin
    classes = set(labels)
    if len(classes) > max(_FEW_CLASSES, MAJORITY * len(labels)):
        warn(
            f"{origin.source} has {len(classes):,} different labels in {len(labels):,} rows, such as "
            f"{listing(labels[:3])}. Each is a class of its own. If these are scores, set --problem-type {REGRESSION}; "
            "if each is several labels, --label-separator; if they are texts, --label-column."
        )
        return
    numbers = set(filter(_WHOLE_NUMBER.fullmatch, classes))
    odd = [row for row, label in enumerate(labels) if label not in numbers]
    if len(numbers) > 1 and 0 < len(odd) < (1 - NEARLY_ALL) * len(labels):
        origin.warn(odd, f"the label {quote(labels[odd[0]])} is a class of its own, though the others are numbers.")
    if {"0", "2"} <= classes and "-2" not in classes:
        rows = rows_where("-1".__eq__, labels)
        origin.warn(rows, "the label -1 is a class of its own. If it marks rows without a label, remove them.")
    _warn_of_twins(examples)


def _warn_of_twins(examples: Examples) -> None:
    label_sets = list(map(as_list, examples.columns["label"]))
    if twins := find_twins(Counter(chain.from_iterable(label_sets))):
        usual, twin = twins
        examples.origin.warn(
            [row for row, labels in enumerate(label_sets) if twin in labels],
            f"the labels {quote(usual)} and {quote(twin)} were read as separate classes. If they are one, spell them "
            "alike.",
        )


# Several labels, which may be joined in a string.


def _as_label_sets(examples: Examples, separator: str | None, known: set[str]) -> Examples:
    written = examples.columns["label"]
    sets = [None if label is None else _split(label, separator, known) for label in written]
    empty = [row for row, labels in enumerate(sets) if labels == []]
    is_doubtful = "" in written or len(empty) > _MANY_EMPTY * len(sets)
    if is_doubtful and not examples.label_per_column:
        examples.origin.warn(
            empty,
            "{} without labels, kept as texts to which no label applies. If nobody has labelled them yet, remove them.",
            "row",
        )
    examples = _with_labels(examples, sets)
    _warn_of_twins(examples)
    return examples


def _split(label: str | list[str], separator: str | None, known: Collection[str] = ()) -> list[str]:
    """A row's labels, each once. A `known` label stays whole."""
    if isinstance(label, list):
        return label
    parts = [label] if separator is None or label in known else label.split(separator)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _cut_by(separator: str, labels: Collection[str]) -> dict[str, list[str]]:
    """The parts of each label that a separator cuts into several."""
    return {label: parts for label in labels if len(parts := _split(label, separator)) > 1}


def _find_separator(labels: Collection[str], source: str) -> str | None:
    """What joins several labels in these strings, or None if each is one class, as "New York" is."""
    alone = set(labels)
    doubts = []
    for separator in _SEPARATORS + _WEAK_SEPARATORS:
        cut = _cut_by(separator, labels)
        joined = [label for label, parts in cut.items() if alone.issuperset(parts)]
        firsts = {parts[0] for parts in cut.values()}
        later = {part for parts in cut.values() for part in parts[1:]}
        free = firsts & later  # a label may stand first or later, as the levels of "Food|Tea" never do
        are_many = len(cut) > 1.5 * len(firsts | later)  # classes are about as many as their words
        are_mixed = are_many and len(free) >= MAJORITY * len(firsts | later)
        if separator in _SEPARATORS:
            is_sure = are_mixed or len(joined) > 1 or any(" " not in label for label in joined)
            if any(f"{separator} " not in label for label in cut):  # "Arts, Culture" may well stand beside "Arts"
                free |= alone
        else:
            lengths = set(map(len, cut.values()))  # classes such as "en/de" and "de/en" all have one
            is_sure = (are_mixed and len(lengths) > 1) or len(joined) >= max(_MANY_COMBINATIONS, NEARLY_ALL * len(cut))
            if not are_many:
                free.clear()
        if is_sure:
            return separator
        suspects = joined or [label for label, parts in cut.items() if free.intersection(parts)]
        doubts += [(label, separator) for label in suspects]
    if not doubts:
        return None
    label, separator = doubts[0]
    raise InputError(
        f"{source}: {quote(label)} may be one class, or several labels. Set --problem-type {SINGLE_LABEL} for one "
        f"class, or --label-separator {quote(separator)} for several."
    )


def _expected_separator(labels: Collection[str], known: Collection[str]) -> str | None:
    """What joins the labels in data that is known to be multi-label."""
    for separator in _SEPARATORS + _WEAK_SEPARATORS:
        cut = _cut_by(separator, set(labels).difference(known)).values()
        counts = Counter(chain(labels, *cut))
        recurring = set(known) or {part for part in counts if counts[part] > 1}
        if any(separator in _SEPARATORS or recurring.issuperset(parts) for parts in cut):
            return separator
    return None


# Probabilities.


def _are_exclusive(rows: list[dict[str, float]]) -> bool:
    """Whether these are the probabilities of classes, of which one holds, and not of independent labels."""
    sums = [sum(row.values()) for row in rows]
    if len(set(map(frozenset, rows))) > 1 and 0 < min(sums) <= max(sums) < 1.05:  # only the likeliest are given
        return True
    return sum(abs(total - 1) > 0.25 for total in sums) <= 0.02 * len(rows)  # a language model's sums are rough


def _with_hard_labels(examples: Examples, problem_type: str) -> Examples:
    """The examples with the likeliest labels in place of probabilities, which get a column of their own."""
    labels, soft = [], []
    for label in examples.columns["label"]:
        given = label if isinstance(label, dict) else None
        if given is not None and problem_type == MULTI_LABEL:
            label = [name for name in given if given[name] > 0.5]
        elif given is not None:
            total = math.fsum(given.values())
            label = max(given, key=given.__getitem__) if total else None
            given = {name: given[name] / (total or 1) for name in given}
        labels.append(label)
        soft.append(given)
    columns = examples.columns | {"label": labels}
    if not any(soft):
        return replace(examples, columns=columns)
    return replace(examples, columns=columns | {"probabilities": soft}, label_per_column=True)


def _with_all_probabilities(examples: Examples) -> Examples:
    """The examples with a probability for every label in each row, if some rows have any."""
    columns = examples.columns
    if "probabilities" not in columns:
        return examples
    rows = zip(columns["probabilities"], columns["label"], strict=True)
    given = [soft or dict.fromkeys(as_list(label), 1.0) for soft, label in rows]
    zeros = dict.fromkeys(sorted(set().union(*given)), 0.0)
    return replace(examples, columns=columns | {"probabilities": [zeros | row for row in given]})


# Scores.


class _Score(NamedTuple):
    """A number as a spreadsheet shows it: its currency or percent sign, and its value under each decimal mark."""

    unit: str
    values: dict[str, float]


def _parse_scores(labels: Collection[str]) -> dict[str, _Score]:
    """Those of the labels that are numbers."""
    scores = {}
    for label in labels:
        match = _SCORE.fullmatch(in_ascii_digits(label).replace("’", "'"))
        if match is None:
            continue
        sign = "-" if match["minus"] or match["sign"] else ""
        score = _Score(match["before"] or match["after"] or "", {})
        for mark, pattern in _DIGITS.items():
            if digits := pattern.fullmatch(match["digits"]):
                whole = re.sub(r"\D", "", digits[1])
                value = float(f"{sign}0{whole}.{digits[2] or 0}{match['exponent'] or ''}")
                if math.isfinite(value):
                    score.values[mark] = value
                    scores[label] = score
    return scores


def _are_numbers(counts: Counter[str]) -> bool:
    """Whether nearly all these labels are numbers. "3,5" is one, unless it joins the classes 3 and 5."""
    numbers = _parse_scores(counts)
    filled = sum(times for label, times in counts.items() if not is_absent(label))
    if not numbers or sum(map(counts.__getitem__, numbers)) < NEARLY_ALL * filled:
        return False
    if any(re.fullmatch(r"\d+(,\d\d?){2,}", label) for label in counts):
        return False
    pairs = [label.split(",") for label in numbers if re.fullmatch(r"\d+,\d\d?", label)]
    seconds = {second for _, second in pairs}
    if seconds <= _QUARTERS or any(first == second for first, second in pairs):
        return True
    firsts = {label.partition(",")[0] for label in numbers}
    return 2 * len(seconds & firsts) <= len(seconds)  # a class that comes second also comes first, or alone


def _are_scores(counts: Counter[str], first: Examples) -> bool:
    """Whether these numbers are scores to predict, and not the names of classes."""
    source, column = first.origin.source, _column_name(first)
    scores = _parse_scores(counts)
    if column in CLASS_NAMES or any(re.match(r"0\d", label) for label in scores):  # a number has no zero in front
        return False
    values = {label: next(iter(score.values.values())) for label, score in scores.items()}
    are_many = len(scores) > _FEW_CLASSES
    mostly_differ = len(scores) > MAJORITY * counts.total()

    if not all(map(float.is_integer, values.values())):
        is_doubtful = not (are_many and mostly_differ) and _could_be_codes(values, recur=not mostly_differ)
    elif any(score.unit or _THOUSANDS.search(label) for label, score in scores.items()):  # amounts
        is_doubtful = not (are_many or mostly_differ)
    elif are_many and mostly_differ:
        raise _classes_or_scores(source, scores)
    else:
        if column in SCORE_NAMES and len(scores) > 2:
            warn(
                f"{source}: each of the labels {listing(sorted(scores), 5)} was read as a class. To predict them as "
                f"numbers, set --problem-type {REGRESSION}."
            )
        return False
    if is_doubtful and not column.endswith(SCORE_NAMES):
        raise _classes_or_scores(source, scores)
    return True


def _could_be_codes(values: dict[str, float], *, recur: bool) -> bool:
    """Whether numbers such as 1, 1.1 and 1.2 may name classes: they `recur` as classes do, or count up from .1."""
    short = [value for label, value in values.items() if re.fullmatch(r"[1-9]\d*[.,]\d\d?", label)]
    if len(set(short)) < len(short):  # 1.1 and 1.10 would become one number
        return True
    codes = list(filter(None, map(_CODE.fullmatch, values)))
    if not len(values) == len(codes) <= _FEW_CLASSES:
        return False
    decimals = {code[1] for code in codes if code[1]}
    if decimals == {str(place + 1) for place in range(len(decimals))}:
        nines = [code for code in codes if code[1] == "9"]
        return len(decimals) != 9 or len(nines) == 1  # tenths go up to .9 again and again, and never to .10
    return recur and not decimals <= _QUARTERS


def _classes_or_scores(source: str, labels: Collection[str], remedy: str = "") -> InputError:
    return InputError(
        f"{source}: labels such as {listing(sorted(labels)[:4])} may be classes, or scores. Set --problem-type "
        f"{SINGLE_LABEL} for classes, or {remedy}--problem-type {REGRESSION} for scores."
    )


def _as_scores(examples: Examples, everywhere: Collection[str]) -> Examples:
    """The examples with a float each. The labels `everywhere`, in all splits, may show the decimal mark."""
    labels = _one_each(examples, REGRESSION)
    scores = _parse_scores({*labels, *everywhere})
    own = list(filter(None, map(scores.get, labels)))
    unit = next((score.unit for score in own if score.unit), "")
    here = Counter(mark for score in own for mark in score.values)
    anywhere = Counter(mark for score in scores.values() for mark in score.values)
    point, comma = ((here[mark], anywhere[mark]) for mark in ".,")
    mark = "." if point >= comma else ","

    def as_score(label: str) -> float | None:
        if is_absent(label):
            return None
        if label not in scores:
            raise ValueError(
                f"the label {quote(label)} is not a number, as regression needs. "
                "Write it with digits and a decimal point, or set --label-column."
            )
        own_unit, values = scores[label]
        if own_unit != unit and (own_unit or (unit == "%" and any(values.values()))):
            raise ValueError(f"the score {quote(label)} is not in {unit}, as others are. Give all one unit.")
        is_open = point == comma and len(set(values.values())) > 1  # as 1,250 and 1.250 are
        if is_open and unit not in ("", "%"):  # money has no three decimals
            return max(values.values(), key=abs)
        if mark not in values or (is_open and "," in label):
            raise ValueError(
                f"in the score {quote(label)}, a mark may separate thousands or decimals. "
                "Write all the scores with a decimal point alone."
            )
        return values[mark]

    return _with_labels(examples, examples.origin.map(as_score, labels), "no score")
