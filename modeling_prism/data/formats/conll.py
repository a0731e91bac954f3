"""Formats with a token on each line: CoNLL's columns, CoNLL-U and CoNLL-2012."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...core.errors import InputError
from ...files.messages import count, quote, warn
from ..base import MAJORITY, Content, Examples, NoLabelsError, Origin, ReadOptions
from ..columns import TOKEN_NAMES, header_column, header_separator, named
from ..schemes import MANY_OUTSIDE, SPAN_TAG, are_parts_of_speech, marks_spans
from ..sentences import (
    DOCUMENT_START,
    TokenRows,
    are_sentences,
    asked_token_columns,
    choose_token_columns,
    group_tokens,
    starts_by_id,
)

_COMMENT = re.compile(r"#(?:\s|#|$|.*=)")
_KEY_VALUE = re.compile(r"# [\w.: -]{1,60} = ")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_BETWEEN_BLOCKS = re.compile(r"\S[^\S\n]*\n\s*\n(?=[^\n]*\S)")
# Rows are tokens if this share of them has no space in a cell. Span tags are the surer sign, so less will do.
_UNSPACED_BESIDE_SPANS, _UNSPACED_BESIDE_PARTS_OF_SPEECH = 0.5, 0.6

_CONLLU_NAMES = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_DECLARATION = "# global.columns ="
_MISC_ENTITY = re.compile(r"(?:^|\|)(?:name|ner?|ner_?tag)=([^|]+)", re.IGNORECASE)
_ID = re.compile(r"\d+([-.]\d+)?")

_ONTONOTES_NAMES = [
    "document",
    "part",
    "number",
    "word",
    "pos",
    "parse",
    "lemma",
    "frameset",
    "sense",
    "speaker",
    "ner",
]
_BRACKET = re.compile(r"\([^()*]+(?:\*\)?|\))|\*\)?")


# CoNLL: a token a line with its tag, and an empty line between sentences.


def _is_tabbed(lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip() and not line.startswith(("#", DOCUMENT_START))]
    return 2 * sum("\t" in line.rstrip() for line in rows) > len(rows)


def _split(line: str, tabbed: bool) -> list[str]:
    """A line's fields. Only tabs or plain spaces separate them, since a token may hold other white space."""
    if tabbed:
        return line.rstrip(" \t").split("\t")
    fields = line.replace("\t", " ").split(" ")
    return fields if "" not in fields else list(filter(None, fields))


def _repaired(line: str, width: int, tags_seen: set[str]) -> list[str] | None:
    """The fields of a line that was typed with other spacing than the rest, or whose token is a space."""
    fields = _split(line, tabbed=False)
    if line[0] == " " and len(fields) == width - 1:
        fields.insert(0, " ")
    match fields:
        case [token, "-X-", "_", tag, *rest] if rest and width == len(fields) - len(rest):
            # Label Studio writes a label's spaces as they are.
            return [token, "-X-", "_", " ".join([tag, *rest])] if SPAN_TAG.fullmatch(tag) else None
    is_tag = fields[-1] in tags_seen or SPAN_TAG.fullmatch(fields[-1])
    return fields if len(fields) == width and is_tag else None


def _unquoted(cells: Collection[str]) -> dict[str, str]:
    """The quoted cells without the quoting that a spreadsheet adds, if every quote is such."""
    quoted = {cell for cell in cells if '"' in cell}
    if not all(map(_QUOTED.fullmatch, quoted)):
        return {}
    quotes_all = all(cell in quoted or cell.isdigit() for cell in cells)
    if not quotes_all and any(cell[1:-1].isalnum() for cell in quoted):  # a writer would have left that one bare
        return {}
    return {cell: cell[1:-1].replace('""', '"') for cell in quoted}


def _sample(content: Content) -> tuple[bool, int, list[list[str]]]:
    """Whether tabs separate the fields, how many a line usually has, and such lines from the start of the file."""
    tabbed = _is_tabbed(content.head)
    lines = [line for line in content.head if line.strip() and not line.startswith(DOCUMENT_START)]
    uncommented = [line for line in lines if not _COMMENT.match(line)]
    rows = [_split(line, tabbed) for line in uncommented or lines]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if 2 * widths[width] < len(rows):
        return tabbed, width, []
    return tabbed, width, [row for row in rows if len(row) == width]


def _names_span_columns(rows: list[list[str]]) -> bool:
    """Whether the first row names the tokens, and has no tag above a column of span tags."""
    first, *others = rows
    if not named(first, TOKEN_NAMES) or any(cell == "O" or marks_spans([cell, "O"]) for cell in first):
        return False
    columns = zip(first, *others, strict=True)
    return any(name not in column and marks_spans(column) for name, *column in columns)


def _is_separator(mark: str, rows: list[list[str]]) -> bool:
    """Whether lines that spaces cut evenly are really rows of a CSV file."""
    if len(rows) > 1 and all(row[0].endswith(mark) and row[0] != mark for row in rows):
        return True
    return all(mark in "".join(row) for row in rows) and not all(SPAN_TAG.fullmatch(row[-1]) for row in rows)


def is_conll(content: Content, options: ReadOptions) -> bool:
    tabbed, width, rows = _sample(content)
    if width < 2 or not rows or header_separator(content.head, options):
        return False
    if not tabbed and any(_is_separator(mark, rows) for mark in ",;|"):
        return False
    columns = [[cell.strip(' "') for cell in column] for column in zip(*rows, strict=True)]
    unspaced = sum(not any(" " in cell.strip() for cell in row) for row in rows) / len(rows)
    if any(marks_spans(column) or column.count("O") >= MANY_OUTSIDE * len(column) for column in columns):
        return unspaced >= _UNSPACED_BESIDE_SPANS
    if unspaced >= _UNSPACED_BESIDE_PARTS_OF_SPEECH and any(map(are_parts_of_speech, columns)):
        return True
    blocks = len(_BETWEEN_BLOCKS.findall("\n".join(content.head))) + 1
    return are_sentences(columns, blocks)


def read_conll(content: Content, options: ReadOptions) -> Examples:
    tabbed, width, sample = _sample(content)
    has_header = header_column(sample[0], options) is not None or _names_span_columns(sample)
    header = sample[0] if has_header else None
    tags_seen = {row[-1] for row in sample}

    source, rows = content.source, TokenRows(content.source)
    document_lines = []
    for number, line in rows.filled(content.lines()):
        fields = _split(line, tabbed)
        if line.startswith(DOCUMENT_START):
            rows.in_sentence = False
            document_lines.append(number)
        elif fields != header and not (
            line[0] == "#" and _is_comment(line, fields, width, not rows.in_sentence, tags_seen)
        ):
            repaired = fields if len(fields) == width else _repaired(line, width, tags_seen)
            if repaired is None:
                raise InputError(f"{source}, line {number}: {_width_message(len(fields), width, tabbed)}")
            rows.add(number, repaired)
    if tabbed and (unquoted := _unquoted(set(rows.cells))):
        rows.cells = list(map(unquoted.get, rows.cells, rows.cells))

    columns = rows.take_columns(header or [str(number) for number in range(1, width + 1)])
    chosen = choose_token_columns(source, columns, rows.starts, options)
    starts: Sequence[int] = rows.starts
    first = next(iter(columns))
    if len(starts) == 1 and first not in chosen.values():  # without empty lines, a column may number the sentences
        by_id = starts_by_id(columns[first])
        starts = by_id if len(by_id) < len(columns[first]) else starts
    tokens, tags = columns[chosen["text_column"]], columns[chosen["label_column"]]
    columns.clear()
    tags[:] = map(str.strip, tags)
    examples = group_tokens(_without_language(source, tokens), tags, starts, rows.origin)
    return replace(examples, chosen=chosen, document_lines=document_lines)


def _width_message(found: int, width: int, tabbed: bool) -> str:
    if found < width:
        remedy = "Give each token a tag"
    else:
        remedy = "Remove the extra columns" if tabbed else "If a token holds a space, use tabs"
    return f"{count(found, 'column')} where {width} are expected. {remedy}, and put an empty line between sentences."


def _without_language(source: str, tokens: list[str]) -> list[str]:
    """WikiANN writes its language before every token, as in "en:Oslo"."""
    prefix = _LANGUAGE.match(tokens[0])
    if not prefix or len(tokens) < 2 or not all(token.startswith(prefix[0]) for token in tokens):
        return tokens
    warn(f"{source}: every token starts with {quote(prefix[0])}, which was removed.")
    shortened = {token: token[prefix.end() :] for token in set(tokens)}
    return [shortened[token] for token in tokens]


def _is_comment(line: str, fields: list[str], width: int, between: bool, tags_seen: set[str]) -> bool:
    """Whether a line that starts with # is a comment rather than the token "#" or a hashtag."""
    if _KEY_VALUE.match(line):
        return True
    if not between or not _COMMENT.match(line):
        return False
    if len(fields) != width or " " in fields[0].strip():
        return True
    tag = fields[-1]
    ends_in_tag = tag in tags_seen or tag == "#" or tag.isupper() or SPAN_TAG.fullmatch(tag)
    return not ends_in_tag and line.count("\t") != width - 1


# CoNLL-U, the format of Universal Dependencies. The tag is UPOS unless another column is asked for.


def _conllu_names(content: Content) -> list[str]:
    first = content.head[0]
    return first.removeprefix(_DECLARATION).lower().split() if first.startswith(_DECLARATION) else _CONLLU_NAMES


def _conllu_separator(content: Content) -> str | None:
    """A tab, or any white space in a file whose tabs an editor has replaced."""
    return "\t" if any("\t" in line for line in content.head) else None


def is_conllu(content: Content, options: ReadOptions) -> bool:
    names, separator = _conllu_names(content), _conllu_separator(content)
    rows = [line.rstrip().split(separator) for line in content.head if line.strip() and not line.startswith("#")]
    if names is not _CONLLU_NAMES:
        return names[:2] == ["id", "form"]
    fitting = list(filter(_is_word_row, rows))
    return len(fitting) >= MAJORITY * len(rows) and any("_" in row for row in fitting)


def _is_word_row(row: list[str]) -> bool:
    if len(row) != len(_CONLLU_NAMES):
        return False
    head = row[_CONLLU_NAMES.index("head")]
    return bool(_ID.fullmatch(row[0])) and (head == "_" or head.isdigit())


def read_conllu(content: Content, options: ReadOptions) -> Examples:
    source, names = content.source, _conllu_names(content)
    asked, separator = asked_token_columns(source, names, options), _conllu_separator(content)
    rows = TokenRows(source)
    for number, line in rows.filled(content.lines()):
        if line.startswith("#"):
            continue
        fields = line.rstrip().split(separator)
        if len(fields) != len(names):
            raise InputError(
                f"{source}, line {number}: {count(len(fields), 'column')} where {len(names)} are expected. "
                "CoNLL-U separates them with tabs, and writes an empty one as _."
            )
        if not _ID.fullmatch(fields[0]):
            raise InputError(f"{source}, line {number}: {quote(fields[0])} is not a word's number. Fix that line.")
        if fields[0].isdecimal():  # neither a range (2-3) nor an empty node (1.1) is a word
            rows.add(number, fields)

    columns = rows.take_columns(names)
    candidates = [asked["label_column"]] if "label_column" in asked else [n for n in ("upos", "xpos") if n in names]
    filled = [name for name in candidates if set(columns[name]) - {"_"}]
    if not filled:
        raise NoLabelsError(f"{source} has no tags in {' or '.join(candidates) or 'upos'}. Set --label-column.")
    if filled[0] != candidates[0]:
        warn(f"{source} has no UPOS tags, so its XPOS tags were read. To choose, set --label-column.")
    chosen = {"text_column": asked.get("text_column", "form"), "label_column": filled[0]}
    tags = [tag.strip() for tag in columns[filled[0]]]
    if filled[0] == "misc" and any(map(_MISC_ENTITY.search, tags)):  # as in "name=B-PER|SpaceAfter=No"
        tags = [entity[1] if entity else "O" for entity in map(_MISC_ENTITY.search, tags)]
    if filled[0] == "upos":
        gaps = [row for row, tag in enumerate(tags) if tag == "_"]
        rows.origin.warn(gaps, f"{count(len(gaps), 'word')} without a UPOS tag, kept with the tag '_'.")
    return replace(group_tokens(columns[chosen["text_column"]], tags, rows.starts, rows.origin), chosen=chosen)


# OntoNotes in the columns of CoNLL-2012, whose entities are in brackets: "(ORG*", "*", "*)".


def _is_ontonotes_row(fields: list[str]) -> bool:
    row = dict(zip(_ONTONOTES_NAMES, fields, strict=False))
    return "ner" in row and row["number"].isdecimal() and bool(_BRACKET.fullmatch(row["ner"]))


def is_ontonotes(content: Content, options: ReadOptions) -> bool:
    rows = [line.split() for line in content.head if line.strip() and not line.startswith("#")]
    return 2 * sum(map(_is_ontonotes_row, rows)) > len(rows)


def read_ontonotes(content: Content, options: ReadOptions) -> Examples:
    source = content.source
    chosen = {"text_column": "word", "label_column": "ner", **asked_token_columns(source, _ONTONOTES_NAMES, options)}
    rows = TokenRows(source)
    for number, line in rows.filled(content.lines()):
        if line.startswith("#"):
            continue
        fields = line.split()[: len(_ONTONOTES_NAMES)]
        if not _is_ontonotes_row(fields):
            raise InputError(f"{source}, line {number}: its 11th column is not an entity's bracket or *. Fix it.")
        rows.add(number, fields)

    columns = rows.take_columns(_ONTONOTES_NAMES)
    tokens, tags = columns[chosen["text_column"]], columns[chosen["label_column"]]
    if set(tokens) == {"[WORD]"}:
        raise InputError(f"{source} is a skeleton file, without its words. Give the *_gold_conll file made from it.")
    if chosen["label_column"] == "ner":
        tags = _span_tags(tags, {*rows.starts, len(tags)}, rows.origin)
    return replace(group_tokens(tokens, tags, rows.starts, rows.origin), chosen=chosen)


def _span_tags(brackets: list[str], ends: set[int], origin: Origin) -> list[str]:
    tags, inside = [], ""
    for row, bracket in enumerate(brackets):
        opened, closes = bracket.strip("(*)"), bracket.endswith(")")
        if opened:
            tags.append(f"B-{opened}")
        else:
            tags.append(f"I-{inside}" if inside else "O")
        unpaired = (opened and inside) or (closes and tags[-1] == "O")
        inside = "" if closes else opened or inside
        if unpaired or (inside and row + 1 in ends):
            raise origin.error(row, f"the brackets don't pair up at {quote(bracket)}. Close each entity once.")
    return tags
