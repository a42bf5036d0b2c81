"""Which tokens each forward pass of the scorer masks, and which it scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from domain_mask.masks.masking import Floats
    from domain_mask.model.tokens import Tokens

Variant = Literal["original", "whole-word", "word-l2r"]


class LogProbs(Protocol):
    """Gives each text's log P(t) under the frozen pretrained model, which it loads on first use."""

    def __call__(
        self, texts: Sequence[Tokens], variant: Variant, spacing: int | None, /
    ) -> list[Floats]: ...


class Pass(NamedTuple):
    masked: list[int]
    scored: list[int]


def exact_passes(words: Sequence[int], variant: Variant) -> list[Pass]:
    """The passes that define P(t). `words` gives each token's word."""
    members: dict[int, list[int]] = {}
    for token, word in enumerate(words):
        members.setdefault(word, []).append(token)
    if variant == "whole-word":
        return [Pass(tokens, tokens) for tokens in members.values()]
    return [
        Pass(tokens[i:] if variant == "word-l2r" else [token], [token])
        for tokens in members.values()
        for i, token in enumerate(tokens)
    ]


def merge_passes(passes: list[Pass], words: Sequence[int], spacing: int) -> list[Pass]:
    """Approximate: let one pass serve words that stand at least `spacing` words apart.

    Taken from left to right, each word joins the pass that has waited longest. That gives the
    fewest passes, and spreads their masks as far apart as that number allows.
    """
    merged: list[Pass] = []
    for single in passes:
        word = words[single.scored[0]]
        fits = merged and word - words[merged[0].scored[-1]] >= spacing
        masked, scored = merged.pop(0) if fits else ([], [])
        merged.append(Pass(masked + single.masked, scored + single.scored))
    return merged
