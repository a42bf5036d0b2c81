"""CSV and TSV, with the mistakes of quoting that would shift cells or merge rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, tee

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.label_names import MAX_LABELS, fold
from rolemask_common.storage.columns import (
    TITLE_LINES,
    Dialect,
    Header,
    InputRow,
    Lines,
    no_header,
    unsplit_row,
)
from rolemask_common.storage.files import MAX_LINE, StrPath, line_fault, location

_QUOTED = re.compile(r'"[^"]*"')
_ADVICE = "If quotes are ordinary characters in this file, add --quoting none"


def has_text_header(first: str, following: Iterator[str]) -> bool:
    """Whether a file's first line is a row of names, of which one is `text`.

    With a space in a name it could be prose, unless the next line has as many cells.
    """
    for mark in "\t,;":
        names = [fold(name.strip(' "')) for name in first.split(mark)]
        if len(names) > 1 and "text" in names:
            if not any(" " in name for name in names) or f"{mark} " not in first:
                return True
            second = _first_record(((0, line) for line in following), mark, Dialect())
            return len(second) == len(names)
    return False


def read_rows(
    lines: Lines, path: StrPath, columns: Sequence[str], dialect: Dialect, prefer_tabs: bool
) -> Iterator[InputRow]:
    csv.field_size_limit(max(MAX_LINE + 2, csv.field_size_limit()))
    delimiters = "\t,;" if prefer_tabs else ",\t;"
    find = _named_header if dialect.header else _numbered_header
    header, delimiter, lines = find(lines, path, columns, dialect, delimiters)
    taken: list[tuple[int, str]] = []

    def taking() -> Lines:
        for line in lines:
            taken.append(line)
            yield line

    records = _records(taking(), delimiter, dialect)
    strays = _StrayQuotes(len(header.names), delimiter)
    while True:
        taken.clear()
        try:
            if (cells := next(records, None)) is None:
                return
        except csv.Error as error:
            origin = location(path, taken[0][0])
            message = (
                f"{origin}: broken quoting ({error}). A cell that starts with a quote must end "
                f'with one, and write its own as "". {_ADVICE}'
            )
            if len(taken) > 1:
                raise UserError(_line_fault(taken, path, dialect) or message) from None
            number, line = taken[0]
            yield unsplit_row(line, number, origin, _line_fault(taken, path, dialect) or message)
            continue
        number, origin = taken[0][0], location(path, taken[0][0])
        if dialect.quoting is None:
            strays.check(cells[: len(header.names)], [line for _, line in taken], origin)
        if fault := _line_fault(taken, path, dialect):
            yield header.bad_row(cells, number, origin, fault)
        elif header.too_wide(cells):
            counts = f"{len(cells)} cells under a header of {len(header.names)}"
            advice = f"Put quotes around a text that holds {delimiter!r}"
            yield header.bad_row(cells, number, origin, f"{origin}: {counts}. {advice}")
        elif row := header.row(cells, number, origin):
            yield row


def _records(
    lines: Lines, delimiter: str, dialect: Dialect, strict: bool = True
) -> Iterator[list[str]]:
    return csv.reader(
        (line + "\n" for _, line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        strict=strict,
        skipinitialspace=True,
    )


def _line_fault(lines: Sequence[tuple[int, str]], path: StrPath, dialect: Dialect) -> str | None:
    faults = ((number, line_fault(line, dialect.encoding, MAX_LINE)) for number, line in lines)
    return next((f"{location(path, number)}: {fault}" for number, fault in faults if fault), None)


def _first_record(lines: Lines, delimiter: str, dialect: Dialect) -> list[str]:
    """It takes from `lines` only what the record spans."""
    try:
        return next(_records(islice(lines, TITLE_LINES), delimiter, dialect, strict=False), [])
    except csv.Error:
        return []


def _named_header(
    lines: Lines, path: StrPath, columns: Sequence[str], dialect: Dialect, delimiters: str
) -> tuple[Header, str, Lines]:
    """The first record that has the columns decides the delimiter too."""
    passed: list[tuple[int, str]] = []
    while len(passed) <= TITLE_LINES:
        lines, *tries = tee(lines, 1 + len(delimiters))
        if (line := next(lines, None)) is None:
            break
        passed.append(line)
        if fault := _line_fault([line], path, dialect):
            raise UserError(fault)
        for delimiter, rest in zip(delimiters, tries, strict=True):
            names = _first_record(rest, delimiter, dialect)
            if header := Header.among(names, columns, location(path, line[0])):
                return header, delimiter, rest
    raise UserError(no_header(location(path, passed[0][0]), columns, passed[0][1]))


def _numbered_header(
    lines: Lines, path: StrPath, columns: Sequence[str], dialect: Dialect, delimiters: str
) -> tuple[Header, str, Lines]:
    """The delimiter is the first that splits the first record. In a .tsv it is always a tab."""
    lines, *tries = tee(lines, 1 + len(delimiters))
    splits = {d: _first_record(rest, d, dialect) for d, rest in zip(delimiters, tries, strict=True)}
    usable = "\t" if ".tsv" in str(path).lower() else sorted(delimiters, key=lambda d: d != "\t")
    splitting = [d for d in usable if len(splits[d]) > 1] or [delimiters[0]]
    delimiter = splitting[0]
    if splitting == [",", ";"]:
        lines, ahead = tee(lines)
        delimiter = _comma_or_semicolon(list(islice(ahead, TITLE_LINES)), path, dialect)
    first = next(lines)
    header = Header.numbered(splits[delimiter], columns, location(path, first[0]))
    return header, delimiter, chain([first], lines)


def _comma_or_semicolon(lines: list[tuple[int, str]], path: StrPath, dialect: Dialect) -> str:
    """The one that gives rows of one width or, if both do, the one that prose would not have."""

    def evidence(mark: str) -> tuple[float, bool]:
        records = _records(iter(lines), mark, dialect, strict=False)
        widths = [len(cells) for cells in records if any(cells)]
        # Only what stands outside quotes counts.
        bare = (line if dialect.quoting == "none" else _QUOTED.sub("", line) for _, line in lines)
        return widths.count(widths[0]) / len(widths), not any(f"{mark} " in line for line in bare)

    if (comma := evidence(",")) == (semicolon := evidence(";")):
        raise UserError(
            f"{location(path, lines[0][0])}: both commas and semicolons could separate these "
            "cells. Add a header line, or save the table with tabs"
        )
    return "," if comma > semicolon else ";"


class _StrayQuotes:
    """Two stray quotes make one cell of all the rows between them, which is legal CSV.

    The sign is a cell of several lines, each of which would be a row by itself. A real text may
    have a comma on each line, so under commas those rows must also end as other rows do.
    """

    def __init__(self, width: int, delimiter: str) -> None:
        self.width, self.delimiter = width, delimiter
        self.endings: set[str] = set()
        self.suspects: list[tuple[set[str], str]] = []

    def check(self, cells: list[str], lines: list[str], origin: str) -> None:
        if cells and len(self.endings) < MAX_LABELS:
            self.endings.add(cells[-1].strip())
        rows = [line.split(self.delimiter) for line in lines if line.strip()]
        swallows = len(rows) > 1 and any(self.delimiter in c and "\n" in c for c in cells)
        if swallows and all(len(row) >= self.width > 1 for row in rows):
            endings = {row[-1].strip() for row in rows[:-1]}
            self.suspects = [*self.suspects[-TITLE_LINES:], (endings, origin)]
        for endings, where in self.suspects:
            if self.delimiter == "\t" or endings <= self.endings:
                raise UserError(
                    f"{where}: stray quotes seem to make one cell of several rows. {_ADVICE}. "
                    "If it really is one cell, add --quoting standard"
                )
