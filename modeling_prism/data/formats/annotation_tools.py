"""The exports of Label Studio, Prodigy and INCEpTION, which need more than flattening to become examples."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...files.messages import count, listing, quote, warn
from ..base import Content, Examples, NoLabelsError, Origin, ReadOptions, Records
from ..cells import first_filled, is_absent
from ..columns import INPUT_NAMES, LABEL_NAMES, find_column, named, plain_name
from ..entities import holds_spans
from ..schemes import SPAN_TAG
from ..sentences import asked_token_columns
from ..spans import SpanRepairs, place_span

Answers = dict[str, list[Any]]  # an annotator's spans or choices, by the name of the control

_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")

Record = dict[str, Any]

_ANSWERS = ("accept", "reject", "ignore")
_ONE_SPAN_VIEW = "ner"

WEBANNO_HEADER = "#FORMAT=WebAnno TSV 3"
WEBANNO_SPAN_ROW = re.compile(r"\d+-\d+\t\d+-\d+\t[^\t]+\t.*\[\d+\]")  # shows a file whose header was cut off
_SPAN_LAYER, _OTHER_LAYERS = "#T_SP=", ("#T_CH=", "#T_RL=")
_TOKEN_ID = re.compile(r"(?P<sentence>\d+)-\d+(?P<part>\.\d+)?")
_STACKED = re.compile(r"(?:\\.|[^\\|])+")
_NUMBERED = re.compile(r"((?:\\.|[^\\])*?)(\[\d+\])?")
_ESCAPE = re.compile(r"\\(.)")
_ENTITIES = "NamedEntity.value"
_OF_EVERY_TOKEN = ("POS.PosValue", "POS.coarseValue")
_BUILT_IN = ("de.tudarmstadt.", "org.dkpro.")


# Label Studio's JSON: tasks, with their `data` and each annotator's results under its control's name.


def is_label_studio(row: dict[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(_annotations(row), list)


def flatten_label_studio(
    tasks: list[dict[str, Any]], origin: Origin, options: ReadOptions
) -> tuple[list[dict[str, Any] | None], ReadOptions]:
    """A flat row for each task, or None if nobody annotated it, and the options with the column of annotations."""
    tasks = [task if is_label_studio(task) else {"data": {}, "annotations": []} for task in tasks]
    annotated: list[list[Answers]] = []
    for number, task in enumerate(tasks):
        try:
            annotated.append([_answers(annotation) for annotation in _that_count(_annotations(task))])
        except (LookupError, TypeError, AttributeError) as error:
            raise origin.error(number, "not an annotation as Label Studio writes it. Export again.") from error
    has_spans: dict[str, bool] = {}
    for answers in (answers for task in annotated for answers in task):
        has_spans |= {name: isinstance(values[0], dict) for name, values in answers.items() if values}

    if options.label_column is None:
        controls = _choose_controls(origin.source, has_spans)
    else:
        asked = find_column(list(has_spans), options.label_column)
        if asked is None:  # labels that were imported with the texts, or else a mistake that is reported later
            return [dict.fromkeys(has_spans) | task["data"] for task in tasks], options
        controls = [asked]

    name = "+".join(controls) or "label"
    rows: list[dict[str, Any] | None] = []
    disputed = []
    for number, (task, annotations) in enumerate(zip(tasks, annotated, strict=True)):
        labels = [[value for control in controls for value in answers.get(control, ())] for answers in annotations]
        if any(each != labels[-1] for each in labels):
            disputed.append(number)
        rows.append(task["data"] | {name: labels[-1]} if labels else None)
    origin.warn(disputed, f"the annotations of {count(len(disputed), 'example')} disagree. The last of each was used.")
    return rows, replace(options, label_column=name)


def _annotations(task: dict[str, Any]) -> Any:
    """A task that has yet to be imported, as `prism review` writes it, has predictions in their place."""
    match task:
        case {"annotations": annotations} | {"completions": annotations}:  # the latter before version 1.0
            return annotations
        case {"predictions": [{"result": list()}, *_] as predictions}:
            return predictions
    return None


def _that_count(annotations: list[Any]) -> list[Any]:
    """Those marked as ground truth overrule the others."""
    finished = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    return [annotation for annotation in finished if annotation.get("ground_truth")] or finished


def _answers(annotation: dict[str, Any]) -> Answers:
    answers: Answers = {}
    for result in annotation["result"]:
        value = result.get("value", {})
        if "labels" in value:
            found: list[Any] = [{key: value.get(key) for key in ("start", "end", "text", "labels")}]
        elif "start" in value:  # a choice about one span, not about the text
            continue
        else:
            paths = [" > ".join(path) for path in value.get("taxonomy", ())]
            numbers = [value[key] for key in ("rating", "number") if key in value]
            found = [*value.get("choices", ()), *paths, *numbers]
        answers.setdefault(str(result.get("from_name", "label")), []).extend(found)
    for values in answers.values():  # so that annotators who agree have equal answers
        values.sort(key=lambda value: value["start"] if isinstance(value, dict) else str(value))
    return answers


def _choose_controls(source: str, has_spans: dict[str, bool]) -> list[str]:
    """All the controls that mark spans, since a project may group its entity types in several. Else the first."""
    chosen = [name for name in has_spans if has_spans[name]] or list(has_spans)[:1]
    others = [name for name in has_spans if name not in chosen]
    if others:
        warn(
            f"{source}: the labels were read from the annotations in {quote('+'.join(chosen))}, not from "
            f"{listing(others)}. To choose, set --label-column."
        )
    return chosen


# Label Studio's CSV and JSON-MIN: a row for each annotation, and one with no `annotation_id` for a task without.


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
    answers = [name for name in names if name not in imported and first_filled(records.columns[name]) is not None]
    spans = [name for name in answers if holds_spans(records.columns[name])]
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


# Prodigy's records. Each is one question with its `answer`, so a text may have several.


def is_prodigy(row: Record) -> bool:
    return isinstance(row.get("text"), str) and row.get("answer") in _ANSWERS


def flatten_prodigy(
    records: list[Record], origin: Origin, options: ReadOptions
) -> tuple[list[Record | None], ReadOptions]:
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


# WebAnno TSV 3, which INCEpTION exports: a token a line, and a column for each feature of each layer. A span of
# several tokens has its label on each, with a number, as in `PER[1]`. Stacked spans are joined by `|`.


class _Token(NamedTuple):
    """A line. One that is only `part` of a token, which has a line of its own before it, bears a span on that part."""

    line: int
    sentence: str
    is_part: bool
    word: str
    cells: list[str]


def read_webanno(content: Content, options: ReadOptions) -> Examples:
    source = content.source
    names, likely = _webanno_columns(content.head)
    if not names and not content.head[0].startswith(WEBANNO_HEADER):
        raise InputError(
            f"{source} is WebAnno TSV without its first lines, which name the columns. "
            "Copy those that start with #FORMAT and #T_ from the export."
        )
    tokens = list(_webanno_tokens(content, len(names)))
    name = _choose_webanno_column(source, names, likely, tokens, options)
    place, layer = names.index(name), name.partition(".")[0]
    values = {token.cells[place] for token in tokens} - {"_"}
    are_tags = all(map(SPAN_TAG.fullmatch, values)) and not any(value.endswith("]") for value in values)  # B-PER

    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    lines: list[int] = []
    repairs = SpanRepairs()
    for _, group in groupby(tokens, key=lambda token: token.sentence):
        sentence = list(group)
        words = [token for token in sentence if not token.is_part]
        if not words:
            raise InputError(f"{source}, line {sentence[0].line}: a part of a token comes without it. Export again.")
        if name in _OF_EVERY_TOKEN:
            tags = [_unescaped(token.cells[place]) for token in words]
        elif are_tags:
            tags = ["O" if token.cells[place] == "_" else _unescaped(token.cells[place]) for token in words]
        else:
            tags = _webanno_span_tags(sentence, place, layer, repairs, len(lines))
        columns["tokens"].append([token.word for token in words])
        columns["tags"].append(tags)
        lines.append(sentence[0].line)
    origin = Origin(source, lines)
    repairs.warn(origin)
    return Examples(columns, origin, chosen={"text_column": "3", "label_column": name})


def _webanno_columns(head: list[str]) -> tuple[list[str], list[str]]:
    """The columns after the token's, named Layer.feature, and those that may hold tags, the likeliest first."""
    names: list[str] = []
    custom: list[str] = []
    for line in dict.fromkeys(head):  # files that were joined end to end repeat their header
        if line.startswith((_SPAN_LAYER, *_OTHER_LAYERS)):
            layer, *features = line.partition("=")[2].rstrip().split("|")
            short = layer.rpartition(".")[2]
            own = [f"{short}.{feature}" if feature else short for feature in features or [""]]
            names += own
            if line.startswith(_SPAN_LAYER) and not layer.startswith(_BUILT_IN):
                # A link to another span takes two columns: ROLE_..., and the other's type, which has dots.
                custom += [name for name in own if ".ROLE_" not in name and name.count(".") < 2]
    return names, [name for name in (_ENTITIES, *custom, *_OF_EVERY_TOKEN) if name in names]


def _webanno_tokens(content: Content, width: int) -> Iterator[_Token]:
    document = 0  # files that were joined end to end each number their sentences from 1
    for number, line in content.lines():
        if line.startswith("#FORMAT="):
            document += 1
        if not line.strip() or line.startswith("#"):
            continue
        fields = line.rstrip("\t ").split("\t")
        token_id = _TOKEN_ID.fullmatch(fields[0])
        if token_id is None or len(fields) != 3 + width:
            raise InputError(
                f"{content.source}, line {number}: {count(len(fields), 'column')} where an id, offsets, a token and "
                f"{width} more are expected. Export the file again."
            )
        sentence = f"{document}-{token_id['sentence']}"
        yield _Token(number, sentence, token_id["part"] is not None, _unescaped(fields[2]), fields[3:])


def _choose_webanno_column(
    source: str, names: list[str], likely: list[str], tokens: list[_Token], options: ReadOptions
) -> str:
    if options.label_column is not None and tokens:
        # With the first three columns, so that a number counts as it does in the file.
        asked = asked_token_columns(source, ["#id", "#offsets", "#token", *names], replace(options, text_column=None))
        if asked["label_column"] in names:
            return asked["label_column"]
    values = {name: {token.cells[names.index(name)] for token in tokens} - {"_"} for name in likely}
    labelled = [name for name in likely if any(not value.startswith("*") for value in values[name])]
    filled = labelled or [name for name in likely if values[name]]
    if not filled:
        raise NoLabelsError(f"{source} has no annotated spans. Export a document that has, or set --label-column.")
    if len(filled) > 1:
        warn(
            f"{source}: the tags were read from {quote(filled[0])}, not from {listing(filled[1:])}. "
            "To choose, set --label-column."
        )
    return filled[0]


def _webanno_span_tags(sentence: list[_Token], place: int, layer: str, repairs: SpanRepairs, row: int) -> list[str]:
    words: list[str] = []
    spans: dict[tuple[str, str], list[int]] = {}  # the tokens of each label and number
    for token in sentence:
        if not token.is_part:
            words.append(token.word)
        for written in _STACKED.findall(token.cells[place]):
            match = _NUMBERED.fullmatch(written)
            if match is None or written == "_":
                continue
            label = layer if match[1] == "*" else _unescaped(match[1]).strip()  # a star stands for no value
            spans.setdefault((label, match[2] or f"line {token.line}"), []).append(len(words) - 1)
            if token.is_part and words:
                repairs.widened.append((row, f"{quote(token.word)} to {quote(words[-1])}"))

    tags = ["O"] * len(words)
    for (label, _), places in sorted(spans.items(), key=lambda span: span[1][0] - span[1][-1]):  # the longest first
        first, stop = max(0, places[0]), places[-1] + 1
        if not place_span(tags, first, stop, label):
            repairs.dropped.append((row, quote(" ".join(words[first:stop]))))
    return tags


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: {"t": "\t", "n": "\n", "r": "\r"}.get(escape[1], escape[1]), text)
