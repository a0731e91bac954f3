"""The values in a table's cells: strings, numbers, labels, and lists or objects that were written as strings."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from typing import Any

from ..files.messages import quote
from .base import NEARLY_ALL, Origin

NO_NUMBER = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
MAX_DEPTH = 100  # of lists and objects. Python's own functions fail at a depth of some hundreds
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")
_NUMPY_SCALAR = re.compile(rf"np\.\w++\(({_ITEM.pattern})\)")
_FENCED = re.compile(r"```\w*(.*?)```", re.DOTALL)
_REASONING = re.compile(r"^<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_SWITCHES = {"1": True, "true": True, "0": False, "false": False}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def parse_column(values: list[Any]) -> list[Any]:
    """A column's lists or objects, if it mostly holds them as strings. A cell that is broken stays a string."""
    if any(isinstance(value, str) and value.startswith("<think>") for value in values):  # before a model's answer
        values = [_REASONING.sub("", value) if isinstance(value, str) else value for value in values]
    filled = [value for value in values if not is_blank(value)]
    opening = sum(not isinstance(value, str) or value.lstrip()[0] in "[{" or "```" in value for value in filled)
    if not any(isinstance(value, str) for value in filled) or 2 * opening < len(filled):
        return values
    parsed = [parse_cell(value) if isinstance(value, str) else value for value in values]
    if not any(isinstance(value, list | dict) for value in parsed):
        return values
    return [value if cell is None and not is_blank(value) else cell for value, cell in zip(values, parsed, strict=True)]


def parse_cell(written: str) -> list[Any] | dict[Any, Any] | None:
    """A list or an object, in JSON or as Python or NumPy prints it. A language model may have put it in a fence."""
    fenced = None if written.lstrip().startswith(("[", "{")) else _FENCED.search(written)
    written = (fenced[1] if fenced else written).strip()
    try:
        value = json.loads(written)
    except (ValueError, RecursionError):
        if written.startswith("[np."):  # NumPy 2 prints a list's items as np.str_('a')
            written = _NUMPY_SCALAR.sub(r"\1", written)
        if _FLAT_LIST.fullmatch(written):  # NumPy leaves out the commas, and Python would then join the strings
            written = f"[{','.join(_ITEM.findall(written))}]"
        try:
            with warnings.catch_warnings(action="ignore"):
                value = json.loads(json.dumps(ast.literal_eval(written)))  # with JSON's types and keys
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return None
    return value if isinstance(value, list | dict) and not is_too_deep(value, written) else None


def is_too_deep(value: Any, written: str) -> bool:
    """Whether a value, which was parsed from `written`, is nested beyond the limit."""
    if not isinstance(value, list | dict) or written.count("[") + written.count("{") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in holders for item in items if isinstance(item, list | dict)]
    return bool(level)


def first_filled(values: list[Any]) -> Any:
    return next((value for value in values if value not in (None, "", [], {})), None)


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_string(value: Any, origin: Origin, row: int) -> str:
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, list | tuple | dict | bytes):
        raise origin.error(row, f"{quote(value)} stands where a string should. Check --text-column and --label-column.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_text(value: Any, origin: Origin, row: int) -> str:
    if isinstance(value, list):
        return " ".join(as_string(token, origin, row) for token in value)
    return as_string(value, origin, row).strip()


def as_label(value: Any, origin: Origin, row: int) -> str | list[str] | dict[str, float] | None:
    """A string, a list of different strings, each label's probability, or None for a value that is missing."""
    if is_missing(value):
        return None
    if isinstance(value, str) and value.startswith('{"choices":'):  # Label Studio's CSV, for several choices
        value = parse_cell(value) or value
    if isinstance(value, dict) and "choices" in value:
        value = value["choices"]
    if (probabilities := as_probabilities(value)) is not None:
        return probabilities
    if isinstance(value, dict) and all(key.isdecimal() for key in value):  # the names of the classes, by number
        value = list(value.values())
    if isinstance(value, list):
        names = (as_string(name, origin, row).strip() for name in value)
        return list(dict.fromkeys(name for name in names if name))
    return as_string(value, origin, row).strip()


def as_probabilities(value: Any) -> dict[str, float] | None:
    """A number for each label, from an object such as spaCy's `cats`, or from a pipeline's list of labels."""
    if isinstance(value, list) and value and all(isinstance(item, dict | list) and len(item) == 2 for item in value):
        pairs = [sorted(item.values(), key=_is_no_string) if isinstance(item, dict) else item for item in value]
        if all(isinstance(label, str) for label, _ in pairs):
            value = dict(pairs)
    if not isinstance(value, dict) or not all(isinstance(number, int | float | None) for number in value.values()):
        return None
    return {label.strip(): float(number) for label, number in value.items() if not is_missing(number)}


def _is_no_string(value: Any) -> bool:
    return not isinstance(value, str)


def as_number(written: str) -> float | None:
    """A finite number, with a decimal point or comma. None for anything else."""
    written = unicodedata.normalize("NFKC", written).replace("\u2212", "-")  # full-width digits, and the minus sign
    if not _NUMBER.fullmatch(written):
        return None
    number = float(written.replace(",", "."))
    return number if math.isfinite(number) else None


def as_switch(value: Any) -> bool | None:
    """True for 1 and False for 0, however they are written. None for anything else."""
    written = str(value).strip().lower()
    if written in _SWITCHES:
        return _SWITCHES[written]
    number = as_number(written)
    return bool(number) if number in (0, 1) else None


def is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def is_absent(value: Any) -> bool:
    """Whether a cell that should hold a number is blank, or has what R, pandas or a spreadsheet writes for that."""
    return is_blank(value) or (isinstance(value, str) and value.strip().casefold() in NO_NUMBER)


def is_binary(values: list[Any]) -> bool:
    """Whether a column holds only 0 and 1. A sheet may have a blank for 0."""
    return all(is_blank(value) or as_switch(value) is not None for value in values)


def is_mostly_binary(values: list[Any]) -> bool:
    """Whether a column holds 0 and 1, but for a few slips such as "n/a". Other numbers would make it one of counts."""
    counts = Counter(str(value).strip() for value in values if not is_blank(value))
    slips = [written for written in counts if as_switch(written) is None]
    if not counts or any(as_number(written) is not None for written in slips):
        return False
    return sum(counts[written] for written in slips) <= (1 - NEARLY_ALL) * counts.total()
