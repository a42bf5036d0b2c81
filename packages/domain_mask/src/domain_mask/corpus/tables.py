"""Named columns from CSV, TSV or JSON Lines, as people save them."""

import csv
import re
from collections.abc import Iterator, Sequence

from rolemask_common.errors import UserError, excerpt, note
from rolemask_common.labels import fold
from rolemask_common.storage.files import MAX_LINE, StrPath, from_first_filled, json_lines, location

Lines = Iterator[tuple[int, str]]
Row = tuple[list[object], str]
"""The wanted cells, and the row's location."""

_DELIMITERS = ",\t;"
_TITLE_LINES = 100


def read_table(path: StrPath, columns: Sequence[str], encoding: str = "utf-8") -> Iterator[Row]:
    first, lines = from_first_filled(path, encoding)
    if re.match(r"\s*\[\s*(\{|$)", first[1]):
        raise UserError(f"{location(path, first[0])}: this is a JSON array. Save one object a line")
    if first[1].lstrip().startswith("{"):
        return (_from_object(fields, columns, at) for fields, at in json_lines(lines, path))
    return _delimited(lines, columns, path)


def _find(names: Sequence[str], columns: Sequence[str], origin: str) -> list[int] | None:
    plain = [fold(name) for name in names]
    if not all(fold(column) in plain for column in columns):
        return None
    for column in columns:
        if plain.count(fold(column)) > 1:
            raise UserError(f"{origin}: more than one column is called {column}")
    return [plain.index(fold(column)) for column in columns]


def _no_columns(origin: str, columns: Sequence[str], seen: object) -> UserError:
    return UserError(
        f"{origin}: expected the column{'s' * (len(columns) > 1)} {' and '.join(columns)}, and "
        f"found {excerpt(seen, 100)}. Name yours with --text-column and --label-column "
        "(for fit, --data.text_column and --data.label_column)"
    )


def _from_object(fields: object, columns: Sequence[str], origin: str) -> Row:
    cells = fields if isinstance(fields, dict) else {}
    names = list(cells)
    if (found := _find(names, columns, origin)) is None:
        raise _no_columns(origin, columns, names or fields)
    return [cells[names[index]] for index in found], origin


def _header(
    lines: Lines, columns: Sequence[str], path: StrPath
) -> tuple[int, str, list[str], list[int]]:
    """The first row that has the wanted columns decides the delimiter too."""
    first = None
    for number, line in lines:
        first = first or (number, line)
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS
        }
        for delimiter, names in splits.items():
            if (found := _find(names, columns, location(path, number))) is not None:
                return number, delimiter, names, found
        if number - first[0] >= _TITLE_LINES:
            break
    assert first
    raise _no_columns(location(path, first[0]), columns, first[1])


def _delimited(lines: Lines, columns: Sequence[str], path: StrPath) -> Iterator[Row]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    above, delimiter, header, found = _header(lines, columns, path)
    rows = csv.reader(
        (line + "\n" for _, line in lines), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    while True:
        origin = location(path, above + rows.line_num + 1)
        try:
            cells = next(rows, None)
        except csv.Error as error:
            raise UserError(
                f"{origin}: broken quoting ({error}). A cell that starts with a quote must end "
                'with one, and write its own as ""'
            ) from error
        if cells is None:
            return
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{origin}: {len(cells)} cells under a header of {len(header)}. "
                f"Put quotes around a text that holds {delimiter!r}"
            )
        if cells == header and len(columns) > 1:
            note(f"{origin}: the header stands here again, and is skipped")
        elif any(cell.strip() for cell in cells):
            yield [cells[index] if index < len(cells) else "" for index in found], origin
