"""What the labels of texts are: one class, several, or a score. It is decided once, for all the splits together.

Where two readings are plausible, an error gives the flag for each.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from ..core.errors import InputError, check_choice
from ..files.messages import count, listing, quote, warn
from .base import MULTI_LABEL, NEARLY_ALL, REGRESSION, SINGLE_LABEL, Examples
from .cells import NO_NUMBER
from .columns import CLASS_NAMES, SCORE_NAMES, leaf_name, plain_name
from .schemes import find_twins, with_one_spelling

PROBLEM_TYPES = (SINGLE_LABEL, MULTI_LABEL, REGRESSION)

_SEPARATORS = ("|", ";", ",", "\n", "#")  # marks that seldom stand in a class's name
_WEAK_SEPARATORS = (" ", "+", "/")  # and those that often do
_MANY_COMBINATIONS = 5  # joined by a weak separator. Fewer may be classes such as "pop rock"
_FEW_CLASSES = 50  # up to this many different values could well be classes, whatever they look like
_RARE = 0.01  # under this share, rows with several labels may be slips in data that has one a row
_MANY_EMPTY = 1 / 3  # over this share, rows with an empty list of labels may be rows that nobody got to

_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+)?")
_CODE = re.compile(r"[1-9]\d*[.,]\d\d?")  # of a section, say
_MEASURE = re.compile(r"\D{0,4}\d[\d,]*(?:\.\d+)?(?: ?[^\d\s.]{0,10}| ?/ ?\d+)")  # such as "1.5 kg" or "4.5/5"
_NUMBERED = re.compile(r"[^\W\d]+[-_]?\d+")  # a class such as "c12", and no amount
_FEW_CODES = 12  # without a decimal point, so many may be classes such as "A1" or "2nd", however few the rows
_UNIT = r"[A-Z]{0,2}[$¢£¤¥\u20a0-\u20bf]|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|円|元"
_SCORE = re.compile(
    rf"(?P<minus>[-(])?\+?(?P<before>{_UNIT})? ?(?P<sign>-)?(?P<digits>\d(?:[\d.,' ]*[\d.])?|[.,]\d+)"
    rf"(?P<exponent>[eE][-+]?\d+)? ?(?P<after>{_UNIT})?\)?",
    re.ASCII,
)
_DIGITS = {  # for each decimal mark
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})(?:[{mark}](\d*))?")
    for mark, other in (".,", ",.")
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
    if separator is not None and problem_type not in (None, MULTI_LABEL):
        raise InputError(f"--label-separator is for multi-label data, not for {problem_type}. Leave it out.")
    if separator == "":
        raise InputError("--label-separator is empty. Give what stands between two labels, such as ',' or ' '.")
    if separator is not None:
        problem_type = MULTI_LABEL

    soft = [label for split in splits for label in split.columns["label"] if isinstance(label, dict)]
    if soft:
        problem_type = problem_type or (SINGLE_LABEL if _are_exclusive(soft) else MULTI_LABEL)
        splits = [_with_hard_labels(split, problem_type) for split in splits]
    splits = with_one_spelling(splits, "label", known)
    strings = Counter(label for split in splits for label in split.columns["label"] if label and isinstance(label, str))
    if problem_type is None:
        problem_type, separator = _find_problem_type(splits, strings)
    elif problem_type == MULTI_LABEL and separator is None:
        separator = _expected_separator(strings, known)

    if problem_type == REGRESSION:
        return [_as_scores(split, strings) for split in splits], problem_type
    settled = [
        _as_label_sets(each, separator, known) if problem_type == MULTI_LABEL else as_classes(each) for each in splits
    ]
    return [_with_all_probabilities(split) for split in settled], problem_type


def _find_problem_type(splits: Sequence[Examples], strings: Counter[str]) -> tuple[str, str | None]:
    """The problem type, and what joins the labels if they are joined."""
    for split in splits:
        if split.label_per_column and any(isinstance(each, list) and len(each) != 1 for each in split.columns["label"]):
            return MULTI_LABEL, None

    are_numbers = _are_numbers(strings)
    measures = [label for label in strings if _MEASURE.fullmatch(label) and not _NUMBERED.fullmatch(label)]
    few = 2 if any("." in label for label in measures) else _FEW_CODES
    if not are_numbers and len(measures) > max(few, strings.total() / 2):
        raise _classes_or_scores(splits[0].origin.source, measures, "leave the units out and set ")
    separator = None if are_numbers else _find_separator(strings, splits[0].origin.source)
    several = [
        (split, row)
        for split in splits
        for row, label in enumerate(split.columns["label"])
        if label and len(_split(label, separator)) > 1
    ]
    if not several:
        return REGRESSION if are_numbers and _are_scores(strings, splits[0]) else SINGLE_LABEL, None

    split, row = several[0]
    if len(several) == 1:  # as likely a slip as a kind of task, and either guess would change the whole model
        found = _split(split.columns["label"][row], separator)
        as_one = f" If it is one class, set --problem-type {SINGLE_LABEL}." if separator else ""
        raise split.origin.error(
            row,
            f"{len(found)} labels on one row ({listing(found, 4)}), though no other row has more than one. "
            f"Keep one, or set --problem-type {MULTI_LABEL}.{as_one}",
        )
    if len(several) < _RARE * sum(map(len, splits)):
        split.origin.warn(
            [row for other, row in several if other is split],
            f"the task was read as multi-label, though only {len(several):,} rows have several labels. "
            f"Keep one label in each, or set --problem-type {MULTI_LABEL} to be sure.",
        )
    return MULTI_LABEL, separator


def _with_labels(examples: Examples, labels: list[Any], lack: str = "no label") -> Examples:
    """The examples with these labels, less those whose label is None."""
    examples.origin.skip([row for row, label in enumerate(labels) if label is None], lack)
    kept = [row for row, label in enumerate(labels) if label is not None]
    columns = {name: [column[row] for row in kept] for name, column in (examples.columns | {"label": labels}).items()}
    origin = examples.origin.select(kept)

    texts = [columns[name] for name in ("text", "text_pair") if name in columns]
    if not all(map(any, texts)):
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    empty = [row for row, parts in enumerate(zip(*texts, strict=True)) if not all(parts)]
    origin.warn(empty, f"no text in {count(len(empty), 'labelled row')}, kept as empty.")
    return replace(examples, columns=columns, origin=origin)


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


# One class.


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


# Several labels, which may be joined in a string.


def _as_label_sets(examples: Examples, separator: str | None, known: Collection[str]) -> Examples:
    written = examples.columns["label"]
    known = set(known)
    sets = [None if label is None else _split(label, separator, known) for label in written]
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


def _split(label: str | list[str], separator: str | None, known: Collection[str] = ()) -> list[str]:
    """A row's labels, each once. A `known` label stays whole."""
    if isinstance(label, list):
        return label
    if separator is None or label in known:
        return [label] if label else []
    parts = (part.strip() for part in label.split(separator))
    return list(dict.fromkeys(part for part in parts if part))


def _find_separator(labels: Collection[str], source: str) -> str | None:
    """What joins several labels in these strings, or None if each is one class, as "New York" is."""
    doubtful = None
    for separator in _SEPARATORS + _WEAK_SEPARATORS:
        cut = {label: parts for label in labels if len(parts := _split(label, separator)) > 1}
        # A part is a label if it also stands alone, or both first and later, as the levels of "Food|Tea" never do.
        moving = {parts[0] for parts in cut.values()} & {part for parts in cut.values() for part in parts[1:]}
        joined = [label for label, parts in cut.items() if all(part in labels for part in parts)]
        partly = [label for label, parts in cut.items() if any(part in labels or part in moving for part in parts)]
        all_parts = set(chain.from_iterable(cut.values()))
        are_many = bool(moving) and len(cut) > 1.5 * len(all_parts)  # classes are about as many as their words
        if separator in _WEAK_SEPARATORS:
            is_sure = len(joined) >= max(_MANY_COMBINATIONS, NEARLY_ALL * len(cut))
            suspects = joined or (partly if are_many else [])
        else:
            is_sure = are_many or len(joined) > 1 or any(" " not in label for label in joined)
            suspects = joined or [label for label in partly if " " not in label or moving]  # not "Arts, Culture"
        if is_sure:
            return separator
        if suspects and doubtful is None:
            doubtful = suspects[0], separator
    if doubtful is not None:
        label, separator = doubtful
        raise InputError(
            f"{source}: {quote(label)} may be one class, or several labels. Set --problem-type {SINGLE_LABEL} for one "
            f"class, or --label-separator {quote(separator)} for several."
        )
    return None


def _expected_separator(labels: Collection[str], known: Collection[str]) -> str | None:
    """What joins the labels in data that is known to be multi-label."""
    unknown = set(labels) - set(known)
    for separator in _SEPARATORS + _WEAK_SEPARATORS:
        cut = [parts for label in unknown if len(parts := _split(label, separator)) > 1]
        counts = Counter(chain(labels, *cut))
        recurring = set(known) or {part for part in counts if counts[part] > 1}
        if any(separator in _SEPARATORS or recurring.issuperset(parts) for parts in cut):
            return separator
    return None


# Probabilities.


def _are_exclusive(rows: list[dict[str, float]]) -> bool:
    """Whether these are the probabilities of classes, of which one holds, and not of independent labels."""
    sums = [sum(row.values()) for row in rows]
    if len({frozenset(row) for row in rows}) > 1 and min(sums) > 0 and max(sums) < 1.05:  # only the likeliest are given
        return True
    return sum(abs(total - 1) > 0.25 for total in sums) <= 0.02 * len(rows)  # a language model's sums are rough


def _with_hard_labels(examples: Examples, problem_type: str) -> Examples:
    """The examples with the likeliest labels in place of probabilities, which get a column of their own."""
    labels: list[Any] = []
    soft: list[dict[str, float] | None] = []
    for label in examples.columns["label"]:
        if not isinstance(label, dict):
            labels.append(label)
            soft.append(None)
        elif problem_type == MULTI_LABEL:
            labels.append([name for name, probability in label.items() if probability > 0.5])
            soft.append(label)
        else:
            total = math.fsum(label.values())
            labels.append(max(label, key=label.__getitem__) if total else None)
            soft.append({name: probability / (total or 1) for name, probability in label.items()})
    columns = examples.columns | {"label": labels} | ({"probabilities": soft} if any(soft) else {})
    return replace(examples, columns=columns, label_per_column=examples.label_per_column or any(soft))


def _with_all_probabilities(examples: Examples) -> Examples:
    """The examples with a probability for every label in each row, if some rows have any."""
    if "probabilities" not in examples.columns:
        return examples
    rows = zip(examples.columns["probabilities"], examples.columns["label"], strict=True)
    given = [soft or dict.fromkeys(_split(label, None), 1.0) for soft, label in rows]
    names = sorted(set(chain.from_iterable(given)))
    complete = [{name: row.get(name, 0.0) for name in names} for row in given]
    return replace(examples, columns=examples.columns | {"probabilities": complete})


# Scores.


class _Score(NamedTuple):
    """A number as a spreadsheet shows it: its currency or percent sign, and its value under each decimal mark."""

    unit: str
    values: dict[str, float]


def _parse_score(label: str) -> _Score | None:
    written = unicodedata.normalize("NFKC", label).replace("\u2212", "-").replace("’", "'")
    match = _SCORE.fullmatch(written)
    if match is None or (match["minus"] == "(") != written.endswith(")"):
        return None
    sign = "-" if match["minus"] or match["sign"] else ""
    values = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(match["digits"]):
            whole = re.sub(r"\D", "", digits[1])
            value = float(f"{sign}0{whole}.{digits[2] or 0}{match['exponent'] or ''}")
            if math.isfinite(value):
                values[mark] = value
    return _Score(match["before"] or match["after"] or "", values) if values else None


def _are_numbers(counts: Counter[str]) -> bool:
    """Whether nearly all these labels are numbers. "3,5" is one, unless it joins the classes 3 and 5."""
    filled = [label for label in counts if label.casefold() not in NO_NUMBER]
    numbers = [label for label in filled if _parse_score(label)]
    if not numbers or sum(map(counts.__getitem__, numbers)) < NEARLY_ALL * sum(map(counts.__getitem__, filled)):
        return False
    if any(re.fullmatch(r"\d+(,\d\d?){2,}", label) for label in filled):
        return False
    pairs = [label.split(",") for label in numbers if re.fullmatch(r"\d+,\d\d?", label)]
    fractions = {fraction for _, fraction in pairs}
    if fractions <= {"0", "5", "25", "75"} or any(whole == fraction for whole, fraction in pairs):
        return True
    wholes = {label.partition(",")[0] for label in numbers}
    return 2 * len(fractions & wholes) <= len(fractions)  # a class that comes second also comes first, or alone


def _are_scores(counts: Counter[str], first: Examples) -> bool:
    """Whether these numbers are scores to predict, and not the names of classes."""
    source, column = first.origin.source, leaf_name(first.chosen.get("label_column", ""))
    scores = {label: score for label in counts if (score := _parse_score(label))}
    if column in CLASS_NAMES or any(re.fullmatch(r"0\d.*", label) for label in scores):  # a number has no zero in front
        return False
    values = {label: next(iter(score.values.values())) for label, score in scores.items()}
    are_many, mostly_differ = len(scores) > _FEW_CLASSES, 2 * len(scores) > counts.total()
    are_named_scores = column in SCORE_NAMES

    if not all(value.is_integer() for value in values.values()):
        # Codes such as 1.1 and 1.10 start from 1, and recur as classes do. Ratings go by halves or quarters.
        codes = [values[label] for label in scores if _CODE.fullmatch(label)]
        would_merge = len(set(codes)) < len(codes) and not (are_many and mostly_differ)
        are_all_codes = (
            len(codes) == len(scores) and all(code % 1 for code in codes) and any(code % 0.25 for code in codes)
        )
        if are_named_scores or not (would_merge or (are_all_codes and not are_many and not mostly_differ)):
            return True
    elif any(
        score.unit or re.search(r"\d[,.' ]\d{3}\b(?<!\.000)", label) for label, score in scores.items()
    ):  # amounts
        if are_named_scores or are_many or mostly_differ:
            return True
    elif not (are_many and mostly_differ):
        if are_named_scores and len(scores) > 2:
            warn(
                f"{source}: each of the labels {listing(sorted(values, key=values.__getitem__), 5)} was read as a "
                f"class. To predict them as numbers, set --problem-type {REGRESSION}."
            )
        return False
    raise _classes_or_scores(source, scores)


def _classes_or_scores(source: str, labels: Collection[str], remedy: str = "") -> InputError:
    return InputError(
        f"{source}: labels such as {listing(sorted(labels)[:4])} may be classes, or scores. Set --problem-type "
        f"{SINGLE_LABEL} for classes, or {remedy}--problem-type {REGRESSION} for scores."
    )


def _as_scores(examples: Examples, everywhere: Collection[str]) -> Examples:
    """The examples with a float each. The labels `everywhere`, in all splits, may show the decimal mark."""
    labels, origin = _one_each(examples, REGRESSION), examples.origin
    scores = {label: _parse_score(label) for label in {*labels, *everywhere}}
    own = [score for label in labels if (score := scores[label])]
    currency = next((score.unit for score in own if score.unit not in ("", "%")), "")
    fit = {
        mark: (sum(mark in each.values for each in own), sum(mark in each.values for each in scores.values() if each))
        for mark in ".,"
    }
    mark = max(fit, key=fit.__getitem__)

    values: list[float | None] = []
    unit = next((score.unit for score in own if score.unit), "")
    for row, label in enumerate(labels):
        score = scores[label]
        if score is None and label.casefold() in NO_NUMBER:
            values.append(None)
            continue
        if score is None:
            remedy = "Write it with digits and a decimal point, or set --label-column."
            raise origin.error(row, f"the label {quote(label)} is not a number, as regression needs. {remedy}")
        if score.unit not in ("", unit) or (unit == "%" and not score.unit and any(score.values.values())):
            raise origin.error(row, f"the score {quote(label)} is not in {unit}, as others are. Give all one unit.")
        is_open = fit["."] == fit[","] and len(set(score.values.values())) > 1  # as 1,250 and 1.250 are
        if mark not in score.values or (is_open and "," in label and not currency):
            remedy = "Write all the scores with a decimal point alone."
            raise origin.error(row, f"in the score {quote(label)}, a mark may separate thousands or decimals. {remedy}")
        values.append(max(score.values.values(), key=abs) if is_open and currency else score.values[mark])
    return _with_labels(examples, values, "no score")
