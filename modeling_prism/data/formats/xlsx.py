"""Excel workbooks."""

import io
import warnings
import zipfile
from typing import Any

from ...core.errors import InputError, import_extra
from ...files.messages import listing, quote, warn
from ...files.streams import check_expansion
from ..base import Examples, Origin, ReadOptions
from ..content import Content
from ..records import examples_from
from .grid import filled_width, find_header, records_from


def recognise(content: Content, options: ReadOptions) -> bool:
    return content.data.startswith(b"PK\x03\x04")


def read(content: Content, options: ReadOptions) -> Examples:
    rows = read_sheet(content, options)
    origin = Origin(content.source, range(1, len(rows) + 1), "row")
    return examples_from(records_from(rows, origin, options, ragged_ok=True), options)


def read_sheet(content: Content, options: ReadOptions) -> list[list[str]]:
    """The rows of the first sheet with a known header, or else of the longest."""
    sheets = _sheets(content)
    if not sheets:
        raise InputError(f"{content.source} has no sheet with data. Add a column of texts and one of labels.")
    with_header = [name for name, rows in sheets.items() if find_header(list(filter(None, rows)), options) is not None]
    name = with_header[0] if with_header else max(sheets, key=lambda name: len(sheets[name]))
    others = [other for other in sheets if other != name]
    if others:
        warn(
            f"{content.source}: read the sheet {quote(name)}, not {listing(others)}. "
            "To read another, save it in a file of its own."
        )
    return sheets[name]


def _sheets(content: Content) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds something."""
    openpyxl = import_extra("openpyxl", "xlsx", f"Reading {content.source}")
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content.data)) as archive:
            check_expansion(content.source, sum(entry.file_size for entry in archive.infolist()), len(content.data))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            workbook = openpyxl.load_workbook(io.BytesIO(content.data), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers state a wrong size, which would cut the rows short
                    rows = ([unescape(_cell(cell)) for cell in row] for row in sheet.iter_rows())
                    sheets[sheet.title] = [row[: filled_width(row)] for row in rows]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{content.source} is damaged, or not a workbook ({error}). Save it again, or as CSV."
        ) from error
    return {name: rows for name, rows in sheets.items() if any(rows)}


def _cell(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
