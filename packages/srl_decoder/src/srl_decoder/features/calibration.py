"""Confidences that mean what they say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from rolemask_common.basics.arrays import sigmoid

_EDGE = 1e-4
_FEWEST = 100


class Calibration(NamedTuple):
    """A line over a probability's log-odds (Platt, 1999). By default it changes nothing."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, probability: float) -> float:
        if self == Calibration():
            return round(probability, 4)
        return round(float(sigmoid(self.slope * _log_odds(probability) + self.shift)), 4)

    @classmethod
    def fit(cls, answers: Sequence[tuple[float, bool]]) -> Self:
        """From each answer's probability, and whether it was right. Too few change nothing."""
        from sklearn.linear_model import LogisticRegression

        right = [is_right for _, is_right in answers]
        if len(answers) < _FEWEST or len(set(right)) < 2:
            return cls()
        line = LogisticRegression().fit([[_log_odds(p)] for p, _ in answers], right)
        return cls(round(line.coef_.item(), 4), round(line.intercept_.item(), 4))


class Calibrations(NamedTuple):
    """`persons` is for the writer and the reader, and `omitted` for other omitted arguments."""

    stated: Calibration = Calibration()
    omitted: Calibration = Calibration()
    persons: Calibration = Calibration()

    @classmethod
    def of(cls, lines: Mapping[str, Sequence[float]]) -> Self:
        return cls(**{name: Calibration(*line) for name, line in lines.items()})


def _log_odds(probability: float) -> np.ndarray:
    kept = min(max(probability, _EDGE), 1 - _EDGE)
    return np.log(kept / (1 - kept))
