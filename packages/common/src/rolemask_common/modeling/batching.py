"""Grouping sequences so that little is padded."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from rolemask_common.basics.errors import UserError

T = TypeVar("T")

_SHORTEST_ROW = 128


@dataclass(frozen=True)
class Batching:
    """Batches of at most `tokens`, once they are packed or padded."""

    tokens: int = 1024
    packed: bool = False

    def __call__(
        self, items: Iterable[T], length: Callable[[T], int], budget: int | None = None
    ) -> list[list[T]]:
        return (by_rows if self.packed else by_token_count)(items, length, budget or self.tokens)


def by_token_count(
    items: Iterable[T], length: Callable[[T], int], budget: int, waste: float = 0.1
) -> list[list[T]]:
    """Sort by length, longest first, and cut into batches of at most `budget` padded tokens.

    A batch also ends before its padding passes both `waste` of its size and a sixteenth of the
    budget: below that, another micro-batch costs more than the padding does.
    """
    batches: list[list[T]] = []
    width = padding = 0
    for item in sorted(items, key=length, reverse=True):
        size = width * (len(batches[-1]) + 1) if batches else 0
        padding += width - length(item)
        if not batches or size > budget or padding > max(waste * size, budget / 16):
            batches.append([])
            width, padding = length(item), 0
        batches[-1].append(item)
    return batches


def in_chunks(items: Iterable[T], cost: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Cut a stream, in order, each time that its cost reaches `budget`.

    If the stream has a mistake in it, what came before the mistake is still given.
    """
    chunk: list[T] = []
    spent = 0
    try:
        for item in items:
            chunk.append(item)
            spent += cost(item)
            if spent >= budget:
                yield chunk
                chunk, spent = [], 0
    except UserError:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk


def round_up(count: int) -> int:
    """To one of four sizes in each doubling: … 7, 8, 10, 12, 14, 16, 20, 24 …"""
    return count + -count % _spacing(count)


def _spacing(count: int) -> int:
    return 2 ** max(0, count.bit_length() - 3)


class PackedRows:
    """Puts each text into the first row that has room for it."""

    def __init__(self, longest: int) -> None:
        self.length = max(_SHORTEST_ROW, 2 ** (longest - 1).bit_length())
        self.used: list[int] = []

    def add(self, size: int) -> int:
        """The text's first slot, counted through all rows."""
        fitting = (row for row, used in enumerate(self.used) if used + size <= self.length)
        row = next(fitting, len(self.used))
        if row == len(self.used):
            self.used.append(0)
        self.used[row] += size
        return row * self.length + self.used[row] - size

    @property
    def slots(self) -> int:
        return round_up(len(self.used)) * self.length


def by_rows(items: Iterable[T], length: Callable[[T], int], budget: int) -> list[list[T]]:
    """Sort by length, longest first, and cut into batches that pack into `budget` slots.

    Only the transformer layers run on packed rows, so a batch's padded size is bounded too.
    """
    batches: list[list[T]] = []
    rows = PackedRows(1)
    for item in sorted(items, key=length, reverse=True):
        rows.add(length(item))
        padded = length(batches[-1][0]) * (len(batches[-1]) + 1) if batches else 0
        if not batches or rows.slots > max(budget, rows.length) or padded > 2 * budget:
            batches.append([])
            rows = PackedRows(length(item))
            rows.add(length(item))
        batches[-1].append(item)
    return batches
