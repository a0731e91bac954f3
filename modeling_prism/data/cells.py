"""The values in a table's cells: strings, numbers, labels, and lists or objects that were written as strings.

A cell that can't be converted raises ValueError, to which `Origin.map` adds its row.
"""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

from ..files.messages import quote

NO_NUMBER = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
MAX_DEPTH = 100  # of lists and objects. Python's own functions fail at a depth of some hundreds
DEEPEST_COLUMN = 8  # objects within objects that become columns. No tool's export comes near this
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?<!\w)-?\d++(?:\.\d*+)?""")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:np\.\w++\()?(?:{_ITEM.pattern})\)?[\s,]*+)*+\]")  # NumPy 2 prints np.str_('a')
_FENCED = re.compile(r"(?!\s*[\[{]).*?```\w*(.*?)```", re.DOTALL)
_OPENING = re.compile(r"\s*[\[{]|.*```", re.DOTALL)
_REASONING = re.compile(r"^<think>.*?(?:</think>\s*|\Z)", re.DOTALL)  # before a language model's answer
_SWITCHES = {"1": 1.0, "true": 1.0, "0": 0.0, "false": 0.0}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def parse_column(values: list[Any]) -> list[Any]:
    """A column's lists or objects, if it mostly holds them as strings. A cell that is broken stays a string."""
    strings = {value for value in values if isinstance(value, str)}
    if any(map(_REASONING.match, strings)):
        values = [_REASONING.sub("", value) if isinstance(value, str) else value for value in values]
    if not strings:
        return values
    filled = [value for value in values if not is_blank(value)]
    plain = sum(isinstance(value, str) and not _OPENING.match(value) for value in filled)
    if 2 * plain > len(filled):
        return values
    parsed = list(map(parse_cell, values))
    return parsed if any(map(is_nested, parsed)) else values


def parse_cell(cell: Any) -> Any:
    """The list or object in a string, in JSON or as Python or NumPy prints it, perhaps in a fence. Else the cell."""
    if not isinstance(cell, str):
        return cell
    fenced = _FENCED.match(cell)
    written = (fenced[1] if fenced else cell).strip()
    if not written:
        return None
    try:
        value = json.loads(written)
    except (ValueError, RecursionError):
        if _FLAT_LIST.fullmatch(written):  # NumPy leaves out the commas, and Python would then join the strings
            written = f"[{','.join(_ITEM.findall(written))}]"
        try:
            with warnings.catch_warnings(action="ignore"):
                value = json.loads(json.dumps(ast.literal_eval(written)))  # with JSON's types and keys
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return cell
    return value if is_nested(value) and not is_too_deep(value, written) else cell


def is_too_deep(value: Any, written: str) -> bool:
    """Whether a value, which was parsed from `written`, is nested beyond the limit."""
    if written.count("[") + written.count("{") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = filter(is_nested, level)
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    return any(map(is_nested, level))


def leaves(value: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """What an object holds at any depth, by its path, such as "data.text". The shallow ones come first."""
    found = {key: item for key, item in value.items() if not isinstance(item, dict)}
    for key, item in value.items():
        if isinstance(item, dict) and depth < DEEPEST_COLUMN:
            found |= {f"{key}.{path}": leaf for path, leaf in leaves(item, depth + 1).items()}
    return found


def first_filled(values: Iterable[Any]) -> Any:
    return next((value for value in values if value not in (None, "", [], {})), None)


def is_nested(value: Any) -> bool:
    return isinstance(value, (list, dict))


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def is_absent(value: Any) -> bool:
    """Whether a cell that should hold a number is blank, or has what R, pandas or a spreadsheet writes for that."""
    return str(value).strip().casefold() in NO_NUMBER


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_string(value: Any) -> str:
    match value:
        case str():
            return value
        case list() | tuple() | dict() | bytes():
            raise ValueError(f"{quote(value)} stands where a string should. Check --text-column and --label-column.")
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
    return "" if is_missing(value) else str(value)


def as_text(value: Any) -> str:
    """A string, or tokens with spaces between them."""
    return " ".join(map(as_string, value)) if isinstance(value, list) else as_string(value).strip()


def as_label(value: Any) -> str | list[str] | dict[str, float] | None:
    """A string, a list of different strings, each label's probability, or None for a value that is missing."""
    if isinstance(value, str):
        if not value.startswith('{"choices":'):  # Label Studio's CSV, for several choices
            return value.strip()
        value = parse_cell(value)
    if isinstance(value, dict):
        value = value.get("choices", value)
    probabilities = as_probabilities(value)
    if probabilities is not None:
        return probabilities
    if isinstance(value, dict) and all(map(str.isdecimal, value)):  # the names of the classes, by number
        value = list(value.values())
    if isinstance(value, list):
        names = map(str.strip, map(as_string, value))
        return list(dict.fromkeys(filter(None, names)))
    return None if is_missing(value) else as_string(value)


def as_probabilities(value: Any) -> dict[str, float] | None:
    """A number for each label, from an object such as spaCy's `cats`, or from a pipeline's list of labels."""
    if isinstance(value, list) and value and is_nested(value[0]):
        pairs = list(map(_as_scored_label, value))
        value = None if None in pairs else dict(pairs)
    if not isinstance(value, dict) or not all(isinstance(number, int | float | None) for number in value.values()):
        return None
    return {label.strip(): float(number) for label, number in value.items() if not is_missing(number)}


def _as_scored_label(item: Any) -> Any:
    match list(item.values()) if isinstance(item, dict) else item:
        case [str(label), number] | [float(number), str(label)]:
            return label, number
    return None


def as_number(value: Any) -> float | None:
    """A finite number, with a decimal point or comma. None for anything else."""
    written = in_ascii_digits(str(value).strip())
    if not _NUMBER.fullmatch(written):
        return None
    number = float(written.replace(",", "."))
    return number if math.isfinite(number) else None


def in_ascii_digits(written: str) -> str:
    """A number without full-width digits, no-break spaces and the minus sign."""
    return unicodedata.normalize("NFKC", written).replace("\u2212", "-")


def as_share(value: Any) -> float | None:
    """A number from 0 to 1, which may be written as false or true. None for anything else."""
    number = _SWITCHES.get(str(value).strip().lower())
    if number is None:
        number = as_number(value)
    return number if number is not None and 0 <= number <= 1 else None
