"""The exports of Label Studio, Prodigy and Doccano: which of their annotations count, and which texts have none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

from .base import MAJORITY, NoLabelsError, Object, Origin, Records, rows_where, share
from .cells import as_list, is_absent, is_nested, parse_cell
from .columns import INPUT_NAMES, LABEL_NAMES, find_column, first_of, named, without
from .span_forms import holds_spans

Rows = dict[int, Object]  # by the number of the record that each is made from
Answers = dict[str, list[Any]]  # an annotator's spans or choices in Label Studio, by the name of the control

_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_ANSWERS = ("accept", "reject", "ignore")  # in Prodigy
_CHANCE = 0.01  # a run of texts without spans that is less likely than this was never annotated
_MANY_WITHOUT_SPANS = 1 / 3  # in CoNLL-2003 a fifth of the sentences have no entity


def unpack_export(records: Records) -> Records:
    """A flat row for each text that was annotated in Label Studio or Prodigy. Other tables are unchanged."""
    columns, origin = records.columns, records.origin
    if "data" in columns and any(_annotations(row) is not None for row in records.rows()):
        rows, name = _label_studio_rows(records)
    elif "text" in columns and share(_ANSWERS.__contains__, list(filter(None, columns.get("answer", ())))) >= MAJORITY:
        rows, name = _prodigy_rows(records)
    else:
        return records

    kept = sorted(filter(rows.get, rows))
    if not kept:
        raise NoLabelsError(f"{origin.source}: no example was annotated and accepted. Export the finished ones.")
    skipped = [number for number in range(len(records)) if number not in rows]
    origin.warn(skipped, "skipped {} without an accepted annotation.", "example")
    flat = [rows[number] for number in kept]
    return Records.from_rows(flat, origin.select(kept), records.options, reviewed=True).with_defaults(name)


def _warn_of_disputes(origin: Origin, rows: list[int]) -> None:
    origin.warn(rows, "the annotations of {} disagree. The last of each was used.", "example")


def _label_studio_rows(records: Records) -> tuple[Rows, str | None]:
    """Each annotated task's `data` with its last annotation, and the name of that column."""
    asked = records.options.label_column
    tasks = {number: data for number, data in enumerate(records["data"]) if isinstance(data, dict)}
    annotated = records.origin.map(_answers_that_count, records.rows())
    controls = {name: values[0] for answers in chain(*annotated) for name, values in answers.items() if values}
    if asked is None:
        # All the controls that mark spans, since a project may group its entity types in several. Else the first.
        chosen = [name for name in controls if isinstance(controls[name], dict)] or list(controls)[:1]
        name = first_of(records.source, ["+".join(chosen) or "label", *without(controls, *chosen)])
    elif name := find_column(controls, asked) or "":
        chosen = [name]
    else:  # labels that were imported with the texts, or else a mistake that is reported later
        return {number: dict.fromkeys(controls) | data for number, data in tasks.items()}, None

    rows, disputed = {}, []
    for number, annotations in enumerate(annotated):
        labels = [[value for control in chosen for value in answers[control]] for answers in annotations]
        if labels:
            rows[number] = tasks[number] | {name: labels[-1]}
        if any(each != labels[-1] for each in labels):
            disputed.append(number)
    _warn_of_disputes(records.origin, disputed)
    return rows, name


def _annotations(task: Object) -> list[Any] | None:
    """Those of a task of Label Studio. One that is yet to be imported, as `prism review` writes it, has predictions."""
    match task:
        case (
            {"data": dict(), "annotations": list(annotations)}
            | {"data": dict(), "completions": list(annotations)}  # before version 1.0
            | {"data": dict(), "predictions": [{"result": list()}, *_] as annotations}
        ):
            return annotations
    return None


def _answers_that_count(task: Object) -> list[Answers]:
    """The answers in each finished annotation. Those marked as ground truth overrule the others."""
    try:
        finished = [annotation for annotation in _annotations(task) or () if not annotation.get("was_cancelled")]
        true = [annotation for annotation in finished if annotation.get("ground_truth")]
        return list(map(_answers, true or finished))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not an annotation as Label Studio writes it. Export again.") from error


def _answers(annotation: Object) -> Answers:
    answers: Answers = defaultdict(list)
    for result in annotation["result"]:
        value = result.get("value", {})
        found = answers[str(result.get("from_name", "label"))]
        if "labels" in value:
            found.append({key: value.get(key) for key in ("start", "end", "text", "labels")})
        elif "start" not in value:  # as a choice about one span has
            found += value.get("choices", ())
            found += map(" > ".join, value.get("taxonomy", ()))
            found += [value[key] for key in ("rating", "number") if key in value]
    for found in answers.values():
        found.sort(key=str)  # so that annotators who agree have equal answers
    return answers


def keep_annotated(records: Records) -> Records:
    """One row for each annotated task in Label Studio's CSV or JSON-MIN. Other tables are unchanged.

    These have a row for each annotation, and one with no `annotation_id` for a task without.
    """
    columns, origin, asked = records.columns, records.origin, records.options.label_column
    if "annotation_id" not in columns:
        return records
    waiting = rows_where(is_absent, columns["annotation_id"])
    texts = named(columns, INPUT_NAMES)
    names = without(columns, *_BOOKKEEPING, *texts)
    # What the waiting tasks have too was imported with the texts.
    answers = [name for name in names if all(is_absent(columns[name][row] or None) for row in waiting)]
    if asked in without(names, *answers):
        return records
    if len(waiting) == len(records):
        raise NoLabelsError(f"{origin.source}: no row has an annotation_id, so none was annotated. Export again.")
    origin.warn(waiting, "skipped {} that nobody annotated (no annotation_id).", "example")

    filled = [name for name in without(answers, "gold_label") if records.first(name) is not None]
    likely = [name for name in filled if holds_spans(columns[name])] or named(filled, LABEL_NAMES)
    if asked is None and (likely or len(filled) == 1):
        records = records.with_defaults(first_of(origin.source, (likely or filled) + named(names, LABEL_NAMES)))

    # Several annotators' rows for one text would be copies that contradict each other.
    keys = ["id", *texts] if {"id", "annotator"} <= columns.keys() else []
    last: dict[str, int] = {}
    disputed = {}
    for row in rows_where(lambda cell: not is_absent(cell), columns["annotation_id"]):
        task = repr([columns[name][row] for name in keys] or row)
        earlier = last.get(task, row)
        if any(columns[name][row] != columns[name][earlier] for name in answers):
            disputed[task] = row
        last[task] = row
    _warn_of_disputes(origin, list(disputed.values()))
    return replace(records.select(list(last.values())), reviewed=True)


def _prodigy_rows(records: Records) -> tuple[Rows, str | None]:
    """Each record is a question with its `answer`. A text's row takes its first record's place, and {} the others'."""
    columns, asked = records.columns, records.options.label_column
    questions = {number: record for number, record in enumerate(records.rows()) if record.get("answer") != "ignore"}
    if asked == "answer" or not (asked or named(columns, LABEL_NAMES)):
        return questions, "answer"

    accepted = {number for number, record in questions.items() if record.pop("answer", "accept") == "accept"}
    if asked == "spans" or any(map(_asks_about_spans, questions.values())):
        return _merged_spans(questions, accepted, records.origin), "spans"
    if (
        "label" in columns
        and not is_nested(records.first("label"))
        and columns.keys().isdisjoint(["options", "accept"])
    ):
        return _merged_labels(questions, accepted, records.origin), None
    return {number: questions[number] for number in accepted}, "accept" if "options" in columns else None


def _asks_about_spans(record: Object) -> bool:
    """Beside a label or options, spans mostly show only why the question was asked."""
    is_about_text = "options" in record or ("label" in record and not _is_about_one_span(record))
    return bool(record.get("spans")) and not is_about_text


def _is_about_one_span(record: Object) -> bool:
    return record.get("_view_id") == "ner"


def _text_of(record: Object) -> str:
    return repr((record.get("text"), record.get("_input_hash")))


def _merged_labels(records: Rows, accepted: set[int], origin: Origin) -> Rows:
    """Each text with a yes or a no for every label."""
    firsts: dict[str, int] = {}
    answers: Rows = defaultdict(dict)
    rows: Rows = {}
    disputed = []
    for number, record in records.items():
        if "label" in record:
            rows[number] = {}
            given = answers[firsts.setdefault(_text_of(record), number)]
            label, is_yes = str(record["label"]), number in accepted
            if given.get(label, is_yes) != is_yes:
                disputed.append(number)
            given[label] = is_yes
    all_no = dict.fromkeys(chain(*answers.values()), False)
    for first, given in answers.items():
        rows[first] = records[first] | {"label": all_no | given}
    _warn_of_disputes(origin, disputed)
    incomplete = [first for first, given in answers.items() if len(given) < len(all_no)]
    origin.warn(incomplete, "for {}, a label that was not asked about counts as a no.", "text")
    return rows


def _merged_spans(records: Rows, accepted: set[int], origin: Origin) -> Rows:
    """Each text with all its accepted spans. That a span was rejected says too little about the others."""
    merged: dict[str, Object] = {}
    rows: Rows = {}
    for number, record in records.items():
        text = _text_of(record)
        spans = [span for span in as_list(parse_cell(record.get("spans")) or []) if not _has_other_answer(span)]
        if number in accepted:
            rows[number] = {} if text in merged else merged.setdefault(text, record | {"spans": []})
            merged[text]["spans"] += spans
        elif text in merged and _is_about_one_span(record):  # the annotator had second thoughts
            rejected = list(map(_identity, spans))
            merged[text]["spans"] = [span for span in merged[text]["spans"] if _identity(span) not in rejected]
    origin.warn(
        [number for number, row in rows.items() if _is_about_one_span(row)],
        "{} had single spans accepted or rejected, and any other entity in them is tagged O. "
        "To complete them, use Prodigy's ner.silver-to-gold.",
        "text",
    )
    return rows


def _identity(span: Any) -> Any:
    return list(map(span.get, ("start", "end", "label"))) if isinstance(span, dict) else span


def _has_other_answer(span: Any) -> bool:
    return isinstance(span, dict) and span.get("answer", "accept") != "accept"


def unlikely_runs(is_empty: Sequence[bool], *, anywhere: bool) -> set[int]:
    """The texts that nobody annotated, which Doccano exports just as it does those with nothing to mark.

    They show as a run of empty ones that is too long for chance: at the file's end, or else `anywhere`.
    """
    runs = [list(rows) for empty, rows in groupby(range(len(is_empty)), key=is_empty.__getitem__) if empty]
    annotated, others = is_empty.count(False), sum(is_empty)
    unopened: set[int] = set()
    for run in sorted(runs, key=len, reverse=True):
        is_last = run[-1] == len(is_empty) - 1
        share = (others - len(run) + 1) / (annotated + others - len(run) + 2)  # among the rest, by Laplace's rule
        places = 1 if is_last else 10 * annotated  # where it might have begun, and more, as texts come in groups
        if annotated and len(run) > 1 and (is_last or anywhere) and places * share ** len(run) < _CHANCE:
            unopened.update(run)
            others -= len(run)
    return unopened


def unopened_rows(is_empty: Sequence[bool], origin: Origin, *, anywhere: bool) -> set[int]:
    """`unlikely_runs` of texts without spans, with a warning about them and about many others."""
    unopened = unlikely_runs(is_empty, anywhere=anywhere)
    annotated, others = is_empty.count(False), sum(is_empty) - len(unopened)
    origin.warn(
        sorted(unopened),
        "left out {} in a long run without spans, as nobody seems to have annotated them. "
        "If they do hold no entities, shuffle the file.",
        "text",
    )
    if others > max(2, _MANY_WITHOUT_SPANS * (annotated + others)):
        origin.warn(
            [row for row, empty in enumerate(is_empty) if empty and row not in unopened],
            f"{others:,} of {annotated + others:,} texts have no spans, and will teach the model that they hold no "
            "entities. If nobody has annotated them, remove them (in Doccano, export only approved documents).",
        )
    return unopened
