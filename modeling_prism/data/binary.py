"""Binary files, which libraries read for us: Parquet and Arrow, Excel workbooks, and spaCy's DocBin."""

import io
import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, check_choice
from ..files.messages import import_extra
from ..files.streams import FREE_EXPANSION_BYTES, MAX_EXPANSION, check_expansion
from .base import Column, Content, Object, Origin, ReadOptions, Records
from .cells import as_string
from .delimited import filled_width

if TYPE_CHECKING:
    import pyarrow as pa

MAX_ROWS = 100_000_000
_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20
_ANNOTATIONS = ("ents", "cats", "spans", "pos", "tag")  # of spaCy
_DAMAGED_PARQUET = "a damaged Parquet file ({}). Download or save it again."


def read_parquet_batches(file: Any, source: str) -> tuple["pa.Schema", list[str], Iterator["pa.RecordBatch"]]:
    """A file's schema, its columns with the nested ones, and its batches, after the last of which it is closed."""
    if find_spec("pyarrow") is None:  # as in the install for serving
        raise InputError(f"Reading {source} needs pyarrow. Run: pip install pyarrow")
    import pyarrow.parquet as pq

    with explaining_failure(source, _DAMAGED_PARQUET):
        parquet = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        schema = parquet.schema_arrow
        inner = [column.path for column in parquet.schema if column.max_repetition_level == 0]

    def batches() -> Iterator["pa.RecordBatch"]:
        with explaining_failure(source, _DAMAGED_PARQUET), file:
            for group in range(parquet.num_row_groups):  # one reader for them all would keep what it has read
                for batch in parquet.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False):
                    batch.validate(full=True)
                    yield batch

    return schema, list(dict.fromkeys(schema.names + inner)), batches()


def read_parquet(content: Content) -> Records:
    """A whole file's columns."""
    import pyarrow.parquet as pq

    source = content.source
    with explaining_failure(source, _DAMAGED_PARQUET):
        file = pq.ParquetFile(io.BytesIO(content.data))
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        check_expansion(source, sum(group.total_byte_size for group in groups), len(content.data))
        rows = sum(group.num_rows for group in groups)
        if rows > MAX_ROWS:
            raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Give a sample.")
        table = file.read(use_threads=False)
        table.validate(full=True)
        stored = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        return arrow_records(table, source, stored.get("info", {}).get("features") or {}, content.options)


def arrow_records(table: "pa.Table", source: str, features: Object, options: ReadOptions) -> Records:
    """A table's columns, with the class names in the `features` of `datasets`. The number -1 means no label."""
    columns = to_python(table, source).to_pydict()
    columns = {name: _with_class_names(values, features.get(name)) for name, values in columns.items()}
    return Records(columns, Origin(source, range(1, len(table) + 1), "row"), options)


def _with_class_names(values: Column, feature: Any) -> Column:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return list(map(dict(enumerate(names)).get, values))
        case {"feature": {"_type": "ClassLabel"} as inner} | [{"_type": "ClassLabel"} as inner]:
            by_number = dict(enumerate(inner["names"]))
            return [list(map(by_number.get, numbers or ())) for numbers in values]
    return values


def to_python(table: Any, source: str) -> Any:
    """A table or a batch with only types that Python has. Times in nanoseconds, which it lacks, become strings."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with explaining_failure(source, _DAMAGED_PARQUET):
        for place, field in enumerate(table.schema):
            if "[ns" in str(field.type):
                column = table.column(place).cast(_without_nanoseconds(field.type))
                if pa.types.is_timestamp(field.type):  # in ISO's form, as other times are written
                    column = pc.replace_substring(pc.replace_substring(column, " ", "T"), ".000000000", "")
                table = table.set_column(place, field.name, column)
    return table


def _without_nanoseconds(kind: "pa.DataType") -> "pa.DataType":
    import pyarrow as pa

    if "[ns" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_nanoseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_without_nanoseconds(kind.key_type), _without_nanoseconds(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_without_nanoseconds(kind.value_type))
    return pa.string()


@contextmanager
def explaining_failure(source: str, problem: str) -> Iterator[None]:
    """Explain any error of a library that reads a file, as each passes on those of its own parsers.

    `problem` says what the file is and what to do, with {} for the error.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source} is {problem.format(cause)}") from error


def read_sheets(data: bytes, source: str) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds something."""
    openpyxl = import_extra("openpyxl", "xlsx", f"Reading {source}")
    from openpyxl.utils.escape import unescape

    sheets = {}
    with (
        explaining_failure(source, "damaged, or not a workbook ({}). Save it again, or as CSV."),
        warnings.catch_warnings(action="ignore"),  # about styles and extensions, which hold no data
    ):
        entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_expansion(source, sum(entry.file_size for entry in entries), len(data))
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would cut the rows short
            cells = ([unescape(_as_shown(cell)) for cell in row] for row in sheet.iter_rows())
            rows = [row[: filled_width(row)] for row in cells]
            while rows and not rows[-1]:
                rows.pop()
            if rows and sheet.sheet_state == "visible":
                sheets[sheet.title] = rows
    return sheets


def _as_shown(cell: Any) -> str:
    if cell.data_type == "b":
        return str(cell.value).upper()
    return "" if cell.data_type == "e" else as_string(cell.value)


def read_docbin(content: Content) -> Records:
    """The texts of a .spacy file with the annotation that was asked for, or else with the first that it has."""
    source, data = content.source, content.data
    spacy = import_extra("spacy", "spacy", f"Reading {source}")
    with explaining_failure(source, "a damaged DocBin of spaCy ({}). Save it again."):
        limit = FREE_EXPANSION_BYTES + MAX_EXPANSION * len(data)
        check_expansion(source, len(zlib.decompressobj().decompress(data, limit)), len(data))
        docs = list(spacy.tokens.DocBin().from_bytes(data).get_docs(spacy.vocab.Vocab()))

    rows = list(map(_annotations, docs))
    filled = (kind for kind in _ANNOTATIONS if any(item != "O" for row in rows for item in row[kind] or ()))
    name = str(content.options.label_column or next(filled, "ents"))
    check_choice("--label-column", name, _ANNOTATIONS)
    texts = [doc.text if name in ("cats", "spans") else list(map(str, _words(doc))) for doc in docs]
    origin = Origin(source, range(1, len(docs) + 1), "document")
    columns = {"text": texts, name: [row[name] for row in rows]}
    return Records(columns, origin, content.options, reviewed=True).with_defaults(name)


def _words(doc: Any) -> Column:
    return [token for token in doc if not token.is_space]


def _annotations(doc: Any) -> Object:
    """Each kind of a document's annotations, or None if it lacks that kind."""
    words = _words(doc)
    entities = [f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else "O" for token in words]
    return {
        "ents": entities if doc.has_annotation("ENT_IOB") else None,
        "cats": doc.cats or None,
        "spans": [[span.start_char, span.end_char, span.label_] for group in doc.spans.values() for span in group],
        "pos": [token.pos_ for token in words] if doc.has_annotation("POS") else None,
        "tag": [token.tag_ for token in words] if doc.has_annotation("TAG") else None,
    }
