"""Prodigy's records. Each is one question with its `answer`, so a text may have several."""

from collections import defaultdict
from typing import Any

from ..examples import Origin, ReadOptions, count

_ANSWERS = ("accept", "reject", "ignore")


def recognise(row: dict[str, Any]) -> bool:
    return isinstance(row.get("text"), str) and row.get("answer") in _ANSWERS


def flatten(
    records: list[dict[str, Any]], origin: Origin, options: ReadOptions
) -> tuple[list[dict[str, Any] | None], ReadOptions]:
    """A row in the place of each text's first record, {} for its others, and None for a record that says nothing."""
    records = [{"text": None, "answer": "accept"} | record for record in records]  # some may be from elsewhere
    rows: list[dict[str, Any] | None] = [None] * len(records)
    # Beside a label or options, spans only show why the question was asked.
    has_spans = options.label_column == "spans" or any(
        record.get("spans") and "label" not in record and "options" not in record for record in records
    )
    is_binary = not has_spans and all(_is_question(record) for record in records if record["answer"] != "ignore")

    by_text: defaultdict[object, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        if record["answer"] == "accept" or (is_binary and record["answer"] == "reject"):
            text = repr((record["text"], record.get("_input_hash")))
            by_text[text if has_spans or is_binary else number].append(number)

    for first, *later in by_text.values():
        about_text = [records[number] for number in (first, *later)]
        row = {key: value for key, value in records[first].items() if key != "answer"}
        if is_binary:
            row["label"] = {record["label"]: record["answer"] == "accept" for record in about_text}
        elif has_spans:
            row["spans"] = [span for record in about_text for span in _accepted_spans(record)]
        elif "options" in row and options.label_column is None:
            row.pop("spans", None)
        rows[first] = row
        for number in later:
            rows[number] = {}

    partial = [first for first, *_ in by_text.values() if has_spans and records[first].get("_view_id") == "ner"]
    origin.warn(
        partial,
        f"{count(len(partial), 'text')} had single spans accepted or rejected, and any other entity in them is tagged "
        "O. To complete them, use Prodigy's ner.silver-to-gold.",
    )
    return rows, options


def _is_question(record: dict[str, Any]) -> bool:
    """Whether the record asks if one label applies to its text."""
    return isinstance(record.get("label"), str) and "options" not in record and "accept" not in record


def _accepted_spans(record: dict[str, Any]) -> list[Any]:
    spans = record.get("spans") or []
    if not isinstance(spans, list):
        return [spans]
    return [span for span in spans if not isinstance(span, dict) or span.get("answer", "accept") == "accept"]
