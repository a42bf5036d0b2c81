"""The one reader of users' texts: CSV, TSV, .xlsx, JSON Lines, a JSON array, or plain lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import fold
from rolemask_common.storage import delimited, files, label_studio
from rolemask_common.storage.columns import (
    TITLE_LINES,
    Dialect,
    Header,
    InputRow,
    Lines,
    find_header,
    no_columns,
    unsplit_row,
)
from rolemask_common.storage.encodings import encoding_of
from rolemask_common.storage.files import StrPath, location, source_name
from rolemask_common.storage.sheets import Uncomputed, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")

_PLAIN = Dialect()
_OBJECT = re.compile(r'\s*\{\s*("[^"]*"\s*:|\}?\s*$)')
_ARRAY = re.compile(r'\s*\[\s*(\{\s*("|$)|".*"\s*[,\]]?\s*$|$)')
_RASA_OPENING = re.compile(r"""(version: *["']?\d\.\d["']?|nlu:)\s*""")
_RASA_DATA = re.compile(r"(nlu|intents|stories):\s*(#|$)")


class InputText(NamedTuple):
    """`kept` has the other columns that were asked for. A bad row has an `error`."""

    text: str
    line: int
    origin: str
    kept: dict[str, object]
    error: str | None = None
    every: Mapping[str, object] = {}
    """All columns of a table's row."""


def suffix(path: StrPath) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_rows(
    path: StrPath, columns: Sequence[str], dialect: Dialect = _PLAIN
) -> Iterator[InputRow]:
    """These columns of a table. A bad row comes with its error, and the reading goes on."""
    if suffix(path) == ".xlsx":
        return _at_least_one(_from_workbook(path, columns, dialect), path)
    dialect = replace(dialect, encoding=encoding_of(path, dialect.encoding))
    return _rows(*_open(path, dialect), path, columns, dialect)


def read_texts(
    path: StrPath,
    column: str | None = None,
    dialect: Dialect = _PLAIN,
    keep: Sequence[str] = (),
    limit: int = files.MAX_LINE,
) -> Iterator[InputText]:
    """A table's text column; or, from a file that is no table, the lines that are not blank.

    The first is read at once, so that a missing or empty file is seen before a model loads.
    """
    columns = [column or ("text" if dialect.header else "1"), *keep]
    if column or keep or not dialect.header or suffix(path) in TABLE_SUFFIXES:
        return (_text(row, keep, limit) for row in read_rows(path, columns, dialect))
    dialect = replace(dialect, encoding=encoding_of(path, dialect.encoding))
    first, lines = _open(path, dialect)
    lines, is_table = _is_table(first[1], lines)
    if is_table:
        return (_text(row, keep, limit) for row in _rows(first, lines, path, columns, dialect))
    plain = (
        unsplit_row(line, number, location(path, number), fault)
        if (fault := _fault(line, number, path, dialect))
        else InputRow([line], number, location(path, number))
        for number, line in lines
        if line.strip()
    )
    return (_text(row, keep, limit) for row in plain)


def _is_table(first: str, lines: Lines) -> tuple[Lines, bool]:
    """It may have to look ahead, and so gives the lines back."""
    lines, ahead = tee(lines)
    following = (line for _, line in islice(ahead, 1, None) if line.strip())
    is_json = _OBJECT.match(first) or _ARRAY.match(first)
    return lines, bool(is_json) or delimited.has_text_header(first, following)


def checked(texts: Iterable[InputText]) -> Iterator[InputText]:
    """End at the first bad row."""
    for text in texts:
        if text.error:
            raise UserError(text.error)
        yield text


def text_fault(value: object) -> str | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return "the text is missing"
    return None if isinstance(value, str) else f"the text must be a string, not {excerpt(value)}"


def given_texts(texts: Iterable[object], name: str = "text") -> list[str]:
    """Texts that a program passed in, or an error that names the first bad one, counting from 1."""
    if isinstance(texts, str):
        raise TypeError("give a list of texts, not one string")
    found = []
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UserError(f"{name} {number}: expected a string, not {excerpt(text)}")
        if half := re.search("[\ud800-\udfff]", text):
            raise UserError(f"{name} {number}: it holds half a character, {half[0]!r}")
        found.append(text)
    return found


def _text(row: InputRow, keep: Sequence[str], limit: int) -> InputText:
    kept = dict(zip(keep, row.cells[1:], strict=False))
    if row.error:
        return InputText("", row.line, row.origin, kept, row.error, row.every)
    text = row.cells[0]
    fault = text_fault(text) or files.line_fault(str(text), "utf-8", limit)
    error = fault and f"{row.origin}: {fault}"
    return InputText(str(text), row.line, row.origin, kept, error, row.every)


def _open(path: StrPath, dialect: Dialect) -> tuple[tuple[int, str], Lines]:
    """The first line that is not blank, and the lines from that one on."""
    lines = files.unchecked_lines(path, dialect.encoding, _line_limit(path))
    if (first := next((line for line in lines if line[1].strip()), None)) is None:
        raise UserError(f"{source_name(path)}: the file is empty")
    if first[1].startswith("__label__"):
        raise UserError(
            f"{location(path, first[0])}: this is fastText's format, which is not read. "
            "Save the texts and labels as two columns"
        )
    lines = chain([first], lines)
    if suffix(path) in (".yml", ".yaml") or _RASA_OPENING.fullmatch(first[1]):
        lines, ahead = tee(lines)
        if any(_RASA_DATA.match(line) for _, line in islice(ahead, TITLE_LINES)):
            raise UserError(
                f"{location(path, first[0])}: this is Rasa's YAML, which is not read. "
                "Save the examples and their intents as two columns, text and label"
            )
    return first, lines


def _line_limit(path: StrPath) -> int:
    """A JSON array may stand on one very long line."""
    return files.MAX_DOCUMENT if suffix(path) == ".json" else files.MAX_LINE


def _fault(line: str, number: int, path: StrPath, dialect: Dialect) -> str | None:
    fault = files.line_fault(line, dialect.encoding, files.MAX_LINE)
    return fault and f"{location(path, number)}: {fault}"


def _rows(
    first: tuple[int, str], lines: Lines, path: StrPath, columns: Sequence[str], dialect: Dialect
) -> Iterator[InputRow]:
    opening, is_json = first[1].lstrip(), suffix(path) in (".json", ".jsonl", ".ndjson")
    if _ARRAY.match(opening) or (is_json and opening[0] == "["):
        rows = _from_array(lines, first[0], path, columns, dialect)
    elif opening[0] == "{" and (dialect.header or is_json):
        files.refuse_one_object(first, lines, path)
        rows = (_from_line(line, n, path, columns, dialect) for n, line in lines if line.strip())
    else:
        rows = delimited.read_rows(lines, path, columns, dialect, suffix(path) in (".tsv", ".txt"))
    return _at_least_one(rows, path)


def _at_least_one(rows: Iterator[InputRow], path: StrPath) -> Iterator[InputRow]:
    if (first := next(rows, None)) is None:
        raise UserError(f"{source_name(path)}: there are no rows under the header")
    return chain([first], rows)


def _from_array(
    lines: Lines, start: int, path: StrPath, columns: Sequence[str], dialect: Dialect
) -> Iterator[InputRow]:
    def sound() -> Lines:
        for number, line in lines:
            if fault := files.line_fault(line, dialect.encoding, _line_limit(path)):
                raise UserError(f"{location(path, number)}: {fault}")
            yield number, line

    items = files.json_array(files.join_lines(sound(), path), path, start)
    placed = [
        (item, line, f"{location(path, line)} (item {number})")
        for number, (item, line) in enumerate(items, 1)
    ]
    for item, line, origin in label_studio.as_rows(placed, columns):
        fields = {columns[0]: item} if isinstance(item, str) and len(columns) == 1 else item
        yield _from_object(fields, columns, line, origin)


def _from_line(
    line: str, number: int, path: StrPath, columns: Sequence[str], dialect: Dialect
) -> InputRow:
    origin = location(path, number)
    if fault := _fault(line, number, path, dialect):
        return unsplit_row(line, number, origin, fault)
    try:
        return _from_object(files.parse_json(line, path, number), columns, number, origin)
    except UserError as error:
        return unsplit_row(line, number, origin, str(error))


def _from_object(fields: object, columns: Sequence[str], line: int, origin: str) -> InputRow:
    cells = fields if isinstance(fields, dict) else {}
    if (header := Header.among(list(cells), columns, origin)) is None:
        folded = {fold(name): value for name, value in cells.items()}
        found = [folded.get(fold(column)) for column in columns]
        return InputRow(
            found, line, origin, no_columns(origin, columns, list(cells) or fields), cells
        )
    values = list(cells.values())
    return InputRow([values[index] for index in header.wanted], line, origin, every=cells)


def _from_workbook(path: StrPath, columns: Sequence[str], dialect: Dialect) -> Iterator[InputRow]:
    tables, failures = [], []
    for title, rows in read_sheets(path):
        try:
            tables.append((title, *find_header(rows, columns, dialect, f"{path}, sheet {title}")))
        except UserError as error:
            failures.append(error)
    if not tables:
        raise failures[0] if failures else UserError(f"{path}: the workbook has no sheet")
    if len(tables) > 1:
        names = ", ".join(title for title, _, _ in tables)
        raise UserError(f"{path}: more than one sheet has the columns ({names}). Keep one")
    title, header, rows = tables[0]
    if failures:
        note(f"{path}: only the sheet {title} is read, since the others lack the columns")
    for number, cells in rows:
        origin = f"{path}, row {number}"
        if header.too_wide(cells):
            cause = f"a cell stands beyond the table's {len(header.names)} columns"
            yield header.bad_row(cells, number, origin, f"{origin}: {cause}")
        elif row := header.row(cells[: len(header.names)], number, origin):
            if any(isinstance(cell, Uncomputed) for cell in row.cells):
                cause = "a formula has no stored value. Open the workbook, and save it again"
                row = row._replace(error=f"{origin}: {cause}")
            yield row
