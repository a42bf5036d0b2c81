"""A linear head that also learns from unlabelled texts.

A first head guesses their classes. The guesses, and the true labels, spread to each text's nearest
neighbours, and a second head learns from the result. Each fold does all of this without its rows.
"""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from domain_mask.linear.heads import Features, HeadFitter, HeadSettings, Line, LinearFit, stacked
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.basics.arrays import softmax

_NEIGHBOURS = 10
_STEPS = 20
_FROM_NEIGHBOURS = 0.85
"""The share of a text's belief that each step takes from its neighbours."""
_GUESSES_COUNT = 1.5
"""At most, a class's guessed texts together count so many times as much as its labelled ones."""
_MARGIN_TO_LOGIT = 5
"""TF-IDF's head is a support vector machine, whose scores are margins."""


def self_train(features: Features, unlabelled: Features, pool: Pool, metric: Metric) -> LinearFit:
    """`features` are as for `cross_validate`. A text has one label."""
    heads = HeadFitter.of(features, pool, metric)
    settings, _ = heads.choose()
    learn = learner(heads, settings, unlabelled)
    return heads.finish(learn, heads.held_out(learn, pool.held_out))


def learner(heads: HeadFitter, settings: HeadSettings, unlabelled: Features) -> "partial[Line]":
    """A function from the rows whose labels may be used to the second head."""
    every = stacked([heads.features, heads.scaled(unlabelled)])
    links = kneighbors_graph(normalize(every), min(_NEIGHBOURS, every.shape[0] - 1))
    return partial(_learn, heads, settings, every, sparse.csr_array(links + links.T, dtype="f"))


def _learn(
    heads: HeadFitter,
    settings: HeadSettings,
    every: Features,
    links: sparse.csr_array,
    rows: np.ndarray,
) -> Line:
    labelled, gold = heads.examples(rows, settings)
    others = np.arange(heads.features.shape[0], every.shape[0])
    weights, bias = heads.learn(rows, settings)
    sharpness = _MARGIN_TO_LOGIT if sparse.issparse(every) else 1
    first = softmax(sharpness * (every[others] @ weights + bias))
    places = np.concatenate([labelled, others])
    guessed, counts = _guesses(_spread(gold, first, links[places][:, places]), gold)
    counts = np.concatenate([np.ones(len(gold)), counts])
    return heads.fit(every[places], np.vstack([gold, guessed]), settings.strength, counts)


def _spread(gold: np.ndarray, first: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """The unlabelled texts' beliefs. `links` has the labelled texts first, which never change."""
    means = normalize(links[len(gold) :], "l1")
    beliefs, own = np.vstack([gold, first], dtype=np.float32), (1 - _FROM_NEIGHBOURS) * first
    for _ in range(_STEPS):
        beliefs[len(gold) :] = _FROM_NEIGHBOURS * (means @ beliefs) + own
    return beliefs[len(gold) :]


def _guesses(beliefs: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each text's class, as a table, and how much it counts.

    A class that takes more than its share of the labels is held back, or it would swallow others.
    """
    sizes = gold.sum(0)
    beliefs = normalize(beliefs * np.sqrt(sizes / beliefs.sum(0).clip(1e-9)), "l1")
    best, sureness = beliefs.argmax(1), beliefs.max(1)
    totals = np.bincount(best, sureness, len(sizes)).clip(1e-9)
    counts = sureness * np.minimum(1, _GUESSES_COUNT * sizes / totals)[best]
    return best[:, None] == np.arange(len(sizes)), counts
