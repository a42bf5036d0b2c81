"""One callback for each concern of a run: its history, its best epoch, resuming, and progress.

A checkpoint keeps a callback's state under its class's name, so those names cannot change.
"""

import time
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from rolemask_common.progress import progress
from rolemask_common.storage.files import atomic_write
from rolemask_common.training.task import SomeTask, Task


def task_of(trainer: Trainer) -> SomeTask:
    assert isinstance(trainer.lightning_module, Task)
    return trainer.lightning_module


class History(Callback):
    """Keeps what each step and each validation gave, and passes it to the loggers."""

    def __init__(self) -> None:
        self.steps: dict[str, list[list[float]]] = {}
        self.epochs: list[dict[str, float]] = []
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        for step, values in task_of(trainer).read_values().items():
            for name, value in values.items():
                self.steps.setdefault(name, []).append([step, value])
            _log(trainer, values, step)

    def on_validation_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            scores = task_of(trainer).latest
            self.epochs.append({"epoch": trainer.current_epoch + 1, **scores})
            _log(trainer, {f"validation/{n}": v for n, v in scores.items()}, trainer.global_step)

    def state_dict(self) -> dict[str, object]:
        return {"steps": self.steps, "epochs": self.epochs, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.epochs = state["steps"], state["epochs"]
        self._started -= state["seconds"]


def _log(trainer: Trainer, values: dict[str, float], step: int) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({**values, "epoch": trainer.current_epoch}, step=step)


class BestEpoch(Callback):
    """Remembers the weights that did best on validation data, and stops when they stay best."""

    def __init__(self) -> None:
        self.score: float | None = None
        self.epoch = 0
        self.weights: dict[str, Tensor] = {}
        self.stopped = False
        self.stopped_in_warmup = False

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        # Lightning validates a part of an epoch only when it is told to stop.
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, *_: object) -> None:
        task = task_of(trainer)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if task.stage < task.timetable.main:
            return
        score, epoch = task.latest[task.metric], trainer.current_epoch + 1
        if self.score is None or score > self.score:
            self.score, self.epoch = score, epoch
            state = task.network.trained_state()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        warming = task.warming_up
        may_stop = (task.stop_in_warmup or not warming) and epoch >= (trainer.min_epochs or 0)
        if may_stop and task.patience and epoch - self.epoch >= task.patience:
            self.stopped = trainer.should_stop = True
            self.stopped_in_warmup = warming

    def state_dict(self) -> dict[str, object]:
        names = ("score", "epoch", "weights", "stopped", "stopped_in_warmup")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, object]) -> None:
        vars(self).update(state)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        trainer.should_stop = checkpoint["callbacks"][self.state_key]["stopped"]


class LastEpoch(Callback):
    """Writes the checkpoint that an interrupted run resumes from."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.is_global_zero:
            with atomic_write(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
        else:
            # Only rank 0 writes, but every rank has to take part.
            trainer.save_checkpoint(self.path, weights_only=False)


class Progress(Callback):
    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_start(self, trainer: Trainer, *_: object) -> None:
        steps = trainer.estimated_stepping_batches - trainer.global_step
        self.bar = progress(self.title, steps, trainer.is_global_zero)

    def on_train_batch_end(self, *_: object) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, *_: object) -> None:
        task = task_of(trainer)
        if task.latest:
            score = f"validation {task.metric} {task.latest[task.metric]:.2f}"
            self.bar.set_postfix_str(f"epoch {trainer.current_epoch + 1}: {score}", refresh=False)

    def on_train_end(self, *_: object) -> None:
        self.bar.close()
