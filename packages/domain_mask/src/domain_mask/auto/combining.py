"""From the finished candidates to one blend, by their held-out predictions alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from domain_mask.auto.candidates import Candidate
from domain_mask.linear.decision import Decision
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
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
        rows = first[0].rows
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
