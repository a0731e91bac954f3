"""`--teacher`: a model labels the user's raw text, and that joins the training data."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset, concatenate_datasets
from filelock import FileLock
from tqdm.auto import tqdm

from ..core.errors import InputError
from ..core.spans import is_span_scheme, split_tag
from ..core.tables import chunks
from ..core.words import LINE_BREAK, WordFinder
from ..data.content import read_content
from ..data.examples import KIND_NAMES, Examples, Kind, Origin, count, listing, warn
from ..data.reading import to_dataset
from ..data.schemes import marks_spans, to_iob2
from ..data.splits import Splits, example_keys
from ..evaluation.scoring import labels_in
from .fitting import say, with_validation
from .teachers import Teacher, Text, load_teacher

_SAVED_EVERY = 1024  # texts


class Lesson(NamedTuple):
    teacher: str | os.PathLike[str]
    unlabeled_file: str | os.PathLike[str]
    token_pattern: str
    encoding: str | None


class Taught(NamedTuple):
    splits: Splits
    examples: int  # of the training split, that the teacher labelled
    validation_by_teacher: bool


def distil(lesson: Lesson, labelled: Splits | None, folder: Path, *, data_seed: int) -> Taught:
    """The `labelled` splits, with the texts that the teacher labelled added for training. `folder` keeps those."""
    content, teacher = read_content(lesson.unlabeled_file, lesson.encoding), load_teacher(lesson.teacher)
    lines = {number: line for number, line in enumerate(content.lines, 1) if line.strip()}
    kind = _kind(teacher, labelled, list(lines.values()))
    if labelled is not None and labelled.train is not None:
        labelled = with_validation(labelled, data_seed)  # now, so that it holds none of the teacher's labels
    present = {} if labelled is None else labelled.present()
    wanted = set().union(*map(labels_in, present.values()))
    names = _label_names(teacher, wanted) if wanted else None
    texts = _new_texts(lines, kind, lesson.token_pattern, content.source, present)

    answers = _answers(teacher, list(texts), folder / f"teacher-{teacher.digest[:8]}.jsonl")
    origin = Origin(content.source, list(texts.values()))
    columns: dict[str, list[Any]]
    if kind == "tagging":
        columns = {"tokens": list(map(list, texts)), "tags": _tags(teacher, answers, origin, names, wanted)}
    else:
        columns = dict(zip(("text", "text_pair"), map(list, zip(*texts, strict=True)), strict=False))
        columns["label"] = answers if names is None else [names[answer] for answer in answers]
    taught = to_dataset(Examples(columns, origin))
    if labelled is None or labelled.train is None:
        name = Path(lesson.unlabeled_file).name
        splits = Splits(taught, present.get("validation"), present.get("test"), kind, name)
        if by_teacher := splits.validation is None:
            splits = with_validation(splits, data_seed)
            say(
                "The teacher labelled those too, so the validation scores show only how often the prism agrees with it."
            )
        return Taught(splits, len(splits.train or ()), by_teacher)
    return Taught(replace(labelled, train=concatenate_datasets([labelled.train, taught])), len(taught), False)


def _kind(teacher: Teacher, labelled: Splits | None, lines: Sequence[str]) -> Kind:
    if labelled is None:
        mostly_pairs = 2 * sum(line.count("\t") == 1 for line in lines) > len(lines)
        return "tagging" if teacher.tagging else "pair" if mostly_pairs else "text"
    if teacher.tagging != (labelled.kind == "tagging"):
        raise InputError(
            f"{labelled.name} holds {KIND_NAMES[labelled.kind]}, but the teacher is a "
            f"{'tagger' if teacher.tagging else 'text classifier'}. Give a teacher for the same task."
        )
    return labelled.kind


def _new_texts(
    lines: dict[int, str], kind: Kind, token_pattern: str, source: str, labelled: dict[str, Dataset]
) -> dict[Text, int]:
    """The distinct texts that the labelled data lacks, each with its line's number."""
    finder = WordFinder(token_pattern)

    def key(text: Text) -> tuple[str, ...]:  # the same however the text is spaced or cut into words
        return tuple("".join(part.split()) for part in (["".join(text)] if kind == "tagging" else text))

    examples = [text for dataset in labelled.values() for text in example_keys(dataset)]
    known = set(map(key, examples))
    if kind == "tagging":  # and each sentence of a document
        known |= {key((line,)) for text in examples for line in "".join(text).split(LINE_BREAK) if line.strip()}
    texts: dict[Text, int] = {}
    repeated = 0
    for number, line in lines.items():
        if line.startswith('{"') and line.rstrip().endswith("}"):
            raise InputError(f"{source}, line {number}: this is JSON. Give plain text, one text a line.")
        if kind == "pair" and line.count("\t") != 1:
            raise InputError(f"{source}, line {number}: the task has pairs. Part the two texts with one tab.")
        text = tuple(finder.words(line) if kind == "tagging" else line.split("\t") if kind == "pair" else [line])
        if key(text) in known:
            repeated += 1
        elif text:
            texts.setdefault(text, number)
    if not texts:
        raise InputError(f"{source} holds no text that the labelled data lacks. Give other text, one text a line.")
    if repeated:
        say(f"Left out {count(repeated, 'line')} of {source} that the labelled data has too.")
    return texts


def _answers(teacher: Teacher, texts: list[Text], path: Path) -> list[Any]:
    """The teacher is slow, so `path` keeps its answers as they come, and it is never asked the same thing again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    known: dict[Text, Any] = {}
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("a+b") as file:
        file.seek(0)
        whole = 0
        for line in file:
            try:
                record = json.loads(line[:-1])
                known[tuple(record["text"])] = record["answer"]
            except (ValueError, LookupError, TypeError):  # a kill cut it short
                break
            whole += len(line)
        file.truncate(whole)
        due = sorted((text for text in texts if text not in known), key=lambda text: sum(map(len, text)))
        with tqdm(desc="Teacher", total=len(texts), initial=len(texts) - len(due), unit="text", disable=not due) as bar:
            for part in chunks(len(due), _SAVED_EVERY):
                for text, answer in zip(due[part], teacher(due[part]), strict=True):
                    known[text] = answer
                    file.write(json.dumps({"text": text, "answer": answer}).encode() + b"\n")
                file.flush()
                bar.update(part.stop - part.start)
    return [known[text] for text in texts]


def _as_iob2(tags: list[list[str]], origin: Origin) -> list[list[str]]:
    with warnings.catch_warnings(action="ignore"):  # a teacher's ill-formed spans are nothing that the user can mend
        return to_iob2([Examples({"tags": tags}, origin)])[0][0].columns["tags"]


def _span_tags(labels: Sequence[str]) -> dict[str, str]:
    """Each label as a tag that marks a place in a span. A stray one among such tags, as [PAD] or X is, becomes O."""
    if marks_spans(labels):
        return {label: label if marks_spans([label, "O"]) else "O" for label in labels}
    return {label: label if label == "O" else f"I-{label}" for label in labels}


def _label_names(teacher: Teacher, wanted: set[str]) -> dict[str, str]:
    """The data's name for each of the teacher's labels or span types. A span type that the data lacks has none."""
    theirs, is_spans = teacher.labels, teacher.tagging and is_span_scheme(wanted)
    if is_spans:
        (tags,) = _as_iob2([list(_span_tags(theirs).values())], Origin("The teacher", [1]))
        theirs = list(dict.fromkeys(split_tag(tag)[1] for tag in tags if tag != "O"))
        wanted = {split_tag(tag)[1] for tag in wanted - {"O"}}
    spellings = {name.casefold(): name for name in sorted(wanted.difference(theirs))}
    matched = {name: name if name in wanted else spellings.get(name.casefold()) for name in theirs}
    names = {name: match for name, match in matched.items() if match is not None}
    if not names and wanted == set(map(str, range(len(theirs)))):
        names = {name: str(number) for number, name in enumerate(theirs)}
        say(f"The teacher's labels {listing(theirs)} are taken as the data's 0 to {len(theirs) - 1}, in that order.")
    if missing := wanted - set(names.values()):
        raise InputError(
            f"The teacher lacks the data's {listing(sorted(missing))}: it has {listing(theirs)}. "
            "Give another teacher, or rename the labels in the data."
        )
    if extra := [name for name in theirs if name not in names]:
        outcome = "Those spans become O" if is_spans else "The prism learns them too"
        warn(f"The data lacks the teacher's {listing(extra)}. {outcome}.")
    return names if is_spans else {name: names.get(name, name) for name in theirs}


def _tags(
    teacher: Teacher, answers: list[list[str]], origin: Origin, names: dict[str, str] | None, wanted: set[str]
) -> list[list[str]]:
    """A tagger's answers in the scheme of the data's `wanted` tags. Without any, they are read as a file's would be."""
    if names is not None and not is_span_scheme(wanted):
        return [[names[tag] for tag in row] for row in answers]
    if names is None and not marks_spans(teacher.labels):
        return _as_iob2(answers, origin)
    marked = _span_tags(teacher.labels)
    rows = _as_iob2([[marked[tag] for tag in row] for row in answers], origin)
    if names is None:
        return rows

    def renamed(tag: str) -> str:
        prefix, span_type = split_tag(tag)
        return "O" if span_type not in names else prefix if "B" in wanted else f"{prefix}-{names[span_type]}"

    return [list(map(renamed, row)) for row in rows]
