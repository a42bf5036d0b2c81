"""Writing tables in which a spreadsheet takes no text for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rolemask_common.basics.errors import UserError, printable
from rolemask_common.storage.files import atomic_write, write_text

Table = Iterable[Sequence[object]]

_NO_FORMULA = re.compile(r"[-+=@]+|[-+]\s?[$€£¥]?[\d.,' \xa0\u202f]+([eE][-+]?\d+)?[%$€£¥]?")
"""Signs alone, and numbers."""
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or _NO_FORMULA.fullmatch(cell.strip()):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def csv_lines(table: Table) -> Iterator[str]:
    """Each row without its line end. A cell that is no formula stays exactly as it is."""
    for row in table:
        line = io.StringIO()
        # With this line end, a cell that holds either of its characters is quoted.
        csv.writer(line, lineterminator="\r\n").writerow(map(_inert, row))
        yield line.getvalue().removesuffix("\r\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """For a report, which may be printed in a terminal."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table: Table = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    write_text(path, "".join(f"{printable(line)}\n" for line in csv_lines(table)))


def write_workbook(path: Path, table: Table) -> None:
    """A string becomes a text cell, whatever it looks like."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: object, row: int) -> object:
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        escaped = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(escaped) > _LONGEST_CELL:
            raise _too_large(path, f"row {row} has a cell of over {_LONGEST_CELL:,} characters")
        text = WriteOnlyCell(sheet, escaped)
        text.data_type = "s"
        return text

    with atomic_write(path) as scratch:
        try:
            for number, row in enumerate(table, 1):
                if number > _MOST_ROWS or len(row) > _MOST_COLUMNS:
                    raise _too_large(path, f"over {_MOST_ROWS:,} rows or {_MOST_COLUMNS:,} columns")
                sheet.append([cell(value, number) for value in row])
        finally:
            # Only saving closes the sheet, and removes the library's own copy of its rows.
            workbook.save(scratch)


def _too_large(path: Path, what: str) -> UserError:
    return UserError(f"{path}: {what}, which a workbook cannot hold. Use --format csv")
