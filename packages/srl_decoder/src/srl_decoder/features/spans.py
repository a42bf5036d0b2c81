"""How likely each span of a sentence is, over all the CRF's paths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from srl_decoder.corpus import bio


class Scored(NamedTuple):
    probability: float
    first: int
    last: int
    role: str


@dataclass(frozen=True)
class SpanOdds:
    """`marginal` and `continues` are one sentence's posteriors, each [length, tags]."""

    tags: Sequence[str]
    marginal: np.ndarray
    continues: np.ndarray

    def of(self, first: int, last: int, role: str) -> float:
        """The probability of exactly this span and role."""
        return next(span.probability for _, span in self._from(first, role) if span.last == last)

    def likely(self, threshold: float) -> list[Scored]:
        """The spans above the threshold, in order. Of two that overlap, the likelier stays.

        Many paths may share a span that the best path lacks, so this scores a higher F1.
        """
        found = []
        for first, tag in np.argwhere(self.marginal > threshold).tolist():
            if self.tags[tag].startswith("B-"):
                growing = self._from(first, self.tags[tag][2:])
                possible = takewhile(lambda pair: pair[0] > threshold, growing)
                found += [span for _, span in possible if span.probability > threshold]
        kept: list[Scored] = []
        for span in sorted(found, reverse=True):
            if all(span.last < other.first or other.last < span.first for other in kept):
                kept.append(span)
        return sorted(kept, key=lambda span: span.first)

    def _from(self, first: int, role: str) -> Iterator[tuple[float, Scored]]:
        """Each span that starts here, after the probability of getting at least as far."""
        opening = f"B-{role}"
        tag, following = self.tags.index(opening), self.tags.index(bio.continuation(opening))
        reached = self.marginal.item(first, tag)
        for last in range(first, len(self.marginal)):
            onward = self.continues.item(last, tag)
            yield reached, Scored(reached * (1 - onward), first, last, role)
            reached, tag = reached * onward, following
