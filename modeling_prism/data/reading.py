"""Reading a file or a folder. To add a format, list its two functions in `FORMATS`."""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..files.messages import listing, quote
from ..files.streams import PARQUET_START, ZIP_START, local_path
from . import binary, conll, folders, line_formats
from .base import (
    SAMPLE_ROWS,
    TOKEN_CLASSIFICATION,
    Content,
    Examples,
    Grid,
    NoLabelsError,
    Origin,
    ReadOptions,
    Records,
    collector_paused,
    read_content,
)
from .cells import as_number
from .columns import INPUT_NAMES, LABEL_NAMES, header_separator, named
from .delimited import is_filled
from .json_values import as_object, read_values, with_chat_as_text
from .labels import settle_labels
from .records import examples_from
from .schemes import are_parts_of_speech, to_iob2
from .tables import Table, delimited_table, find_separator, sheet_table, sure_separator

if TYPE_CHECKING:
    from datasets import Dataset

_WEB_PAGE = re.compile(rb"(?i)\s*<(!doctype html|html)")


def read_dataset(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    text_column: str | int | None = None,
    text_pair_column: str | int | None = None,
    label_column: str | int | None = None,
    problem_type: str | None = None,
    label_separator: str | None = None,
) -> "Dataset":
    """Read a file or a folder of labelled data: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`.

    The format is told from the content, and span tags come back as IOB2. A `label` is a string, a list of strings
    (`problem_type="multi_label_classification"`) or a float (`"regression"`), as the data shows if it is not given.
    Probabilities for the labels come back in a further column, `probabilities`.
    A column is a name or a number from 1, and is found by its usual names if left out. Bad input raises
    `InputError`; a skipped row gives a `UserWarning`.
    """
    options = ReadOptions(text_column, text_pair_column, label_column, None, problem_type, encoding)
    examples = read_path(path, options)
    if examples.per_word:
        check_tags_wanted(examples, problem_type, label_separator)
        [examples], _ = to_iob2([examples])
    else:
        [examples], _ = settle_labels([examples], problem_type, label_separator)
    return to_dataset(examples)


def read_path(path: str | os.PathLike[str], options: ReadOptions) -> Examples:
    """The examples in a file or a folder, with their tags or labels still as written."""
    if isinstance(path, str | os.PathLike) and path and os.path.isdir(local_path(path)):  # noqa: PTH112 - never raises
        return folders.read_folder(os.fspath(path), options)
    return read_examples(replace(read_content(path), options=options))


@collector_paused()
def read_examples(content: Content) -> Examples:
    if _WEB_PAGE.match(content.data):
        raise InputError(f"{content.source} is a web page. Download the raw file instead.")
    for name, recognise, read in FORMATS:
        if recognise(content):
            found = read(content)
            examples = examples_from(found) if isinstance(found, Records) else found
            return replace(examples, format=examples.format or name)
    lines, origin = content.filled_lines()
    raise origin.error(
        0,
        f"found no labels in lines such as {quote(lines[0])}. Give a text and its label on each line, separated by a "
        "tab, or a token and its tag. If each line's first word is its label, set --label-column 1, and for its last, "
        f"2. The formats are {', '.join(dict.fromkeys(entry[0] for entry in FORMATS))}.",
        NoLabelsError,
    )


def _is_parquet(content: Content) -> bool:
    return content.data.startswith(PARQUET_START) or content.data[:4] == content.data[-4:] == b"PAR1"


def _is_docbin(content: Content) -> bool:
    """Whether this is a .spacy file: msgpack within zlib."""
    try:
        return b"attrs" in zlib.decompressobj().decompress(content.data[:4096], 64)
    except zlib.error:
        return False


def _is_brat(content: Content) -> bool:
    return content.source.lower().endswith(".ann") or any(map(folders.BRAT_SPAN.fullmatch, content.head[:5]))


def _refuse_brat(content: Content) -> Examples:
    raise InputError(f"{content.source} holds brat's annotations, without their text. Give the folder that has both.")


def _read_workbook(content: Content) -> Records:
    return _table_records(sheet_table(content.data, content.source, content.options), content.options)


def _read_json(content: Content) -> Examples:
    values, origin = read_values(content.source, content.text, content.options)
    rows = map(with_chat_as_text, origin.map(as_object, values))
    examples = examples_from(Records.from_rows(list(rows), origin, content.options))
    return replace(examples, format="JSON Lines" if origin.unit == "line" else "JSON")


def _read_delimited(content: Content) -> Examples:
    options = content.options
    separator = find_separator(content.head, options)
    if separator == "," and content.head[0].rstrip().endswith(";") and header_separator(content.head, options):
        raise InputError(
            f"{content.source}, line 1: the columns are separated by commas, but the lines end in semicolons, as when "
            "a spreadsheet opens a file with the wrong separator and saves it. Give the original, or remove them."
        )
    records = _table_records(
        delimited_table(content.lines(), content.head, separator, content.source, options), options
    )

    # A stray quote at a text's start and another at a later text's end make valid CSV too.
    *others, last = records.columns.values()
    row_ends = tuple(f"{separator}{cell}" for cell in set(last[:SAMPLE_ROWS]))
    merged = []
    for column in others:
        for row, cell in enumerate(column):
            if "\n" in cell and all(line.endswith(row_ends) for line in cell.split("\n")[:-1]):
                merged.append(row)
    records.origin.warn(merged, "a quoted text runs over lines that look like rows. If they are, remove its quotes.")
    return replace(examples_from(records), format="TSV" if separator == "\t" else "CSV")


def _table_records(table: Table, options: ReadOptions) -> Records:
    """The columns of CSV, TSV or a sheet, without its empty rows and a last row of totals."""
    header = table.header or []
    if repeated := named({name for name in header if header.count(name) > 1}, INPUT_NAMES + LABEL_NAMES):
        raise InputError(f"{table.source}: more than one column is named {listing(repeated)}. Rename all but one.")
    rows: list[tuple[str, ...]] = []
    numbers, starts = [], []
    following = 0  # the line after the last row
    for number, values, error in table:
        if error is not None:
            raise error
        cells = tuple(values.values())
        if is_filled(cells):
            if number > following:
                starts.append(len(rows))
            rows.append(cells)
            numbers.append(number)
            following = number + 1 + "".join(cells).count("\n")
    if len(table.columns) < 2:
        raise InputError(
            f"{table.source} has no row with both a text and a label. "
            "Give each its own column (in Excel, with Text to Columns)."
        )
    if len(rows) > 1 and _ends_in_totals(rows):
        Origin(table.source, [numbers.pop()], table.unit).warn([0], "skipped as a row of totals.")
        rows.pop()
    columns = {name: [row[place] for row in rows] for place, name in enumerate(table.columns)}
    starts = [row for row in starts if row < len(rows)]
    return Records(columns, Origin(table.source, numbers, table.unit), options, starts, named=bool(header))


def _ends_in_totals(rows: Grid) -> bool:
    """Whether the last row is "Total" and numbers, the last of which no other row has."""
    title, *sums = filter(str.strip, rows[-1])
    if title.strip(": ").casefold() != "total" or not sums or None in map(as_number, sums):
        return False
    place = rows[-1].index(sums[-1])
    return all(row[place] != sums[-1] for row in rows[:-1])


# Each format's name, its test, and its reader of examples or of records. They are tried in this order.
FORMATS: list[tuple[str, Callable[..., Any], Callable[..., Any]]] = [
    ("Parquet", _is_parquet, binary.read_parquet),
    ("xlsx", lambda content: content.data.startswith(ZIP_START), _read_workbook),
    ("spaCy", _is_docbin, binary.read_docbin),
    ("JSON", lambda content: content.is_json, _read_json),
    ("brat", _is_brat, _refuse_brat),
    ("Rasa", line_formats.is_rasa, line_formats.read_rasa),
    ("WebAnno TSV", conll.is_webanno, conll.read_webanno),
    ("CoNLL-U", conll.is_conllu, conll.read_conllu),
    ("CoNLL-2012", conll.is_ontonotes, conll.read_ontonotes),
    ("CSV", lambda content: header_separator(content.head, content.options), _read_delimited),
    ("fastText", line_formats.is_fasttext, line_formats.read_fasttext),
    ("inline entities", line_formats.is_inline_entities, line_formats.read_inline_entities),
    ("word/TAG", line_formats.is_tagged_words, line_formats.read_tagged_words),
    ("CoNLL", conll.is_conll, conll.read_conll),
    ("label and text", line_formats.is_label_and_text, line_formats.read_label_and_text),
    ("CSV", lambda content: find_separator(content.head, content.options), _read_delimited),
]


def labelled_format(first_lines: Sequence[str]) -> str | None:
    """The format of a file that starts with these lines, if it plainly has columns or labels and is not prose."""
    filled = list(filter(str.strip, first_lines))
    if not filled:
        return None
    data = "\n".join(first_lines).replace("\0", "").encode(errors="replace")
    content = Content("", data, ReadOptions(encoding="utf-8"))
    if content.is_json and (len(filled) == 1 or filled[0].rstrip().endswith(("}", "{", "[", "]", "},"))):
        return "JSON"
    for name, recognise, _ in FORMATS:
        if name in ("WebAnno TSV", "CoNLL-U", "CoNLL-2012", "fastText", "word/TAG") and recognise(content):
            return name
    words = " ".join(filled).split()  # short lines of prose may pass for CoNLL
    if conll.is_conll(content) and ("O" in words or are_parts_of_speech(words)):
        return "CoNLL"
    separator = sure_separator(filled, rows_a_class=4)
    return separator and ("TSV" if separator == "\t" else "CSV")


def check_tags_wanted(examples: Examples, problem_type: str | None, separator: str | None) -> None:
    """Refuse the options for labelled texts where tagged tokens were found."""
    if problem_type not in (None, TOKEN_CLASSIFICATION) or separator is not None:
        option = "--problem-type" if separator is None else "--label-separator"
        raise InputError(f"{examples.origin.source} holds tagged tokens, and {option} is for texts. Leave it out.")


def to_dataset(examples: Examples) -> "Dataset":
    import pyarrow as pa
    from datasets import Dataset

    types = {str: pa.string(), list: pa.list_(pa.string()), float: pa.float64(), dict: None}
    arrays = {}
    for name, cells in examples.columns.items():
        try:
            arrays[name] = pa.array(cells, types[type(cells[0])])
        except UnicodeEncodeError:
            examples.origin.map(lambda cell: "".join(cell).encode(), cells)  # which names the row
            raise
    table = pa.table(arrays)

    # A hash of the content, for the cache of `datasets`, whose own would first make several copies of the table.
    digest = hashlib.sha256(str(table.schema).encode())
    for batch in table.to_batches(SAMPLE_ROWS):
        digest.update(batch.serialize())
    return Dataset(table, fingerprint=digest.hexdigest()[:16])
