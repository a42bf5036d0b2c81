"""Several texts in each row of a few fixed shapes, which is what keeps a GPU busy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from rolemask_common.modeling.collate import Batch

T = TypeVar("T")

_SHORTEST_ROW = 128


def round_up(count: int) -> int:
    """To one of four sizes in each doubling: … 7, 8, 10, 12, 14, 16, 20, 24 …"""
    return count + -count % _spacing(count)


def _spacing(count: int) -> int:
    return 2 ** max(0, count.bit_length() - 3)


class _Rows:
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
    rows = _Rows(1)
    for item in sorted(items, key=length, reverse=True):
        rows.add(length(item))
        padded = length(batches[-1][0]) * (len(batches[-1]) + 1) if batches else 0
        if not batches or rows.slots > max(budget, rows.length) or padded > 2 * budget:
            batches.append([])
            rows = _Rows(length(item))
            rows.add(length(item))
        batches[-1].append(item)
    return batches


@dataclass
class Packing(Batch):
    """How a padded batch [texts, longest] lies in rows [rows, slots]."""

    source: Tensor
    """[rows, slots]: where each slot is in the flattened padded batch."""
    texts: Tensor
    """[rows, slots]: each slot's text, or -1 for an empty slot."""
    positions: Tensor
    """[rows, slots]: each slot's position in its text."""
    slots: Tensor
    """[texts, longest]: each token's slot, counted through all rows. Padding repeats the last."""

    @classmethod
    def of(cls, lengths: Sequence[int]) -> Self:
        rows, sizes = _Rows(max(lengths)), np.array(lengths)[:, None]
        starts = np.array([rows.add(length) for length in lengths])[:, None]
        columns = np.arange(max(lengths))
        slots = starts + np.minimum(columns, sizes - 1)
        texts, positions = np.full(rows.slots, -1), np.zeros(rows.slots, dtype=np.int64)
        real = columns < sizes
        texts[slots[real]], positions[slots[real]] = real.nonzero()
        source = texts.clip(0) * len(columns) + positions

        def in_rows(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).view(-1, rows.length)

        return cls(in_rows(source), in_rows(texts), in_rows(positions), torch.from_numpy(slots))

    def pack(self, padded: Tensor) -> Tensor:
        """[texts, longest, …] → [rows, slots, …]"""
        return _select(padded, self.source)

    def unpack(self, packed: Tensor) -> Tensor:
        """[rows, slots, …] → [texts, longest, …]"""
        return _select(packed, self.slots)

    def attends(self, reach: Tensor | None = None) -> Tensor:
        """[rows, query, key]: a token sees its own text, or the first `reach` tokens of it.

        `reach` is [texts, longest], or a mask [texts, query, key] of what each token sees.
        Empty slots see each other: with no key, they would give NaN.
        """
        same = self.texts[:, :, None] == self.texts[:, None, :]
        if reach is None:
            return same
        if reach.ndim == 3:
            seen = self.pack(reach).gather(2, self.positions[:, None, :].expand_as(same))
            return same & (seen | (self.texts < 0)[:, :, None])
        return same & (self.positions[:, None, :] < self.pack(reach)[:, :, None])


def _select(grid: Tensor, indices: Tensor) -> Tensor:
    return grid.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, indices.shape)
