"""The search space. An objective is one choice on each of four axes."""

from collections.abc import Sequence
from itertools import product
from typing import Literal, NamedTuple

from domain_mask.corpus.readers import TASK_TEXT

Transform = Literal["keep", "replace", "mask", "bert"]
Attention = Literal["bidirectional", "left-to-right", "right-to-left", "random"]
Output = Literal["token", "label"]


class Choice(NamedTuple):
    data: str
    transform: str
    attention: str
    output: str

    @property
    def group(self) -> tuple[str, ...]:
        """Objectives that differ only in their output share their texts."""
        return self[:3]


AXES = Choice._fields


def legal_choices(
    corpora: Sequence[str],
    transforms: Sequence[Transform],
    attentions: Sequence[Attention],
    outputs: Sequence[Output],
) -> list[Choice]:
    """A label needs the task's texts, and a first token that can see them."""
    every = dict.fromkeys(map(Choice._make, product(corpora, transforms, attentions, outputs)))
    return [
        choice
        for choice in every
        if choice.output == "token"
        or (choice.data == TASK_TEXT and choice.attention in ("bidirectional", "random"))
    ]
