"""The exports of Label Studio, Prodigy and spaCy as flat objects. Doccano's are flat already."""

from typing import Any

from ..examples import NoLabelsError, Origin, count, quote

_PRODIGY_ANSWERS = ("accept", "reject", "ignore")


def flatten_exports(values: list[Any], origin: Origin) -> tuple[list[dict[str, Any]], Origin]:
    """An object for each example, less those that the annotator turned down or never got to."""
    rows, kept, skipped, disputed = [], [], [], []
    for number, value in enumerate(values):
        match value:
            case {"data": dict(data), "annotations": list(annotations)} | {
                "data": dict(data),
                "completions": list(annotations),
            }:
                try:
                    answers = _label_studio_answers(annotations)
                except (LookupError, TypeError, AttributeError) as error:
                    raise origin.error(number, "not an annotation as Label Studio writes it. Export again.") from error
                if any(answer != answers[-1] for answer in answers):
                    disputed.append(number)
                texts = {key: text for key, text in data.items() if key != "label"}
                row = {**texts, "label": answers[-1]} if answers else None
            case {"answer": answer, "text": _} if answer in _PRODIGY_ANSWERS:
                row = {key: item for key, item in value.items() if key != "answer"} if answer == "accept" else None
            case dict():
                row = value
            case [str(text), dict(notes)]:
                row = {"text": text, **notes}
            case [str(text), list(spans)]:
                row = {"text": text, "label": spans}
            case [_, _, *_] if not any(isinstance(cell, list | dict) for cell in value):
                row = {str(place): cell for place, cell in enumerate(value, 1)}
            case None:
                row = None
            case _:
                raise origin.error(number, f'{quote(value)} is not an object such as {{"text": ..., "label": ...}}.')
        if row is None:
            skipped.append(number)
        else:
            rows.append(row)
            kept.append(number)
    if skipped and not kept:
        raise NoLabelsError(f"{origin.source}: no example was annotated and accepted. Export the finished ones.")
    origin.warn(skipped, f"skipped {count(len(skipped), 'example')} without an accepted annotation.")
    origin.warn(disputed, f"the annotations of {count(len(disputed), 'example')} disagree. The last of each was used.")
    return rows, origin.select(kept)


def _label_studio_answers(annotations: list[Any]) -> list[list[Any]]:
    """Each annotator's spans, or else their choices. Those marked as ground truth overrule the others."""
    finished = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    answers = []
    for annotation in [annotation for annotation in finished if annotation.get("ground_truth")] or finished:
        values = [result["value"] for result in annotation["result"] if "value" in result]
        spans = sorted((value for value in values if "labels" in value), key=lambda span: span["start"])
        choices = [choice for value in values for choice in value.get("choices", ())]
        paths = [" > ".join(path) for value in values for path in value.get("taxonomy", ())]
        answers.append(spans or choices or paths)
    return answers
