"""A log-linear classifier that has weights only for the pairs of feature and class that it saw."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rolemask_common.basics.arrays import softmax

Features = Sequence[str]

_BATCH = 128


@dataclass
class Maxent:
    """Weight i joins the feature whose hash is `keys[i]` to `classes[i]`. Keys are sorted."""

    names: list[str]
    keys: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: Sequence[Features],
        labels: Sequence[str],
        epochs: int,
        rate: float,
        drop: float,
        least: float,
    ) -> Self:
        """By Adagrad, leaving out each feature with probability `drop`.

        To keep the model small, weights below `least` are left out at the end.
        """
        names = sorted(set(labels))
        wanted = np.searchsorted(names, labels)
        hashed = [_hashes(row) for row in rows]
        seen = [keys.astype(np.int64) << 16 | c for keys, c in zip(hashed, wanted, strict=True)]
        pairs = np.unique(np.concatenate(seen))
        model = cls(names, (pairs >> 16).astype(np.int32), pairs & 0xFFFF, np.zeros(len(pairs)))
        random, squares = np.random.default_rng(0), np.full(len(pairs), 0.1)
        for _ in range(epochs):
            for batch in np.array_split(random.permutation(len(rows)), len(rows) // _BATCH + 1):
                kept = [hashed[i][random.random(len(hashed[i])) >= drop] for i in batch]
                cells, used = model._active(kept)
                error = softmax(model._scores(cells, used, len(batch)) / (1 - drop))
                error[np.arange(len(batch)), wanted[batch]] -= 1
                gradient = np.bincount(used, error.ravel()[cells], len(pairs))
                squares += gradient**2
                model.weights -= rate * gradient / np.sqrt(squares)
        large = np.abs(model.weights) >= least
        classes, weights = model.classes.astype(np.int16), model.weights.astype(np.float16)
        return cls(names, model.keys[large], classes[large], weights[large])

    def probabilities(self, rows: Sequence[Features]) -> np.ndarray:
        """[rows, classes]"""
        return softmax(self._scores(*self._active([_hashes(row) for row in rows]), len(rows)))

    def favoured_by(self, feature: str) -> np.ndarray:
        """[classes], true where the feature has a positive weight."""
        return self._scores(*self._active([_hashes([feature])]), 1)[0] > 0

    def _active(self, rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """For each weight that a row uses: its cell of [rows, classes], and its index."""
        keys, row = np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
        first = np.searchsorted(self.keys, keys)
        counts = np.searchsorted(self.keys, keys, side="right") - first
        used = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        return np.repeat(row * len(self.names), counts) + self.classes[used], used

    def _scores(self, cells: np.ndarray, used: np.ndarray, rows: int) -> np.ndarray:
        totals = np.bincount(cells, self.weights[used], rows * len(self.names))
        return totals.astype(float).reshape(rows, -1)


def feature_hash(feature: str) -> int:
    return zlib.crc32(feature.encode()) - 2**31


def _hashes(row: Features) -> np.ndarray:
    return np.array(sorted(set(map(feature_hash, row))), dtype=np.int32)
