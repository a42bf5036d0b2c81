"""Scores of chosen labels against true ones. Both are tables [rows, labels] of truth values."""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.stats import binomtest

from rolemask_common.reporting.scores import macro_f1, resamples

Metric = Literal["f1", "accuracy"]

FEW_ROWS = 200
"""On fewer held-out rows than these, a tie is no evidence."""

_RESAMPLES = 200


def score(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> float:
    """From 0 to 100. F1 is the mean over the classes that `gold` has."""
    if metric == "accuracy":
        return 100 * float((gold == chosen).all(1).mean())
    return float(macro_f1((gold & chosen).sum(0), chosen.sum(0), gold.sum(0)))


def resampled(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> np.ndarray:
    """The score of each bootstrap sample. Tables of one length get the same samples."""
    times = resamples(len(gold), _RESAMPLES)
    if metric == "accuracy":
        return 100 * times @ (gold == chosen).all(1) / len(gold)
    right, true, given = (times @ sparse.csr_array(t) for t in (gold & chosen, gold, chosen))
    return macro_f1(right, given, true)


def margin(samples: np.ndarray) -> float:
    """Half the width of a 95% interval."""
    return 1.96 * float(samples.std())


def accuracy_interval(right: np.ndarray) -> tuple[float, float]:
    """The exact 95% interval, from 0 to 100. A bootstrap has none at 100."""
    low, high = binomtest(int(right.sum()), len(right)).proportion_ci()
    return 100 * low, 100 * high
