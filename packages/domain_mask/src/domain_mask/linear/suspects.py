"""The training rows whose labels are most likely wrong."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax, logit

from domain_mask.corpus.readers import Labelled
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.stacking import stack
from domain_mask.linear.tfidf_fitting import as_matrix, fit_tfidf
from domain_mask.reports.classes import MOST_SUSPECTS, Suspect
from rolemask_common.basics.arrays import sigmoid, softmax

_LIKELY_WRONG = 0.8
_MOST_NOISE = 0.4
_SUPPOSED_SLIPS = 2
"""Before any row is seen. It decides where the rows fit equally well with slips and without."""
_MOST_FITTED = 1_000_000
_MOST_ROWS = 10_000
_MOST_WEIGHTS = 500_000


def rank_suspects(pool: Pool, rows: np.ndarray, logits: np.ndarray) -> tuple[list[Suspect], int]:
    """All these held-out rows, the most doubtful first, and how many are likely wrong."""
    gold = pool.gold[rows]
    if pool.multi_label:
        # Each label of each row is a choice between no and yes.
        pairs = np.stack([np.zeros(logits.size), logits.ravel()], 1)
        odds = _odds_of_a_slip(pairs, gold.ravel().astype(int))
        odds, probabilities = odds.reshape(gold.shape).max(1), sigmoid(logits)
    else:
        odds, probabilities = _odds_of_a_slip(logits, gold.argmax(1)), softmax(logits)
    ranked = []
    for index in np.argsort(-odds, kind="stable"):
        row, best = pool.rows[rows[index]], probabilities[index].argmax()
        likely = np.flatnonzero(probabilities[index] > 0.5) if pool.multi_label else [best]
        ranked.append(
            Suspect(
                origin=Path(row.origin).name,
                text=row.item.joined,
                label=", ".join(row.labels),
                likelier=", ".join(pool.labels[label] for label in likely),
                probability=round(float(probabilities[index, best]), 4),
            )
        )
    return ranked, int((odds > logit(_LIKELY_WRONG)).sum())


def _odds_of_a_slip(logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each row's log odds of having a wrong label.

    A classifier errs too, so disagreeing with it proves little. Suppose that a share of the labels
    slipped to another class at random, and the others follow the logits at some temperature. Both
    are fitted. Clean data then gets a share near 0, and a slip stands out as an error that is
    far surer than the classifier's own.
    """
    step = logits.size // _MOST_FITTED + 1
    some, own, best = logits[::step], given[::step], logits[::step].argmax(1)

    def by_label(settings: np.ndarray) -> np.ndarray:
        return np.logaddexp(*_with_and_without_a_slip(some, own, settings))

    def by_agreement(settings: np.ndarray) -> np.ndarray:
        """If slips favour one class, the logits learn that. This does not ask where they went."""
        agrees = np.logaddexp(*_with_and_without_a_slip(some, best, settings))
        return np.where(own == best, agrees, _log_of_rest(agrees))

    settings = max(map(_most_likely, (by_label, by_agreement)), key=lambda found: found[1])
    slipped, right = _with_and_without_a_slip(logits, given, settings)
    return slipped - right


def _most_likely(log_likelihoods: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    def loss(settings: np.ndarray) -> float:
        return -float(log_likelihoods(settings).sum() + _SUPPOSED_SLIPS * log_expit(settings[1]))

    return minimize(loss, [1, -3], bounds=[(-2, 2), (-14, logit(_MOST_NOISE))]).x


def _with_and_without_a_slip(
    logits: np.ndarray, labels: np.ndarray, settings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's log-probability. `settings` are the log of a factor, and the share's logit."""
    own = log_softmax(np.exp(settings[0]) * logits, axis=1)[np.arange(len(labels)), labels]
    to_this_class = log_expit(settings[1]) - np.log(logits.shape[1] - 1)
    return to_this_class + _log_of_rest(own), log_expit(-settings[1]) + own


def _log_of_rest(logs: np.ndarray) -> np.ndarray:
    return np.log(-np.expm1(np.minimum(logs, -1e-300)))


def by_tfidf(examples: Sequence[Labelled]) -> list[Suspect]:
    """For a network's run. The network itself has learned its training labels by heart."""
    pool = Pool.of(examples)
    if not pool.held_out or len(examples) > _MOST_ROWS:
        return []
    tfidf = fit_tfidf(pool.items, pool.shape, max(1000, _MOST_WEIGHTS // len(pool.labels) // 4))
    rows = np.flatnonzero(pool.folds >= 0)
    scores = [
        cross_validate(as_matrix(tfidf, pool.items), pool, "accuracy", quick=True).scores[rows]
    ]
    logits = stack(scores, pool.gold[rows], pool.prior, False).logits(scores)
    ranked, likely_wrong = rank_suspects(pool, rows, logits)
    return ranked[: min(likely_wrong, MOST_SUSPECTS)]
