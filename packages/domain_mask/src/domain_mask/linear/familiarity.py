"""Whether a text is like those that a model learned from. The model keeps vectors, and no text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domain_mask.corpus.items import Item
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool
from rolemask_common.seeds import derive

MARKED_SHARE = 0.05
"""Of the texts that are like the training texts, about this share is marked all the same."""

_CONFIDENCE_COUNTS = 2
"""Full confidence is worth so many standard deviations of similarity."""
_MOST_NUMBERS = 4_000_000
_LEAST_SPREAD = 1e-3
_BLOCK = 1000


@dataclass(frozen=True)
class Familiarity:
    """A text's mark grows with its cosine to the nearest of `vectors`, and with its confidence."""

    member: int
    """The number of the blend's linear member that makes the vectors."""
    spread: float
    """The standard deviation of held-out texts' cosines."""
    threshold: float
    vectors: np.ndarray
    hashes: np.ndarray
    """One for each labelled text, so that `suggest` asks for none of them again."""

    @classmethod
    def fit(
        cls,
        member: int,
        vectors_of: Callable[[list[Item]], np.ndarray],
        pool: Pool,
        rows: np.ndarray,
        confidence: np.ndarray,
    ) -> tuple[Self, np.ndarray]:
        """It, and which of the held-out `rows` it marks when their own texts are left out."""
        vectors = vectors_of([pool.items[row] for row in rows])
        kept = _by_turns(pool)[: _MOST_NUMBERS // vectors.shape[1]]
        stored = unit(vectors_of([pool.items[row] for row in kept]))
        stored = stored.astype(np.float16).astype(np.float32)
        cosines = _nearest(vectors, stored, (pool.groups[rows], pool.groups[kept]))
        spread = max(float(cosines.std()), _LEAST_SPREAD)
        found = cls(member, spread, 0, stored, np.unique(text_hashes(pool.items)))
        marks = found._marks(cosines, confidence)
        # This way of interpolating leaves the share right for new texts, even with few rows.
        threshold = float(np.quantile(marks, MARKED_SHARE, method="weibull"))
        return replace(found, threshold=threshold), marks < threshold

    def unfamiliar(
        self, items: Sequence[Item], vectors: np.ndarray, confidence: np.ndarray
    ) -> np.ndarray:
        empty = np.array([not (item.text + (item.pair or "")).strip() for item in items])
        return empty | (self._marks(_nearest(vectors, self.vectors), confidence) < self.threshold)

    def _marks(self, cosines: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        return cosines / self.spread + _CONFIDENCE_COUNTS * confidence


def text_hashes(items: Sequence[Item]) -> np.ndarray:
    """A text that came back from our CSV may have gained an apostrophe, and is still the same."""
    texts = ([same_text(text.lstrip("'")) for text in item if text is not None] for item in items)
    return np.array([derive("text", *own) for own in texts], dtype=np.int64)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _nearest(
    vectors: np.ndarray, stored: np.ndarray, groups: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """Each one's largest cosine. With the `groups` of both sides, its own group is left out."""
    found = []
    for start in range(0, len(vectors), _BLOCK):
        cosines = unit(vectors[start : start + _BLOCK]) @ stored.T
        if groups:
            cosines[groups[0][start : start + _BLOCK, None] == groups[1]] = -1
        found.append(cosines.max(1))
    return np.concatenate(found).astype(float)


def _by_turns(pool: Pool) -> np.ndarray:
    """All rows, shuffled, and with the classes taking turns: any first part has each class."""
    shuffled, classes = np.argsort(pool.groups, kind="stable"), pool.gold.argmax(1)
    turns = np.zeros(len(shuffled), dtype=int)
    for label in np.unique(classes):
        own = shuffled[classes[shuffled] == label]
        turns[own] = np.arange(len(own))
    return np.lexsort((pool.groups, turns))
