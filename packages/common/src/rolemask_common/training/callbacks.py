"""One callback for each concern of a run: its history, its best epoch, resuming, and progress.

A checkpoint keeps a callback's state under its class's name, so those names cannot change.
"""

import math
import time
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from torch import Tensor

from rolemask_common.basics.errors import OutOfTimeError
from rolemask_common.basics.progress import progress
from rolemask_common.modeling.hardware import return_free_memory
from rolemask_common.storage.files import atomic_write
from rolemask_common.training.lightning_internals import callbacks_of, set_max_epochs
from rolemask_common.training.task import SKIPPED, SomeTask, Task

CHECKPOINT_MINUTES = 5

_STEPS_PER_READ = 50
_SKIPPED_SHARE = 0.05
_SECONDS_BETWEEN_TRIMS, _STEPS_BETWEEN_TRIMS = 30, 25


def task_of(trainer: Trainer) -> SomeTask:
    assert isinstance(trainer.lightning_module, Task)
    return trainer.lightning_module


class History(Callback):
    """Keeps what each step and each validation gave, and passes it to the loggers."""

    def __init__(self) -> None:
        self.steps: dict[str, list[list[float]]] = {}
        self.epochs: list[dict[str, float]] = []
        self.needs_the_past: Logger | None = None
        """A logger that starts empty, and so gets what came before the checkpoint too."""
        self._started = time.monotonic()

    def on_train_start(self, trainer: Trainer, *_: object) -> None:
        if self.needs_the_past:
            self.replay(self.needs_the_past, int(trainer.num_training_batches))

    def replay(self, logger: Logger, per_epoch: int) -> None:
        past: dict[int, dict[str, float]] = {}
        for name, series in self.steps.items():
            for step, value in series:
                past.setdefault(int(step), {"epoch": math.ceil(step / per_epoch)})[name] = value
        for scores in self.epochs:
            step = int(scores["epoch"]) * per_epoch
            own = {f"validation/{name}": v for name, v in scores.items() if name != "epoch"}
            past.setdefault(step, {}).update(own)
        for step in sorted(past):
            logger.log_metrics(past[step], step=step)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def skipped_steps(self) -> int:
        return len(self.steps.get(SKIPPED, []))

    def skipping_notes(self) -> list[str]:
        """A few steps are skipped in any fp16 run, while the scaler finds its scale."""
        steps = len(self.steps.get("lr") or self.steps.get("loss", []))
        if self.skipped_steps <= _SKIPPED_SHARE * steps:
            return []
        return [
            f"{self.skipped_steps:,} of {steps:,} steps overflowed under fp16, and were skipped. "
            "Train with --trainer.precision bf16-mixed or 32-true."
        ]

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        # Reading makes the host wait for the device, so packed steps are read many at a time.
        if not task_of(trainer).runtime.packing or trainer.global_step % _STEPS_PER_READ == 0:
            self._read(trainer)

    def on_validation_start(self, trainer: Trainer, *_: object) -> None:
        self._read(trainer)

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        self._read(trainer)

    def on_save_checkpoint(self, trainer: Trainer, *_: object) -> None:
        # The checkpoint holds these very lists.
        self._read(trainer)

    def _read(self, trainer: Trainer) -> None:
        for step, values in task_of(trainer).read_values().items():
            for name, value in values.items():
                self.steps.setdefault(name, []).append([step, value])
            _log(trainer, values, step)

    def on_validation_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            task = task_of(trainer)
            scores = dict(task.latest)
            if math.isfinite(task.validation_loss):
                scores["loss"] = task.validation_loss
            self.epochs.append({"epoch": trainer.current_epoch + 1, **scores})
            _log(trainer, {f"validation/{n}": v for n, v in scores.items()}, trainer.global_step)

    def state_dict(self) -> dict[str, object]:
        return {"steps": self.steps, "epochs": self.epochs, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.epochs = state["steps"], state["epochs"]
        self._started -= state["seconds"]


def _log(trainer: Trainer, values: dict[str, float], step: int) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({**values, "epoch": trainer.current_epoch + 1}, step=step)


class BestEpoch(Callback):
    """Remembers the weights that did best on validation data. If they stay best, a stage ends."""

    def __init__(self) -> None:
        self.score: float | None = None
        self.epoch = self.step = 0
        self.weights: dict[str, Tensor] = {}
        self.stopped = False
        self.stopped_in_warmup = False
        self.shortened: dict[int, int] = {}

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        # Lightning validates a part of an epoch only when it is told to stop.
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, *_: object) -> None:
        task = task_of(trainer)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if task.stage < task.timetable.main or task.stage in self.shortened:
            return
        score, epoch = task.latest[task.metric], trainer.current_epoch + 1
        wins_tie = (
            score == self.score and task.later_wins_ties and task.stage == task.timetable.main
        )
        if self.score is None or score > self.score or wins_tie:
            self.score, self.epoch, self.step = score, epoch, trainer.global_step
            state = task.network.trained_state()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        may_stop = task.stop_in_warmup or not task.warming_up
        if may_stop and epoch >= (trainer.min_epochs or 0) and self._out_of_patience(task):
            if task.stage == task.timetable.main:
                self.stopped_in_warmup = task.warming_up
            if task.stage == len(task.timetable.periods) - 1:
                self.stopped = trainer.should_stop = True
            else:
                self.shortened[task.stage] = epoch - task.timetable.first_epoch(task.stage)
                self._shorten_timetable(trainer)

    def _out_of_patience(self, task: SomeTask) -> bool:
        if steps := task.period.validation_steps:
            waited = (task.global_step - self.step) // steps
        else:
            since = max(self.epoch, task.timetable.first_epoch(task.stage))
            waited = task.current_epoch + 1 - since
        return task.period.patience is not None and waited >= task.period.patience

    def _shorten_timetable(self, trainer: Trainer) -> None:
        timetable = task_of(trainer).timetable
        timetable.shortened.update(self.shortened)
        set_max_epochs(trainer, timetable.epochs)

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        task = task_of(trainer)
        if self.weights and task.timetable.stage_at(trainer.current_epoch + 1) > task.stage:
            task.network.load_trained(self.weights, "the best epoch")

    def state_dict(self) -> dict[str, object]:
        names = ("score", "epoch", "step", "weights", "stopped", "stopped_in_warmup", "shortened")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, object]) -> None:
        vars(self).update(state)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        state = checkpoint["callbacks"][self.state_key]
        trainer.should_stop = state["stopped"]
        # Now, because the loader asks for the epoch's stage before training starts.
        self.shortened = state["shortened"]
        if self.shortened:
            self._shorten_timetable(trainer)


class Checkpoints(Callback):
    """Writes the checkpoint to resume from each time that `seconds` have passed."""

    def __init__(
        self, path: Path, seconds: float = 60 * CHECKPOINT_MINUTES, each_epoch: bool = False
    ) -> None:
        self.path, self.seconds, self.each_epoch = path, seconds, each_epoch

    def on_train_start(self, *_: object) -> None:
        self._written = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        # To ask the other ranks, the host would have to wait for its card.
        waits = trainer.world_size > 1 and trainer.strategy.root_device.type == "cuda"
        if (not waits or trainer.global_step % _STEPS_PER_READ == 0) and self._is_due(trainer):
            self.write(trainer)

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        if self.each_epoch or self._is_due(trainer):
            self.write(trainer)

    def _is_due(self, trainer: Trainer) -> bool:
        # The ranks' clocks differ, so rank 0 decides.
        return trainer.strategy.broadcast(time.monotonic() - self._written >= self.seconds)

    def write(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            with atomic_write(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
        else:
            # Only rank 0 writes, but every rank has to take part.
            trainer.save_checkpoint(self.path, weights_only=False)
        self._written = time.monotonic()


class Deadline(Callback):
    """`trainer.max_time`, over all that one command trains. Time starts with the first step."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._started: float | None = None

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        if self._started is None:
            self._started = time.monotonic()
        elif trainer.strategy.broadcast(time.monotonic() - self._started >= self.seconds):
            (checkpoints,) = (one for one in callbacks_of(trainer) if isinstance(one, Checkpoints))
            checkpoints.write(trainer)
            trainer.strategy.barrier()
            raise OutOfTimeError(
                f"trainer.max_time is over after step {trainer.global_step:,}, so the run is "
                f"unfinished. Type the command again to go on from {checkpoints.path}"
            )


class ReturnMemory(Callback):
    """Keeps a long run on a CPU from growing. Each step's tensors have sizes of their own.

    The step after a trim has to fetch its pages again, so even long steps share one among many.
    """

    def on_train_start(self, *_: object) -> None:
        self._returned, self._steps = time.monotonic(), 0

    def on_train_batch_start(self, *_: object) -> None:
        self._steps += 1
        waited = time.monotonic() - self._returned
        if waited >= _SECONDS_BETWEEN_TRIMS and self._steps >= _STEPS_BETWEEN_TRIMS:
            return_free_memory()
            self._returned, self._steps = time.monotonic(), 0


class Progress(Callback):
    """The time left is until the run would stop, if its best score stayed the best."""

    def __init__(self, title: str, best: BestEpoch | None = None) -> None:
        self.title, self.best = title, best or BestEpoch()

    def on_train_start(self, trainer: Trainer, *_: object) -> None:
        self._first_step = trainer.global_step
        self.bar = progress(self.title, self._steps(trainer), trainer.is_global_zero)

    def _steps(self, trainer: Trainer) -> int:
        end = task_of(trainer).possible_steps(self.best.step)[0]
        return max(end, trainer.global_step) - self._first_step

    def on_train_batch_end(self, *_: object) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        task, self.bar.total = task_of(trainer), self._steps(trainer)
        if task.latest:
            score = f"validation {task.metric} {task.latest[task.metric]:.2f}"
            self.bar.set_postfix_str(f"epoch {trainer.current_epoch + 1}: {score}", refresh=False)

    def on_train_end(self, *_: object) -> None:
        self.bar.close()
