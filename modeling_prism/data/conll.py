"""Formats with a token on each line: CoNLL's columns, CoNLL-U, CoNLL-2012 and WebAnno TSV 3."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from statistics import multimode

from ..core.errors import InputError
from ..files.messages import quote, warn
from .base import (
    MAJORITY,
    Content,
    Examples,
    Grid,
    NoLabelsError,
    ReadOptions,
    Records,
    numbered_names,
    rows_where,
    share,
)
from .columns import TOKEN_NAMES, asked_columns, first_of, header_column, named
from .schemes import MANY_OUTSIDE, SPAN_TAG, are_parts_of_speech, marks_spans
from .sentences import DOCUMENT_START, are_sentences, group_tokens, read_tokens, token_records, unspaced_share
from .spans import Span, tag_spans

FIELD = re.compile(r"[^ \t]+")  # only tabs or plain spaces end one, since a token may hold other white space
_COMMENT = re.compile(r"#(?:\s|#|$|.*=)")
_KEY_VALUE = re.compile(r"# [\w.: -]{1,60} = ")
_LIKE_A_TAG = re.compile(r"#|[^a-z]*[A-Z][^a-z]*|[BIESU]-.+")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_LABEL_STUDIO_ROW = re.compile(r"(\S+) (-X-) (_) ([BI]-.+)")  # it writes a label's spaces as they are
_BETWEEN_BLOCKS = re.compile(r"\S[^\S\n]*\n\s*\n(?=[^\n]*\S)")
# Rows are tokens if this share of them has no space in a cell. Span tags are the surer sign, so less will do.
_UNSPACED_BESIDE_SPANS = 0.5
_UNSPACED_BESIDE_PARTS_OF_SPEECH = 0.6

_CONLLU_NAMES = "id form lemma upos xpos feats head deprel deps misc"
_DECLARATION = re.compile(r"# global\.columns = *(id form .*)", re.IGNORECASE)
_CONLLU_FIELD = r"(?:\t[^\t]*+| ++\S++)"
_CONLLU_ROW = re.compile(rf"\d[\d.-]*{_CONLLU_FIELD}{{5}}\s+(?:\d+|_){_CONLLU_FIELD}{{3}}\s*")  # the 7th is the head
_NO_WORD = re.compile(r"\d+[-.]\d+\s")  # a range (2-3) or an empty node (1.1)
_MISC_ENTITY = re.compile(r"(?:^|\|)(?:name|ner?|ner_?tag)=([^|]+)", re.IGNORECASE)

_ONTONOTES_NAMES = "document part number word pos parse lemma frameset sense speaker ner"
_BRACKET = re.compile(r"\([^()*\s]+(?:\*\)?|\))|\*\)?")
_ONTONOTES_ROW = re.compile(rf"\s*+(?:\S++\s++){{2}}\d+(?:\s++\S++){{7}}\s++(?:{_BRACKET.pattern})(?:\s.*)?")

_WEBANNO_LINE = re.compile(r"#FORMAT=WebAnno TSV 3|\d+-\d+\t\d+-\d+\t[^\t]+\t.*\[\d+\]")
_WEBANNO_ID = re.compile(r"\d+-\d+(\.\d+)?")
_WEBANNO_LAYER = re.compile(r"#T_(SP|CH|RL)=([^|\s]+)\|?(.*?)\s*")
_WEBANNO_LABEL = re.compile(r"((?:\\.|[^\\|\[])+)(\[\d+\])?")
_ESCAPE = re.compile(r"\\(.)")
_PARTS_OF_SPEECH = ("POS.PosValue", "POS.coarseValue")
_BUILT_IN = ("de.tudarmstadt.", "org.dkpro.")


# CoNLL: a token a line with its tag, and an empty line between sentences.


def _split(line: str, tabbed: bool) -> list[str]:
    return line.rstrip(" \t").split("\t") if tabbed else FIELD.findall(line)


def _sample(content: Content) -> tuple[bool, list[list[str]]]:
    """Whether tabs separate the fields, and the first lines that have the usual number of them, if most have."""
    lines = [line for line in content.head if line.strip() and not line.startswith(DOCUMENT_START)]
    lines = [line for line in lines if not _COMMENT.match(line)] or lines
    tabbed = share(lambda line: "\t" in line.rstrip(), lines) > MAJORITY
    rows = [_split(line, tabbed) for line in lines]
    width = max(multimode(map(len, rows)), default=0)
    usual = [row for row in rows if len(row) == width]
    return tabbed, usual if width > 1 and len(usual) >= MAJORITY * len(rows) else []


def _is_separator(mark: str, rows: Grid) -> bool:
    """Whether lines that spaces cut evenly are really rows of a CSV file."""
    if len(rows) > 1 and all(row[0][1:].endswith(mark) for row in rows):
        return True
    end_in_tags = all(SPAN_TAG.fullmatch(row[-1]) for row in rows)
    return not end_in_tags and all(mark in "".join(row) for row in rows)


def is_conll(content: Content) -> bool:
    tabbed, rows = _sample(content)
    if not rows or (not tabbed and any(_is_separator(mark, rows) for mark in ",;|")):
        return False
    rows = [[cell.strip(' "') for cell in row] for row in rows]
    columns = list(zip(*rows, strict=True))
    if any(marks_spans(tags) or tags.count("O") >= MANY_OUTSIDE * len(rows) for tags in columns):
        return unspaced_share(rows) >= _UNSPACED_BESIDE_SPANS
    if any(map(are_parts_of_speech, columns)):
        return unspaced_share(rows) >= _UNSPACED_BESIDE_PARTS_OF_SPEECH
    breaks = _BETWEEN_BLOCKS.findall("\n".join(content.head))
    return are_sentences(rows, len(breaks) + 1)


def read_conll(content: Content) -> Examples:
    tabbed, sample = _sample(content)
    width = len(sample[0])
    header = sample[0] if _is_header(sample, content.options) else None
    known_tags = {row[-1] for row in sample}
    document_lines = []

    def rows() -> Iterator[tuple[int, list[str]]]:
        previous: list[str] = []
        for number, line in content.lines():
            fields = _split(line, tabbed) if line.strip() else []
            if line.startswith(DOCUMENT_START):
                document_lines.append(number)
                fields = []
            elif line.startswith("#") and is_comment(line, fields, previous):
                continue
            elif fields and len(fields) != width:
                mended = _respaced(line, width)
                if mended[-1] in known_tags or SPAN_TAG.fullmatch(mended[-1].partition(" ")[0]):
                    fields = mended
            if fields != header:
                previous = fields
                yield number, fields

    def is_comment(line: str, fields: list[str], previous: list[str]) -> bool:
        """Whether a line is a comment rather than the token "#" or a hashtag. Most stand between sentences."""
        ends_in_tag = tabbed or fields[-1] in known_tags or _LIKE_A_TAG.fullmatch(fields[-1])
        is_token = len(fields) == width and " " not in fields[0].strip() and ends_in_tag
        return bool(_KEY_VALUE.match(line) or (_COMMENT.match(line) and not previous and not is_token))

    records = token_records(content, rows(), header or numbered_names(width))
    if tabbed:
        _unquote(records)
    examples = read_tokens(records)
    _remove_language(examples)
    return replace(examples, document_lines=document_lines)


def _is_header(sample: Grid, options: ReadOptions) -> bool:
    """Whether the first row has the usual names, or names the tokens and has no tag above a column of span tags."""
    first, *others = sample
    if header_column(first, options) is not None:
        return True
    has_tag = any(cell == "O" or marks_spans([cell, "O"]) for cell in first)
    return bool(named(first, TOKEN_NAMES)) and not has_tag and any(map(marks_spans, zip(*others, strict=True)))


def _respaced(line: str, width: int) -> list[str]:
    """The fields of a line that was typed with other spacing than the rest, or whose token is a space."""
    if row := _LABEL_STUDIO_ROW.fullmatch(line):
        return list(row.groups())
    fields = FIELD.findall(line)
    return [" ", *fields] if line[0] == " " and len(fields) < width else fields


def _unquote(records: Records) -> None:
    """Remove the quoting that a spreadsheet adds, if every quote is such."""
    cells = set().union(*records.columns.values())
    quoted = {cell: cell[1:-1].replace('""', '"') for cell in cells if '"' in cell}
    quotes_all = all(map(str.isdigit, cells.difference(quoted)))
    is_needless = not quotes_all and any(map(str.isalnum, quoted.values()))  # a writer would have left that one bare
    if quoted and all(map(_QUOTED.fullmatch, quoted)) and not is_needless:
        for column in records.columns.values():
            column[:] = map(quoted.get, column, column)


def _remove_language(examples: Examples) -> None:
    """WikiANN writes its language before every token, as in "en:Oslo"."""
    sentences = examples.columns["tokens"]
    prefix = _LANGUAGE.match(sentences[0][0])
    if prefix and all(token.startswith(prefix[0]) for token in chain.from_iterable(sentences)):
        warn(f"{examples.origin.source}: every token starts with {quote(prefix[0])}, which was removed.")
        for words in sentences:
            words[:] = [word.removeprefix(prefix[0]) for word in words]


def _uncommented(content: Content, separator: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields, in a format in which no token's line starts with #."""
    for number, line in content.lines():
        if not line.startswith("#"):
            yield number, line.rstrip().split(separator) if line.strip() else []


def _mostly_has(content: Content, row: re.Pattern[str]) -> bool:
    lines = [line for line in content.head if line.strip() and not line.startswith("#")]
    return share(row.fullmatch, lines) >= MAJORITY


# CoNLL-U, the format of Universal Dependencies. The tag is UPOS unless another column is asked for.


def is_conllu(content: Content) -> bool:
    if _DECLARATION.match(content.head[0]):
        return True
    return _mostly_has(content, _CONLLU_ROW) and any("_" in line.split() for line in content.head)


def read_conllu(content: Content) -> Examples:
    declared = _DECLARATION.match(content.head[0])
    names = declared[1] if declared else _CONLLU_NAMES
    separator = "\t" if "\t" in "".join(content.head) else None  # an editor may have replaced the tabs
    rows = (row for row in _uncommented(content, separator) if not _NO_WORD.match(" ".join(row[1][:2])))
    records = token_records(content, rows, names.lower().split())

    misc = records.columns.get("misc", [])
    if any(map(_MISC_ENTITY.search, misc)):  # as in "name=B-PER|SpaceAfter=No"
        misc[:] = [entity[1] if entity else "O" for entity in map(_MISC_ENTITY.search, misc)]
    values = {name: set(records.columns.get(name, "_")) for name in ("upos", "xpos")}
    if content.options.label_column is None and values["upos"] == {"_"} != values["xpos"]:
        warn(f"{content.source} has no UPOS tags, so its XPOS tags were read. To choose, set --label-column.")
        records = records.with_defaults("xpos")
    examples = read_tokens(records.with_defaults("upos", "form"))
    name = examples.chosen["label_column"]
    gaps = rows_where("_".__eq__, records[name])
    if len(gaps) == len(records):
        raise NoLabelsError(f"{content.source} has no tags in {name}. Set --label-column to another, such as misc.")
    if name == "upos":
        records.origin.warn(gaps, "{} without a UPOS tag, kept with the tag '_'.", "word")
    return examples


# OntoNotes in the columns of CoNLL-2012, whose entities are in brackets: "(ORG*", "*", "*)".


def is_ontonotes(content: Content) -> bool:
    return _mostly_has(content, _ONTONOTES_ROW)


def read_ontonotes(content: Content) -> Examples:
    names = _ONTONOTES_NAMES.split()
    rows = ((number, fields[: len(names)]) for number, fields in _uncommented(content, None))
    records = token_records(content, rows, names)
    if set(records["word"]) == {"[WORD]"}:
        raise InputError(f"{content.source} is a skeleton file, without its words. Give the *_gold_conll made from it.")

    ends = {*records.starts, len(records)}
    tags, inside = [], ""
    for row, bracket in enumerate(records["ner"]):
        if not _BRACKET.fullmatch(bracket):
            raise records.origin.error(row, "its 11th column is not an entity's bracket or *. Fix it.")
        opened, closes = bracket.strip("(*)"), bracket.endswith(")")
        kind = opened or inside
        tags.append(f"{'B' if opened else 'I'}-{kind}" if kind else "O")
        if (opened and inside) or (not kind if closes else kind and row + 1 in ends):
            raise records.origin.error(row, f"the brackets don't pair up at {quote(bracket)}. Close each entity once.")
        inside = "" if closes else kind
    records.columns["ner"] = tags
    return read_tokens(records.with_defaults("ner", "word"))


# WebAnno TSV 3, which INCEpTION exports, has a column for each feature of each layer. A span of several tokens has its
# label on each, with a number, as in `PER[1]`. Stacked spans are joined by `|`.


def is_webanno(content: Content) -> bool:
    return any(map(_WEBANNO_LINE.match, content.head))


def read_webanno(content: Content) -> Examples:
    records, name = _webanno_records(content)
    cells = records[name]
    # A line whose id has a dot is a part of the token before it, and is no word.
    tokens = [
        "" if "." in each else _unescaped(token) for each, token in zip(records["#id"], records["#token"], strict=True)
    ]
    chosen = {"text_column": "3", "label_column": name}
    if name in _PARTS_OF_SPEECH:
        examples = group_tokens(tokens, list(map(_unescaped, cells)), records.starts, records.origin)
        return replace(examples, chosen=chosen)

    parts = [row for row, cell in enumerate(cells) if cell != "_" and not tokens[row]]
    records.origin.warn(parts, "widened {} from a part of a token to all of it.", "span")
    sentences, all_spans = [], []
    for start, end in pairwise([*records.starts, len(records)]):
        words = []
        places = defaultdict(list)  # where the tokens of each label and number end
        for row in range(start, end):
            if tokens[row]:
                words.append(tokens[row])
            for label, number in _WEBANNO_LABEL.findall(cells[row]):
                kind = name.partition(".")[0] if label == "*" else _unescaped(label).strip()  # a star is no value
                if label not in ("_", "O"):
                    places[kind, number or row].append(len(words))
        sentences.append(words)
        all_spans.append([Span(kind, (ends[0] - 1, ends[-1])) for (kind, _), ends in places.items()])
    examples = tag_spans(sentences, all_spans, records.origin.select(records.starts), None)
    return replace(examples, chosen=chosen)


def _webanno_records(content: Content) -> tuple[Records, str]:
    """The columns, named Layer.feature, and the one to read: entities, else a custom layer, else parts of speech."""
    source = content.source
    names = ["#id", "#offsets", "#token"]
    likely = ["NamedEntity.value"]
    lines = dict.fromkeys(content.head)  # files that were joined end to end repeat their header
    for header in filter(None, map(_WEBANNO_LAYER.fullmatch, lines)):
        kind, layer, features = header.groups()
        for feature in features.split("|"):
            names.append(f"{layer.rpartition('.')[2]}.{feature}".rstrip("."))
            # A link to another span takes two columns: ROLE_..., and the other's type, which has dots.
            if kind == "SP" and not layer.startswith(_BUILT_IN) and not re.search(r"^ROLE_|\.", feature):
                likely.append(names[-1])
    if not any(line.startswith(("#FORMAT", "#T_")) for line in lines):
        raise InputError(
            f"{source} is WebAnno TSV without its first lines, which name the columns. "
            "Copy those that start with #FORMAT and #T_ from the export."
        )

    records = token_records(content, _uncommented(content, "\t"), names)
    starts: list[int] = []
    for row, (number, token) in enumerate(zip(records["#id"], records["#token"], strict=True)):
        if not (token and _WEBANNO_ID.fullmatch(number)):
            raise records.origin.error(row, "an id such as 1-2, offsets and a token are expected. Export again.")
        if number.endswith("-1") or not starts:
            starts.append(row)
    records = replace(records, starts=starts)
    if content.options.label_column is not None:
        return records, asked_columns(source, names, content.options)["label_column"]
    values = {name: set(records.columns.get(name, ())) - {"_"} for name in (*likely, *_PARTS_OF_SPEECH)}
    labelled = [name for name, cells in values.items() if any(cell[:1] != "*" for cell in cells)]
    filled = labelled or list(filter(values.get, values))
    if not filled:
        raise NoLabelsError(f"{source} has no annotated spans. Export a document that has, or set --label-column.")
    return records, first_of(source, filled)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: {"t": "\t", "n": "\n", "r": "\r"}.get(escape[1], escape[1]), text)
