"""CoNLL columns: a token a line with its tag, and an empty line between sentences."""

import re
from collections import Counter
from dataclasses import replace

from ...core.errors import InputError
from ..columns import TEXT_NAMES, TOKEN_NAMES, asked_token_columns, header_column, named, named_labels
from ..content import Content
from ..examples import Examples, Origin, ReadOptions, count, quote, warn
from ..schemes import SPAN_TAG, are_chunks, are_parts_of_speech, marks_spans
from ..sentences import DOCUMENT_START, are_sentences, group_tokens, starts_by_id
from . import delimited

_COMMENT = re.compile(r"#(?:\s|#|$|.*=)")
_KEY_VALUE = re.compile(r"# [\w.: -]{1,60} = ")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')


def _is_tabbed(lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip() and not line.startswith(("#", DOCUMENT_START))]
    return 2 * sum("\t" in line.rstrip() for line in rows) > len(rows)


def _split(line: str, tabbed: bool) -> list[str]:
    """A line's fields. Only tabs or plain spaces part them, since a token may hold other white space."""
    if tabbed:
        return line.rstrip(" \t").split("\t")
    fields = line.replace("\t", " ").split(" ")
    return fields if "" not in fields else list(filter(None, fields))


def _mended(line: str, width: int, tags_seen: set[str]) -> list[str] | None:
    """The fields of a line that was typed with other spacing than the rest, or whose token is a space."""
    fields = _split(line, tabbed=False)
    if line[0] == " " and len(fields) == width - 1:
        fields.insert(0, " ")
    if fields[1:3] == ["-X-", "_"] and len(fields) > width == 4:  # Label Studio writes a label's spaces
        return [*fields[:3], " ".join(fields[3:])] if SPAN_TAG.fullmatch(fields[3]) else None
    is_tag = fields[-1] in tags_seen or SPAN_TAG.fullmatch(fields[-1])
    return fields if len(fields) == width and is_tag else None


def _unquoted(cells: list[str]) -> list[str]:
    """The cells without the quoting that a spreadsheet adds, if every quote is such."""
    quoted = {cell for cell in cells if '"' in cell}
    if not quoted or not all(map(_QUOTED.fullmatch, quoted)):
        return cells
    if not all(cell in quoted or cell.isdigit() for cell in cells) and any(cell[1:-1].isalnum() for cell in quoted):
        return cells
    return [cell[1:-1].replace('""', '"') if cell in quoted else cell for cell in cells]


def _sample(content: Content) -> tuple[bool, int, list[list[str]]]:
    """Whether tabs part the fields, how many a line usually has, and such lines from the start of the file."""
    tabbed = _is_tabbed(content.head)
    lines = [line for line in content.head if line.strip() and not line.startswith(DOCUMENT_START)]
    rows = [_split(line, tabbed) for line in [line for line in lines if not _COMMENT.match(line)] or lines]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return tabbed, width, [row for row in rows if len(row) == width] if 2 * widths[width] >= len(rows) else []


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
    if width < 2 or not rows or delimited.has_header(content, options):
        return False
    columns = [[cell.strip(' "') for cell in column] for column in zip(*rows, strict=True)]
    unspaced = sum(not any(" " in cell.strip() for cell in row) for row in rows) / len(rows)
    if not tabbed and any(_is_separator(mark, rows) for mark in ",;|"):
        return False
    if any(marks_spans(column) or 5 * column.count("O") >= len(column) for column in columns):
        return unspaced >= 0.5
    blocks = len(re.findall(r"\S[^\S\n]*\n\s*\n(?=[^\n]*\S)", "\n".join(content.head))) + 1
    return (unspaced >= 0.6 and any(map(are_parts_of_speech, columns))) or are_sentences(columns, blocks)


def read(content: Content, options: ReadOptions) -> Examples:
    source = content.source
    tabbed, width, sample = _sample(content)
    has_header = header_column(sample[0], options) is not None or _names_span_columns(sample)
    names = sample[0] if has_header else [str(number + 1) for number in range(width)]
    tags_seen = {row[-1] for row in sample}

    cells: list[str] = []
    numbers: list[int] = []
    starts: list[int] = []
    documents: list[int] = []
    between = True
    for number, line in enumerate(content.lines, 1):
        if not line or line.isspace() or line.startswith(DOCUMENT_START):
            between = True
            if line.startswith(DOCUMENT_START):
                documents.append(number)
            continue
        fields = _split(line, tabbed)
        if line[0] == "#" and _is_comment(line, fields, width, between, tags_seen):
            continue
        if len(fields) != width:
            if (mended := _mended(line, width, tags_seen)) is None:
                too_many = "Remove the extra columns" if tabbed else "If a token holds a space, use tabs"
                remedy = "Give each token a tag" if len(fields) < width else too_many
                raise InputError(
                    f"{source}, line {number}: {count(len(fields), 'column')} where {width} are expected. "
                    f"{remedy}, and put an empty line between sentences."
                )
            fields = mended
        if has_header and fields == names:
            continue
        if between:
            starts.append(len(numbers))
            between = False
        cells += fields
        numbers.append(number)
    if not numbers:
        raise InputError(f"{source} has no tokens. Add some tagged sentences.")

    cells = _unquoted(cells) if tabbed else cells
    columns = {name: cells[place::width] for place, name in enumerate(names)}
    chosen = _choose(source, columns, starts, options)
    if len(starts) == 1 and names[0] not in chosen.values():
        by_id = starts_by_id(columns[names[0]])
        starts = by_id if len(by_id) < len(numbers) else starts
    tags = [tag.strip() for tag in columns[chosen["label_column"]]]
    tokens = _without_language(source, columns[chosen["text_column"]])
    return replace(group_tokens(tokens, tags, starts, Origin(source, numbers)), chosen=chosen, document_lines=documents)


def _without_language(source: str, tokens: list[str]) -> list[str]:
    """WikiANN writes its language before every token, as in "en:Oslo"."""
    prefix = _LANGUAGE.match(tokens[0])
    if not prefix or len(tokens) < 2 or not all(token.startswith(prefix[0]) for token in tokens):
        return tokens
    warn(f"{source}: every token starts with {quote(prefix[0])}, which was removed.")
    return [token[prefix.end() :] for token in tokens]


def _is_comment(line: str, fields: list[str], width: int, between: bool, tags_seen: set[str]) -> bool:
    """Whether a line that starts with # is a comment rather than the token "#" or a hashtag."""
    if _KEY_VALUE.match(line):
        return True
    if not between or not _COMMENT.match(line):
        return False
    if len(fields) != width or " " in fields[0].strip():
        return True
    tag = fields[-1]
    return not (
        tag in tags_seen or tag == "#" or tag.isupper() or SPAN_TAG.fullmatch(tag) or line.count("\t") == width - 1
    )


def _choose(source: str, columns: dict[str, list[str]], starts: list[int], options: ReadOptions) -> dict[str, str]:
    """The columns that were asked for or have the usual names. Else the tokens are in the first column of words."""
    chosen = asked_token_columns(source, list(columns), options)
    if found := named((name for name in columns if name not in chosen.values()), TOKEN_NAMES + TEXT_NAMES):
        chosen.setdefault("text_column", found[0])
    if "label_column" not in chosen:
        free = {name: column for name, column in columns.items() if name not in chosen.values()}
        chosen["label_column"] = named_labels(source, free) or _tag_column(source, free)
    if "text_column" not in chosen:
        others = [name for name in columns if name not in chosen.values()]
        if not others:
            raise InputError(f"{source} has no column left for the tokens. Check --label-column.")
        chosen["text_column"] = next((name for name in others if not _is_index(columns[name], starts)), others[-1])
    return chosen


def _tag_column(source: str, columns: dict[str, list[str]]) -> str:
    """The fullest column of span tags but for chunks, since others hold nested spans. Else the last that is filled."""
    counts = {name: Counter(map(str.strip, column)) for name, column in columns.items()}
    spans = [name for name in columns if set(counts[name]) == {"O"} or marks_spans(counts[name])]
    spans = [name for name in spans if not are_chunks(counts[name])] or spans
    filled = [name for name in columns if not set(counts[name]) <= {"_", "-", ""}]
    *others, chosen = spans or (filled if len(filled) > 1 else list(columns))
    if spans:
        chosen = max(reversed(spans), key=lambda name: -counts[name]["O"])
        others = [name for name in spans if name != chosen and set(counts[name]) != {"O"}]
    else:
        others = [name for name in others if are_parts_of_speech(counts[name])]
    if others:
        passed_over = " or ".join(others)
        warn(f"{source}: the tags were read from column {chosen}, not {passed_over}. To choose, set --label-column.")
    return chosen


def _is_index(column: list[str], starts: list[int]) -> bool:
    """Whether a column numbers the tokens, or names their sentence."""
    if all(map(str.isdecimal, column)):
        return True
    return 2 < 2 * len(starts) < len(column) and set(starts_by_id(column)) <= set(starts)
