"""Grouping sequences so that little is padded."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rolemask_common.errors import UserError

T = TypeVar("T")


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
