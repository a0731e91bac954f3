"""The exports of Label Studio, Prodigy and Doccano: which of their annotations count, and which texts have none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from ..files.messages import count
from .base import NoLabelsError, Origin, ReadOptions, Records, rows_where
from .cells import as_list, first_filled, is_absent
from .columns import INPUT_NAMES, LABEL_NAMES, find_column, first_of, named, plain_name, without
from .span_forms import holds_spans

Record = dict[str, Any]
Answers = dict[str, list[Any]]  # an annotator's spans or choices in Label Studio, by the name of the control

_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_ONE_SPAN_VIEW = "ner"  # in which Prodigy asks about a single span
_CHANCE = 0.01  # a run of texts without spans that is less likely than this was never annotated
_MANY_WITHOUT_SPANS = 1 / 3  # in CoNLL-2003 a fifth of the sentences have no entity


def unpack_export(records: Records, options: ReadOptions) -> tuple[Records, ReadOptions]:
    """A flat row for each text that was annotated in Label Studio or Prodigy. Other tables are unchanged."""
    columns, origin = records.columns, records.origin
    if "data" in columns and any(_annotations(row) is not None for row in records.rows()):
        rows, options = _label_studio_rows(list(records.rows()), origin, options)
    elif "text" in columns and first_filled(columns.get("answer", ())) in ("accept", "reject", "ignore"):
        rows, options = _prodigy_rows(list(records.rows()), origin, options)
    else:
        return records, options

    skipped = [number for number in range(len(origin.numbers)) if number not in rows]
    kept = sorted(filter(rows.get, rows))
    if not kept:
        raise NoLabelsError(f"{origin.source}: no example was annotated and accepted. Export the finished ones.")
    origin.warn(skipped, f"skipped {count(len(skipped), 'example')} without an accepted annotation.")
    return Records.from_rows([rows[number] for number in kept], origin.select(kept), reviewed=True), options


def _warn_of_disputes(origin: Origin, rows: list[int]) -> None:
    origin.warn(rows, f"the annotations of {count(len(rows), 'example')} disagree. The last of each was used.")


def _label_studio_rows(
    tasks: list[Record], origin: Origin, options: ReadOptions
) -> tuple[dict[int, Record], ReadOptions]:
    """Each annotated task's `data` with its last annotation, and the options with that column."""
    annotated: list[list[Answers]] = origin.map(_answers_that_count, tasks)
    controls = {name: values[0] for task in annotated for answers in task for name, values in answers.items() if values}
    if options.label_column is None:
        # All the controls that mark spans, since a project may group its entity types in several. Else the first.
        chosen = [name for name in controls if isinstance(controls[name], dict)] or list(controls)[:1]
    elif asked := find_column(controls, options.label_column):
        chosen = [asked]
    else:  # labels that were imported with the texts, or else a mistake that is reported later
        return {
            number: dict.fromkeys(controls) | task["data"]
            for number, task in enumerate(tasks)
            if _annotations(task) is not None
        }, options

    name = "+".join(chosen) or "label"
    if options.label_column is None:
        first_of(origin.source, [name, *without(controls, *chosen)])
    rows, disputed = {}, []
    for number, annotations in enumerate(annotated):
        labels = [[value for control in chosen for value in answers.get(control, ())] for answers in annotations]
        if labels:
            rows[number] = tasks[number]["data"] | {name: labels[-1]}
        if any(each != labels[-1] for each in labels):
            disputed.append(number)
    _warn_of_disputes(origin, disputed)
    return rows, replace(options, label_column=name)


def _annotations(task: Record) -> list[Any] | None:
    """Those of a task of Label Studio. One that is yet to be imported, as `prism review` writes it, has predictions."""
    match task:
        case (
            {"data": dict(), "annotations": list(annotations)}
            | {"data": dict(), "completions": list(annotations)}  # before version 1.0
            | {"data": dict(), "predictions": [{"result": list()}, *_] as annotations}
        ):
            return annotations
    return None


def _answers_that_count(task: Record) -> list[Answers]:
    """The answers in each finished annotation. Those marked as ground truth overrule the others."""
    try:
        finished = [annotation for annotation in _annotations(task) or () if not annotation.get("was_cancelled")]
        true = [annotation for annotation in finished if annotation.get("ground_truth")]
        return list(map(_answers, true or finished))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not an annotation as Label Studio writes it. Export again.") from error


def _answers(annotation: Record) -> Answers:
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


def keep_annotated(records: Records, options: ReadOptions) -> tuple[Records, ReadOptions]:
    """One row for each annotated task in Label Studio's CSV or JSON-MIN, and the options with the annotations' column.

    These have a row for each annotation, and one with no `annotation_id` for a task without.
    """
    columns, origin = records.columns, records.origin
    if "annotation_id" not in columns:
        return records, options
    waiting = rows_where(is_absent, columns["annotation_id"])
    names = [name for name in columns if name not in _BOOKKEEPING and plain_name(name) not in INPUT_NAMES]
    # What the waiting tasks have too was imported with the texts.
    answers = [name for name in names if all(is_absent(columns[name][row] or None) for row in waiting)]
    if options.label_column in names and options.label_column not in answers:
        return records, options
    if len(waiting) == len(origin.numbers):
        raise NoLabelsError(f"{origin.source}: no row has an annotation_id, so none was annotated. Export again.")
    origin.warn(waiting, f"skipped {count(len(waiting), 'example')} that nobody annotated (no annotation_id).")

    filled = [name for name in answers if first_filled(columns[name]) is not None and plain_name(name) != "goldlabel"]
    likely = [name for name in filled if holds_spans(columns[name])] or named(filled, LABEL_NAMES)
    if options.label_column is None and (likely or len(filled) == 1):
        options = replace(options, label_column=first_of(origin.source, (likely or filled) + named(names, LABEL_NAMES)))

    # Several annotators' rows for one text would be copies that contradict each other.
    task_names = ["id", *named(columns, INPUT_NAMES)] if {"id", "annotator"} <= columns.keys() else []
    last: dict[object, int] = {}
    disputed = {}
    for row in sorted(set(range(len(origin.numbers))).difference(waiting)):
        task = repr([columns[name][row] for name in task_names] or row)
        if any(columns[name][row] != columns[name][last.get(task, row)] for name in answers):
            disputed[task] = row
        last[task] = row
    _warn_of_disputes(origin, list(disputed.values()))
    return replace(records.select(list(last.values())), reviewed=True), options


def _prodigy_rows(records: list[Record], origin: Origin, options: ReadOptions) -> tuple[dict[int, Record], ReadOptions]:
    """Each record is a question with its `answer`. A text's row takes its first record's place, and {} the others'."""
    answered = {
        number: {"answer": "accept"} | each for number, each in enumerate(records) if each.get("answer") != "ignore"
    }
    has_labels = options.label_column is not None or any(named(record, LABEL_NAMES) for record in records)
    if options.label_column == "answer" or not has_labels:
        return answered, replace(options, label_column="answer")

    accepted = {number: record.pop("answer") == "accept" for number, record in answered.items()}
    questions = {number: record for number, record in answered.items() if _asks_about_a_label(record)}
    if options.label_column == "spans" or any(map(_asks_about_spans, answered.values())):
        return _merged_spans(answered, accepted, origin), replace(options, label_column=options.label_column or "spans")
    if questions:
        return _merged_labels(questions, accepted, origin), options
    rows = {number: record for number, record in answered.items() if accepted[number]}
    if any("options" in record for record in records):
        options = replace(options, label_column=options.label_column or "accept")
    return rows, options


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
        groups[repr((record.get("text"), record.get("_input_hash")))].append(number)
    return list(groups.values())


def _merged_labels(records: dict[int, Record], accepted: dict[int, bool], origin: Origin) -> dict[int, Record]:
    """Each text with a yes or a no for every label."""
    all_no = {str(record["label"]): False for record in records.values()}
    rows: dict[int, Record] = {number: {} for number in records}
    disputed, incomplete = [], []
    for numbers in _by_text(records):
        answers = [(str(records[number]["label"]), accepted[number]) for number in numbers]
        last = dict(answers)
        rows[numbers[0]] = records[numbers[0]] | {"label": all_no | last}
        if len(set(answers)) > len(last):
            disputed.append(numbers[-1])
        if len(last) < len(all_no):
            incomplete.append(numbers[0])
    _warn_of_disputes(origin, disputed)
    origin.warn(incomplete, f"for {count(len(incomplete), 'text')}, a label that was not asked about counts as a no.")
    return rows


def _merged_spans(records: dict[int, Record], accepted: dict[int, bool], origin: Origin) -> dict[int, Record]:
    """Each text with all its accepted spans. That a span was rejected says too little about the others."""
    rows: dict[int, Record] = {number: {} for number in records if accepted[number]}
    for numbers in _by_text(records):
        spans: list[Any] = []
        for number in numbers:
            own = [span for span in as_list(records[number].get("spans", [])) if not _has_other_answer(span)]
            if accepted[number]:
                spans += own
            elif records[number].get("_view_id") == _ONE_SPAN_VIEW:  # the annotator may have had second thoughts
                spans = [span for span in spans if span not in own]
        for first in list(filter(accepted.get, numbers))[:1]:
            rows[first] = records[first] | {"spans": spans}
    partial = [number for number, row in rows.items() if row.get("_view_id") == _ONE_SPAN_VIEW]
    origin.warn(
        partial,
        f"{count(len(partial), 'text')} had single spans accepted or rejected, and any other entity in them is tagged "
        "O. To complete them, use Prodigy's ner.silver-to-gold.",
    )
    return rows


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
        f"left out {count(len(unopened), 'text')} in a long run without spans, as nobody seems to have annotated them. "
        "If they do hold no entities, shuffle the file.",
    )
    if others > max(2, _MANY_WITHOUT_SPANS * (annotated + others)):
        origin.warn(
            [row for row, empty in enumerate(is_empty) if empty and row not in unopened],
            f"{others:,} of {annotated + others:,} texts have no spans, and will teach the model that they hold no "
            "entities. If nobody has annotated them, remove them (in Doccano, export only approved documents).",
        )
    return unopened
