"""The ways in which a span is written: a start, an end and a label, in a list or under any tool's names."""

from typing import Any

from ..files.messages import quote
from .counting import Span

# The keys of a span's fields, in lower case and without underscores.
_KEYS = {
    "start": ("start", "startoffset", "startchar", "begin", "beginoffset", "startpos", "startindex", "offset"),
    "end": ("end", "endoffset", "endchar", "endpos", "endindex"),
    "length": ("length",),
    "range": ("span", "offsets", "offset", "range"),
    "label": ("label", "labels", "type", "tag", "entity", "entitygroup", "entitytype", "category", "displayname"),
    "excerpt": ("text",),
}
_NEEDED = frozenset({"start", "end", "label"})
_DEEPEST = 3  # objects within a span's own


def holds_spans(column: list[Any]) -> bool:
    """Whether a column has lists of objects with a start, an end and a label."""
    first = next((cell[0] for cell in column if isinstance(cell, list) and cell), None)
    return isinstance(first, dict) and _NEEDED.issubset(_fields(first))


def with_span_lists(column: list[Any]) -> list[Any]:
    """A list of spans for each cell such as {"start": [0, 18], "end": [9, 22], ...}, which `datasets` writes."""
    objects = [cell for cell in column if cell is not None]
    if not objects or not all(map(_is_table_of_spans, objects)):
        return column
    return [cell and [dict(zip(cell, row, strict=True)) for row in zip(*cell.values(), strict=True)] for cell in column]


def _is_table_of_spans(cell: Any) -> bool:
    if not isinstance(cell, dict) or not all(isinstance(values, list) for values in cell.values()):
        return False
    return len(set(map(len, cell.values()))) == 1 and _NEEDED.issubset(_fields(cell))


def read_span(written: Any) -> Span:
    """Raises a ValueError, to which the caller adds the file and the line."""
    values, excerpt = written, None
    if isinstance(written, dict):
        fields = _fields(written)
        values = [_whole(fields.get("start")), _whole(fields.get("end")), fields.get("label")]
        excerpt = fields.get("excerpt")
    match values:
        case [int(start), int(end), str(label) | int(label) | [str(label)], *_] if str(label).strip():
            return Span(start, end, str(label).strip(), excerpt if isinstance(excerpt, str) else None)
        case [str(label), int(start), int(end)] if label.strip():
            return Span(start, end, label.strip())
        case [int(), int(), [_, _, *_], *_]:
            raise ValueError(f"the span {quote(written)} has several labels, which is not supported. Keep one.")
    raise ValueError(f"{quote(written)} is not a span. Give each a start, an end and a label.")


def _whole(offset: Any) -> Any:
    """9 for "9", which is how Google's tools write it, and for pandas' 9.0."""
    if (isinstance(offset, str) and offset.isdecimal()) or (isinstance(offset, float) and offset.is_integer()):
        return int(offset)
    return offset


def _fields(span: dict[str, Any]) -> dict[str, Any]:
    values = _values(span)
    fields = {}
    for name, keys in _KEYS.items():
        found = [values[key] for key in keys if key in values]
        if found:
            fields[name] = found[0]
    match fields:
        case {"end": _}:
            pass
        case {"start": int(start), "length": int(length)}:
            fields["end"] = start + length
        case {"range": [int(start), int(end)]}:
            fields |= {"start": start, "end": end}
    return fields


def _values(holder: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """An object's values and those of the objects in it, as in {"label": ..., "location": {"start": ...}}."""
    inner: dict[str, Any] = {}
    own = {}
    for key, value in holder.items():
        if isinstance(value, dict):
            if depth < _DEEPEST:
                inner |= _values(value, depth + 1)
        elif value is not None:
            own[str(key).lower().replace("_", "")] = value
    return inner | own
