"""The event table as a workbook in which a person corrects it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rolemask_common.basics.errors import UserError, note
from rolemask_common.storage.files import atomic_write, json_line
from rolemask_common.storage.result_table import joined_header
from rolemask_common.storage.spreadsheets import LONGEST_CELL, MOST_ROWS, escaped_for_xml
from srl_decoder.corpus.records import REFERENTS, Record
from srl_decoder.events.table import AS_LABELLED, CHECKED, COLUMNS, TEXT, event_row
from srl_decoder.japanese.roles import EVENT_ROLES

DOUBTFUL = 0.75
"""A row whose confidence is lower gets a colour."""

_FIRST = ("sentence", "normal_form", "confidence", CHECKED)
_WIDTHS = {"line": 7, "sentence": 48, "normal_form": 14, "confidence": 12, CHECKED: 10, TEXT: 48}
_USUAL_WIDTH, _MOST_FROZEN = 18, 4
_AMBER, _GREEN, _GREY, _RED = "FFFFE699", "FFC6E0B4", "FFD9D9D9", "FFC00000"
_HINTS = {
    CHECKED: "yes, if the row is right as it stands. A row that you change needs no mark.",
    "subject": "Words of the text, or one of these. Put a comma between several.",
}


class TextsEvents(NamedTuple):
    """`kept` has the text's line, and its cells in the user's own columns."""

    kept: list[str]
    records: list[Record]
    error: str | None


def write_events(
    path: Path, texts: Iterable[TextsEvents], kept: Sequence[str], last: Sequence[str]
) -> None:
    """`last` are the columns that not every table has: the user's own roles, and `error`."""
    roles = [*EVENT_ROLES, *(name for name in last if name != "error")]
    ours = list(dict.fromkeys([*_FIRST, *roles, *COLUMNS[1:], *last]))
    ours += [*[TEXT] * (TEXT not in kept), AS_LABELLED]
    sheet = _Sheet(path, kept, ours, roles)
    with atomic_write(path) as scratch:
        try:
            for cells, records, error in texts:
                if error:
                    sheet.add(cells, {"error": error})
                for record in records:
                    row = event_row(record)
                    before = json_line({name: row[name] for name in roles if row.get(name)})
                    sheet.add(cells, row | {TEXT: record.text, AS_LABELLED: before}, record)
        finally:
            # Only saving closes the sheet, and removes the library's own copy of its rows.
            sheet.save(scratch)
    note(
        f"{path} has {sheet.rows - 1:,} rows. The {sheet.doubtful:,} with a confidence under "
        f"{DOUBTFUL} are amber. Correct the green columns, and give the file to adapt."
    )


class _Sheet:
    """Its rows wait in a file, and not in memory."""

    def __init__(
        self, path: Path, kept: Sequence[str], ours: Sequence[str], roles: Sequence[str]
    ) -> None:
        from openpyxl import Workbook
        from openpyxl.styles import Alignment, Font, PatternFill
        from openpyxl.utils import get_column_letter

        self._path, self._ours, self._editable = path, ours, {*roles, CHECKED}
        self.rows, self.doubtful, self._workbook = 0, 0, Workbook(write_only=True)
        self._sheet = sheet = self._workbook.create_sheet("events")
        self._fills = {colour: PatternFill("solid", colour) for colour in (_AMBER, _GREEN, _GREY)}
        self._wrapped, self._top = (Alignment(vertical="top", wrap_text=on) for on in (True, False))
        names = joined_header(kept, ours)
        letters = [get_column_letter(number) for number in range(1, len(names) + 1)]
        self._letters = dict(zip(ours, letters[len(kept) :], strict=True))
        for name, letter in zip(names, letters, strict=True):
            sheet.column_dimensions[letter].width = _WIDTHS.get(name, _USUAL_WIDTH)
        sheet.column_dimensions[self._letters[AS_LABELLED]].hidden = True
        # More frozen columns would leave no room on the screen for the others.
        sheet.freeze_panes = f"{letters[len(kept) + 2] if len(kept) + 2 <= _MOST_FROZEN else 'A'}2"
        colours = [_GREY] * len(kept) + [_GREEN if n in self._editable else _GREY for n in ours]
        header = [self._cell(name, colour) for name, colour in zip(names, colours, strict=True)]
        for cell in header:
            cell.font = Font(bold=True)
        self._append(header)

    def add(self, kept: list[str], row: dict[str, Any], record: Record | None = None) -> None:
        is_doubtful = row.get("confidence", 1) < DOUBTFUL
        self.doubtful += is_doubtful
        # The line is a number, so that sorting by it restores the order.
        cells = [self._cell(int(kept[0]) if kept[0].isdecimal() else kept[0])]
        cells += map(self._cell, kept[1:])
        for name in self._ours:
            cell = self._cell(row.get(name), _AMBER if is_doubtful and name in _FIRST else None)
            if name in self._editable:
                # What is typed here stays text, even if it looks like a date.
                cell.number_format = "@"
            if name in self._editable or name == "sentence":
                cell.alignment = self._wrapped
            if name == "sentence" and record:
                _show_predicate(cell, record)
            cells.append(cell)
        self._append(cells)

    def save(self, file: Path) -> None:
        from openpyxl.worksheet.datavalidation import DataValidation

        self._sheet.auto_filter.ref = f"A1:{self._letters[AS_LABELLED]}{self.rows}"
        referents = ",".join(f"({name})" for name in REFERENTS)
        for name, choices in ((CHECKED, "yes"), ("subject", referents), ("object", referents)):
            offer = DataValidation("list", f'"{choices}"', allow_blank=True, showErrorMessage=False)
            offer.prompt, offer.showInputMessage = _HINTS.get(name), name in _HINTS
            offer.add(f"{self._letters[name]}2:{self._letters[name]}{max(self.rows, 2)}")
            self._sheet.data_validations.append(offer)
        self._workbook.save(file)

    def _append(self, cells: list[Any]) -> None:
        if self.rows == MOST_ROWS:
            raise self._too_large(f"there are over {MOST_ROWS:,} rows")
        self._sheet.append(cells)
        self.rows += 1

    def _cell(self, value: object, colour: str | None = None) -> Any:
        """A string becomes a text cell, whatever it looks like."""
        from openpyxl.cell import WriteOnlyCell

        if isinstance(value, str):
            value = escaped_for_xml(value)
            if len(value) > LONGEST_CELL:
                cause = f"row {self.rows + 1} has a cell of over {LONGEST_CELL:,} characters"
                raise self._too_large(cause)
        cell = WriteOnlyCell(self._sheet, None if value == "" else value)
        cell.alignment = self._top
        if value and isinstance(value, str):
            cell.data_type = "s"
        if colour:
            cell.fill = self._fills[colour]
        return cell

    def _too_large(self, cause: str) -> UserError:
        return UserError(f"{self._path}: {cause}, which a workbook cannot hold. Use --format csv")


def _show_predicate(cell: Any, record: Record) -> None:
    """A sentence has a row for each of its events, and the colour tells them apart."""
    from openpyxl.cell.rich_text import CellRichText, TextBlock
    from openpyxl.cell.text import InlineFont

    before, predicate, after = pieces = list(_around_predicate(record))
    # Excel takes a piece that is all spaces for damage, and escapes have moved the offsets.
    if "".join(pieces) == cell.value and not any(map(str.isspace, pieces)):
        marked = TextBlock(InlineFont(b=True, color=_RED), predicate)
        cell.value = CellRichText([piece for piece in (before, marked, after) if str(piece)])


def _around_predicate(record: Record) -> Iterator[str]:
    assert record.sentence and record.predicate
    yield record.text[record.sentence.start : record.predicate.start]
    yield record.text[record.predicate.start : record.predicate.end]
    yield record.text[record.predicate.end : record.sentence.end]
