"""The values in a table's cells: strings, labels, and lists that were written as strings."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from typing import Any

from ..files.messages import quote
from .base import Origin

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")
_NUMPY_SCALAR = re.compile(rf"np\.\w++\(({_ITEM.pattern})\)")
_SWITCHES = {"1": True, "true": True, "0": False, "false": False}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
NO_NUMBER = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
APPLIES = 0.5  # a label applies if its number, from 0 to 1, is over this
NEARLY_ALL = 0.8  # a column holds one sort of value, with some slips, if this share of its cells does


def parse_lists(values: list[Any], origin: Origin) -> list[Any]:
    """Lists that a table holds as strings, in JSON or as Python or NumPy print them. Other columns are unchanged."""
    filled = [row for row, value in enumerate(values) if value not in (None, "")]
    if not all(isinstance(values[row], str) and values[row].lstrip().startswith("[") for row in filled):
        return values
    parsed = [parse_list(value.strip()) if value else None for value in values]
    failed = [row for row in filled if parsed[row] is None]
    if len(failed) == len(filled):
        return values
    if failed:
        raise origin.error(failed[0], f"{quote(values[failed[0]])} is not a whole list, as the others are. Fix it.")
    return parsed


def parse_list(written: str) -> list[Any] | None:
    try:
        return json.loads(written)
    except (ValueError, RecursionError):
        if written.startswith("[np."):  # NumPy 2 prints a list's items as np.str_('a')
            written = _NUMPY_SCALAR.sub(r"\1", written)
        if _FLAT_LIST.fullmatch(written):  # NumPy leaves out the commas, and Python would then join the strings
            written = f"[{','.join(_ITEM.findall(written))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(written)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list) else None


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


def as_label(value: Any, origin: Origin, row: int) -> str | list[str] | None:
    """A string, a list of different strings, or None for a value that is missing."""
    if is_missing(value):
        return None
    if isinstance(value, str) and value.startswith('{"choices":'):  # Label Studio's CSV, for several choices
        value = (parse_list(f"[{value}]") or [value])[0]
    if isinstance(value, dict) and "choices" in value:
        value = value["choices"]
    if are_shares(value):
        value = [name for name, share in value.items() if share and share > APPLIES]
    elif isinstance(value, dict) and all(key.isdecimal() for key in value):  # the names of the classes, by number
        value = list(value.values())
    if isinstance(value, list):
        names = (as_string(name, origin, row).strip() for name in value)
        return list(dict.fromkeys(name for name in names if name))
    return as_string(value, origin, row).strip()


def are_shares(value: Any) -> bool:
    """Whether this gives a number from 0 to 1 for each label, as spaCy's `cats` do."""
    return isinstance(value, dict) and all(isinstance(share, int | float | None) for share in value.values())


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


def are_switches(values: list[Any]) -> bool:
    """Whether a column holds only 0 and 1. A sheet may have a blank for 0."""
    return all(is_blank(value) or as_switch(value) is not None for value in values)


def are_meant_as_switches(values: list[Any]) -> bool:
    """Whether a column holds 0 and 1, but for a few slips such as "n/a". Other numbers would make it one of counts."""
    counts = Counter(str(value).strip() for value in values if not is_blank(value))
    slips = [written for written in counts if as_switch(written) is None]
    if not counts or any(as_number(written) is not None for written in slips):
        return False
    return sum(counts[written] for written in slips) <= (1 - NEARLY_ALL) * counts.total()
