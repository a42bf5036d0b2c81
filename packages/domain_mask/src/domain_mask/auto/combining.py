"""From the finished candidates to one blend, by their held-out predictions alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from domain_mask.auto.candidates import Candidate
from domain_mask.linear.decision import Decision
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric, margin, resampled, score
from domain_mask.linear.stacking import decide, stack


@dataclass
class Combination:
    """`logits` are held-out ones, for `rows`."""

    weights: dict[str, float]
    bias: np.ndarray
    decision: Decision
    rows: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, candidates: Sequence[Candidate], pool: Pool, metric: Metric) -> Self:
        """Linear ones are weighed on all held-out rows, and the rest on those they have."""
        first = [one for one in candidates if not one.is_tuned] or list(candidates)
        rows = np.intersect1d(first[0].rows, pool.scored)
        scores = [one.scores[rows] for one in first]
        found = stack(scores, pool.gold[rows], pool.prior, pool.multi_label)
        logits, bias = found.logits(scores), found.bias
        weights = dict(zip((one.name for one in first), found.weights, strict=True))
        decision = decide(logits, pool.gold[rows], pool.prior, pool.multi_label, metric)
        if rest := [one for one in candidates if one.name not in weights]:
            shared = reduce(np.intersect1d, (one.rows for one in rest))
            scores = [logits[np.searchsorted(rows, shared)], *(one.scores[shared] for one in rest)]
            found = stack(scores, pool.gold[shared], pool.prior, pool.multi_label)
            if found.weights[1:].any():
                weights = {name: weight * found.weights[0] for name, weight in weights.items()}
                weights.update(zip((one.name for one in rest), found.weights[1:], strict=True))
                rows, logits, bias = (
                    shared,
                    found.logits(scores),
                    bias * found.weights[0] + found.bias,
                )
        kept = {name: float(weight) for name, weight in weights.items() if weight}
        return cls(kept, bias, decision, rows, logits)

    @property
    def probabilities(self) -> np.ndarray:
        return self.decision.probabilities(self.logits)

    @property
    def chosen(self) -> np.ndarray:
        return self.decision.choose(self.probabilities)

    def losses(self, gold: np.ndarray) -> np.ndarray:
        """Each row's log loss. `gold` is the pool's."""
        gold, probabilities = gold[self.rows], self.probabilities
        otherwise = 1 - probabilities if self.decision.multi_label else 1
        return -np.log(np.where(gold, probabilities, otherwise).clip(1e-12)).sum(1)


class Gain(NamedTuple):
    """What one combination has over another, on the held-out rows that both have."""

    points: float
    noise: float
    """Half the width of the points' 95% interval."""
    rows: int
    loss: float
    """The other one's mean log loss."""
    loss_saved: float
    loss_error: float
    """The standard error of what is saved."""

    @classmethod
    def of(cls, one: Combination, other: Combination, pool: Pool, metric: Metric) -> Self:
        rows, ours, theirs = np.intersect1d(one.rows, other.rows, return_indices=True)
        first, second = (pool.gold[rows], one.chosen[ours]), (pool.gold[rows], other.chosen[theirs])
        points = score(*first, metric) - score(*second, metric)
        noise = margin(resampled(*first, metric) - resampled(*second, metric))
        losses = other.losses(pool.gold)[theirs]
        saved = losses - one.losses(pool.gold)[ours]
        error = saved.std() / len(rows) ** 0.5
        return cls(points, noise, len(rows), *map(float, (losses.mean(), saved.mean(), error)))

    @property
    def helps(self) -> bool:
        return self.points > self.noise

    @property
    def hurts(self) -> bool:
        return self.points < -self.noise
