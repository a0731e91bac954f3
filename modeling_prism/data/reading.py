"""Reading a file, a folder or a data set on the Hub. To add a format, list its two functions in `FORMATS`."""

import hashlib
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..files.loading import hub_failure
from ..files.messages import count, listing, quote, warn
from ..files.streams import PARQUET_START, ZIP_START, local_path
from .base import (
    SAMPLE_ROWS,
    TOKEN_CLASSIFICATION,
    Content,
    Examples,
    NoLabelsError,
    Origin,
    ReadOptions,
    Records,
    collector_paused,
    is_json,
    read_content,
)
from .columns import LABEL_NAMES, TEXT_NAMES, TOKEN_NAMES, header_separator, named
from .delimited import evenness, filled_width, is_filled
from .formats import annotation_tools, binary, conll, folders, lines
from .json_values import MAX_KEYS, as_object, read_values
from .labels import settle_labels
from .records import examples_from
from .schemes import are_parts_of_speech, to_iob2
from .spans import half_character_message
from .tables import Table, delimited_table, find_separator, sheet_table

if TYPE_CHECKING:
    from datasets import Dataset, DatasetBuilder

_WEB_PAGE = re.compile(rb"(?i)\s*<(!doctype html|html)")
_RASA_SECTION = re.compile(r"nlu:\s*(#.*)?")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")

PARQUET_COPY = "refs/convert/parquet"
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val", "validation_matched"),
    "test": ("test", "test_matched"),
}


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
    options = ReadOptions(text_column, text_pair_column, label_column, problem_type=problem_type)
    examples = read_path(path, encoding, options)
    if examples.per_word:
        check_tags_wanted(examples, problem_type, label_separator)
        (examples,), _ = to_iob2([examples])
    else:
        (examples,), _ = settle_labels([examples], problem_type, label_separator)
    return to_dataset(examples)


def read_path(path: str | os.PathLike[str], encoding: str | None, options: ReadOptions) -> Examples:
    """The examples in a file or a folder, with their tags or labels still as written."""
    if isinstance(path, str | os.PathLike) and os.fspath(path) and os.path.isdir(local_path(path)):  # noqa: PTH112 - never raises
        return folders.read_folder(local_path(path), os.fspath(path), encoding, options)
    return read_examples(read_content(path, encoding), options)


@collector_paused()
def read_examples(content: Content, options: ReadOptions) -> Examples:
    if _WEB_PAGE.match(content.data):
        raise InputError(f"{content.source} is a web page. Download the raw file instead.")
    for name, (recognise, read) in FORMATS.items():
        if recognise(content, options):
            examples = read(content, options)
            return replace(examples, format=examples.format or name)
    line = next(number for number, line in content.lines() if line == content.head[0])
    raise NoLabelsError(
        f"{content.source}, line {line}: found no labels in lines such as {quote(content.head[0])}. Give a text and "
        f"its label on each line, separated by a tab, or a token and its tag. If each line's first word is its label, "
        f"set --label-column 1. The formats are {', '.join(FORMATS)}."
    )


_QUOTED_CELL = re.compile(r'(?<![^,;|])"[^"]*"(?![^,;|])')


def labelled_format(first_lines: Sequence[str]) -> str | None:
    """The format of a file that starts with these lines, if it plainly has columns or labels and is not prose."""
    data = "\n".join(first_lines).replace("\0", "").encode(errors="replace")
    content, options = Content("", data, "utf-8"), ReadOptions()
    filled = [line for line in first_lines if line.strip()]
    if not filled:
        return None
    if is_json(content.start) and (filled[0].rstrip().endswith(("}", "{", "[", "]", "},")) or len(filled) == 1):
        return "JSON"
    for name in ("fastText", "WebAnno TSV", "word/TAG", "CoNLL-U", "CoNLL-2012", "CoNLL"):
        if FORMATS[name][0](content, options):
            columns = zip_longest(*map(str.split, filled), fillvalue="")  # short lines of prose may pass for CoNLL
            if name != "CoNLL" or any("O" in column or are_parts_of_speech(column) for column in columns):
                return name
    separator = find_separator(content.head, options)
    if separator is None:
        return None
    cut = [line for line in content.head if separator in line]
    rows = [[cell.strip(' "') for cell in line.split(separator)] for line in cut]
    names_texts = all(map(str.isidentifier, rows[0])) and named(rows[0], TEXT_NAMES)
    has_header = names_texts or header_separator(content.head, options)
    bare = (_QUOTED_CELL.sub("", line) for line in cut)
    is_prose = separator != "\t" and all(f"{separator} " in line for line in bare)
    has_ids = all(row[0].isdecimal() for row in rows[1:]) and len(rows) > 1
    sides = ({row[side] for row in rows} for side in (0, -1))
    has_classes = any(4 * len(cells) <= len(rows) and all(len(cell.split()) <= 2 for cell in cells) for cells in sides)
    if has_header or ((has_classes or has_ids) and not is_prose and evenness(content.head)[separator] > 0.95):
        return "TSV" if separator == "\t" else "CSV"
    return None


def _read_json(content: Content, options: ReadOptions) -> Examples:
    values, origin = read_values(content.source, content.text, options)
    rows, origin = _without_gaps([as_object(value, origin, row) for row, value in enumerate(values)], origin)
    flat = None
    if any(map(annotation_tools.is_label_studio, rows)):
        flat, options = annotation_tools.flatten_label_studio(rows, origin, options)
    elif any(map(annotation_tools.is_prodigy, rows)):
        flat, options = annotation_tools.flatten_prodigy(rows, origin, options)
    if flat is not None:
        rows, origin = _without_gaps(flat, origin)

    keys = dict.fromkeys(key for row in rows for key in row)
    if len(keys) > MAX_KEYS:
        raise InputError(f"{content.source} has {len(keys):,} different keys. Give each example the same few keys.")
    columns = {key: [row.get(key) for row in rows] for key in keys}
    records = Records(columns, origin, named=not all(key.isdecimal() for key in keys), reviewed=flat is not None)
    return replace(examples_from(records, options), format="JSON Lines" if origin.unit == "line" else "JSON")


def _without_gaps(rows: list[dict[str, Any] | None], origin: Origin) -> tuple[list[dict[str, Any]], Origin]:
    """The rows that hold something. There is a warning for those that are None."""
    skipped = [number for number, row in enumerate(rows) if row is None]
    if skipped and len(skipped) == len(rows):
        raise NoLabelsError(f"{origin.source}: no example was annotated and accepted. Export the finished ones.")
    origin.warn(skipped, f"skipped {count(len(skipped), 'example')} without an accepted annotation.")
    kept = {number: row for number, row in enumerate(rows) if row}
    return list(kept.values()), origin.select(list(kept))


def _read_delimited(content: Content, options: ReadOptions) -> Examples:
    separator = find_separator(content.head, options)
    if separator == "," and content.head[0].rstrip().endswith(";") and header_separator(content.head, options):
        raise InputError(
            f"{content.source}, line 1: the columns are separated by commas, but the lines end in semicolons, as when "
            "a spreadsheet opens a file with the wrong separator and saves it. Give the original, or remove them."
        )
    table = delimited_table(content.lines(), content.head, separator, content.source, options)
    records = _table_records(table)
    # A stray quote at a text's start and another at a later text's end make valid CSV too.
    *others, last = records.columns.values()
    row_ends = tuple(f"{separator}{cell}" for cell in set(last[:SAMPLE_ROWS]))
    merged = [
        row
        for column in others
        for row, cell in enumerate(column)
        if "\n" in cell and all(line.endswith(row_ends) for line in cell.split("\n")[:-1])
    ]
    records.origin.warn(merged, "a quoted text runs over lines that look like rows. If they are, remove its quotes.")
    return replace(examples_from(records, options), format="TSV" if separator == "\t" else "CSV")


def _read_workbook(content: Content, options: ReadOptions) -> Examples:
    return examples_from(_table_records(sheet_table(content.data, content.source, options)), options)


def _table_records(table: Table) -> Records:
    """The columns of CSV, TSV or a sheet, without its empty rows and a last row of totals."""
    repeated = [name for name, times in Counter(table.header or ()).items() if times > 1]
    if needed := named(repeated, TEXT_NAMES + TOKEN_NAMES + LABEL_NAMES):
        raise InputError(f"{table.source}: more than one column is named {listing(needed)}. Rename all but one.")
    rows: list[tuple[str, ...]] = []
    numbers, breaks = [], []
    following = 0  # the line after the last row
    for number, values, error in table:
        if error is not None:
            raise error
        cells = tuple(values.values())
        if is_filled(cells):
            if rows and number > following:
                breaks.append(len(rows))
            rows.append(cells)
            numbers.append(number)
            following = number + 1 + "".join(cells).count("\n")
    if len(table.columns) < 2:
        remedy = "Give each its own column (in Excel, with Text to Columns)."
        raise InputError(f"{table.source} has no row with both a text and a label. {remedy}")
    if len(rows) > 1 and _is_total(rows[-1], rows[:-1]):
        Origin(table.source, [numbers.pop()], table.unit).warn([0], "skipped as a row of totals.")
        rows.pop()
    columns = {name: [row[place] for row in rows] for place, name in enumerate(table.columns)}
    breaks = [row for row in breaks if row < len(rows)]
    return Records(columns, Origin(table.source, numbers, table.unit), breaks, named=table.header is not None)


def _is_total(last: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether the last row is "Total" and numbers that no other row ends in."""
    title, *sums = [cell.strip() for cell in last if cell.strip()]
    if title.casefold().rstrip(":") != "total" or not sums or not all(map(_NUMBER.fullmatch, sums)):
        return False
    return all(row[filled_width(row) - 1].strip() != sums[-1] for row in others)


def _is_docbin(content: Content, options: ReadOptions) -> bool:
    """Whether this is a .spacy file: msgpack within zlib."""
    try:
        return b"attrs" in zlib.decompressobj().decompress(content.data[:4096], 64)
    except zlib.error:
        return False


def _is_brat(content: Content, options: ReadOptions) -> bool:
    return content.source.lower().endswith(".ann") or any(map(folders.BRAT_SPAN.fullmatch, content.head[:5]))


def _is_webanno(content: Content, options: ReadOptions) -> bool:
    has_span = any(map(annotation_tools.WEBANNO_SPAN_ROW.match, content.head))
    return content.head[0].startswith(annotation_tools.WEBANNO_HEADER) or has_span


Recogniser = Callable[[Content, ReadOptions], bool]
Reader = Callable[[Content, ReadOptions], Examples]

# Tried in this order, by content.
FORMATS: dict[str, tuple[Recogniser, Reader]] = {
    "Parquet": (
        lambda content, _: content.data.startswith(PARQUET_START) or content.data[:4] == content.data[-4:] == b"PAR1",
        lambda content, options: examples_from(binary.read_parquet(content.data, content.source), options),
    ),
    "xlsx": (lambda content, _: content.data.startswith(ZIP_START), _read_workbook),
    "spaCy": (_is_docbin, folders.read_docbin),
    "JSON": (lambda content, _: is_json(content.start), _read_json),
    "brat": (_is_brat, folders.refuse_brat),
    "Rasa": (lambda content, _: any(map(_RASA_SECTION.fullmatch, content.head)), folders.read_rasa),
    "fastText": (lines.is_fasttext, lines.read_fasttext),
    "WebAnno TSV": (_is_webanno, annotation_tools.read_webanno),
    "inline entities": (lines.is_inline_entities, lines.read_inline_entities),
    "word/TAG": (lines.is_tagged_words, lines.read_tagged_words),
    "CoNLL-U": (conll.is_conllu, conll.read_conllu),
    "CoNLL-2012": (conll.is_ontonotes, conll.read_ontonotes),
    "CoNLL": (conll.is_conll, conll.read_conll),
    "label and text": (lines.is_label_and_text, lines.read_label_and_text),
    "CSV": (lambda content, options: find_separator(content.head, options) is not None, _read_delimited),
}


def check_tags_wanted(examples: Examples, problem_type: str | None, separator: str | None) -> None:
    """Refuse the options for labelled texts where tagged tokens were found."""
    if problem_type not in (None, TOKEN_CLASSIFICATION) or separator is not None:
        option = "--problem-type" if separator is None else "--label-separator"
        raise InputError(f"{examples.origin.source} holds tagged tokens, and {option} is for texts. Leave it out.")


def to_dataset(examples: Examples) -> "Dataset":
    import pyarrow as pa
    from datasets import Dataset

    types = {str: pa.string(), list: pa.list_(pa.string()), float: pa.float64(), dict: None}
    try:
        table = pa.table({name: pa.array(cells, types[type(cells[0])]) for name, cells in examples.columns.items()})
    except UnicodeEncodeError as error:
        rows = enumerate(zip(*examples.columns.values(), strict=True))
        row = next(
            row for row, cells in rows if any(error.object in cell for cell in cells if not isinstance(cell, float))
        )
        raise examples.origin.error(row, half_character_message(error)) from error

    # A hash of the content, for the cache of `datasets`, whose own would first make several copies of the table.
    digest = hashlib.sha256(str(table.schema).encode())
    for column in table.columns:
        for chunk in column.chunks:
            for buffer in filter(None, chunk.buffers()):
                digest.update(b"%d:" % buffer.size)
                digest.update(buffer)
    return Dataset(table, fingerprint=digest.hexdigest()[:16])


# Data sets on the Hub.


def read_hub(
    name: str, options: ReadOptions, *, config: str | None = None, revision: str | None = None, only: str | None = None
) -> dict[str, Examples]:
    """The labelled splits of a data set, or `only` one of them."""
    loaded = _download(name, config, revision)
    found = {split: [usual for usual in names if usual in loaded] for split, names in _SPLIT_NAMES.items()}
    wanted = {split: names[0] for split, names in found.items() if names and only in (None, split)}
    if not wanted:
        raise InputError(
            f"{name} has no {only or 'train, validation or test'} split, only {listing(list(map(str, loaded)))}. "
            "Save those that you want with to_parquet(), and give the files."
        )
    others = [str(split) for split in loaded if split not in wanted.values()]
    if only is None and others:
        warn(f"{name}: of its splits, {listing(others)} won't be used.")

    parts: dict[str, Examples] = {}
    for split, hub_split in wanted.items():
        records = binary.dataset_records(loaded[hub_split], f"{name} ({hub_split})")
        try:
            examples = examples_from(records, options)
        except NoLabelsError:
            if not parts:
                raise
            warn(f"{name}: the {hub_split} split has no labels, so it was left out.")
        else:
            parts[split] = replace(examples, format="Hub")
            if not examples.label_per_column and examples.texts is None:
                options = replace(options, **examples.chosen)
    return parts


def _download(name: str, config: str | None, revision: str | None) -> Any:
    """The splits by their names."""
    if (local_path(name) / "dataset_dict.json").is_file():
        return folders.load_saved(local_path(name), name)
    if (local_path(name) / "state.json").is_file():
        return {"train": folders.load_saved(local_path(name), name)}
    try:
        if revision == PARQUET_COPY:
            builder = _parquet_copy_builder(name, config)
        else:
            builder = _find_builder(name, {"name": config, "revision": revision})
        builder.download_and_prepare()
        return builder.as_dataset()
    except InputError:
        raise
    except Exception as error:  # `datasets` passes on the errors of its HTTP clients and file readers
        cause, remedy = hub_failure(error)
        if "script" in str(error):
            remedy = f"Try --dataset-revision {PARQUET_COPY}, the Hub's own copy in Parquet."
        elif remedy is None:
            cause = str(error).strip()  # whose later lines may list the configurations
            remedy = "Check its id, --dataset-config-name and your connection, or give local files."
        raise InputError(f"Can't load the data set {name} ({cause}). {remedy}") from error


def _find_builder(path: str, keywords: dict[str, Any]) -> "DatasetBuilder":
    """CSV is read with `na_filter=False`, or "NA" and "null" would be missing values.

    Offline, `datasets` can't say that a data set is CSV, and finds it in its cache only by that same keyword.
    """
    import datasets

    try:
        builder = datasets.load_dataset_builder(path, **keywords)
    except ValueError as error:
        if "cache" not in str(error):
            raise
        return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    if builder.name == "csv":
        return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    if builder.name == "cache":
        with suppress(ValueError):
            return datasets.load_dataset_builder(path, **keywords, na_filter=False)
    return builder


def _parquet_copy_builder(name: str, config: str | None) -> "DatasetBuilder":
    """The Hub's copy has its files in CONFIGURATION/SPLIT/, and `datasets` would join all those of one split."""
    import datasets

    whole = datasets.load_dataset_builder(name, revision=PARQUET_COPY)
    files = chain.from_iterable((whole.config.data_files or {}).values())
    configs = sorted({PurePosixPath(file).parent.parent.name for file in files})  # none, if it is offline
    if len(configs) <= 1 and config in (None, "default", *configs):
        return whole
    if configs and config not in configs:
        problem = "has several configurations" if config is None else f"has no configuration {quote(config)}"
        raise InputError(f"{name} {problem}. Set --dataset-config-name to one of: {listing(configs, 30)}.")
    return datasets.load_dataset_builder(name, data_dir=config, revision=PARQUET_COPY)
