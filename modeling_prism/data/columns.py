"""Choosing a table's columns of texts and labels: as asked, by their usual names, or else by what they hold."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from ..core.errors import InputError
from ..files.messages import flag, listing, quote, warn
from .base import (
    MAJORITY,
    MULTI_LABEL,
    NEARLY_ALL,
    REGRESSION,
    SAMPLE_ROWS,
    Columns,
    Grid,
    NoLabelsError,
    ReadOptions,
    Records,
    share,
)
from .cells import as_list, as_number, as_probabilities, as_share, first_filled, is_absent, is_blank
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
_FRACTION = re.compile(r"\W?-?[\d,. ]*[.,]\d+(e-?\d+)? ?\W?")
_KEY = re.compile(r"(?=.*\d)[!-~]+")
_TIME = re.compile(r".{0,20}\d:\d\d:\d\d.{0,16}|\d{4}-\d\d-\d\d")
_PHRASE = re.compile(r".* .*|(?=.*[^\0-\x7f]).{6,}", re.DOTALL)  # some scripts have no spaces, so six letters will do
_SENTENCE = re.compile(r"(?=.* ).{11,}", re.DOTALL)  # or half of one, where a comma cuts a line of prose in two
MOST_TITLE_ROWS = 30
_FEW_ROWS = 10  # in fewer, even a column of labels may have no value twice
_LEAST_VARIETY_OF_PROSE = 0.1  # where fewer of its values differ, a column with spaces holds names of classes


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def leaf_name(name: str) -> str:
    """The plain name of a nested column, such as "data.text", within its parent."""
    return plain_name(name.rpartition(".")[2])


def named(names: Collection[str], usual: Sequence[str]) -> list[str]:
    """Those of `names` that are among the `usual` ones, in the order of the latter. Nested ones are a last resort."""
    for spelling in (plain_name, leaf_name):
        found = [name for name in names if spelling(name) in usual]
        if found:
            return sorted(
                found, key=lambda name: (usual.index(spelling(name)), "#" in name)
            )  # "Sentence #" is a number
    return []


def header_separator(head: list[str], options: ReadOptions) -> str | None:
    """The separator of a header with the usual names, or with those that the user gave, if there is one."""
    top = "".join(head[: 2 * MOST_TITLE_ROWS])  # a title's rows may have empty lines between them
    for separator in SEPARATORS:
        if separator in top and find_header(plain_rows(head, separator), options) is not None:
            return separator
    return None


def find_header(rows: Grid, options: ReadOptions) -> int | None:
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
    names = [plain_name(cell[:_LONGEST_NAME]) for cell in cells]
    asked = [*asked_label_columns(cells, options), options.label_column, options.text_column, options.text_pair_column]
    wanted = [plain_name(name) for name in asked if isinstance(name, str) and not name.isdecimal()]
    if not set(names).isdisjoint(INPUT_NAMES):
        wanted += LABEL_NAMES + SCORE_NAMES
    is_title = sum(map(bool, cells)) <= 1
    return None if is_title else next((names.index(name) for name in wanted if name and name in names), None)


def find_column(names: Collection[str], asked: str | int) -> str | None:
    """The column with this name, however it is spelt, or with this number from 1."""
    asked = str(asked)
    if asked in names:
        return asked
    if asked.isdecimal():
        return {str(number): name for number, name in enumerate(names, 1)}.get(asked)
    return next(iter(named(names, [plain_name(asked)])), None)


def asked_columns(source: str, names: Collection[str], options: ReadOptions) -> dict[str, str]:
    """The column for each option that the user set."""
    chosen: dict[str, str] = {}
    for option in ("text_column", "text_pair_column", "label_column"):
        asked = getattr(options, option)
        if asked is None:
            continue
        name = find_column(names, asked)
        if name is None:
            error = NoLabelsError if option == "label_column" else InputError
            raise error(f"{source} has no column {quote(str(asked))}. {_one_of(flag(option), names)}")
        if name in chosen.values():
            raise InputError(f"{source}: the column {quote(name)} was chosen twice. Change {flag(option)}.")
        chosen[option] = name
    return chosen


def _one_of(flags: str, names: Iterable[str]) -> str:
    return f"Set {flags} to one of: {listing(list(names), 30)}."


def asked_label_columns(names: Collection[str], options: ReadOptions) -> list[str]:
    """The columns of a `label_column` that names several, as "toxic,rude" does."""
    asked = str(options.label_column)
    if "," not in asked or asked in names:
        return []
    found = [find_column(names, part.strip()) for part in asked.split(",")]
    return [] if None in found else list(dict.fromkeys(map(str, found)))


def first_of(source: str, names: Iterable[str], what: str = "label") -> str:
    """The first of these columns of labels or of texts. A warning names any others."""
    chosen, *others = dict.fromkeys(names)
    if others:
        warn(
            f"{source}: the {what}s were read from the column {quote(chosen)}, not from {listing(others)}. "
            f"To choose, set --{what}-column."
        )
    return chosen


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

    def others(self, records: Records) -> list[str]:
        """The columns that were not chosen."""
        return without(records.columns, self.text, self.text_pair, *self.labels)


def without(names: Iterable[str], *taken: str | None) -> list[str]:
    return [name for name in names if name not in taken]


def choose_columns(records: Records, with_spans: list[str]) -> Choice:
    """The columns to read. `with_spans` are those that hold entities."""
    source, columns, options = records.source, records.columns, records.options
    labels = asked_label_columns(columns, options)
    asked = asked_columns(source, columns, replace(options, label_column=None) if labels else options)
    text = asked.get("text_column")
    pair = asked.get("text_pair_column")
    if "label_column" in asked:
        labels = [asked["label_column"]]

    # Not the objects whose values have columns of their own, nor the values within a column of entities.
    parents = columns.keys() & {name.rpartition(".")[0] for name in columns}
    holders = [name for name in without(parents, *with_spans) if isinstance(records.first(name), dict)]
    free = outside(without(columns, text, pair, *holders), with_spans)
    labels = labels or _labels_by_name(records, free, with_spans)
    if text is None:
        text, second = _texts_by_name(records, without(free, *labels), labels)
        pair = pair or second
    if labels and text is not None:
        return Choice(text, pair, labels)

    free = without(free, text, pair, *labels, *with_spans)
    samples = _samples(records, free, wanted=1 if labels or text else 2)
    guesses = ""
    if not labels:
        labels = _guess_labels(records, free, samples, has_text=text is not None)
        guesses += f" --label-column {','.join(labels)!r}"
    if text is None:
        texts = without(samples, *labels)
        if len(texts) > 1:
            texts = [name for name in texts if _is_prose(samples[name])]
        if len(texts) == 2 and not records.named and pair is None:
            pair = texts.pop()
            guesses += f" --text-pair-column {pair!r}"
        if len(texts) != 1:
            remedy = _one_of("--text-column, and for pairs --text-pair-column,", columns)
            raise InputError(f"{source}: can't tell which column holds the texts. {remedy}")
        text = texts[0]
        guesses += f" --text-column {text!r}"
    if records.named or without(columns, text, pair, *labels):
        warn(f"{source}: going by what the columns hold, it was read with{guesses}. Set that to be sure.")
    return Choice(text, pair, labels)


def outside(names: Iterable[str], holders: Iterable[str]) -> list[str]:
    """The columns that are not nested within one of the `holders`."""
    within = tuple(f"{name}." for name in holders)
    return [name for name in names if not name.startswith(within)]


def _labels_by_name(records: Records, names: list[str], with_spans: list[str]) -> list[str]:
    """The columns of labels, if their names show them, or values that can be nothing else. Otherwise none."""
    source, problem_type = records.source, records.options.problem_type
    scores = named(names, SCORE_NAMES)
    if problem_type == REGRESSION and scores:
        return scores[:1]
    spans = [name for name in names if name in with_spans]
    # A nested column with a usual name may well be the list of all labels, as in Ground Truth.
    if spans and all("." in name or name in spans for name in named(names, LABEL_NAMES)):
        return [first_of(source, sorted(named(spans, LABEL_NAMES) + spans, key=_is_prediction))]

    groups = [name for name in spans if isinstance(records.first(name), dict)]  # as each tweet has
    columns = {name: records[name] for name in without(names, *groups)}
    found = named_labels(source, columns)
    if problem_type == MULTI_LABEL:
        several = _binary_columns(records, names) or probability_columns(records, names)
        if several and found in (None, *several):
            return several
    if found is not None:
        return [found]
    objects = [name for name in names if as_probabilities(records.first(name))]
    likely = _span_tag_columns(columns) or list(filter(PROBABILITY_NAME.search, objects)) or objects
    if records.named and len(likely) == 1:
        return likely

    several = probability_columns(records, names)
    rows = zip(*map(records.sample, several), strict=True)
    sums = [sum(filter(None, map(as_number, row))) for row in rows]
    if not several or abs(median(sums) - 1) < 0.02:
        return several
    if not scores and not _named_like_labels(without(names, *several)):
        raise InputError(
            f"{source}: the columns {listing(several)} may be the probabilities of several labels, or scores. Set "
            f"--problem-type {MULTI_LABEL} for labels, or --label-column to the score that you want."
        )
    return []


def _named_like_labels(names: list[str]) -> list[str]:
    return [name for name in names if plain_name(name).endswith(_LABEL_ENDINGS)]


def _is_prediction(name: str) -> bool:
    return bool(_GUESSES.search(plain_name(name)))


def named_labels(source: str, columns: Columns) -> str | None:
    """The column with the likeliest name for labels. Span tags under any name come before parts of speech."""
    found = named(columns, LABEL_NAMES)
    filled = [name for name in found if first_filled(columns[name]) is not None] or found[:1]
    if not filled:
        return None
    if plain_name(filled[0]) in _SYNTAX_NAMES:
        filled = without(_span_tag_columns(columns), *found) + filled
    best, rivals = filled[0], _rivals(columns, named(filled, _TASK_NAMES))
    if len(rivals) > 1 and best in rivals:
        readings = " or --label-column ".join(rivals)
        raise InputError(f"{source}: several columns could hold the labels. Set --label-column {readings}.")
    return best if plain_name(best) in _SURE_LABEL_NAMES else first_of(source, filled)


def _rivals(columns: Columns, names: list[str]) -> list[str]:
    """These columns, less those that only spell the first one's classes otherwise, as names beside numbers do."""
    rivals = names[:1]
    for name in names[1:]:
        pairs = set(zip(map(str, columns[names[0]]), map(str, columns[name]), strict=True))
        firsts, seconds = map(set, zip(*pairs, strict=True))
        if not len(firsts) == len(seconds) == len(pairs) < len(columns[name]):
            rivals.append(name)
    return rivals


def _span_tag_columns(columns: Columns) -> list[str]:
    """The columns that hold span tags, with chunks last."""
    entities, chunks = [], []
    for name, column in columns.items():
        tags = [str(tag).strip() for cell in column[:SAMPLE_ROWS] for tag in as_list(cell)]
        if are_chunks(tags):
            chunks.append(name)
        elif "O" in tags and marks_spans(tags):  # keys such as B-1042 have no O
            entities.append(name)
    return entities + chunks


def _could_name_label(records: Records, name: str) -> bool:
    return records.named and not _ID_NAME.fullmatch(plain_name(name))


def _binary_columns(records: Records, names: list[str]) -> list[str]:
    """The columns of 0 and 1, if there are several. A few cells may be slips such as "yes?", but not other numbers."""
    found = []
    for name in names:
        cells = [cell for cell in records[name] if not is_absent(cell)]
        slips = [cell for cell in cells if as_share(cell) not in (0, 1)]
        is_binary = len(slips) < MAJORITY * len(cells) and not any(map(as_number, slips))
        if is_binary and _could_name_label(records, name):
            found.append(name)
    return found if len(found) > 1 else []


def probability_columns(records: Records, names: Iterable[str]) -> list[str]:
    """The columns of numbers from 0 to 1, if there are several and some numbers lie between."""
    found, has_fractions = [], False
    for name in names:
        cells = [as_number(cell) for cell in records.sample(name) if not is_absent(cell)]
        numbers = [number for number in cells if number is not None]
        are_probabilities = len(numbers) > MAJORITY * len(cells) and 0 <= min(numbers) <= max(numbers) <= 1
        if are_probabilities and _could_name_label(records, name):
            found.append(name)
            has_fractions |= not set(numbers) <= {0, 1}
    return found if len(found) > 1 and has_fractions else []


def _texts_by_name(records: Records, names: list[str], labels: list[str]) -> tuple[str | None, str | None]:
    """The column of texts or tokens that has a usual name, and that of each pair's second text."""
    source = records.source
    for first, second in PAIR_NAMES:
        firsts, seconds = named(names, [first]), named(names, [second])
        if firsts and seconds:
            return firsts[0], seconds[0]

    tokens, texts = named(names, TOKEN_NAMES), named(names, TEXT_NAMES)
    if tokens and (not texts or (labels and _labels_tokens(records, tokens[0], labels[0], texts[0]))):
        return tokens[0], None
    if not texts:
        return None, None
    text = texts[0] if leaf_name(texts[0]) in ("text", "sentence") else first_of(source, texts, "text")
    for unread in named(names, SECOND_TEXT_NAMES)[:1]:
        warn(f"{source}: the column {quote(unread)} was not read. For pairs, set --text-pair-column.")
    return text, None


def _labels_tokens(records: Records, tokens: str, labels: str, texts: str) -> bool:
    """Whether a table that has both texts and tokens labels the tokens."""
    label = records.first(labels)
    if isinstance(label, list):
        return not isinstance(label[0], list | tuple | dict)
    has_token_a_row = not isinstance(records.first(tokens), list)
    return has_token_a_row and plain_name(texts) in SENTENCE_ID_NAMES


def _samples(records: Records, names: list[str], wanted: int) -> dict[str, list[str]]:
    """Filled cells of the columns that could hold texts or labels: no ids, and no keys or times if others are left."""
    step = 1 + len(records) // SAMPLE_ROWS
    samples = {}
    for name in names:
        values = [str(cell).strip() for cell in records[name][::step] if not is_blank(cell)]
        are_objects = any(value.startswith("[{") for value in values)
        if values and not (are_objects or _ID_NAME.fullmatch(plain_name(name))):
            samples[name] = values
    if len(samples) <= wanted:
        return samples
    return {name: values for name, values in samples.items() if not _are_keys_or_times(values)}


def _are_keys_or_times(values: list[str]) -> bool:
    return all(map(_TIME.fullmatch, values)) or (_all_differ(values, _KEY) and not _are_scores(values))


def _variety(values: list[str]) -> float:
    return len(set(values)) / len(values)


def _all_differ(values: list[str], pattern: re.Pattern[str]) -> bool:
    return _variety(values) == 1 and all(map(pattern.fullmatch, values))


def _is_prose(values: list[str]) -> bool:
    return share(_PHRASE.fullmatch, values) > MAJORITY and _variety(values) > _LEAST_VARIETY_OF_PROSE


def _are_scores(values: list[str]) -> bool:
    return share(_FRACTION.fullmatch, values) > MAJORITY


def _vary_as_labels(values: list[str]) -> bool:
    return len(values) < _FEW_ROWS or _are_scores(values) or 1 < len(set(values)) <= NEARLY_ALL * len(values)


def _recur(values: list[str]) -> bool:
    return _variety(values) < 1 or len(values) < _FEW_ROWS


def _likeness_to_texts(values: list[str]) -> tuple[float, ...]:
    return _is_prose(values), _variety(values), fmean(map(len, values))


def _guess_labels(records: Records, names: list[str], samples: dict[str, list[str]], *, has_text: bool) -> list[str]:
    """The columns of labels, if only one reading is likely. Labels repeat, and are shorter than texts."""
    if has_text:
        likely = [name for name in samples if _recur(samples[name]) or _are_scores(samples[name])]
    elif len(samples) == 2:
        likely = [min(reversed(samples), key=lambda name: _likeness_to_texts(samples[name]))]
    elif len(samples) > 2:
        likely = [name for name in samples if not _is_prose(samples[name])]
    else:
        likely = []

    binary = _binary_columns(records, names)
    if len(likely) > 1 and binary:
        likely = _named_like_labels(likely)
    elif len(likely) > 1:
        varied = [name for name in likely if _vary_as_labels(samples[name])]
        scores = [name for name in named(likely, SCORE_NAMES) if re.search(r"\d", "".join(samples[name]))]
        likely = _named_like_labels(likely) or scores or _rivals(records.columns, varied)
    if len(likely) == 1:
        values = samples[likely[0]]
        if len(values) <= 2 or not _all_differ(values, _SENTENCE):
            return likely
    if binary:
        return binary
    remedy = _one_of("--label-column", records.columns)
    raise NoLabelsError(f"{records.source}: can't tell which column holds the labels. {remedy}")
