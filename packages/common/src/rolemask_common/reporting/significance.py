"""Comparing two conditions whose runs are paired by seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from rolemask_common.reporting.scores import macro_f1, resamples

ALPHA = 0.05
EXACT_SEEDS = 40

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Comparison:
    """What needs two seeds, or some variance, is None without them."""

    seeds: int
    difference: float
    interval: tuple[float, float] | None
    wins: int
    sign_flip_p: float
    welch_p: float | None
    differences: Array


def compare(baseline: Sequence[float], other: Sequence[float]) -> Comparison:
    a, b = np.array(baseline, dtype=float), np.array(other, dtype=float)
    differences, n = b - a, len(a)
    mean = float(differences.mean())
    interval = welch_p = None
    if n > 1:
        margin = float(stats.t.ppf(1 - ALPHA / 2, n - 1) * differences.std(ddof=1) / math.sqrt(n))
        interval = (mean - margin, mean + margin)
        if np.ptp(a) or np.ptp(b):
            moments = (a.mean(), a.std(ddof=1), n, b.mean(), b.std(ddof=1), n)
            welch_p = float(stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue)
    return Comparison(
        n, mean, interval, int((b > a).sum()), sign_flip(differences), welch_p, differences
    )


def sign_flip(differences: Array) -> float:
    """The share of sign patterns whose sum is at least as far from zero as the observed one.

    Exact up to EXACT_SEEDS seeds, by pairing the sums of two halves; sampled beyond.
    """
    reach = abs(differences.sum()) - 1e-9 * np.abs(differences).sum()
    if reach <= 0:
        return 1.0
    n = len(differences)
    if n > EXACT_SEEDS:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size=(20_000, n))
        return float(((np.abs(signs @ differences) >= reach).sum() + 1) / (len(signs) + 1))
    left, right = _signed_sums(differences[: n // 2]), _signed_sums(differences[n // 2 :])
    above = len(right) - np.searchsorted(np.sort(right), reach - left)
    return float(2 * above.sum() / 2**n)


def _signed_sums(values: Array) -> Array:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = floor
    return adjusted


def smallest_detectable(differences: Array, corrected: Callable[[float], float]) -> float:
    """The least mean difference, on the side of the observed one, that this noise would not hide.

    The seeds keep their distances from their mean. `corrected` adjusts a sign-flip p.
    """
    noise = (differences - differences.mean()) * (-1 if differences.mean() < 0 else 1)
    low, high = 0.0, float(np.abs(noise).max()) + 1e-3
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (
            (low, middle) if corrected(sign_flip(noise + middle)) <= ALPHA else (middle, high)
        )
    return high


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds with which the corrected sign-flip test can reach ALPHA at all."""
    return math.ceil(math.log2(comparisons * 2 / ALPHA))


def bootstrap(baseline: Array, other: Array, draws: int = 2000) -> tuple[float, float]:
    """A 95% interval for the difference in F1 when test sentences are drawn again.

    Each side is [seeds, sentences, classes, (correct, predicted, gold)]. Every seed of both sides
    gets the same draw, so this measures test-set noise only.
    """
    times = resamples(baseline.shape[1], draws)

    def score(counts: Array) -> Array:
        totals = np.tensordot(times, counts, axes=(1, 1))
        return macro_f1(totals[..., 0], totals[..., 1], totals[..., 2]).mean(-1)

    low, high = np.percentile(score(other) - score(baseline), [2.5, 97.5])
    return float(low), float(high)
