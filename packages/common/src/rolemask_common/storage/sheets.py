"""The rows of an .xlsx workbook, with every cell as text."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from rolemask_common.errors import UserError
from rolemask_common.storage.files import MAX_DOCUMENT, StrPath

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

Rows = Iterator[tuple[int, list[str]]]

_DAMAGE = (zipfile.BadZipFile, KeyError, ValueError, TypeError, ParseError, EOFError, zlib.error)


def read_sheets(path: StrPath) -> Iterator[tuple[str, Rows]]:
    """Each sheet's name, and its rows with their numbers. A formula gives its stored value."""
    from openpyxl import load_workbook

    with open(path, "rb") as file:
        content = io.BytesIO(file.read(MAX_DOCUMENT + 1))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_DOCUMENT:
            raise UserError(
                f"{path}: it unpacks to more than {MAX_DOCUMENT:,} bytes. Save it as CSV"
            )
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(content, read_only=True, data_only=True)
    except (*_DAMAGE, OSError) as error:
        raise _damaged(path, error) from None
    return ((sheet.title, _rows(sheet, path)) for sheet in workbook.worksheets)


def _rows(sheet: "ReadOnlyWorksheet", path: StrPath) -> Rows:
    from openpyxl.utils.escape import unescape

    # Some programs store a wrong size, at which openpyxl would stop.
    sheet.reset_dimensions()
    try:
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, [unescape(_text(cell)).replace("\r\n", "\n") for cell in cells]
    except _DAMAGE as error:
        raise _damaged(path, error) from None


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return "" if cell is None else str(cell)


def _damaged(path: StrPath, error: Exception) -> UserError:
    return UserError(f"{path}: not an .xlsx workbook, or a damaged or locked one ({error})")
