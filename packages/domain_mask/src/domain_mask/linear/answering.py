"""The least confidence at which answers have the accuracy that is asked for."""

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from domain_mask.linear.decision import NEVER

_STANDARD_ERRORS = 2.33
_LEAST_MISTAKES = 2.5
"""The answers must be so many that, at the accuracy asked for, so many would be wrong."""


def least_confidence(confidence: np.ndarray, right: np.ndarray, accuracy: float) -> float:
    """The lowest at which the held-out answers have that accuracy, and its lower bound does too.

    The bound is from a logistic curve through all rows, since the confident ones alone are few.
    """
    surest, counts = np.argsort(-confidence, kind="stable"), np.arange(1, len(right) + 1)
    confidence, right = confidence[surest], right[surest]
    # A threshold cannot part rows of equal confidence.
    enough = (counts * (1 - accuracy) >= _LEAST_MISTAKES) & (np.diff(confidence, append=-1) < 0)
    enough &= right.cumsum() >= accuracy * counts
    if enough.any() and not right.all():
        terms = np.column_stack([logit(confidence.clip(1e-4, 1 - 1e-4)), np.ones(len(right))])
        odds = LogisticRegression(C=10, fit_intercept=False).fit(terms, right).coef_[0] @ terms.T
        slopes = terms * (expit(odds) * expit(-odds))[:, None]
        covariance, sums = np.linalg.inv(terms.T @ slopes + 0.1 * np.eye(2)), slopes.cumsum(0)
        errors = np.sqrt((sums @ covariance * sums).sum(1))
        enough &= expit(odds).cumsum() - _STANDARD_ERRORS * errors >= accuracy * counts
    return float(confidence[enough].min(initial=NEVER))
