"""Choosing a table's columns of texts and labels: as asked, by their usual names, or else by what they hold."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean, median
from typing import Any

from ..core.errors import InputError
from ..files.messages import flag, listing, quote, warn
from .base import MAJORITY, MULTI_LABEL, REGRESSION, SAMPLE_ROWS, NoLabelsError, ReadOptions, Records
from .cells import as_number, as_probabilities, first_filled, is_absent, is_mostly_binary
from .delimited import SEPARATORS, plain_rows
from .schemes import are_chunks, marks_spans

# Names as `plain_name` spells them, the most telling first.
TOKEN_NAMES = ("tokens", "words", "tokenizedtext", "token", "word", "form", "wort", "mot", "palabra")
TEXT_NAMES = (
    *("text", "sentence", "texts", "sentences", "review", "reviewtext", "content", "utterance", "tweet", "tweettext"),
    *("comment", "commenttext", "message", "document", "body", "phrase", "question", "query", "input", "sms"),
    *("abstract", "description", "headline", "title", "data", "textcontent", "fulltext", "sequence"),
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
_TASK_NAMES = ("class", "category", "target", "sentiment", "intent", "topic", "emotion", "polarity")  # none is likelier
ENTITY_NAMES = ("entities", "namedentities", "ents", "spans", "mentions")
LABEL_NAMES = (
    *_SURE_LABEL_NAMES,
    *("labels", "tags", "nertag", "ner", "tag", "spans", "entities", "accept", "cats", *_TASK_NAMES),
    *("isduplicate", "labeltext", "labelname", "classindex", "classname", "classmap"),
    *("kategorie", "catégorie", "categoria", "categoría", "étiquette", "etiqueta", "метка", "标签"),
    *("ents", "annotations", *_SYNTAX_NAMES),
)
SENTENCE_ID_NAMES = ("sentenceid", "sentid", "sentenceidx", "sentenceno", "sentencenumber", "sentence", "sent", "docid")
# Numbers under the first of these names are scores, and under the second, codes.
SCORE_NAMES = (
    *("score", "similarity", "similarityscore", "relatedness", "relatednessscore", "rating", "stars", "value"),
    *("price", "amount", "cost"),
)
CLASS_NAMES = ("class", "category", "intent", "topic", "code", "version", "section")
INPUT_NAMES = (*TEXT_NAMES, *TOKEN_NAMES, *(first for first, _ in PAIR_NAMES))
_LONGEST_NAME = 200  # characters. A longer cell is a text, and not worth normalising
_ID_NAME = re.compile(r"|id|idx|index|unnamed\d*|column\d+")
PROBABILITY_NAME = re.compile("prob|score|confidence|soft|distribution|labels$", re.IGNORECASE)
_GUESSES = re.compile("pred|suggest")
_LABEL_ENDINGS = ("label", "sentiment", "class", "category")
_TIME = re.compile(r".{0,20}\d:\d\d:\d\d.{0,16}")
_FRACTION = re.compile(r"\W?-?[\d,. ]*[.,]\d+(e-?\d+)? ?\W?")
MOST_TITLE_ROWS = 30
_FEW_ROWS = 10  # in fewer, even a column of labels may have no value twice
_LEAST_VARIETY_OF_PROSE = 0.1  # where fewer of its values differ, a column with spaces holds names of classes
_LONGEST_USUAL_LABEL = 10  # characters
_LONGEST_UNSPACED_WORD = 5  # characters, in Chinese or Japanese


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


def header_separator(head: list[str], options: ReadOptions) -> str | None:
    """The separator of a header with the usual names, or with those that the user gave, if there is one."""
    top = "".join(head[: 2 * MOST_TITLE_ROWS])  # a title's rows may have empty lines between them
    present = (separator for separator in SEPARATORS if separator in top)
    return next((each for each in present if find_header(plain_rows(head, each), options) is not None), None)


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row that has the usual column names, or those that the user gave."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        place = header_column(row, options)
        if place is None:
            continue
        # In the row "review, pos" of a file without a header, "pos" is a label, which other rows have too.
        others = (other for other in rows[:SAMPLE_ROWS] if other != row and len(other) > place)
        if all(other[place] != row[place] for other in others):
            return number
    return None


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


@dataclass(frozen=True)
class Choice:
    """Names of columns. There are several `labels` if each label has a column."""

    text: str
    text_pair: str | None
    labels: list[str]

    def by_option(self) -> dict[str, str]:
        chosen = {"label_column": ",".join(self.labels), "text_column": self.text}
        if self.text_pair is not None:
            chosen["text_pair_column"] = self.text_pair
        return chosen


def choose_columns(records: Records, options: ReadOptions, with_spans: Sequence[str] = ()) -> Choice:
    """The columns to read. `with_spans` are those that hold entities."""
    source, names = records.origin.source, list(records.columns)
    labels = asked_label_columns(names, options)
    chosen = asked_columns(source, names, replace(options, label_column=None) if labels else options)
    if "label_column" in chosen:
        labels = [chosen.pop("label_column")]

    # Not the objects whose values have columns of their own, nor the values within a column of entities.
    objects = [name for name in names if isinstance(first_filled(records.columns[name]), dict)]
    holders = {
        name for name in objects if name not in with_spans and any(other.startswith(f"{name}.") for other in names)
    }
    within = tuple(f"{name}." for name in with_spans)

    def free() -> list[str]:
        return [
            name for name in names if name not in (*chosen.values(), *labels, *holders) and not name.startswith(within)
        ]

    if not labels:
        labels = _labels_by_name(records, free(), options, with_spans)
    if "text_column" not in chosen:
        chosen = _texts_by_name(records, free(), labels) | chosen

    guessed: dict[str, str] = {}
    if not labels or "text_column" not in chosen:
        profiles = _profiles(
            records,
            [name for name in free() if name not in with_spans],
            wanted=(not labels) + ("text_column" not in chosen),
        )
        if not labels:
            labels = _guess_labels(records, free(), profiles, has_text="text_column" in chosen)
            guessed["label_column"] = ",".join(labels)
        if "text_column" not in chosen:
            profiles = {name: profile for name, profile in profiles.items() if name not in labels}
            texts = _guess_texts(records, profiles, has_pair="text_pair_column" in chosen)
            chosen |= texts
            guessed |= texts
    if guessed and (records.named or free()):
        choices = " ".join(f"{flag(option)} {quote(name, 200)}" for option, name in guessed.items())
        warn(f"{source}: going by what the columns hold, it was read with {choices}. Set that to be sure.")
    return Choice(chosen["text_column"], chosen.get("text_pair_column"), labels)


def _labels_by_name(records: Records, names: list[str], options: ReadOptions, with_spans: Sequence[str]) -> list[str]:
    source, columns = records.origin.source, {name: records.columns[name] for name in names}
    scores = named(names, SCORE_NAMES)
    if options.problem_type == REGRESSION and scores:
        return scores[:1]
    spans = [name for name in names if name in with_spans]
    # A nested column with a usual name may well be the list of all labels, as in Ground Truth.
    if spans and all("." in name or name in spans for name in named(names, LABEL_NAMES)):
        ranked = list(dict.fromkeys([*named(spans, LABEL_NAMES), *spans]))
        best, *others = sorted(ranked, key=lambda name: bool(_GUESSES.search(plain_name(name))))
        warn_of_other_labels(source, best, others)
        return [best]

    groups = [name for name in spans if isinstance(first_filled(columns[name]), dict)]  # as each tweet has
    found = named_labels(source, {name: column for name, column in columns.items() if name not in groups})
    if options.problem_type == MULTI_LABEL:
        several = _binary_columns(records, names) or probability_columns(records, names)
        if several and found in (None, *several):
            return several
    if found is not None:
        return [found]
    objects = [name for name in names if as_probabilities(first_filled(columns[name]))]
    likely = span_tag_columns(columns) or list(filter(PROBABILITY_NAME.search, objects)) or objects
    if records.named and len(likely) == 1:
        return likely
    several = probability_columns(records, names)
    rows = zip(*(columns[name][:SAMPLE_ROWS] for name in several), strict=True)
    sums = [sum(as_number(str(cell).strip()) or 0 for cell in row) for row in rows]
    if several and abs(median(sums) - 1) < 0.02:
        return several
    if several and not scores:
        raise InputError(
            f"{source}: the columns {listing(several)} may be the probabilities of several labels, or scores. Set "
            f"--problem-type {MULTI_LABEL} for labels, or --label-column to the score that you want."
        )
    return []


def named_labels(source: str, columns: dict[str, list[Any]]) -> str | None:
    """The column with the likeliest name for labels. Span tags under any name come before parts of speech."""
    found = named(columns, LABEL_NAMES)
    filled = [name for name in found if first_filled(columns[name]) is not None]
    if not filled:
        return found[0] if found else None
    if plain_name(filled[0]) in _SYNTAX_NAMES:
        filled = [name for name in span_tag_columns(columns) if name not in found] + filled
    best, *others = filled
    if leaf_name(best) in _TASK_NAMES:
        rivals = [name for name in named(others, _TASK_NAMES) if not _are_same_classes(columns[best], columns[name])]
        if rivals:
            readings = " or ".join(f"--label-column {name}" for name in (best, *rivals))
            raise InputError(f"{source}: several columns could hold the labels. Set {readings}.")
    if plain_name(best) not in _SURE_LABEL_NAMES:
        warn_of_other_labels(source, best, others)
    return best


def _are_same_classes(first: list[Any], second: list[Any]) -> bool:
    """Whether two columns differ only in what they call the classes, as numbers and names do."""
    pairs = set(zip(map(str, first), map(str, second), strict=True))
    return len(first) > len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def warn_of_other_labels(source: str, chosen: str, others: Sequence[str]) -> None:
    if others:
        warn(
            f"{source}: the labels were read from the column {quote(chosen)}, not from {listing(others)}. "
            "To choose, set --label-column."
        )


def span_tag_columns(columns: dict[str, list[Any]]) -> list[str]:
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


def _binary_columns(records: Records, names: list[str]) -> list[str]:
    """The columns of 0 and 1, if there are several and they have names to give to their labels."""
    names = [name for name in names if records.named and not _ID_NAME.fullmatch(plain_name(name))]
    binary = [name for name in names if is_mostly_binary(records.columns[name])]
    return binary if len(binary) > 1 else []


def probability_columns(records: Records, names: Iterable[str]) -> list[str]:
    """The columns of numbers from 0 to 1, if there are several and some numbers lie between."""
    found, has_fractions = [], False
    for name in names:
        cells = [cell for cell in records.columns[name][:SAMPLE_ROWS] if not is_absent(cell)]
        numbers = [number for cell in cells if (number := as_number(str(cell).strip())) is not None]
        is_named = records.named and not _ID_NAME.fullmatch(plain_name(name))
        if is_named and len(numbers) > MAJORITY * len(cells) and all(0 <= number <= 1 for number in numbers):
            found.append(name)
            has_fractions |= not set(numbers) <= {0, 1}
    return found if len(found) > 1 and has_fractions else []


def _texts_by_name(records: Records, names: list[str], labels: list[str]) -> dict[str, str]:
    source = records.origin.source
    for first, second in PAIR_NAMES:
        firsts, seconds = named(names, [first]), named(names, [second])
        if firsts and seconds:
            return {"text_column": firsts[0], "text_pair_column": seconds[0]}

    tokens, texts = named(names, TOKEN_NAMES), named(names, TEXT_NAMES)
    if not texts:
        return {"text_column": tokens[0]} if tokens else {}
    if tokens and labels:
        token, label = first_filled(records.columns[tokens[0]]), first_filled(records.columns[labels[0]])
        if _is_labelled_by_token(token, label, texts[0]):
            return {"text_column": tokens[0]}
    if len(texts) > 1 and leaf_name(texts[0]) not in ("text", "sentence"):
        warn(
            f"{source}: the texts were read from the column {quote(texts[0])}, not from {listing(texts[1:])}. "
            "To choose, set --text-column."
        )
    seconds = named(names, SECOND_TEXT_NAMES)
    if seconds:
        warn(f"{source}: the column {quote(seconds[0])} was not read. For pairs, set --text-pair-column.")
    return {"text_column": texts[0]}


def _is_labelled_by_token(token: Any, label: Any, text_name: str) -> bool:
    """Whether a table that has both texts and tokens labels the tokens."""
    if isinstance(token, list):
        return isinstance(label, list) and not isinstance(label[0], list | tuple | dict)
    # A token a row, beside its sentence's number or text; or lists that were written as strings.
    return plain_name(text_name) in SENTENCE_ID_NAMES or isinstance(label, list)


@dataclass(frozen=True)
class _Profile:
    """What a sample of a column's filled cells is like."""

    values: list[str]

    @property
    def variety(self) -> float:
        return len(set(self.values)) / len(self.values)

    @property
    def length(self) -> float:
        return fmean(map(len, self.values))

    @property
    def is_prose(self) -> bool:
        return fmean(map(_is_phrase, self.values)) > MAJORITY and self.variety > _LEAST_VARIETY_OF_PROSE

    @property
    def is_sentences(self) -> bool:
        """Such values can't be labels. They may be the halves of lines of prose that a comma cuts in two."""
        all_differ = len(self.values) > 2 and self.variety == 1
        return all_differ and all(" " in value for value in self.values) and self.length > _LONGEST_USUAL_LABEL

    @property
    def is_scores(self) -> bool:
        return fmean(bool(_FRACTION.fullmatch(value)) for value in self.values) > MAJORITY

    @property
    def is_keys(self) -> bool:
        codes = all(" " not in value and value.isascii() and any(map(str.isdigit, value)) for value in self.values)
        return codes and self.variety == 1

    @property
    def is_class_numbers(self) -> bool:
        return all(value.isdecimal() and len(value) <= 2 for value in self.values)


def _is_phrase(value: str) -> bool:
    """Some scripts have no spaces, so a long run of letters beyond ASCII counts too."""
    return " " in value or (len(value) > _LONGEST_UNSPACED_WORD and not value.isascii())


def _profiles(records: Records, names: list[str], wanted: int) -> dict[str, _Profile]:
    """The columns that could hold texts or labels: no ids, no times, and no keys if enough others are left."""
    step = max(1, len(records.origin.numbers) // SAMPLE_ROWS)
    profiles = {}
    for name in names:
        cells = [value for value in records.columns[name][::step] if value not in (None, "")]
        if any(isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in cells):
            continue
        values = [str(cell).strip() for cell in cells]
        if values and not _ID_NAME.fullmatch(plain_name(name)) and not all(map(_TIME.fullmatch, values)):
            profiles[name] = _Profile(values)
    if len(profiles) <= wanted:
        return profiles
    others = {name: profile for name, profile in profiles.items() if not profile.is_keys}
    could_be_labels = [each for each in others.values() if not each.is_prose and len(set(each.values)) > 1]
    if could_be_labels:
        return others
    return {name: each for name, each in profiles.items() if name in others or each.is_scores}


def _guess_labels(records: Records, names: list[str], profiles: dict[str, _Profile], *, has_text: bool) -> list[str]:
    """The columns of labels, if only one reading is likely. Labels repeat, and are shorter than texts."""
    if has_text:
        likely = [name for name, each in profiles.items() if each.variety < 1 or len(each.values) < _FEW_ROWS]
        if all(len(set(profiles[name].values)) == 1 for name in likely):  # scores may all differ
            likely = [name for name, each in profiles.items() if each.is_scores] or likely
    elif len(profiles) == 2:
        ranks = {name: (each.is_prose, each.variety, each.length) for name, each in profiles.items()}
        likely = [min(reversed(ranks), key=ranks.__getitem__)]
    elif len(profiles) > 2:
        likely = [name for name, each in profiles.items() if not each.is_prose]
    else:
        likely = []

    binary = _binary_columns(records, names)
    if len(likely) > 1 and records.named:
        by_ending = [name for name in likely if plain_name(name).endswith(_LABEL_ENDINGS)]
        likely = by_ending or ([] if binary else named(likely, SCORE_NAMES))
    elif len(likely) > 1:  # class numbers beside other notes, as in CoLA and Sentiment140
        likely = [name for name in likely if profiles[name].is_class_numbers]

    if len(likely) == 1 and not profiles[likely[0]].is_sentences:
        return likely
    if binary:
        return binary
    raise NoLabelsError(
        f"{records.origin.source}: can't tell which column holds the labels. Set --label-column to one of: "
        f"{listing(list(records.columns), 30)}."
    )


def _guess_texts(records: Records, profiles: dict[str, _Profile], *, has_pair: bool) -> dict[str, str]:
    texts = list(profiles)
    if len(texts) > 1:
        texts = [name for name in texts if profiles[name].is_prose]
    if len(texts) == 1:
        return {"text_column": texts[0]}
    if len(texts) == 2 and not records.named and not has_pair:
        return {"text_column": texts[0], "text_pair_column": texts[1]}
    raise InputError(
        f"{records.origin.source}: can't tell which column holds the texts. Set --text-column, and for pairs "
        f"--text-pair-column, to one of: {listing(list(records.columns), 30)}."
    )
