"""Padding sequences into tensors."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rolemask_common.basics import arrays


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> Tensor:
    return torch.from_numpy(arrays.pad(rows, value))


def pad_states(rows: Sequence[Tensor]) -> Tensor:
    """[batch, longest, hidden], padded on the right with zeros."""
    return pad_sequence(list(rows), batch_first=True)


def length_mask(lengths: Sequence[int]) -> Tensor:
    return torch.from_numpy(arrays.length_mask(lengths))


def as_array(tensor: Tensor) -> np.ndarray:
    """On the CPU, and in 32 bits or more."""
    return tensor.detach().to("cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def normalised(states: Tensor) -> Tensor:
    """A layer norm with no parameters. ONNX needs its width as a plain number."""
    return torch.layer_norm(states, [int(states.shape[-1])])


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
