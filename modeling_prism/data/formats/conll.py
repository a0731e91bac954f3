"""CoNLL columns: a token a line with its tag, and an empty line between sentences."""

import re
from array import array
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from ...core.errors import InputError
from ...files.messages import count, quote, warn
from ..base import Examples, Origin, ReadOptions
from ..columns import TOKEN_NAMES, header_column, named
from ..content import Content
from ..schemes import MANY_OUTSIDE, SPAN_TAG, are_parts_of_speech, marks_spans
from ..sentences import DOCUMENT_START, are_sentences, group_tokens, starts_by_id
from ..token_columns import choose_token_columns
from . import delimited

_COMMENT = re.compile(r"#(?:\s|#|$|.*=)")
_KEY_VALUE = re.compile(r"# [\w.: -]{1,60} = ")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_BETWEEN_BLOCKS = re.compile(r"\S[^\S\n]*\n\s*\n(?=[^\n]*\S)")
# Rows are tokens if this share of them has no space in a cell. Span tags are the surer sign, so less will do.
_UNSPACED_BESIDE_SPANS, _UNSPACED_BESIDE_PARTS_OF_SPEECH = 0.5, 0.6
_WAITING_CELLS = 1 << 15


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


def recognise(content: Content, options: ReadOptions) -> bool:
    tabbed, width, rows = _sample(content)
    if width < 2 or not rows or delimited.has_header(content.head, options):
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


class _TokenTable:
    """A file's columns. Equal cells are one object, which is what keeps a large file within a few times its size."""

    def __init__(self, names: list[str]) -> None:
        self.width = len(names)
        self.columns: dict[str, list[str]] = {name: [] for name in names}
        self.lines = array("I")  # of each token
        self.starts = array("I")  # each sentence's first token
        self.document_lines: list[int] = []
        self.waiting: list[str] = []  # the cells of the latest lines, one after another
        self._places = {name: place for place, name in enumerate(names)}
        self._distinct: dict[str, str] = {}

    def file_waiting_cells(self) -> None:
        cells = list(map(self._distinct.setdefault, self.waiting, self.waiting))
        for name, place in self._places.items():
            self.columns[name] += cells[place :: self.width]
        self.waiting.clear()

    def remove_quoting(self) -> None:
        unquoted = _unquoted(self._distinct)
        if unquoted:
            for column in self.columns.values():
                column[:] = map(unquoted.get, column, column)


def read(content: Content, options: ReadOptions) -> Examples:
    source, table = content.source, _read_table(content, options)
    columns, starts = table.columns, table.starts
    chosen = choose_token_columns(source, columns, starts, options)
    first = next(iter(columns))
    if len(starts) == 1 and first not in chosen.values():
        by_id = starts_by_id(columns[first])
        if len(by_id) < len(table.lines):
            starts = array("I", by_id)

    tokens, tags = columns[chosen["text_column"]], columns[chosen["label_column"]]
    columns.clear()
    stripped = {tag: tag.strip() for tag in set(tags)}
    tags[:] = map(stripped.__getitem__, tags)
    examples = group_tokens(_without_language(source, tokens), tags, starts, Origin(source, table.lines))
    return replace(examples, chosen=chosen, document_lines=table.document_lines)


def _read_table(content: Content, options: ReadOptions) -> _TokenTable:
    tabbed, width, sample = _sample(content)
    has_header = header_column(sample[0], options) is not None or _names_span_columns(sample)
    header = sample[0] if has_header else None
    tags_seen = {row[-1] for row in sample}
    table = _TokenTable(header or [str(number) for number in range(1, width + 1)])

    between = True  # sentences
    for number, line in enumerate(content.iter_lines(), 1):
        if not line or line.isspace():
            between = True
            continue
        if line.startswith(DOCUMENT_START):
            between = True
            table.document_lines.append(number)
            continue
        fields = _split(line, tabbed)
        if line[0] == "#" and _is_comment(line, fields, width, between, tags_seen):
            continue
        if len(fields) != width:
            repaired = _repaired(line, width, tags_seen)
            if repaired is None:
                raise InputError(f"{content.source}, line {number}: {_width_message(len(fields), width, tabbed)}")
            fields = repaired
        if fields == header:
            continue
        if between:
            table.starts.append(len(table.lines))
            between = False
        table.lines.append(number)
        table.waiting += fields
        if len(table.waiting) > _WAITING_CELLS:
            table.file_waiting_cells()

    if not table.lines:
        raise InputError(f"{content.source} has no tokens. Add some tagged sentences.")
    table.file_waiting_cells()
    if tabbed:
        table.remove_quoting()
    return table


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
