"""Label Studio's full JSON export: tasks, with their `data` and each annotator's results under its control's name."""

from dataclasses import replace
from typing import Any

from ...files.messages import count, listing, quote, warn
from ..base import Origin, ReadOptions
from ..columns import find_column

Answers = dict[str, list[Any]]  # an annotator's spans or choices, by the name of the control


def recognise(row: dict[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(_annotations(row), list)


def flatten(
    tasks: list[dict[str, Any]], origin: Origin, options: ReadOptions
) -> tuple[list[dict[str, Any] | None], ReadOptions]:
    """A flat row for each task, or None if nobody annotated it, and the options with the column of annotations."""
    tasks = [task if recognise(task) else {"data": {}, "annotations": []} for task in tasks]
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
    return task.get("annotations", task.get("completions"))  # the latter before version 1.0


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
