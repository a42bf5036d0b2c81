"""Texts ready for the network, one at a time and padded together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from domain_mask.model.tokens import Tokens
from rolemask_common.modeling import collate
from rolemask_common.modeling.collate import length_mask, pad, pad_states


@dataclass
class Example:
    index: int
    tokens: Tokens
    label: int = 0
    unseen: bool = True

    def __len__(self) -> int:
        return len(self.tokens)


@dataclass
class MaskedText:
    ids: list[int]
    chosen: list[int]
    targets: list[int]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass
class TextBatch(collate.Batch):
    examples: Sequence[Example]
    ids: Tensor
    mask: Tensor
    labels: Tensor
    states: Tensor | None
    """The frozen layers' output, where it is cached."""


@dataclass
class MaskedBatch(collate.Batch):
    ids: Tensor
    mask: Tensor
    positions: Tensor
    """[batch, most chosen]"""
    chosen: Tensor
    """Which of `positions` are real."""
    targets: Tensor
    """The original ids at the real positions, flat."""


def text_batch(
    examples: Sequence[Example], padding: int, states: list[Tensor] | None = None
) -> TextBatch:
    return TextBatch(
        examples,
        pad([example.tokens.ids for example in examples], padding),
        length_mask([len(example) for example in examples]),
        torch.tensor([example.label for example in examples]),
        pad_states(states) if states else None,
    )


def masked_batch(texts: Sequence[MaskedText], padding: int) -> MaskedBatch:
    return MaskedBatch(
        pad([text.ids for text in texts], padding),
        length_mask([len(text) for text in texts]),
        pad([text.chosen for text in texts]),
        length_mask([len(text.chosen) for text in texts]),
        torch.tensor([target for text in texts for target in text.targets]),
    )
