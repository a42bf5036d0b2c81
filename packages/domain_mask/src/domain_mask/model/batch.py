"""Texts ready for the network, one at a time and padded together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from domain_mask.model.tokens import Tokens
from rolemask_common.modeling import collate
from rolemask_common.modeling.batching import round_up
from rolemask_common.modeling.collate import length_mask, pad, pad_states
from rolemask_common.modeling.packing import Packing

IGNORED = -100
"""The label that cross-entropy passes over."""


@dataclass(frozen=True)
class Example:
    index: int
    tokens: Tokens
    label: int = 0
    unseen: bool = True
    id: str = ""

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
    """Shapes: B texts, L tokens in the longest, and N positions whose states are wanted.

    Those are each text's first token or, in masked texts, the chosen tokens.
    """

    ids: Tensor
    """[B, L]"""
    mask: Tensor
    """[B, L]: real tokens."""
    positions: Tensor
    """[B, the most that a text has]: the wanted positions, padded."""
    wanted: Tensor
    """[N]: where the real ones are in `positions`, once it is flattened."""
    labels: Tensor
    """[N]: each text's class, or each chosen token's original id."""
    indices: Tensor
    """[B]: each example's index. Masked texts have none."""
    examples: Sequence[Example] = ()
    states: Tensor | None = None
    """[B, L, hidden]: the frozen layers' output, where it is cached."""
    padded: bool = True
    """Whether any text is shorter than L."""
    packing: Packing | None = None
    """How the layers lay the texts side by side."""
    sees: Tensor | None = None
    """[L, L]: the positions that each one attends to, in every text. By default, all."""


def unlabelled_batch(ids: Tensor, mask: Tensor, packed: bool) -> TextBatch:
    """Each text's first token is wanted."""
    first = torch.zeros_like(ids[:, :1])
    numbers = torch.arange(ids.shape[0])
    packing = Packing.of(mask.numpy().sum(1).tolist()) if packed else None
    return TextBatch(ids, mask, first, numbers, first[:, 0], numbers, packing=packing)


def text_batch(
    examples: Sequence[Example], padding: int, packed: bool, states: list[Tensor] | None = None
) -> TextBatch:
    ids = pad([example.tokens.ids for example in examples], padding)
    return replace(
        unlabelled_batch(ids, length_mask([len(example) for example in examples]), packed),
        labels=torch.tensor([example.label for example in examples]),
        indices=torch.tensor([example.index for example in examples]),
        examples=examples,
        states=pad_states(states) if states else None,
    )


def masked_batch(texts: Sequence[MaskedText], padding: int, packed: bool) -> TextBatch:
    """When it is packed, N is rounded up with positions whose label is `IGNORED`."""
    positions = pad([text.chosen for text in texts])
    most = positions.shape[1]
    wanted = [row * most + i for row, text in enumerate(texts) for i in range(len(text.chosen))]
    filler = round_up(len(wanted)) - len(wanted) if packed else 0
    return TextBatch(
        ids=pad([text.ids for text in texts], padding),
        mask=length_mask([len(text) for text in texts]),
        positions=positions,
        wanted=torch.tensor(wanted + [0] * filler),
        labels=torch.tensor(
            [target for text in texts for target in text.targets] + [IGNORED] * filler
        ),
        indices=torch.empty(0, dtype=torch.long),
        padded=len(set(map(len, texts))) > 1,
        packing=Packing.of(list(map(len, texts))) if packed else None,
    )
