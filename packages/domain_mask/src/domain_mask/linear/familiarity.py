"""Whether a text is like those that a model learned from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domain_mask.corpus.items import Item
from domain_mask.corpus.splits import same_text
from domain_mask.linear.centres import GROUP, centres_of, nearest, unit
from domain_mask.linear.pool import Pool
from domain_mask.linear.tfidf import Tfidf, wording
from rolemask_common.config.seeds import derive

MARKED_SHARE = 0.05
"""Of the texts that are like the training texts, about this share is marked all the same."""

_CONFIDENCE_COUNTS = 2
"""Full confidence is worth so many standard deviations of similarity."""
_MOST_NUMBERS = 4_000_000
_LEAST_SPREAD = 1e-3
_LEAST_CATCH_ALL = 3
"""Fewer rows do not show that a class has no subject."""
_DOUBT = 0.6
"""Over the root of a class's size, it is a little over the standard error of half of it."""


@dataclass(frozen=True)
class Familiarity:
    """A text's mark grows with its cosine to the nearest of `vectors`, and with its confidence."""

    member: int
    """The number of the blend's linear member that makes the vectors."""
    spread: float
    """The standard deviation of held-out texts' cosines."""
    threshold: float
    catch_alls: list[int]
    """Classes such as `other`, whose texts share no subject, and so make no text familiar."""
    vectors: np.ndarray

    @classmethod
    def fit(
        cls,
        member: int,
        vectors_of: Callable[[list[Item]], np.ndarray],
        pool: Pool,
        rows: np.ndarray,
        confidence: np.ndarray,
        chosen: np.ndarray,
    ) -> tuple[Self, np.ndarray]:
        """It, and which of the held-out `rows` it marks when their own folds are left out."""
        asked = vectors_of([pool.items[row] for row in rows])
        kept = _by_turns(pool)[: _MOST_NUMBERS // asked.shape[1]]
        items = [pool.items[row] for row in kept]
        if isinstance(vectors_of, Tfidf):
            vectors = unit(vectors_of(items, with_unknown=False))
        else:
            vectors = unit(vectors_of(items))
        to_texts = nearest(asked, vectors, (pool.groups[rows], pool.groups[kept]))
        catch_alls = _catch_alls(to_texts, _classes(pool.gold)[rows])
        has_subject = ~np.isin(_classes(pool.gold), catch_alls)
        kept, vectors = kept[has_subject[kept]], vectors[has_subject[kept]]

        cosines, folds = np.zeros(len(rows)), pool.folds[rows]
        for fold in np.unique(folds):
            # A fold takes a fifth of the texts, and so of each group.
            rest = pool.folds[kept] != fold
            centres = _class_centres(pool, kept[rest], vectors[rest], GROUP - 1)
            cosines[folds == fold] = nearest(asked[folds == fold], centres)
        spread = max(float(cosines[has_subject[rows]].std()), _LEAST_SPREAD)
        fitted = cls(member, spread, 0, catch_alls, _class_centres(pool, kept, vectors, GROUP))
        marks = fitted._marks(cosines, confidence, chosen)
        threshold = lowest_familiar(marks[has_subject[rows]])
        return replace(fitted, threshold=threshold), marks < threshold

    def unfamiliar(
        self, items: Sequence[Item], vectors: np.ndarray, confidence: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        empty = np.array([not (item.text + (item.pair or "")).strip() for item in items])
        marks = self._marks(nearest(vectors, self.vectors), confidence, chosen)
        return empty | (marks < self.threshold)

    def _marks(self, cosines: np.ndarray, confidence: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """To be sure that a text is junk is not to know it."""
        has_subject = ~np.isin(_classes(chosen), self.catch_alls)
        return cosines / self.spread + _CONFIDENCE_COUNTS * confidence * has_subject


def lowest_familiar(marks: np.ndarray) -> float:
    """This way of interpolating leaves the share right for new texts, even with few rows."""
    return float(np.quantile(marks, MARKED_SHARE, method="weibull"))


def text_hashes(items: Sequence[Item]) -> np.ndarray:
    """A text that came back from our CSV may have gained an apostrophe, and is still the same."""
    texts = ([same_text(text.lstrip("'")) for text in item if text is not None] for item in items)
    return np.array([derive("text", *own) for own in texts], dtype=np.int64)


def _classes(table: np.ndarray) -> np.ndarray:
    """Each row's first class, from [rows, labels]. Rows with none are one more class."""
    return np.where(table.any(1), table.argmax(1), table.shape[1])


def _catch_alls(cosines: np.ndarray, classes: np.ndarray) -> list[int]:
    """Those of which surely most texts are further from any other than is usual elsewhere.

    They are the lesser part of the classes and of the rows, or they would be what is usual.
    """
    numbers, sizes = np.unique(classes, return_counts=True)
    nearness = {
        int(number): np.quantile(cosines[classes == number], 0.5 + _DOUBT / size**0.5)
        for number, size in zip(numbers, sizes, strict=True)
        if size >= _LEAST_CATCH_ALL
    }
    loosest = sorted(nearness, key=lambda number: nearness[number])
    for count in range(min(len(loosest), (len(numbers) - 1) // 2), 0, -1):
        rest = cosines[~np.isin(classes, loosest[:count])]
        if 2 * len(rest) >= len(cosines) and nearness[loosest[count - 1]] < lowest_familiar(rest):
            return sorted(loosest[:count])
    return []


def _class_centres(pool: Pool, rows: np.ndarray, vectors: np.ndarray, size: int) -> np.ndarray:
    """`vectors` are those of the `rows`. Classes with too few texts for a group share theirs."""
    classes, items = _classes(pool.gold)[rows], [pool.items[row] for row in rows]
    parts = [_different(items, np.flatnonzero(classes == n).tolist()) for n in np.unique(classes)]
    shared = _different(items, [place for part in parts if len(part) < size for place in part])
    return np.vstack([centres_of(vectors[part], size) for part in (*parts, shared)])


def _different(items: Sequence[Item], places: list[int]) -> list[int]:
    """Those that repeat no text of an earlier one. A group of copies would hide nothing."""
    seen, different = set[str](), []
    for place in places:
        texts = {wording(text) for text in items[place] if text is not None}
        if seen.isdisjoint(texts):
            seen |= texts
            different.append(place)
    return different


def _by_turns(pool: Pool) -> np.ndarray:
    """All rows, shuffled, and with the classes taking turns: any first part has each class."""
    shuffled, classes = np.argsort(pool.groups, kind="stable"), _classes(pool.gold)
    turns = np.zeros(len(shuffled), dtype=int)
    for label in np.unique(classes):
        own = shuffled[classes[shuffled] == label]
        turns[own] = np.arange(len(own))
    return np.lexsort((pool.groups, turns))
