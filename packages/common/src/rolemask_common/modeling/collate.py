"""Padding sequences into tensors."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> Tensor:
    """[batch, longest], padded on the right."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[value] * (width - len(row))] for row in rows], dtype=torch.long)


def pad_states(rows: Sequence[Tensor]) -> Tensor:
    """[batch, longest, hidden], padded on the right with zeros."""
    return pad_sequence(list(rows), batch_first=True)


def length_mask(lengths: Sequence[int]) -> Tensor:
    """[batch, longest], true at real tokens."""
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def take(states: Tensor, positions: Tensor) -> Tensor:
    """states [batch, length, hidden] at positions [batch, n] → [batch, n, hidden]."""
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))


class Batch:
    """A dataclass whose tensors move to a device, and whose other fields stay as they are."""

    def to(self, device: torch.device) -> Self:
        moved = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(moved, name, value.to(device))
        return moved
