"""Cached states that stay on the device, so that a batch carries only their row numbers."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.hardware import Runtime, room_for_states
from rolemask_common.modeling.store import Store

_ROWS_PER_COPY = 16384


class States:
    """What a batch carries for each key: its states or, if all fit the device, their row numbers.

    Either pads with zeros, and `on_device` turns either into states.
    """

    def __init__(self, store: Store, keys: Iterable[str], runtime: Runtime) -> None:
        self._store = store
        self._table: Tensor | None = None
        entries = {key: store[key] for key in keys} if runtime.packing else {}
        if not 0 < sum(e.nbytes for e in entries.values()) <= room_for_states(runtime.device):
            return
        # Row 0 stays zero, for padding.
        bounds = list(accumulate(map(len, entries.values()), initial=1))
        self._rows = dict(zip(entries, pairwise(bounds), strict=True))
        first, start = next(iter(entries.values())), 1
        self._table = first.new_zeros(bounds[-1], first.shape[1], device=runtime.device)
        for chunk in map(torch.cat, in_chunks(entries.values(), len, _ROWS_PER_COPY)):
            self._table[start : start + len(chunk)] = chunk
            start += len(chunk)

    def __getitem__(self, key: str) -> Tensor:
        return self._store[key] if self._table is None else torch.arange(*self._rows[key])

    def on_device(self, carried: Tensor) -> Tensor:
        return carried if self._table is None else self._table[carried]
