"""Linear heads on fixed features: cross-validated, and then fitted again on all the rows."""

import warnings
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from domain_mask.linear.stacking import stack

Features: TypeAlias = np.ndarray | sparse.csr_matrix

_SPARSE_STRENGTHS = (0.2, 0.6, 2.0)
_DENSE_STRENGTHS = (1.0, 5.0, 25.0, 125.0)
_ABSENT = -5.0
"""The score of a class that a fold's training rows lack."""


class LinearFit(NamedTuple):
    """`scores` [rows, labels] are held-out ones, and NaN for a row that never was held out."""

    scores: np.ndarray
    weights: np.ndarray
    bias: np.ndarray


def cross_validate(
    features: Features, pool: Pool, metric: Metric, quick: bool = False
) -> LinearFit:
    """Try weaker and weaker regularisation while the held-out loss falls. `quick` tries one."""
    if sparse.issparse(features):
        return _tune(features, pool, metric, _SPARSE_STRENGTHS[1:2] if quick else _SPARSE_STRENGTHS)
    # Some of an encoder's channels are far larger than the rest, and would be all that counts.
    mean, deviation = features.mean(0), features.std(0)
    scale = (deviation + 0.1 * deviation.mean() + 1e-12) * features.shape[1] ** 0.5
    head = _tune((features - mean) / scale, pool, metric, _DENSE_STRENGTHS)
    weights = head.weights / scale[:, None]
    return LinearFit(head.scores, weights, head.bias - mean @ weights)


def _tune(
    features: Features, pool: Pool, metric: Metric, strengths: tuple[float, ...]
) -> LinearFit:
    rows, tried = np.concatenate(pool.held_out), []
    for strength in strengths:
        scores = np.full(pool.gold.shape, np.nan)
        for part in pool.held_out:
            rest = np.setdiff1d(np.arange(len(scores)), part)
            weights, bias = _fit(
                features[rest], pool.gold[rest], pool.multi_label, metric, strength
            )
            scores[part] = features[part] @ weights + bias
        loss = stack([scores[rows]], pool.gold[rows], pool.prior, pool.multi_label).loss
        tried.append((loss, strength, scores))
        if loss > tried[-2:][0][0]:
            break
    _, strength, scores = min(tried, key=lambda one: one[0])
    return LinearFit(scores, *_fit(features, pool.gold, pool.multi_label, metric, strength))


def _fit(
    features: Features, gold: np.ndarray, multi_label: bool, metric: Metric, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, labels] and a bias."""
    options = {"C": strength, "class_weight": "balanced" if metric == "f1" else None}
    if sparse.issparse(features):
        model = LinearSVC(tol=1e-2, max_iter=200, random_state=0, **options)
    else:
        model = LogisticRegression(max_iter=150, **options)
    weights, bias = np.zeros((features.shape[1], gold.shape[1])), np.full(gold.shape[1], _ABSENT)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        if multi_label:
            bias[gold.all(0)] = -_ABSENT
            for label in np.flatnonzero(gold.any(0) & ~gold.all(0)):
                model.fit(features, gold[:, label])
                weights[:, label], bias[label] = model.coef_[0], model.intercept_[0]
        elif gold.any(0).sum() > 1:
            model.fit(features, gold.argmax(1))
            # For two classes, scikit-learn has one row of weights.
            signs = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else 1
            weights[:, model.classes_] = model.coef_.T * signs
            bias[model.classes_] = model.intercept_ * signs
        else:
            bias[gold.any(0)] = 0
    return weights, bias
