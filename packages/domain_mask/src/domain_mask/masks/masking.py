"""From scores to mask probabilities (the paper's f), and from those to a masked text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Floats = NDArray[np.float64]


def rescale(scores: Floats, mean: float, share_excess: bool = True) -> Floats:
    """f: scale to the target mean; cap at 1, and share the excess equally, until none is above."""
    scores = np.asarray(scores, dtype=np.float64)
    if not scores.any():
        return np.full(len(scores), mean)
    values = scores / scores.sum() * (mean * len(scores))
    while share_excess and (values > 1).any():
        excess, uncapped = (values[values > 1] - 1).sum(), values < 1
        values = np.minimum(values, 1)
        values[uncapped] += excess / max(uncapped.sum(), 1)
    return np.minimum(values, 1)


class Corrupted(NamedTuple):
    ids: list[int]
    chosen: list[int]
    treatments: list[str]
    """What each chosen token got: mask, replace or keep."""


class Corrupter:
    """Of the chosen tokens, 80% become the mask token, 10% a random token, and 10% stay."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.mask_id: int = tokenizer.mask_token_id
        self.ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)

    def __call__(
        self,
        ids: Sequence[int],
        probabilities: Floats,
        units: Sequence[int],
        random: np.random.Generator,
    ) -> tuple[list[int], list[int]]:
        """The corrupted ids, and the chosen positions. A unit's tokens share one draw."""
        return self.in_shares(ids, probabilities, units, random)[:2]

    def in_shares(
        self,
        ids: Sequence[int],
        probabilities: Floats,
        units: Sequence[int],
        random: np.random.Generator,
        mask: float = 0.8,
        replace: float = 0.1,
    ) -> Corrupted:
        draws = random.random(max(units, default=0) + 1)[list(units)]
        chosen = np.flatnonzero(draws < probabilities)
        fate, corrupted = random.random(len(chosen)), np.array(ids)
        masked, swapped = fate < mask, fate >= 1 - replace
        corrupted[chosen[masked]] = self.mask_id
        corrupted[chosen[swapped]] = random.choice(self.ordinary, swapped.sum())
        treatments = np.select([masked, swapped], ["mask", "replace"], "keep")
        return Corrupted(corrupted.tolist(), chosen.tolist(), treatments.tolist())
