"""Finding a table's header, and taking the wanted cells from the rows under it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Literal, NamedTuple, Self

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import fold

TITLE_LINES = 100

Lines = Iterator[tuple[int, str]]
Cells = Iterator[tuple[int, list[str]]]
Quoting = Literal["standard", "none"]


@dataclass(frozen=True)
class Dialect:
    """With no `quoting` named, it is standard, and a quote that looks stray is refused.

    `encoding` may name one for each file, as `encoding_of` reads it.
    """

    encoding: str = "utf-8"
    header: bool = True
    quoting: Quoting | None = None


class InputRow(NamedTuple):
    """The wanted cells. `error` is a whole message about a row that cannot be used."""

    cells: list[object]
    line: int
    origin: str
    error: str | None = None
    every: Mapping[str, object] = {}
    """All its cells, by their columns' names."""


def decoded(text: str) -> str:
    """A bad row's text, with the bytes that could not be decoded spelt out."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def unsplit_row(text: str, line: int, origin: str, error: str) -> InputRow:
    """A bad row that has no cells to keep, and so keeps its line."""
    return InputRow([], line, origin, error, {"unread line": decoded(text)})


@dataclass(frozen=True)
class Header:
    names: list[str]
    wanted: list[int]

    @classmethod
    def among(cls, names: Sequence[str], columns: Sequence[str], origin: str) -> Self | None:
        """The header that these cells are, if they name all the columns."""
        plain = [fold(name) for name in names]
        if not all(fold(column) in plain for column in columns):
            return None
        for column in columns:
            if plain.count(fold(column)) > 1:
                raise UserError(f"{origin}: more than one column is called {column}")
        # A spreadsheet pads its header to the widest row, and those cells are no columns.
        width = max(index + 1 for index, name in enumerate(plain) if name or not index)
        return cls(list(names[:width]), [plain.index(fold(column)) for column in columns])

    @classmethod
    def numbered(cls, first_row: Sequence[str], columns: Sequence[str], origin: str) -> Self:
        names = [str(number) for number in range(1, len(first_row) + 1)]
        if (header := cls.among(names, columns, origin)) is None:
            raise UserError(
                f"{origin}: with no header, the columns are numbered from 1 to {len(names)}. "
                f"Name them so, and not as {' and '.join(columns)}"
            )
        return cls([""] * len(names), header.wanted)

    def row(self, cells: list[str], line: int, origin: str) -> InputRow | None:
        """None for an empty row, and for the header where it stands again."""
        if not any(cell.strip() for cell in cells):
            return None
        if cells[: len(self.names)] == self.names and len(self.names) > 1:
            note(f"{origin}: the header stands here again, and is skipped")
            return None
        cells = [*cells, *[""] * len(self.names)]
        every = dict(zip(self.distinct_names, cells, strict=False))
        return InputRow([cells[index] for index in self.wanted], line, origin, every=every)

    def bad_row(self, cells: list[str], line: int, origin: str, error: str) -> InputRow:
        """It keeps all its cells. Those beyond the header go by their numbers."""
        wider = replace(self, names=[*self.names, *[""] * (len(cells) - len(self.names))])
        cells = [*map(decoded, cells), *[""] * len(self.names)]
        every = dict(zip(wider.distinct_names, cells, strict=False))
        return InputRow([cells[index] for index in self.wanted], line, origin, error, every)

    def too_wide(self, cells: list[str]) -> bool:
        return any(cell.strip() for cell in cells[len(self.names) :])

    @cached_property
    def distinct_names(self) -> list[str]:
        """A column with no name goes by its number, and one with another's name gets it added."""
        return [
            name if name and name not in self.names[:index] else f"{name} {index + 1}".lstrip()
            for index, name in enumerate(self.names)
        ]


def find_header(
    rows: Cells, columns: Sequence[str], dialect: Dialect, source: str
) -> tuple[Header, Cells]:
    """In rows that are already split: the header, and the rows under it."""
    filled: Cells = (row for row in rows if any(cell.strip() for cell in row[1]))
    if (first := next(filled, None)) is None:
        raise UserError(f"{source}: it is empty")
    origin, filled = f"{source}, row {first[0]}", chain([first], filled)
    if not dialect.header:
        return Header.numbered(first[1], columns, origin), filled
    for number, cells in islice(filled, TITLE_LINES):
        if header := Header.among(cells, columns, f"{source}, row {number}"):
            return header, filled
    raise UserError(no_header(origin, columns, first[1]))


def no_columns(origin: str, columns: Sequence[str], seen: object) -> str:
    wanted = f"columns {' and '.join(columns)}" if len(columns) > 1 else f"column {columns[0]}"
    return (
        f"{origin}: expected the {wanted}, and found {excerpt(seen, 100)}. Name yours with "
        "--text-column and --label-column (for fit, --data.text_column and --data.label_column)"
    )


def no_header(origin: str, columns: Sequence[str], seen: object) -> str:
    return (
        f"{no_columns(origin, columns, seen)}. No header was found that has them; if the file "
        "has none, add --no-header (for fit, --data.header false) and number the columns from 1"
    )
