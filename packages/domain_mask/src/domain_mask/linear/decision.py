"""How logits become probabilities, and those become labels."""

from dataclasses import dataclass

import numpy as np

from rolemask_common.basics.arrays import sigmoid, softmax

NEVER = 2.0
"""A confidence that no answer reaches."""


@dataclass
class Decision:
    """With several labels a text, each has its own probability.

    One label: the largest probability / `cutoffs` wins. Several: those that reach their cutoff.
    """

    multi_label: bool
    cutoffs: list[float]
    least_confidence: float | None = None
    """An answer with less is for a person to review. With None, no accuracy was asked for."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits) if self.multi_label else softmax(logits)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """[texts, labels], true where a label is given."""
        ratios = probabilities / np.array(self.cutoffs)
        if self.multi_label:
            return ratios >= 1
        return ratios.argmax(1)[:, None] == np.arange(len(self.cutoffs))

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """The chosen label's probability or, with several labels a text, the likeliest one's."""
        if self.multi_label:
            return probabilities.max(1)
        return probabilities[self.choose(probabilities)]

    def margin(self, probabilities: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far each text is from getting other labels."""
        if self.multi_label:
            cutoffs = np.array(self.cutoffs)
            return (np.abs(probabilities - cutoffs) / (probabilities + cutoffs)).min(1)
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return first - second
