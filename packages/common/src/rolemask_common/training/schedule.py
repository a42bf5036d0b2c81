"""Which stage of training an epoch belongs to, and the learning rate at each step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


@dataclass(frozen=True)
class Period:
    """The timing of one stage. Each stage has a new optimiser state and a schedule of its own."""

    epochs: int | None = None
    """None marks the main stage, which lasts `trainer.max_epochs`."""
    patience: int | None = None
    """The stage ends after this many epochs, or validations if they go by steps, with no gain."""
    validation_steps: int | None = None
    """Validate after this many steps, in place of each epoch."""
    lr: float | None = None
    """One constant learning rate for all parameters, in place of the schedule."""


class Timetable:
    """The stages in order. Those before the main one are pretraining, and have no best epoch.

    Each one after it starts from the best weights so far.
    """

    def __init__(self, periods: Sequence[Period], max_epochs: int | None) -> None:
        self.periods = periods
        self.main = [period.epochs for period in periods].index(None)
        self._max_epochs = max_epochs if max_epochs and max_epochs > 0 else _UNLIMITED
        self.shortened: dict[int, int] = {}
        """The length of each stage that ran out of patience."""

    def length(self, stage: int) -> int:
        return self.shortened.get(stage) or self.periods[stage].epochs or self._max_epochs

    def first_epoch(self, stage: int) -> int:
        return sum(map(self.length, range(stage)))

    def stage_at(self, epoch: int) -> int:
        stages = range(len(self.periods))
        return max(stage for stage in stages if self.first_epoch(stage) <= epoch)

    @property
    def epochs(self) -> int:
        return self.first_epoch(len(self.periods))

    def steps(self, stage: int, steps_per_epoch: int, max_steps: int) -> range:
        """The steps that a stage's schedule spans. `trainer.max_steps` shortens the main one's."""
        first = self.first_epoch(stage) * steps_per_epoch
        end = first + self.length(stage) * steps_per_epoch
        return range(first, min(end, max_steps) if stage == self.main and max_steps > 0 else end)

    def possible_steps(
        self, steps_per_epoch: int, max_steps: int, protected_share: float, best_step: int = 0
    ) -> range:
        """The lengths that a run may have, the first of them if it gains nothing after `best_step`.

        Over the first `protected_share` of its steps, the main stage cannot stop.
        """
        main, period = self.steps(self.main, steps_per_epoch, max_steps), self.periods[self.main]
        least = most = main.stop
        if period.patience is not None:
            every = period.validation_steps or steps_per_epoch
            waited = max(best_step, main.start + every) + period.patience * every
            protected = math.ceil(int(protected_share * len(main)) / every) * every
            least = min(most, max(waited, main.start + protected))
        for stage in range(self.main + 1, len(self.periods)):
            epochs = self.length(stage)
            least += steps_per_epoch * min(epochs, self.periods[stage].patience or epochs)
            most += steps_per_epoch * epochs
        limit = max_steps if max_steps > 0 else most
        return range(min(least, limit), min(most, limit) + 1)


_UNLIMITED = 10**9


def linear_schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at `step`, from 0: up over the warm-up, then down towards 0."""
    rising = int(warmup * steps)
    return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


class Schedule(LRScheduler):
    """`rate(step, peak)` gives each group's learning rate.

    It depends on the step alone, so a checkpoint needs no state for it.
    """

    def __init__(self, optimizer: Optimizer, rate: Callable[[int, float], float]) -> None:
        self._rate = rate
        super().__init__(optimizer)

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of this training step, which torch's schedulers call an epoch."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._last_lr = [self._rate(self.last_epoch, float(peak)) for peak in self.base_lrs]
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def _initial_step(self) -> None:
        """The number of steps is not known until training starts."""

    def state_dict(self) -> dict[str, object]:
        return {}

    def load_state_dict(self, state_dict: dict[str, object]) -> None:
        pass
