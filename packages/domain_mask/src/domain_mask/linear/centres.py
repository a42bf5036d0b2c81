"""Texts' vectors as the centres of small groups, since one text's vector can be read back."""

from collections.abc import Iterator

import numpy as np

GROUP = 5
"""The fewest texts that a stored centre stands for."""

_BLOCK = 1000


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def centres_of(vectors: np.ndarray, size: int = GROUP) -> np.ndarray:
    """One for each group of at least `size` like vectors, so there may be none.

    No vector is in two groups, or the centres would be equations to solve for it. Each channel's
    largest and smallest value are left out, and with them most of what only one text has.
    """
    means = [np.sort(vectors[group], 0)[1:-1].mean(0) for group in _groups(vectors, size)]
    centres = unit(np.reshape(means, (-1, vectors.shape[1])))
    return centres.astype(np.float16).astype(np.float32)


def _groups(vectors: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The least typical vector that is left takes its nearest ones. The last group has the rest."""
    free = np.ones(len(vectors), dtype=bool)
    for first in np.argsort(vectors @ vectors.sum(0), kind="stable"):
        if free.sum() < 2 * size:
            break
        if free[first]:
            group = np.argpartition(np.where(free, -(vectors @ vectors[first]), 2), size)[:size]
            free[group] = False
            yield group
    if free.sum() >= size:
        yield np.flatnonzero(free)


def nearest(
    vectors: np.ndarray, others: np.ndarray, groups: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """Each one's largest cosine, or -1. With the `groups` of both sides, its own is left out."""
    largest = []
    for start in range(0, len(vectors), _BLOCK):
        cosines = unit(vectors[start : start + _BLOCK]) @ others.T
        if groups:
            cosines[groups[0][start : start + _BLOCK, None] == groups[1]] = -1
        largest.append(cosines.max(1, initial=-1))
    return np.concatenate(largest).astype(float)
