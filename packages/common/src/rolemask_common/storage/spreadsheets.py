"""Writing tables in which a spreadsheet takes no text for a formula."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wcwidth import wcswidth

from rolemask_common.basics.errors import UserError, printable
from rolemask_common.storage.files import atomic_write, write_text
from rolemask_common.storage.sheets import CHOICES_SHEET

Table = Iterable[Sequence[object]]

_NO_FORMULA = re.compile(r"[-+=@]+|[-+]\s?[$€£¥]?[\d.,' \xa0\u202f]+([eE][-+]?\d+)?[%$€£¥]?")
"""Signs alone, and numbers."""
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
MOST_ROWS, _MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767
_NARROWEST, _WIDEST = 10, 80


class Form(NamedTuple):
    """A table for a person to fill in. Its `column`, from 0, offers `choices` and takes others."""

    column: int
    choices: Sequence[str]

    def lay_out(self, sheet: Any, rows: Sequence[Sequence[object]]) -> None:
        from openpyxl.utils import get_column_letter
        from openpyxl.worksheet.datavalidation import DataValidation

        for number, cells in enumerate(zip(*rows, strict=True)):
            texts = [*map(str, cells), *(self.choices if number == self.column else ())]
            width = max(_NARROWEST, *(wcswidth(" ".join(text.split())) for text in texts))
            sheet.column_dimensions[get_column_letter(number + 1)].width = min(width + 3, _WIDEST)
        letter, listed = get_column_letter(self.column + 1), len(self.choices)
        offer = DataValidation("list", f"'{CHOICES_SHEET}'!$A$1:$A${listed}", allow_blank=True)
        offer.add(f"{letter}1:{letter}{len(rows)}")
        sheet.data_validations.append(offer)
        sheet.freeze_panes = "A2"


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


def print_csv(table: Table) -> None:
    for line in csv_lines(table):
        print(printable(line) if sys.stdout.isatty() else line)
    sys.stdout.flush()


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """For a report, which may be printed in a terminal."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table: Table = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    write_text(path, "".join(f"{printable(line)}\n" for line in csv_lines(table)))


def escaped_for_xml(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def write_workbook(path: Path, table: Table, form: Form | None = None) -> None:
    """A string becomes a text cell, whatever it looks like."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    workbook = Workbook(write_only=True)
    sheet, wrapped = workbook.create_sheet(), Alignment(wrap_text=True, vertical="top")
    if form:
        form.lay_out(sheet, table := list(table))

    def cell(value: object, row: int) -> object:
        if not isinstance(value, str) or not (value or form):
            return None if value == "" else value
        escaped = escaped_for_xml(value)
        if len(escaped) > LONGEST_CELL:
            raise _too_large(path, f"row {row} has a cell of over {LONGEST_CELL:,} characters")
        text = WriteOnlyCell(sheet, escaped or None)
        text.data_type = "s"
        if form:
            # What is typed there stays text too: 1-2 is no date.
            text.alignment, text.number_format = wrapped, "@"
        return text

    with atomic_write(path) as scratch:
        try:
            for number, row in enumerate(table, 1):
                if number > MOST_ROWS or len(row) > _MOST_COLUMNS:
                    raise _too_large(path, f"over {MOST_ROWS:,} rows or {_MOST_COLUMNS:,} columns")
                sheet.append([cell(value, number) for value in row])
            if form:
                lists = workbook.create_sheet(CHOICES_SHEET)
                for number, choice in enumerate(form.choices, 1):
                    lists.append([cell(choice, number)])
                lists.sheet_state = "hidden"
        finally:
            # Only saving closes the sheet, and removes the library's own copy of its rows.
            workbook.save(scratch)


def _too_large(path: Path, what: str) -> UserError:
    return UserError(f"{path}: {what}, which a workbook cannot hold. Use --format csv")
