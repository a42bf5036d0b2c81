"""Linear heads on fixed features: cross-validated, and then fitted again on all the rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from domain_mask.linear.stacking import stack
from rolemask_common.modeling.deadline import check_time

Features: TypeAlias = np.ndarray | sparse.csr_matrix
Line: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Weights [features, labels] and a bias."""

_SPARSE_STRENGTHS = (0.2, 0.6, 2.0)
_DENSE_STRENGTHS = (1.0, 5.0, 25.0, 125.0)
_ABSENT = -5.0
"""The score of a class that a fold's training rows lack."""


class LinearFit(NamedTuple):
    """`scores` [rows, labels] are held-out ones, and NaN for a row that never was held out."""

    scores: np.ndarray
    weights: np.ndarray
    bias: np.ndarray


class HeadSettings(NamedTuple):
    """With `named`, each class's name is one more example of it."""

    strength: float
    named: bool = False


def stacked(parts: Sequence[Features]) -> Features:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)


@dataclass(frozen=True)
class HeadFitter:
    """`features` are scaled. They are those of the pool's rows, and then of its `names`."""

    features: Features
    pool: Pool
    metric: Metric
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, features: Features, pool: Pool, metric: Metric) -> Self:
        size = features.shape[1]
        if sparse.issparse(features):
            return cls(features, pool, metric, np.zeros(size), np.ones(size))
        # Some of an encoder's channels are far larger than the rest, and would be all that counts.
        own = features[: len(pool.rows)]
        mean, deviation = own.mean(0), own.std(0)
        scale = (deviation + 0.1 * deviation.mean() + 1e-12) * size**0.5
        return cls((features - mean) / scale, pool, metric, mean, scale)

    def scaled(self, features: Features) -> Features:
        return features if sparse.issparse(features) else (features - self.mean) / self.scale

    def examples(self, rows: np.ndarray, settings: HeadSettings) -> tuple[np.ndarray, np.ndarray]:
        """The places in `features` to learn these rows from, and their labels."""
        if not settings.named:
            return rows, self.pool.gold[rows]
        names = np.eye(len(self.pool.labels), dtype=bool)
        places = np.concatenate([rows, len(self.pool.rows) + np.arange(len(names))])
        return places, np.vstack([self.pool.gold[rows], names])

    def learn(self, rows: np.ndarray, settings: HeadSettings) -> Line:
        places, gold = self.examples(rows, settings)
        features = self.features[places]
        if sparse.issparse(features):
            features = features @ sparse.diags(self._shared_terms(rows), dtype=float)
        return self.fit(features, gold, settings.strength)

    def _shared_terms(self, rows: np.ndarray) -> np.ndarray:
        """True for the terms that two of these texts have, which are all that a model would keep.

        A term that one of them shares with a held-out row would flatter that row's score.
        """
        entries = np.ones(len(rows)), (self.pool.groups[rows], rows)
        by_text = sparse.csr_matrix(entries, (len(self.pool.rows), self.features.shape[0]))
        return (by_text @ self.features).getnnz(0) > 1

    def choose(self, quick: bool = False) -> tuple[HeadSettings, np.ndarray]:
        """Try weaker and weaker regularisation while the held-out loss falls, and then the names.

        It gives the best settings, and their held-out scores. `quick` tries one strength.
        """
        pool, rows = self.pool, self.pool.scored
        strengths = _SPARSE_STRENGTHS if sparse.issparse(self.features) else _DENSE_STRENGTHS
        tried: dict[HeadSettings, tuple[float, np.ndarray]] = {}

        def best_with(settings: HeadSettings) -> HeadSettings:
            scores = self.held_out(partial(self.learn, settings=settings), pool.held_out)
            loss = stack([scores[rows]], pool.gold[rows], pool.prior, pool.multi_label).loss
            tried[settings] = loss, scores
            return min(tried, key=lambda one: tried[one][0])

        if pool.is_thin:
            best = best_with(HeadSettings(strengths[-2], self.features.shape[0] > len(pool.rows)))
            return best, tried[best][1]
        for strength in strengths[1:2] if quick else strengths:
            if (best := best_with(HeadSettings(strength))).strength != strength:
                break
        if self.features.shape[0] > len(pool.rows):
            best = best_with(best._replace(named=True))
        return best, tried[best][1]

    def held_out(
        self, learn: Callable[[np.ndarray], Line], parts: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Each part's scores, by what `learn` makes of all the other rows. The rest are NaN."""
        scores = np.full(self.pool.gold.shape, np.nan)
        for part in parts:
            weights, bias = learn(np.setdiff1d(np.arange(len(scores)), part))
            scores[part] = self.features[part] @ weights + bias
        return scores

    def finish(self, learn: Callable[[np.ndarray], Line], scores: np.ndarray) -> LinearFit:
        """Score the folds that no choice needed, and fit on all rows for unscaled features."""
        spare = self.held_out(learn, self.pool.parts[len(self.pool.held_out) :])
        weights, bias = learn(np.arange(len(scores)))
        weights = weights / self.scale[:, None]
        scores = np.where(np.isnan(scores), spare, scores)
        return LinearFit(scores, weights, bias - self.mean @ weights)

    def fit(
        self,
        features: Features,
        gold: np.ndarray,
        strength: float,
        counts: np.ndarray | None = None,
    ) -> Line:
        """`counts` says how much each row counts."""
        options = {"C": strength, "class_weight": "balanced" if self.metric == "f1" else None}
        if sparse.issparse(features):
            model = LinearSVC(tol=1e-2, max_iter=200, random_state=0, **options)
        else:
            model = LogisticRegression(max_iter=150, **options)
        weights = np.zeros((features.shape[1], gold.shape[1]))
        bias = np.full(gold.shape[1], _ABSENT)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            if not features.shape[1]:
                # No two texts share a term.
                bias[gold.any(0)] = 0
            elif self.pool.multi_label:
                bias[gold.all(0)] = -_ABSENT
                for label in np.flatnonzero(gold.any(0) & ~gold.all(0)):
                    check_time()
                    model.fit(features, gold[:, label], counts)
                    weights[:, label], bias[label] = model.coef_[0], model.intercept_[0]
            elif gold.any(0).sum() > 1:
                check_time()
                model.fit(features, gold.argmax(1), counts)
                # For two classes, scikit-learn has one row of weights.
                signs = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else 1
                weights[:, model.classes_] = model.coef_.T * signs
                bias[model.classes_] = model.intercept_ * signs
            else:
                bias[gold.any(0)] = 0
        return weights, bias


def cross_validate(
    features: Features, pool: Pool, metric: Metric, quick: bool = False
) -> LinearFit:
    """`features` are those of the pool's rows. Those of its `names` may follow."""
    heads = HeadFitter.of(features, pool, metric)
    settings, scores = heads.choose(quick)
    return heads.finish(partial(heads.learn, settings=settings), scores)
