"""Scores of chosen labels against true ones. Both are tables [rows, labels] of truth values."""

from typing import Literal

import numpy as np
from scipy import sparse

Metric = Literal["f1", "accuracy"]

_RESAMPLES = 200


def score(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> float:
    """From 0 to 100. F1 is the mean over the classes that occur on either side."""
    if metric == "accuracy":
        return 100 * float((gold == chosen).all(1).mean())
    sizes = gold.sum(0) + chosen.sum(0)
    each = 200 * (gold & chosen).sum(0)[sizes > 0] / sizes[sizes > 0]
    return float(each.mean()) if len(each) else 100.0


def resampled(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> np.ndarray:
    """The score of each bootstrap sample. Tables of one length get the same samples."""
    random, rows = np.random.default_rng(0), len(gold)
    samples = (random.integers(rows, size=rows) for _ in range(_RESAMPLES))
    times = np.array([np.bincount(sample, minlength=rows) for sample in samples], dtype=float)
    if metric == "accuracy":
        return 100 * times @ (gold == chosen).all(1) / rows
    right, true, given = (times @ sparse.csr_array(t) for t in (gold & chosen, gold, chosen))
    sizes = true + given
    classes = (sizes > 0).sum(1)
    return np.where(classes, (200 * right / sizes.clip(1)).sum(1) / classes.clip(1), 100)


def margin(samples: np.ndarray) -> float:
    """Half the width of a 95% interval."""
    return 1.96 * float(samples.std())
