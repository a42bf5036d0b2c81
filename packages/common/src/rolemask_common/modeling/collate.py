"""Padding sequences into tensors."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> Tensor:
    """[batch, longest], padded on the right."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[value] * (width - len(row))] for row in rows], dtype=torch.long)


def pad_states(rows: Sequence[Tensor]) -> Tensor:
    """[batch, longest, hidden], padded on the right with zeros."""
    return pad_sequence(list(rows), batch_first=True)


def pad_masks(masks: Sequence[Tensor]) -> Tensor:
    """[batch, query, key]. A query that has no key, as padding has none, sees itself."""
    width = max(map(len, masks))
    padded = torch.stack([F.pad(mask, (0, width - len(mask)) * 2) for mask in masks])
    return padded.where(padded.any(-1, keepdim=True), torch.eye(width, dtype=torch.bool))


def length_mask(lengths: Sequence[int]) -> Tensor:
    """[batch, longest], true at real tokens."""
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def take(states: Tensor, positions: Tensor) -> Tensor:
    """states [batch, length, hidden] at positions [batch, n] → [batch, n, hidden]."""
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))


class Batch:
    """A dataclass whose tensors move to a device, and whose other fields stay as they are."""

    def to(self, device: torch.device) -> Self:
        return self._with_each(lambda tensor: tensor.to(device, non_blocking=tensor.is_cpu))

    def pin_memory(self) -> Self:
        return self._with_each(Tensor.pin_memory)

    def _with_each(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(changed, name, change(value))
            elif isinstance(value, Batch):
                setattr(changed, name, value._with_each(change))
            elif isinstance(value, dict) and all(isinstance(v, Tensor) for v in value.values()):
                setattr(changed, name, {key: change(tensor) for key, tensor in value.items()})
        return changed
