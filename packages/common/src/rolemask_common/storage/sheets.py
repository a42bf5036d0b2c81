"""The rows of an .xlsx workbook, with every cell as text."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import MAX_DOCUMENT, StrPath

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

Rows = Iterator[tuple[int, list[str]]]

CHOICES_SHEET = "rolemask choices"
"""It feeds a form's list, and is no table of the user's."""

_DAMAGE = (zipfile.BadZipFile, KeyError, ValueError, TypeError, ParseError, EOFError, zlib.error)


class Uncomputed(str):
    """A formula whose value the workbook does not hold."""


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
            values, formulas = (
                load_workbook(content, read_only=True, data_only=only).worksheets
                for only in (True, False)
            )
    except (*_DAMAGE, OSError) as error:
        raise _damaged(path, error) from None
    both = zip(values, formulas, strict=True)
    return ((a.title, _rows(a, b, path)) for a, b in both if a.title != CHOICES_SHEET)


def _rows(values: "ReadOnlyWorksheet", formulas: "ReadOnlyWorksheet", path: StrPath) -> Rows:
    from openpyxl.utils.escape import unescape

    def text(cell: "ReadOnlyCell", written: object) -> str:
        # A formula that gave an empty string has the type of a string.
        if cell.value is None and written is not None and cell.data_type == "n":
            return Uncomputed(getattr(written, "text", written))
        return unescape(_text(cell.value)).replace("\r\n", "\n")

    for sheet in (values, formulas):
        # Some programs store a wrong size, at which openpyxl would stop.
        sheet.reset_dimensions()
    try:
        rows = zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
        for number, pair in enumerate(rows, 1):
            yield number, list(map(text, *pair))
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
