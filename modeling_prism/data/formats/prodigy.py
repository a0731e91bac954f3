"""Prodigy's records. Each is one question with its `answer`, so a text may have several."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ...files.messages import count
from ..base import Origin, ReadOptions

Record = dict[str, Any]

_ANSWERS = ("accept", "reject", "ignore")
_ONE_SPAN_VIEW = "ner"


def recognise(row: Record) -> bool:
    return isinstance(row.get("text"), str) and row.get("answer") in _ANSWERS


def flatten(records: list[Record], origin: Origin, options: ReadOptions) -> tuple[list[Record | None], ReadOptions]:
    """A row in the place of each text's first record, {} for its others, and None for a record that says nothing."""
    records = [{"text": None, "answer": "accept"} | record for record in records]  # some may be from elsewhere
    answered = {number: record for number, record in enumerate(records) if record["answer"] != "ignore"}
    questions = {number: record for number, record in answered.items() if not _has_only_an_answer(record)}

    if options.label_column == "answer" or (options.label_column is None and not questions):
        rows, options = answered, replace(options, label_column="answer")
    elif options.label_column == "spans" or any(map(_asks_about_spans, answered.values())):
        rows = _merged_spans(answered, origin)
    elif questions and all(map(_asks_about_a_label, questions.values())):
        rows = _merged_labels(questions, origin)
    else:
        rows = {number: record for number, record in answered.items() if record["answer"] == "accept"}
        for row in rows.values():
            del row["answer"]
            if "options" in row and options.label_column is None:
                row.pop("spans", None)
    return [rows.get(number) for number in range(len(records))], options


def _has_only_an_answer(record: Record) -> bool:
    return all(key in ("text", "answer", "meta") or key.startswith("_") for key in record)


def _asks_about_spans(record: Record) -> bool:
    """Beside a label or options, spans mostly show only why the question was asked."""
    is_about_text = "options" in record or ("label" in record and record.get("_view_id") != _ONE_SPAN_VIEW)
    return bool(record.get("spans")) and not is_about_text


def _asks_about_a_label(record: Record) -> bool:
    return isinstance(record.get("label"), str | int) and "options" not in record and "accept" not in record


def _by_text(records: dict[int, Record]) -> list[list[int]]:
    """The numbers of the records about each text."""
    groups = defaultdict(list)
    for number, record in records.items():
        groups[repr((record["text"], record.get("_input_hash")))].append(number)
    return list(groups.values())


def _as_row(record: Record) -> Record:
    return {key: value for key, value in record.items() if key not in ("answer", "label")}


def _merged_labels(records: dict[int, Record], origin: Origin) -> dict[int, Record]:
    """Each text with a yes or a no for every label."""
    all_no = dict.fromkeys((str(record["label"]) for record in records.values()), False)
    rows: dict[int, Record] = {number: {} for number in records}
    disputed, incomplete = [], []
    for numbers in _by_text(records):
        answers = [(str(records[number]["label"]), records[number]["answer"] == "accept") for number in numbers]
        last = dict(answers)
        rows[numbers[0]] = _as_row(records[numbers[0]]) | {"label": all_no | last}
        if len(set(answers)) > len(last):
            disputed.append(numbers[-1])
        if len(last) < len(all_no):
            incomplete.append(numbers[0])
    origin.warn(disputed, f"the answers about {count(len(disputed), 'text')} disagree. The last of each was used.")
    origin.warn(incomplete, f"for {count(len(incomplete), 'text')}, a label that was not asked about counts as a no.")
    return rows


def _merged_spans(records: dict[int, Record], origin: Origin) -> dict[int, Record]:
    """Each text with all its accepted spans. That a span was rejected says too little about the others."""
    rows: dict[int, Record] = {}
    partial = []
    for numbers in _by_text(records):
        accepted = [number for number in numbers if records[number]["answer"] == "accept"]
        if not accepted:
            continue
        spans: list[Any] = []
        for record in (records[number] for number in numbers):
            if record["answer"] == "accept":
                spans += _accepted_spans(record)
            elif record.get("_view_id") == _ONE_SPAN_VIEW:  # the annotator may have had second thoughts
                rejected = list(map(_identity, _accepted_spans(record)))
                spans = [span for span in spans if _identity(span) not in rejected]
        first = accepted[0]
        rows |= {number: {} for number in accepted}
        rows[first] = _as_row(records[first]) | {"spans": spans}
        if records[first].get("_view_id") == _ONE_SPAN_VIEW:
            partial.append(first)
    origin.warn(
        partial,
        f"{count(len(partial), 'text')} had single spans accepted or rejected, and any other entity in them is tagged "
        "O. To complete them, use Prodigy's ner.silver-to-gold.",
    )
    return rows


def _accepted_spans(record: Record) -> list[Any]:
    """All but those that have another answer of their own."""
    spans = record.get("spans") or []
    if not isinstance(spans, list):
        return [spans]
    return [span for span in spans if not isinstance(span, dict) or span.get("answer", "accept") == "accept"]


def _identity(span: Any) -> Any:
    return [span.get(key) for key in ("start", "end", "label")] if isinstance(span, dict) else span
