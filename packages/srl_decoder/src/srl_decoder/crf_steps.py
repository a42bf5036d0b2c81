"""The forward and backward steps of a BIO CRF in log space, with no tags × tags table for a row.

A tag that may start a sequence can follow any tag, so one matrix product serves for those. An
I tag has two predecessors, and is summed exactly.
"""

import torch
from torch import Tensor

FORBIDDEN = -1e20
"""Finite, so that no gradient is NaN, and beyond the reach of any sum of emissions."""


class Steps:
    """Scores are [batch, tags]. Where `inside` [batch] is true, a tag can only be continued."""

    def __init__(self, moves: Tensor, starts: Tensor, continuations: Tensor) -> None:
        self.starts, self.weights = starts, moves.exp()
        continuing = moves.where(continuations, FORBIDDEN)
        self.next_move, self.next = continuing.max(1)
        self.previous_moves, self.previous = continuing.T.topk(min(2, len(moves)), dim=1)

    def forward(self, alpha: Tensor, inside: Tensor) -> Tensor:
        """The score of arriving at each tag."""
        continued = (alpha[:, self.previous] + self.previous_moves).logsumexp(2)
        return _product(alpha, self.weights).where(self.starts & ~inside[:, None], continued)

    def backward(self, onward: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        """The score of going on from each tag: in any way, and by its continuation."""
        continued = self.next_move + onward[:, self.next]
        fresh = _product(onward.where(self.starts, FORBIDDEN), self.weights.T)
        # O continues with O, which is among the fresh tags already.
        either = fresh.where(self.starts[self.next], torch.logaddexp(fresh, continued))
        return continued.where(inside[:, None], either), continued


def _product(scores: Tensor, weights: Tensor) -> Tensor:
    peak = scores.amax(1, keepdim=True)
    return ((scores - peak).exp() @ weights).log().clamp_min(FORBIDDEN) + peak
