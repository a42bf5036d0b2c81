"""A command's results as a table: the user's own columns, and then ours."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from rolemask_common.storage.files import json_line

Cells = Mapping[str, object]


class ResultTable:
    """The header needs every row's names, so the rows wait in a file and not in memory."""

    def __init__(self, spool: IO[str], columns: Sequence[str]) -> None:
        self._spool, self._own, self._ours = spool, dict[str, None](), dict.fromkeys(columns)

    def add(self, own: Cells, ours: Cells) -> None:
        self._own |= dict.fromkeys(own)
        self._ours |= dict.fromkeys(ours)
        texts = {name: as_cell(value) for name, value in own.items()}
        self._spool.write(json.dumps([texts, [ours.get(name, "") for name in self._ours]]) + "\n")

    def __iter__(self) -> Iterator[list[object]]:
        """The header, and then the rows. With no rows there is nothing."""
        if not self._own:
            return
        yield [*joined_header(self._own, self._ours)]
        self._spool.seek(0)
        for own, ours in map(json.loads, self._spool):
            missing = [""] * (len(self._ours) - len(ours))
            yield [*(own.get(name, "") for name in self._own), *ours, *missing]


def joined_header(first: Iterable[str], more: Iterable[str]) -> list[str]:
    """Where a name is in both, the first keeps it."""
    header = list(first)
    for name in more:
        while name in header:
            name += " (new)"
        header.append(name)
    return header


def as_cell(value: object) -> str:
    if isinstance(value, list | dict):
        return json_line(value)
    return "" if value is None else str(value)


@contextmanager
def result_table(columns: Sequence[str]) -> Iterator[ResultTable]:
    """`columns` are those of ours that every table has."""
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        yield ResultTable(spool, columns)
