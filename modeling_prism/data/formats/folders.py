"""Folders of data (brat's, one for each class, and those of `save_to_disk`), and the files of spaCy and Rasa."""

import os
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...files.messages import count, import_extra, listing, quote
from ...files.streams import (
    FREE_EXPANSION_BYTES,
    MAX_EXPANSION,
    check_expansion,
    is_documentation,
    is_hidden,
    read_lines,
    read_text,
)
from ..base import Content, Examples, Origin, ReadOptions, Records
from ..records import examples_from
from ..spans import Span, tag_spans
from .binary import dataset_records

BRAT_SPAN = re.compile(r"T\d+\t(?P<label>[^\t]+?) (?P<offsets>\d+ \d+(?:;\d+ \d+)*)\t(?P<text>.*)")
_SPLIT_FOLDER = re.compile(r"(?i)(.*[-_. ])?(train|training|test|testing|dev|val|valid|validation)([-_ ]?(set|data))?")
_DATA_SUFFIXES = frozenset({".csv", ".tsv", ".jsonl", ".conll", ".conllu"})  # such a file is not one text
_UNLABELLED_FOLDER = "unsup"  # IMDb's
# [Oslo](city), [Oslo]{"entity": "city"}, or a list of such objects.
_RASA_ENTITY = re.compile(
    r"\[([^\[\]]+)\](?:\(([^):]+)[^)]*\)|\[?\{[^\]]*?\"entity\"\s*:\s*\"([^\"]+)\"[^}]*\}(?:,\s*\{[^}]*\})*\]?)"
)


def read_folder(folder: Path, source: str, encoding: str | None, options: ReadOptions) -> Examples:
    names = (Path(parent, name).relative_to(folder) for parent, _, files in os.walk(folder) for name in files)
    files = sorted(name for name in names if not is_hidden(name.as_posix()))
    if (folder / "dataset_dict.json").is_file():
        splits = listing(sorted({name.parts[0] for name in files if len(name.parts) > 1}))
        raise InputError(f"{source} holds the splits {splits}. Give one's folder, or give it as --dataset-name.")
    if (folder / "state.json").is_file():
        records = dataset_records(load_saved(folder, source), source)
        return replace(examples_from(records, options), format="save_to_disk")
    if any(name.suffix == ".ann" for name in files):
        return replace(_read_brat(folder, files, source, encoding, options), format="brat")

    texts = [name for name in files if len(name.parts) > 1 and name.parts[0] != _UNLABELLED_FOLDER]
    texts = [name for name in texts if not re.fullmatch(r"(?i)(readme|licen[cs]e)(\.\w+)?", name.name)]
    classes = sorted({name.parts[0] for name in texts})
    splits_named = [name for name in classes if _SPLIT_FOLDER.fullmatch(name)]
    are_splits = len(splits_named) > 1 and 2 * len(splits_named) >= len(classes)
    if len(classes) < 2 or are_splits or all(name.suffix.lower() in _DATA_SUFFIXES for name in texts):
        raise InputError(
            f"{source} is a folder, with {listing(classes or [name.name for name in files]) or 'nothing'} in it. "
            "Give a file, or the folder of one split: brat's, save_to_disk()'s, or one with a folder for each class."
        )
    columns: dict[str, list[Any]] = {
        "text": [read_text(folder / name, encoding) for name in texts],
        "label": [[name.parts[0]] for name in texts],
    }
    origin = Origin(source, [name.as_posix() for name in texts], "file")
    return replace(examples_from(Records(columns, origin), options), format="a folder for each class")


def load_saved(folder: Path, source: str) -> Any:
    """What `save_to_disk` wrote: a Dataset or a DatasetDict."""
    import datasets

    try:
        return datasets.load_from_disk(str(folder))
    except Exception as error:  # `datasets` passes on whatever its readers raise
        raise InputError(f"{source} is damaged ({error}). Save it again with save_to_disk().") from error


def _read_brat(folder: Path, files: list[Path], source: str, encoding: str | None, options: ReadOptions) -> Examples:
    """Each .txt has an .ann beside it, whose T lines are its spans. Each part of a broken span counts as one."""
    annotated = [name.with_suffix(".txt") for name in files if name.suffix == ".ann"]
    others = sorted(
        {name for name in files if name.suffix == ".txt" and not is_documentation(name.name)} - set(annotated)
    )
    unannotated = Origin(source, [name.as_posix() for name in others], "file")
    unannotated.warn(range(len(others)), f"skipped {count(len(others), 'text')} without an .ann file.")

    all_spans = []
    for name in annotated:
        path = (folder / name).with_suffix(".ann")
        spans = []
        for number, line in enumerate(read_lines(path, encoding), 1):
            if not re.match(r"T\d", line):
                continue
            match = BRAT_SPAN.fullmatch(line)
            if match is None:
                raise InputError(
                    f"{path}, line {number}: {quote(line)} is not an id, a type with offsets and a text. Fix it."
                )
            parts = [part.split() for part in match["offsets"].split(";")]
            spans += [
                Span(match["label"], (int(start), int(end)), match["text"] if len(parts) == 1 else None)
                for start, end in parts
            ]
        all_spans.append(spans)
    texts = [read_text(folder / name, encoding) for name in annotated]
    return tag_spans(
        texts, all_spans, Origin(source, [name.as_posix() for name in annotated], "file"), options.token_pattern
    )


def refuse_brat(content: Content, options: ReadOptions) -> Examples:
    raise InputError(f"{content.source} holds brat's annotations, without their text. Give the folder that has both.")


def read_docbin(content: Content, options: ReadOptions) -> Examples:
    """Entities, or else classes, or else parts of speech. A document whose entities are not all known has no tags."""
    spacy = import_extra("spacy", "spacy", f"Reading {content.source}")
    try:
        limit = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * len(content.data)) + 1
        check_expansion(content.source, len(zlib.decompressobj().decompress(content.data, limit)), len(content.data))
        docs = list(spacy.tokens.DocBin().from_bytes(content.data).get_docs(spacy.vocab.Vocab()))
    except InputError:
        raise
    except Exception as error:  # spaCy passes on whatever zlib, msgpack and numpy raise
        raise InputError(f"{content.source} is a damaged DocBin of spaCy ({error}). Save it again.") from error

    words = [[token for token in doc if not token.is_space] for doc in docs]
    found: dict[str, list[Any]] = {
        "ents": [
            [f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else "O" for token in tokens]
            if doc.has_annotation("ENT_IOB")
            else None
            for doc, tokens in zip(docs, words, strict=True)
        ],
        "cats": [doc.cats or None for doc in docs],
        "spans": [
            [[span.start_char, span.end_char, span.label_] for group in doc.spans.values() for span in group]
            for doc in docs
        ],
        "pos": [[token.pos_ or None for token in tokens] for tokens in words],
        "tag": [[token.tag_ or None for token in tokens] for tokens in words],
    }
    filled = [
        name for name, column in found.items() if any(set(map(str, cell or ())) - {"O", "None"} for cell in column)
    ]
    name = str(options.label_column or next(iter(filled), "ents"))
    inputs: list[Any] = (
        [doc.text for doc in docs]
        if name in ("cats", "spans")
        else [[token.text for token in tokens] for tokens in words]
    )
    records = Records(
        {"text": inputs} | found, Origin(content.source, range(1, len(docs) + 1), "document"), reviewed=True
    )
    return examples_from(records, replace(options, label_column=name))


def read_rasa(content: Content, options: ReadOptions) -> Examples:
    """Intents, or entities if that column is asked for. Synonyms, regular expressions and look-ups are neither."""
    import yaml

    columns: dict[str, list[Any]] = {"text": [], "intent": [], "entities": []}
    lines = []
    try:
        document: Any = yaml.compose(content.text, yaml.SafeLoader)  # as nodes, which know their lines
        sections = {key.value: value for key, value in document.value}
        for item in sections["nlu"].value:
            fields = {key.value: value for key, value in item.value}
            if "intent" not in fields or "examples" not in fields:
                continue
            examples = fields["examples"]
            if isinstance(examples.value, str):  # a block with an example on each line
                written = enumerate(examples.value.split("\n"), examples.start_mark.line + 2)
                found = [(number, line.strip()[1:]) for number, line in written if line.strip().startswith("-")]
            else:  # a list of objects, which may have metadata
                texts = [
                    each
                    if isinstance(each.value, str)
                    else next(value for key, value in each.value if key.value == "text")
                    for each in examples.value
                ]
                found = [(text.start_mark.line + 1, text.value) for text in texts]
            for number, marked in found:
                text, spans = _without_markup(marked.strip())
                for name, value in zip(columns, (text, [fields["intent"].value], spans), strict=True):
                    columns[name].append(value)
                lines.append(number)
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError, AttributeError, StopIteration) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{content.source} is not YAML as Rasa writes it ({cause}). Fix it there.") from error
    records = Records(columns, Origin(content.source, lines), reviewed=True)
    return examples_from(records, replace(options, label_column=options.label_column or "intent"))


def _without_markup(marked: str) -> tuple[str, list[list[Any]]]:
    """Rasa's "to [Oslo](city)" as a text and its spans."""
    text, end, spans = "", 0, []
    for entity in _RASA_ENTITY.finditer(marked):
        text, end = text + marked[end : entity.start()], entity.end()
        spans.append([len(text), len(text) + len(entity[1]), entity[2] or entity[3]])
        text += entity[1]
    return text + marked[end:], spans
