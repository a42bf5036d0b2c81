"""Scores of chosen labels against true ones. Both are tables [rows, labels] of truth values."""

from typing import Literal

import numpy as np
from scipy import sparse

from rolemask_common.reporting.scores import macro_f1, resamples

Metric = Literal["f1", "accuracy"]

_RESAMPLES = 200


def score(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> float:
    """From 0 to 100. F1 is the mean over the classes that occur on either side."""
    if metric == "accuracy":
        return 100 * float((gold == chosen).all(1).mean())
    return float(macro_f1((gold & chosen).sum(0), gold.sum(0) + chosen.sum(0)))


def resampled(gold: np.ndarray, chosen: np.ndarray, metric: Metric) -> np.ndarray:
    """The score of each bootstrap sample. Tables of one length get the same samples."""
    times = resamples(len(gold), _RESAMPLES)
    if metric == "accuracy":
        return 100 * times @ (gold == chosen).all(1) / len(gold)
    right, true, given = (times @ sparse.csr_array(t) for t in (gold & chosen, gold, chosen))
    return macro_f1(right, true + given)


def margin(samples: np.ndarray) -> float:
    """Half the width of a 95% interval."""
    return 1.96 * float(samples.std())
