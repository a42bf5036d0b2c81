"""Records ready for the network, one at a time and padded together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rolemask_common.errors import UserError
from rolemask_common.modeling import collate
from rolemask_common.modeling.collate import length_mask, pad, pad_masks, pad_states
from rolemask_common.modeling.packing import Packing
from srl_decoder.corpus.records import Record
from srl_decoder.features.tokens import SPECIAL, Sentence

NO_FRAME = -100


@dataclass(frozen=True)
class Example:
    index: int
    record: Record
    sentence: Sentence
    predicate_word: int
    visible: int | None = None
    """How many rows, from the start, may be attended to. None is all of them."""
    tags: Sequence[int] = ()
    frame: int = NO_FRAME
    attention: "Callable[[Example, Tensor], Tensor] | None" = None
    """A method's own, which `attends` asks."""
    masks_frozen_layers: bool = False

    def __len__(self) -> int:
        return len(self.sentence.row_words)

    @cached_property
    def predicate(self) -> range:
        """The predicate's first word, among the tagged rows."""
        words = self.sentence.tagged_words
        first = words.index(self.predicate_word)
        return range(first, first + words.count(self.predicate_word))

    @property
    def words(self) -> Tensor:
        """[rows]: the number of each row's word, and -1 for a start or end token."""
        return torch.tensor(self.sentence.row_words)

    def attends(self, causal: bool) -> Tensor:
        """[query, key] over the rows, under a method's own mask."""
        assert self.attention
        allowed = usual_mask(len(self), self.visible or len(self), causal)
        own = self.attention(self, allowed)
        if not isinstance(own, Tensor) or (own.shape, own.dtype) != (allowed.shape, torch.bool):
            raise UserError("a method's attention must give booleans in the shape of `allowed`")
        return own


def usual_mask(length: int, visible: int, causal: bool) -> Tensor:
    """[query, key], where only the first `visible` are keys."""
    keys = (torch.arange(length) < visible).repeat(length, 1)
    return keys.tril() if causal else keys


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
    attends: Tensor | None = None
    """[B, R, R]: a method's own mask, in place of `keys`."""


def make_batch(
    examples: Sequence[Example],
    states: Sequence[Tensor],
    extras: dict[str, Tensor],
    packed: bool,
    causal: bool,
) -> Batch:
    row_words = pad([e.sentence.row_words for e in examples], SPECIAL)
    tagged = pad([e.sentence.tagged for e in examples])
    mask = length_mask([len(e.sentence.tagged) for e in examples])
    words = row_words.gather(1, tagged)
    inside = mask & (words == words.roll(1, dims=1))
    inside[:, 0] = False
    return Batch(
        examples=tuple(examples),
        states=pad_states(states),
        keys=torch.arange(row_words.shape[1])
        < torch.tensor([[e.visible or len(e)] for e in examples]),
        special=row_words == SPECIAL,
        distance=row_words - torch.tensor([[e.predicate_word] for e in examples]),
        tagged=tagged,
        mask=mask,
        inside=inside,
        predicate_first=torch.tensor([e.predicate[0] for e in examples]),
        predicate_last=torch.tensor([e.predicate[-1] for e in examples]),
        tags=pad([e.tags for e in examples]),
        frames=torch.tensor([e.frame for e in examples]),
        extras=extras,
        packing=Packing.of(list(map(len, examples))) if packed else None,
        attends=pad_masks([e.attends(causal) for e in examples]) if examples[0].attention else None,
    )
