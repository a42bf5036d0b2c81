"""A blend as it is used. Its members' scores are weighted and summed into logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domain_mask.corpus.cells import NO_CLASS
from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.decision import Decision
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.familiarity import Familiarity
from domain_mask.linear.tfidf import Tfidf
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.label_names import fold

_FLOOR = 1e-4


@dataclass
class LinearMember:
    """`weights` is [features, labels]. It already holds the member's share of the blend."""

    features: Tfidf | Embedder
    weights: np.ndarray

    def scores_and_vectors(self, items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray]:
        """An encoder runs once for both."""
        vectors = self.features(items)
        if isinstance(self.features, Tfidf):
            return self.features.scores(items, self.weights), vectors
        return vectors @ self.weights, vectors


@dataclass
class TunedMember:
    load: Callable[[], Tuned]
    weight: float

    @cached_property
    def tuned(self) -> Tuned:
        return self.load()


def tuned_scores(tuned: Tuned, items: Sequence[Item], labels: list[str]) -> np.ndarray:
    """Log-probabilities for all of `labels`, with a floor, so that no member has a veto."""
    found, _ = tuned.probabilities([item.joined for item in items], windows=True)
    table = np.zeros((len(items), len(labels)))
    table[:, [labels.index(label) for label in tuned.labels]] = found
    return np.log(table + _FLOOR)


class Judgement(NamedTuple):
    """The last three are None if the model has nothing to tell by. `chosen` is [texts, labels]."""

    probabilities: np.ndarray
    chosen: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray
    unfamiliar: np.ndarray | None = None
    vectors: np.ndarray | None = None
    review: np.ndarray | None = None

    @classmethod
    def of(cls, probabilities: np.ndarray, decision: Decision) -> "Judgement":
        rules = decision.choose, decision.confidence, decision.margin
        return cls(probabilities, *(rule(probabilities) for rule in rules))


@dataclass
class Blend:
    labels: list[str]
    shape: Shape
    decision: Decision
    bias: np.ndarray
    linear: list[LinearMember]
    tuned: list[TunedMember]
    familiarity: Familiarity | None = None
    learned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Its labelled texts' hashes, where they are at hand. They are not stored with it."""

    def logits(self, items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray | None]:
        """With the vectors that familiarity takes. There must be at least one item."""
        logits, vectors = np.tile(self.bias, (len(items), 1)).astype(float), None
        for number, one in enumerate(self.linear):
            if self.familiarity and number == self.familiarity.member:
                scores, vectors = one.scores_and_vectors(items)
            else:
                scores = one.features.scores(items, one.weights)
            logits += scores
        for member in self.tuned:
            logits += member.weight * tuned_scores(member.tuned, items, self.labels)
        return logits, vectors

    def judge(self, items: Sequence[Item]) -> Judgement:
        logits, vectors = self.logits(items)
        found = Judgement.of(self.decision.probabilities(logits), self.decision)
        if self.familiarity is None or vectors is None:
            return self.reviewed(found)
        unfamiliar = self.familiarity.unfamiliar(items, vectors, found.confidence, found.chosen)
        return self.reviewed(found._replace(unfamiliar=unfamiliar, vectors=vectors))

    def reviewed(self, found: Judgement) -> Judgement:
        """A person sees each text that is unsure, unfamiliar, or of no class."""
        if (least := self.decision.least_confidence) is None:
            return found
        review = found.chosen[:, [fold(label) == NO_CLASS for label in self.labels]].any(1)
        review |= False if found.unfamiliar is None else found.unfamiliar
        return found._replace(review=review | (found.confidence < least))
