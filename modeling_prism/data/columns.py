"""Finding the columns of texts and labels, by their usual names or else by what they hold."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from ..core.errors import InputError
from .examples import NoLabelsError, Options, Records, listing, quote, warn
from .schemes import are_chunks, marks_spans

# Names as `plain_name` spells them, the most telling first.
TOKEN_NAMES = ("tokens", "words", "token", "word", "form", "wort", "mot", "palabra")
TEXT_NAMES = (
    *("text", "sentence", "texts", "sentences", "review", "reviewtext", "content", "utterance", "tweet", "tweettext"),
    *("comment", "commenttext", "message", "document", "body", "phrase", "question", "query", "input", "sms"),
    *("abstract", "description", "headline", "title", "data"),
    *("texte", "texto", "testo", "tekst", "kommentar", "commentaire", "comentario", "текст", "文本"),
)
PAIR_NAMES = (
    *(("text", "textpair"), ("premise", "hypothesis"), ("1string", "2string")),
    *(("context", "hypothesis"), ("claim", "evidence")),
    *((f"{stem}1", f"{stem}2") for stem in ("sentence", "text", "question", "sent", "s")),
    *((f"{stem}a", f"{stem}b") for stem in ("sentence", "text")),
    *(("question", second) for second in ("sentence", "passage")),
)
_SECOND_TEXT_NAMES = ("answer", "response", "reply", "context", "passage", "hypothesis")
_SYNTAX_NAMES = ("upos", "postags", "postag", "pos", "xpos", "chunktags")
_SURE_LABEL_NAMES = ("goldlabel", "label", "nertags")
LABEL_NAMES = (
    *_SURE_LABEL_NAMES,
    *("labels", "tags", "nertag", "ner", "tag", "spans", "entities", "accept", "cats", "class", "category", "target"),
    *("sentiment", "intent", "topic", "emotion", "polarity", "isduplicate", "labeltext", "labelname", "classindex"),
    *("kategorie", "catégorie", "categoria", "categoría", "étiquette", "etiqueta", "метка", "标签"),
    *("ents", "annotations", *_SYNTAX_NAMES),
)
SENTENCE_ID_NAMES = ("sentenceid", "sentid", "sentenceidx", "sentenceno", "sentencenumber", "sentence", "sent", "docid")
_ID_NAME = re.compile(r"|id|idx|index|unnamed\d*|column\d+")
_LABEL_ENDINGS = ("label", "sentiment", "class", "category")
_TIME = re.compile(r".{0,20}\d:\d\d:\d\d.{0,16}")
_SAMPLE = 2000


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def named(names: Iterable[str], usual: Sequence[str]) -> list[str]:
    """Those of `names` that are among the `usual` ones, in the order of the latter."""
    return sorted((name for name in names if plain_name(name) in usual), key=lambda n: usual.index(plain_name(n)))


def header_column(cells: Sequence[str], options: Options) -> int | None:
    """Where this row names the labels, or a column that the user asked for, if it reads as a header."""
    names = [plain_name(cell) if len(cell) < 200 else "" for cell in cells]
    for asked in (options.label_column, options.text_column, options.text_pair_column):
        if isinstance(asked, str) and not asked.isdecimal() and plain_name(asked) in filter(None, names):
            return names.index(plain_name(asked)) if sum(map(bool, cells)) > 1 else None
    if {*TEXT_NAMES, *TOKEN_NAMES, *(first for first, _ in PAIR_NAMES)}.isdisjoint(names):
        return None
    return next((names.index(name) for name in LABEL_NAMES if name in names), None)


def asked_columns(source: str, names: Sequence[str], options: Options) -> dict[str, str]:
    """The column for each option that the user set, by its name or its number from 1."""
    chosen: dict[str, str] = {}
    for option in ("text_column", "text_pair_column", "label_column"):
        if (asked := getattr(options, option)) is None:
            continue
        asked = str(asked)
        matches = [asked] if asked in names else named(names, [plain_name(asked)])
        if not matches and asked.isdecimal() and len(asked) < 9 and 1 <= int(asked) <= len(names):
            matches = [names[int(asked) - 1]]
        if not matches:
            raise (NoLabelsError if option == "label_column" else InputError)(
                f"{source} has no column {quote(asked)}. Set {flag(option)} to one of: {listing(names, 30)}."
            )
        if matches[0] in chosen.values():
            raise InputError(f"{source}: the column {quote(matches[0])} was chosen twice. Change {flag(option)}.")
        chosen[option] = matches[0]
    return chosen


def asked_token_columns(source: str, names: Sequence[str], options: Options) -> dict[str, str]:
    """As `asked_columns`, for a file with a token on each line."""
    if options.text_pair_column is not None:
        raise InputError(f"{source} holds tagged tokens, not pairs of texts. Leave out --text-pair-column.")
    return asked_columns(source, names, options)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def choose_columns(records: Records, options: Options) -> dict[str, str]:
    """The columns for `text_column`, `label_column` and, if there is one, `text_pair_column`."""
    source, columns = records.origin.source, records.columns
    chosen = asked_columns(source, list(columns), options)

    def free() -> list[str]:
        return [name for name in columns if name not in chosen.values()]

    if "label_column" not in chosen:
        left = {name: columns[name] for name in free()}
        if found := named_labels(source, left):
            chosen["label_column"] = found
        elif records.named and len(spans := _span_columns(left)) == 1:
            chosen["label_column"] = spans[0]
    if "text_column" not in chosen:
        chosen = {**_named_texts(records, free(), chosen.get("label_column")), **chosen}
    if guessed := _guess(records, free(), chosen):
        chosen |= guessed
        if records.named or len(columns) > len(chosen):
            choices = " ".join(f"{flag(option)} {quote(name)}" for option, name in guessed.items())
            warn(f"{source}: going by what the columns hold, it was read with {choices}. Set that to be sure.")
    return chosen


def named_labels(source: str, columns: dict[str, list[Any]]) -> str | None:
    """The column with the likeliest name for labels. Span tags under any name come before parts of speech."""
    found = named(columns, LABEL_NAMES)
    filled = [name for name in found if _first(columns[name]) is not None]
    if not filled:
        return found[0] if found else None
    if plain_name(filled[0]) in _SYNTAX_NAMES:
        filled[:0] = [name for name in _span_columns(columns) if name not in found]
    if len(filled) > 1 and plain_name(filled[0]) not in _SURE_LABEL_NAMES:
        warn(
            f"{source}: the labels were read from the column {quote(filled[0])}, not from {listing(filled[1:])}. "
            "To choose, set --label-column."
        )
    return filled[0]


def _span_columns(columns: dict[str, list[Any]]) -> list[str]:
    """The columns that hold span tags, with chunks last. Keys such as B-1042 are told from tags by having no O."""
    tags = {
        name: [str(tag).strip() for cell in column[:_SAMPLE] for tag in (cell if isinstance(cell, list) else [cell])]
        for name, column in columns.items()
    }
    spans = [name for name in tags if are_chunks(tags[name]) or ("O" in tags[name] and marks_spans(tags[name]))]
    return sorted(spans, key=lambda name: are_chunks(tags[name]))


def _named_texts(records: Records, names: list[str], label: str | None) -> dict[str, str]:
    for first, second in PAIR_NAMES:
        if (firsts := named(names, [first])) and (seconds := named(names, [second])):
            return {"text_column": firsts[0], "text_pair_column": seconds[0]}
    tokens, texts = named(names, TOKEN_NAMES), named(names, TEXT_NAMES)
    if tokens and texts and label is not None:
        tag, token = _first(records.columns[label]), _first(records.columns[tokens[0]])
        if isinstance(token, list):
            by_token = isinstance(tag, list) and not isinstance(tag[0], list | dict)
        else:  # a token a row, beside its sentence's number or text, or lists that were written as strings
            by_token = plain_name(texts[0]) in SENTENCE_ID_NAMES or str(tag).startswith("[")
        if by_token:
            return {"text_column": tokens[0]}
    if len(texts) > 1 and plain_name(texts[0]) not in ("text", "sentence"):
        warn(
            f"{records.origin.source}: the texts were read from the column {quote(texts[0])}, not from "
            f"{listing(texts[1:])}. To choose, set --text-column."
        )
    if texts and (seconds := named(names, _SECOND_TEXT_NAMES)):
        warn(
            f"{records.origin.source}: the column {quote(seconds[0])} was not read. For pairs, set --text-pair-column."
        )
    return {"text_column": (texts or tokens)[0]} if texts or tokens else {}


def _first(values: list[Any]) -> Any:
    return next((value for value in values if value not in (None, "", [])), None)


def _guess(records: Records, names: list[str], chosen: dict[str, str]) -> dict[str, str]:
    """The columns that are still to be found, if only one reading is likely. Labels repeat and texts are long."""
    if "text_column" in chosen and "label_column" in chosen:
        return {}
    step = max(1, len(records.origin.numbers) // _SAMPLE)
    cells = {
        name: [str(value).strip() for value in records.columns[name][::step] if value not in (None, "")]
        for name in names
        if not _ID_NAME.fullmatch(plain_name(name))
    }
    cells = {name: values for name, values in cells.items() if not all(map(_TIME.fullmatch, values))}  # or empty
    variety = {name: len(set(values)) / len(values) for name, values in cells.items()}
    length = {name: fmean(map(len, values)) for name, values in cells.items()}
    prose = {name: _is_prose(values, variety[name]) for name, values in cells.items()}
    left = list(cells)
    if len(left) > ("text_column" not in chosen) + ("label_column" not in chosen):
        left = [name for name in left if variety[name] < 1 or not all(map(_is_code, cells[name]))]

    guessed = {}
    if "label_column" not in chosen:
        if "text_column" in chosen:
            labels = [name for name in left if variety[name] < 1 or len(cells[name]) < 10]
        elif len(left) == 2:
            labels = [min(left[::-1], key=lambda name: (prose[name], variety[name], length[name]))]
        else:
            labels = [name for name in left if not prose[name]] if len(left) > 2 else []
        if len(labels) > 1 and records.named:
            labels = [name for name in labels if plain_name(name).endswith(_LABEL_ENDINGS)]
        elif len(labels) > 1:  # class numbers beside other notes, as in CoLA and Sentiment140
            labels = [name for name in labels if all(value.isdecimal() and len(value) < 3 for value in cells[name])]
        if len(labels) != 1 or _are_sentences(cells[labels[0]]):
            switches = sum(set(values) <= {"0", "1"} for values in cells.values())
            raise NoLabelsError(
                f"{records.origin.source}: can't tell which column holds the labels. Set --label-column to one of: "
                f"{listing(list(records.columns), 30)}."
                + " Multi-label data, with a column for each label, is not supported."
                * (switches > 1)
            )
        guessed["label_column"] = labels[0]
        left.remove(labels[0])
    if "text_column" not in chosen:
        texts = left if len(left) == 1 else [name for name in left if prose[name]]
        is_pair = len(texts) == 2 and not records.named and "text_pair_column" not in chosen
        if len(texts) != 1 and not is_pair:
            raise InputError(
                f"{records.origin.source}: can't tell which column holds the texts. Set --text-column, and for pairs "
                f"--text-pair-column, to one of: {listing(list(records.columns), 30)}."
            )
        guessed |= dict(zip(("text_column", "text_pair_column"), texts, strict=False))
    return guessed


def _are_sentences(values: list[str]) -> bool:
    """Whether these can't be labels, like the halves of lines of prose that a comma cuts in two."""
    return (
        2 < len(set(values)) == len(values) and all(" " in value for value in values) and fmean(map(len, values)) > 10
    )


def _is_code(value: str) -> bool:
    """Whether this could be a row's number or key."""
    return " " not in value and value.isascii() and any(map(str.isdigit, value))


def _is_prose(values: list[str], variety: float) -> bool:
    spaced = fmean(" " in value or (len(value) > 5 and not value.isascii()) for value in values)
    return spaced > 0.5 and variety > 0.1
