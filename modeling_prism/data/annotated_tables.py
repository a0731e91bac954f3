"""Label Studio's CSV and JSON-MIN: a row for each annotation, and one with no `annotation_id` for a task without."""

from dataclasses import replace

from ..files.messages import count, listing, quote, warn
from .base import NoLabelsError, ReadOptions, Records
from .cells import is_absent, parse_list
from .columns import INPUT_NAMES, LABEL_NAMES, first_filled, named, plain_name
from .span_fields import holds_spans

_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")


def keep_annotated(records: Records, options: ReadOptions) -> tuple[Records, ReadOptions]:
    """One row for each annotated task, and the options with the annotations' column. Other tables are unchanged."""
    if "annotation_id" not in records.columns:
        return records, options
    origin = records.origin
    ids = records.columns["annotation_id"]
    annotated = [row for row, value in enumerate(ids) if not is_absent(value)]
    waiting = [row for row, value in enumerate(ids) if is_absent(value)]
    if not annotated:
        if options.label_column is not None:  # the user wants labels that were imported with the texts
            return records, options
        raise NoLabelsError(f"{origin.source}: no row has an annotation_id, so none was annotated. Export again.")

    names = [name for name in records.columns if name not in _BOOKKEEPING and plain_name(name) not in INPUT_NAMES]
    imported = [name for name in names if not all(_is_empty(records.columns[name][row]) for row in waiting)]
    if options.label_column in imported:
        return records, options
    origin.warn(waiting, f"skipped {count(len(waiting), 'example')} that nobody annotated (no annotation_id).")
    if options.label_column is None:
        options = replace(options, label_column=_annotations_column(records, names, imported))
    answers = [name for name in names if name not in imported]
    return replace(records.select(_last_of_each_task(records, annotated, answers)), reviewed=True), options


def _annotations_column(records: Records, names: list[str], imported: list[str]) -> str | None:
    """The column that the annotators filled, rather than one of labels that came with the texts."""
    firsts = {name: first_filled(records.columns[name]) for name in names}
    answers = [name for name in names if name not in imported and firsts[name] is not None]
    spans = [name for name in answers if _is_spans(firsts[name])]
    others = [name for name in answers if plain_name(name) != "goldlabel"]
    likely = spans or named(others, LABEL_NAMES) or (others if len(others) == 1 else [])
    if not likely:
        return None
    passed_over = [name for name in dict.fromkeys(likely + named(names, LABEL_NAMES)) if name != likely[0]]
    if passed_over:
        warn(
            f"{records.origin.source}: the labels were read from the annotations in {quote(likely[0])}, not from "
            f"{listing(passed_over)}. To choose, set --label-column."
        )
    return likely[0]


def _is_empty(cell: object) -> bool:
    return is_absent(cell) or cell in ([], "[]")


def _is_spans(cell: object) -> bool:
    return holds_spans([parse_list(cell) if isinstance(cell, str) and cell.startswith("[") else cell])


def _last_of_each_task(records: Records, rows: list[int], answers: list[str]) -> list[int]:
    """Several annotators' rows for one text would be copies that contradict each other."""
    texts = named(records.columns, INPUT_NAMES)
    if not texts or not {"id", "annotator"} <= records.columns.keys():
        return rows
    last: dict[str, int] = {}
    disputed: dict[str, int] = {}
    for row in rows:
        task = repr([records.columns[name][row] for name in ("id", *texts)])
        if task in last and any(records.columns[name][row] != records.columns[name][last[task]] for name in answers):
            disputed[task] = row
        last[task] = row
    message = f"the annotations of {count(len(disputed), 'example')} disagree. The last of each was used."
    records.origin.warn(list(disputed.values()), message)
    return list(last.values())
