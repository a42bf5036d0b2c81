"""Weights that turn members' held-out scores into calibrated probabilities, and then labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from domain_mask.linear.decision import Decision
from domain_mask.linear.scoring import Metric, score

_PULL = 0.02
"""How strongly weights keep to where they start, against a loss that is summed over the rows."""
_LEAST_SHARE = 0.05
_LEAST_GAIN = 0.5


class Stack(NamedTuple):
    """The logits are Σ weights[m] × scores[m] + bias. `loss` is their mean log loss."""

    weights: np.ndarray
    bias: np.ndarray
    loss: float

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        return np.tensordot(self.weights, np.array(scores), 1) + self.bias


def stack(
    scores: Sequence[np.ndarray], gold: np.ndarray, prior: np.ndarray, multi_label: bool
) -> Stack:
    """Members that add little get a weight of 0, so that they need not run."""
    found = _fit(scores, gold, prior, multi_label)
    shares = found.weights * [np.std(own - own.mean(0)) for own in scores]
    kept = np.flatnonzero(shares >= _LEAST_SHARE * shares.sum()).tolist()
    if len(kept) == len(scores):
        return found
    weights, again = (
        np.zeros(len(scores)),
        _fit([scores[i] for i in kept], gold, prior, multi_label),
    )
    weights[kept] = again.weights
    return again._replace(weights=weights)


def _fit(
    scores: Sequence[np.ndarray], gold: np.ndarray, prior: np.ndarray, multi_label: bool
) -> Stack:
    """A class has no bias of its own, only a multiple of its log prior, which cannot overfit."""
    biases = np.stack([np.log(prior), np.ones_like(prior)])
    terms = np.array([*scores, *(np.broadcast_to(bias, gold.shape) for bias in biases)], float)
    start = np.array([1 / len(scores)] * len(scores) + [0, 0])

    def loss_and_error(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(weights, terms, 1)
        if multi_label:
            return float((np.logaddexp(0, logits) - logits * gold).sum()), expit(logits) - gold
        logs = log_softmax(logits, axis=1)
        return -float(logs[gold].sum()), np.exp(logs) - gold

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, error), away = loss_and_error(weights), weights - start
        return loss + _PULL * away @ away, np.tensordot(terms, error) + 2 * _PULL * away

    bounds = [(1e-3, None)] * len(scores) + [(None, None)] * 2
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Stack(best[:-2], best[-2:] @ biases, loss_and_error(best)[0] / len(gold))


def decide(
    logits: np.ndarray, gold: np.ndarray, prior: np.ndarray, multi_label: bool, metric: Metric
) -> Decision:
    """Macro-F1 gains if a rare class needs a lower probability. That is done where it shows."""
    powers = [0.0, 0.25, 0.5, 0.75] if metric == "f1" else [0.0]
    cutoffs = [(prior / (1 if multi_label else prior.max())) ** power / 2 for power in powers]
    options = [Decision(multi_label, own.tolist()) for own in cutoffs]
    probabilities = options[0].probabilities(logits)
    marks = np.array([score(gold, option.choose(probabilities), metric) for option in options])
    marks[0] += _LEAST_GAIN
    return options[marks.argmax()]
