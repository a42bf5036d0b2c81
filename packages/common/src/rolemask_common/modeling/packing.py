"""Several texts in each row of a few fixed shapes, which is what keeps a GPU busy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rolemask_common.modeling.batching import PackedRows
from rolemask_common.modeling.collate import Batch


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
        rows, sizes = PackedRows(max(lengths)), np.array(lengths)[:, None]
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
