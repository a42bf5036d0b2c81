"""The time that is left, and what work is likely to cost."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained

_CHARACTERS_A_TOKEN = {"English": 4.0, "Japanese": 1.6, "other": 3.0}
_EFFICIENCY = {"cpu": 0.7, "cuda": 0.15}
"""The share of a large matrix product's rate that an encoder reaches. A GPU's is a guess."""
_TELLING_SECONDS = 5
_CPU_RATE = 5e10
"""Heads are fitted on the CPU, whatever the device."""


class Clock:
    """`reserved` seconds are kept for what comes after the search."""

    def __init__(self, seconds: float, started: float) -> None:
        self.started, self.seconds = started, seconds
        self.reserved = 3 + 0.02 * seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.spent - self.reserved


@dataclass(frozen=True)
class Costs:
    """Estimates from the length of the texts, and from this machine's rate of arithmetic."""

    characters_a_row: float
    tokens_a_row: float
    operations_a_second: float

    @classmethod
    def measure(cls, items: list[Item], shape: Shape, runtime: Runtime) -> Self:
        characters = sum(len(item.joined) for item in items) / len(items)
        size = 4096 if runtime.device.type == "cuda" else 1024
        square = torch.ones(size, size, device=runtime.device, dtype=runtime.dtype)
        seconds = []
        for _ in range(8):
            start = time.perf_counter()
            (square @ square)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        rate = _EFFICIENCY[runtime.device.type] * 2 * size**3 / min(seconds)
        return cls(characters, 2 + characters / _CHARACTERS_A_TOKEN[shape.language], rate)

    def after(self, embedder: TorchEmbedder) -> Self:
        """With the pace of real work, which tells more than a moment's arithmetic."""
        if embedder.seconds < _TELLING_SECONDS:
            return self
        rows = embedder.characters / self.characters_a_row
        faster = self.forward(embedder.model, embedder.layers, rows) / embedder.seconds
        return replace(self, operations_a_second=faster * self.operations_a_second)

    def forward(self, model: Pretrained, layers: float, rows: float) -> float:
        """Seconds for these rows to pass once through so many layers."""
        config = model.config
        inner = getattr(config, "intermediate_size", 4 * config.hidden_size)
        size = config.hidden_size * (4 * config.hidden_size + 2 * inner)
        return 2 * size * layers * rows * self.tokens_a_row / self.operations_a_second

    def self_training(self, rows: np.ndarray, classes: int) -> np.ndarray:
        """Seconds to find the neighbours among so many rows, and to fit the heads on them."""
        return 5 + 2000 * rows * (rows + 500 * classes) / min(self.operations_a_second, _CPU_RATE)
