"""How long a sweep will take, from the first steps of its runs."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import fmean

from lightning import Callback, Trainer

from rolemask_common.errors import note
from rolemask_common.progress import human_time

_WARMING_STEPS, _TIMED_STEPS = 2, 8


class Pace(Callback):
    """Tells `send`, once, how many seconds the run's training would take at its first pace."""

    def __init__(self, send: Callable[[float], None]) -> None:
        self.send = send
        self._ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.is_global_zero and len(self._ends) < _WARMING_STEPS + _TIMED_STEPS:
            self._ends.append(time.monotonic())
            if len(self._ends) == _WARMING_STEPS + _TIMED_STEPS:
                seconds = (self._ends[-1] - self._ends[_WARMING_STEPS - 1]) / _TIMED_STEPS
                self.send(seconds * trainer.estimated_stepping_batches)


class Forecast:
    """Says how long the whole will take, and says it again when that has changed by a quarter."""

    def __init__(self, conditions: Sequence[str], at_once: int) -> None:
        """`conditions` has each run's."""
        self._conditions, self._at_once = conditions, at_once
        self._paced: dict[str, float] = {}
        self._finished: dict[str, list[float]] = {}
        self._said = 0.0

    def paced(self, condition: str, seconds: float) -> None:
        self._paced[condition] = seconds
        self._tell()

    def finished(self, condition: str, seconds: float) -> None:
        self._finished.setdefault(condition, []).append(seconds)
        if sum(map(len, self._finished.values())) < len(self._conditions):
            self._tell()

    def _tell(self) -> None:
        known = self._paced | {name: fmean(times) for name, times in self._finished.items()}
        each = fmean(known.get(name, fmean(known.values())) for name in self._conditions)
        seconds = each * math.ceil(len(self._conditions) / self._at_once)
        if abs(seconds - self._said) > self._said / 4:
            self._said = seconds
            caveat = "" if self._finished else ", or less if runs stop early"
            note(f"At this pace, the whole sweep takes about {human_time(seconds)}{caveat}.")
