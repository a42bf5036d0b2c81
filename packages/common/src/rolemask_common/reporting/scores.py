"""The metrics' formulas, on counts. Scores run from 0 to 100."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np


class Counts(NamedTuple):
    correct: int
    predicted: int
    gold: int

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        return cls(*map(sum, zip(cls(0, 0, 0), *parts, strict=True)))

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(self.predicted + self.gold, 1)


def span_scores(records: Sequence[Counts], unpaired: Sequence[Counts] = ()) -> dict[str, float]:
    """Corpus-level scores, All-O, and means over records.

    `unpaired` holds predicted records that have no gold one; they lower the scores.
    """
    every = [*records, *unpaired]
    total = Counts.total(every)
    names = ("precision", "recall", "f1")
    return {
        **{name: getattr(total, name) for name in names},
        "all_o": sum(record.predicted == 0 for record in records),
        "records": len(records),
        **{
            f"mean_{name}": fmean(getattr(r, name) if any(r) else 100 for r in every)
            for name in names
        },
    }


def class_scores(gold: Sequence[int], predicted: Sequence[int]) -> dict[str, float]:
    """Accuracy, and macro-F1."""
    true, given = np.array(gold), np.array(predicted)
    right, classes = true[true == given], max(*gold, *predicted) + 1
    counts = (np.bincount(one, minlength=classes) for one in (right, given, true))
    return {"f1": float(macro_f1(*counts)), "accuracy": 100 * len(right) / len(gold)}


def macro_f1(correct: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """The mean over the last axis's classes that `gold` has. No other can have an F1."""
    classes, total = (gold > 0).sum(-1), (200 * correct / (predicted + gold).clip(1)).sum(-1)
    return np.where(classes, total / classes.clip(1), 100 * ~predicted.any(-1))


def resamples(rows: int, draws: int) -> np.ndarray:
    """[draws, rows]: how often each bootstrap sample has each row. They are the same every time."""
    random = np.random.default_rng(0)
    samples = (random.integers(rows, size=rows) for _ in range(draws))
    return np.array([np.bincount(sample, minlength=rows) for sample in samples], dtype=float)
