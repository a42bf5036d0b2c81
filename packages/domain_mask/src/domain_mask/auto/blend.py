"""A blend as it is used. Its members' scores are weighted and summed into logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.decision import Decision
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.tfidf import Tfidf
from domain_mask.model.tuned import Tuned

_FLOOR = 1e-4


@dataclass
class LinearMember:
    """`weights` is [features, labels]. It already holds the member's share of the blend."""

    features: Tfidf | Embedder
    weights: np.ndarray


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


@dataclass
class Blend:
    labels: list[str]
    shape: Shape
    decision: Decision
    bias: np.ndarray
    linear: list[LinearMember]
    tuned: list[TunedMember]

    def probabilities(self, items: Sequence[Item]) -> np.ndarray:
        logits = np.tile(self.bias, (len(items), 1)).astype(float)
        for one in self.linear if items else []:
            logits += one.features.scores(items, one.weights)
        for member in self.tuned if items else []:
            logits += member.weight * tuned_scores(member.tuned, items, self.labels)
        return self.decision.probabilities(logits)
