"""The training rows whose labels are most likely wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from domain_mask.corpus.readers import Labelled
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.stacking import stack
from domain_mask.linear.tfidf_fitting import as_matrix, fit_tfidf
from domain_mask.reports.classes import MOST_SUSPECTS, Suspect
from rolemask_common.arrays import softmax

_MOST_ROWS = 10_000
_MOST_WEIGHTS = 500_000


def find_suspects(pool: Pool, rows: np.ndarray, probabilities: np.ndarray) -> list[Suspect]:
    """By how far a held-out prediction is from the row's label."""
    gold = pool.gold[rows]
    others, own = np.where(gold, 0, probabilities), np.where(gold, probabilities, 1).min(1)
    doubts = np.maximum(others.max(1), 1 - own) - 0.5 if pool.multi_label else others.max(1) - own
    found = []
    for index in np.argsort(-doubts, kind="stable")[:MOST_SUSPECTS]:
        row, best = pool.rows[rows[index]], probabilities[index].argmax()
        likely = np.flatnonzero(probabilities[index] > 0.5) if pool.multi_label else [best]
        if doubts[index] > 0:
            found.append(
                Suspect(
                    origin=Path(row.origin).name,
                    text=row.item.joined,
                    label=", ".join(row.labels),
                    likelier=", ".join(pool.labels[label] for label in likely),
                    probability=round(float(probabilities[index, best]), 4),
                )
            )
    return found


def by_tfidf(examples: Sequence[Labelled]) -> list[Suspect]:
    """For a network's run. The network itself has learned its training labels by heart."""
    pool = Pool.of(examples)
    if not pool.held_out or len(examples) > _MOST_ROWS:
        return []
    tfidf = fit_tfidf(pool.items, pool.shape, max(1000, _MOST_WEIGHTS // len(pool.labels) // 4))
    rows = np.sort(np.concatenate(pool.held_out))
    scores = [
        cross_validate(as_matrix(tfidf, pool.items), pool, "accuracy", quick=True).scores[rows]
    ]
    logits = stack(scores, pool.gold[rows], pool.prior, False).logits(scores)
    return find_suspects(pool, rows, softmax(logits))
