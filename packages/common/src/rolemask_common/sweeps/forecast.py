"""How long a sweep will take, from the first steps of its runs."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from lightning import Callback, Trainer

from rolemask_common.basics.errors import note
from rolemask_common.basics.progress import human_time
from rolemask_common.training.callbacks import task_of

_WARMING_STEPS, _TIMED_STEPS = 2, 8


@dataclass(frozen=True)
class Estimate:
    """Of one run, in seconds."""

    epoch: float
    least: float
    """If it stops at its first chance."""
    most: float

    @classmethod
    def at_pace(cls, step_seconds: float, steps_per_epoch: int, possible_steps: range) -> Self:
        steps = (steps_per_epoch, possible_steps[0], possible_steps[-1])
        return cls(*(step_seconds * count for count in steps))

    @property
    def epochs(self) -> str:
        least, most = (math.ceil(round(time / self.epoch, 3)) for time in (self.least, self.most))
        return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def whole_sweep(conditions: Sequence[str], known: Mapping[str, Estimate], at_once: int) -> Estimate:
    """`conditions` has each run's. One that is not known yet counts as the others' mean."""

    def total(part: Callable[[Estimate], float]) -> float:
        usual = fmean(map(part, known.values()))
        each = fmean(part(known[name]) if name in known else usual for name in conditions)
        return each * math.ceil(len(conditions) / at_once)

    further_epoch = total(lambda run: run.epoch if run.least < run.most else 0)
    return Estimate(further_epoch, total(lambda run: run.least), total(lambda run: run.most))


def in_words(sweep: Estimate) -> str:
    words = f"the whole sweep takes about {human_time(sweep.least)}"
    if sweep.least == sweep.most:
        return f"{words}."
    return (
        f"{words} if each run stops at its first chance. Each further epoch of them all adds "
        f"{human_time(sweep.epoch)}, up to {human_time(sweep.most)}."
    )


class Pace(Callback):
    """Tells `send`, once, what the run's training would take at its first pace."""

    def __init__(self, send: Callable[[Estimate], None]) -> None:
        self.send = send
        self._ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.is_global_zero and len(self._ends) < _WARMING_STEPS + _TIMED_STEPS:
            self._ends.append(time.monotonic())
            if len(self._ends) == _WARMING_STEPS + _TIMED_STEPS:
                seconds = (self._ends[-1] - self._ends[_WARMING_STEPS - 1]) / _TIMED_STEPS
                steps = task_of(trainer).possible_steps()
                self.send(Estimate.at_pace(seconds, int(trainer.num_training_batches), steps))


class Forecast:
    """Says how long the whole will take, and says it again when that has changed by a quarter."""

    def __init__(self, conditions: Sequence[str], at_once: int) -> None:
        """`conditions` has each run's."""
        self._conditions, self._at_once = conditions, at_once
        self._paced: dict[str, Estimate] = {}
        self._finished: dict[str, list[float]] = {}
        self._said = 0.0

    def paced(self, condition: str, estimate: Estimate) -> None:
        self._paced[condition] = estimate
        self._tell()

    def finished(self, condition: str, seconds: float) -> None:
        self._finished.setdefault(condition, []).append(seconds)
        if sum(map(len, self._finished.values())) < len(self._conditions):
            self._tell()

    def _tell(self) -> None:
        taken = {name: fmean(times) for name, times in self._finished.items()}
        known = self._paced | {name: Estimate(0, time, time) for name, time in taken.items()}
        sweep = whole_sweep(self._conditions, known, self._at_once)
        if abs(sweep.least - self._said) > self._said / 4:
            self._said = sweep.least
            note(f"At this pace, {in_words(sweep)}")
