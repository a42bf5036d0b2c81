"""The metrics' formulas, on counts. Scores run from 0 to 100."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple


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
    """Accuracy, and macro-F1 over the classes that occur on either side."""
    right = [g for g, p in zip(gold, predicted, strict=True) if g == p]
    classes = [
        Counts(right.count(c), predicted.count(c), gold.count(c))
        for c in sorted({*gold, *predicted})
    ]
    return {"f1": fmean(c.f1 for c in classes), "accuracy": 100 * len(right) / len(gold)}
