"""The values in a table's cells: strings, labels, and lists that were written as strings."""

import ast
import json
import math
import re
import warnings
from typing import Any

from .examples import Origin, quote

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")
_NUMPY_SCALAR = re.compile(rf"np\.\w++\(({_ITEM.pattern})\)")
_SWITCHES = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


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
        value = [name for name, share in value.items() if share and share > 0.5]
    elif isinstance(value, dict) and all(key.isdecimal() for key in value):  # the names of the classes, by number
        value = list(value.values())
    if isinstance(value, list):
        names = (as_string(name, origin, row).strip() for name in value)
        return list(dict.fromkeys(name for name in names if name))
    return as_string(value, origin, row).strip()


def are_shares(value: Any) -> bool:
    """Whether this gives a number from 0 to 1 for each label, as spaCy's `cats` do."""
    return isinstance(value, dict) and all(isinstance(share, int | float | None) for share in value.values())


def as_switch(value: Any) -> bool | None:
    """True for 1 and False for 0, however they are written. None for anything else."""
    return _SWITCHES.get(str(value).strip().lower())


def is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def are_switches(values: list[Any]) -> bool:
    """Whether a column holds only 0 and 1. A sheet may have a blank for 0."""
    return all(is_blank(value) or as_switch(value) is not None for value in values)
