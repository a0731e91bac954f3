"""The usual names of columns, and finding a column by its name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from ..core.errors import InputError
from ..files.messages import listing, quote, warn
from .base import NoLabelsError, ReadOptions
from .schemes import are_chunks, marks_spans

# Names as `plain_name` spells them, the most telling first.
TOKEN_NAMES = ("tokens", "words", "token", "word", "form", "wort", "mot", "palabra")
TEXT_NAMES = (
    *("text", "sentence", "texts", "sentences", "review", "reviewtext", "content", "utterance", "tweet", "tweettext"),
    *("comment", "commenttext", "message", "document", "body", "phrase", "question", "query", "input", "sms"),
    *("abstract", "description", "headline", "title", "data", "textcontent"),
    *("texte", "texto", "testo", "tekst", "kommentar", "commentaire", "comentario", "текст", "文本"),
)
PAIR_NAMES = (
    ("text", "textpair"),
    ("premise", "hypothesis"),
    ("1string", "2string"),  # MRPC's "#1 String"
    ("context", "hypothesis"),
    ("claim", "evidence"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("question1", "question2"),
    ("sent1", "sent2"),
    ("s1", "s2"),
    ("sentencea", "sentenceb"),
    ("texta", "textb"),
    ("question", "sentence"),
    ("question", "passage"),
)
SECOND_TEXT_NAMES = ("answer", "response", "reply", "context", "passage", "hypothesis")
_SYNTAX_NAMES = ("upos", "postags", "postag", "pos", "xpos", "chunktags")
_SURE_LABEL_NAMES = ("goldlabel", "label", "nertags")
LABEL_NAMES = (
    *_SURE_LABEL_NAMES,
    *("labels", "tags", "nertag", "ner", "tag", "spans", "entities", "accept", "cats", "class", "category", "target"),
    *("sentiment", "intent", "topic", "emotion", "polarity", "isduplicate", "labeltext", "labelname", "classindex"),
    *("classname", "classmap"),
    *("kategorie", "catégorie", "categoria", "categoría", "étiquette", "etiqueta", "метка", "标签"),
    *("ents", "annotations", *_SYNTAX_NAMES),
)
SENTENCE_ID_NAMES = ("sentenceid", "sentid", "sentenceidx", "sentenceno", "sentencenumber", "sentence", "sent", "docid")
# Numbers under the first of these names are scores, and under the second, codes.
SCORE_NAMES = ("score", "similarity", "similarityscore", "relatedness", "relatednessscore", "rating", "stars", "value")
CLASS_NAMES = ("class", "category", "intent", "topic", "code", "version", "section")
INPUT_NAMES = (*TEXT_NAMES, *TOKEN_NAMES, *(first for first, _ in PAIR_NAMES))
_LONGEST_NAME = 200  # characters. A longer cell is a text, and not worth normalising
SAMPLE_ROWS = 2000  # enough to tell what a column holds


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def leaf_name(name: str) -> str:
    """The plain name of a nested column, such as "data.text", within its parent."""
    return plain_name(name.rpartition(".")[2])


def named(names: Iterable[str], usual: Sequence[str]) -> list[str]:
    """Those of `names` that are among the `usual` ones, in the order of the latter. Nested ones are a last resort."""
    names = list(names)
    for spelling in (plain_name, leaf_name):
        ranks = {name: usual.index(spelling(name)) for name in names if spelling(name) in usual}
        if ranks:
            return sorted(ranks, key=ranks.__getitem__)
    return []


def header_column(cells: Sequence[str], options: ReadOptions) -> int | None:
    """Where this row names the labels, or a column that the user asked for, if it reads as a header."""
    names = [plain_name(cell) if len(cell) < _LONGEST_NAME else "" for cell in cells]
    asked = [*asked_label_columns(cells, options), options.label_column, options.text_column, options.text_pair_column]
    asked_names = [plain_name(name) for name in asked if isinstance(name, str) and not name.isdecimal()]
    place = _first_place(names, asked_names)
    if place is not None:
        is_title = sum(map(bool, cells)) <= 1
        return None if is_title else place
    if set(names).isdisjoint(INPUT_NAMES):
        return None
    return _first_place(names, (*LABEL_NAMES, *SCORE_NAMES))


def _first_place(names: list[str], wanted: Sequence[str]) -> int | None:
    for name in wanted:
        if name and name in names:
            return names.index(name)
    return None


def find_column(names: Sequence[str], asked: str | int) -> str | None:
    """The column with this name, however it is spelt, or with this number from 1."""
    asked = str(asked)
    if asked in names:
        return asked
    alike = [name for name in names if plain_name(name) == plain_name(asked)]
    if not alike and not asked.isdecimal():
        alike = named(names, [plain_name(asked)])
    if alike:
        return alike[0]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    return by_number.get(asked.lstrip("0"))


def asked_columns(source: str, names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """The column for each option that the user set."""
    chosen: dict[str, str] = {}
    for option in ("text_column", "text_pair_column", "label_column"):
        asked = getattr(options, option)
        if asked is None:
            continue
        name = find_column(names, asked)
        if name is None:
            error = NoLabelsError if option == "label_column" else InputError
            raise error(
                f"{source} has no column {quote(str(asked))}. Set {flag(option)} to one of: {listing(names, 30)}."
            )
        if name in chosen.values():
            raise InputError(f"{source}: the column {quote(name)} was chosen twice. Change {flag(option)}.")
        chosen[option] = name
    return chosen


def asked_label_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns of a `label_column` that names several, as "toxic,rude" does."""
    asked = str(options.label_column)
    if "," not in asked or asked in names:
        return []
    found = [find_column(names, part.strip()) for part in asked.split(",")]
    return [] if None in found else list(dict.fromkeys(map(str, found)))


def asked_token_columns(source: str, names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """As `asked_columns`, for a file with a token on each line."""
    if options.text_pair_column is not None:
        raise InputError(f"{source} holds tagged tokens, not pairs of texts. Leave out --text-pair-column.")
    return asked_columns(source, names, options)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def named_labels(source: str, columns: dict[str, list[Any]]) -> str | None:
    """The column with the likeliest name for labels. Span tags under any name come before parts of speech."""
    found = named(columns, LABEL_NAMES)
    filled = [name for name in found if first_filled(columns[name]) is not None]
    if not filled:
        return found[0] if found else None
    if plain_name(filled[0]) in _SYNTAX_NAMES:
        filled = [name for name in span_columns(columns) if name not in found] + filled
    if len(filled) > 1 and plain_name(filled[0]) not in _SURE_LABEL_NAMES:
        warn_of_other_labels(source, filled[0], filled[1:])
    return filled[0]


def warn_of_other_labels(source: str, chosen: str, others: Sequence[str]) -> None:
    warn(
        f"{source}: the labels were read from the column {quote(chosen)}, not from {listing(others)}. "
        "To choose, set --label-column."
    )


def span_columns(columns: dict[str, list[Any]]) -> list[str]:
    """The columns that hold span tags, with chunks last."""
    entities, chunks = [], []
    for name, column in columns.items():
        cells = (cell if isinstance(cell, list) else [cell] for cell in column[:SAMPLE_ROWS])
        tags = [str(tag).strip() for tag in chain.from_iterable(cells)]
        if are_chunks(tags):
            chunks.append(name)
        elif "O" in tags and marks_spans(tags):  # keys such as B-1042 have no O
            entities.append(name)
    return entities + chunks


def first_filled(values: list[Any]) -> Any:
    return next((value for value in values if value not in (None, "", [])), None)
