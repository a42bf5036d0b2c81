"""Examples padded together, as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rolemask_common.modeling import collate
from rolemask_common.modeling.collate import pad
from rolemask_common.modeling.packing import Packing
from srl_decoder.features.examples import Example, Rows


@dataclass
class Batch(collate.Batch):
    """Shapes: B examples, R rows with start and end tokens, L tagged positions, H hidden units."""

    examples: tuple[Example, ...]
    states: Tensor
    """[B, R, H]: the frozen layers' output."""
    keys: Tensor
    """[B, R]: the rows that may be attended to."""
    special: Tensor
    """[B, R]: start, end and padding rows."""
    distance: Tensor
    """[B, R]: words from the predicate's first word."""
    tagged: Tensor
    """[B, L]: each tagged position's row."""
    mask: Tensor
    """[B, L]: real positions."""
    inside: Tensor
    """[B, L]: positions that carry on a word."""
    predicate_first: Tensor
    """[B]: the first position of the predicate's first word."""
    predicate_last: Tensor
    """[B]: that word's last position."""
    tags: Tensor
    """[B, L], in training."""
    frames: Tensor
    """[B], in training."""
    extras: dict[str, Tensor]
    """What the options asked for."""
    packing: Packing | None
    """How the trained layers lay the R rows of each example side by side."""
    codes: Tensor | None = None
    """[B, L, 3]: hashes of each word's class, inflection and lemma, if the plan asks for them."""
    attends: Tensor | None = None
    """[B, R, R]: a method's own mask, in place of `keys`."""


def make_batch(
    examples: Sequence[Example], states: Tensor, rows: Rows, extras: dict[str, Tensor], packed: bool
) -> Batch:
    return Batch(
        examples=tuple(examples),
        states=states,
        tags=pad([example.tags for example in examples]),
        frames=torch.tensor([example.frame for example in examples]),
        extras=extras,
        packing=Packing.of(list(map(len, examples))) if packed else None,
        **{name: torch.from_numpy(own) for name, own in rows.arrays.items()},
    )
