"""All that we do with Lightning's private parts, which any of its releases may change."""

from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector


def settle_progress(checkpoint: dict[str, Any]) -> bool:
    """Make a checkpoint's counters say that its steps are whole, and that no other has begun.

    Gives whether it was written between a step and the validation that may follow that step.
    """
    loop = checkpoint["loops"]["fit_loop"]
    batches, epochs = loop["epoch_loop.batch_progress"], loop["epoch_progress"]
    if epochs["total"]["processed"] < epochs["total"]["ready"]:
        current = batches["current"]
        batches["is_last_batch"] &= current["ready"] == current["processed"]
        for name in ("total", "current"):
            batches[name] = dict.fromkeys(batches[name], batches[name]["processed"])
        return current["completed"] < current["processed"]
    if batches["is_last_batch"]:
        # Under `max_steps`, Lightning takes a finished epoch's batches for the next one's.
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)
        for counts in epochs.values():
            counts["completed"] = counts["processed"]
    return False


def next_step(trainer: Trainer) -> tuple[int, int]:
    """The epoch, and the step in it, that training starts or goes on with."""
    loop: Any = trainer.fit_loop
    return loop.epoch_progress.current.processed, loop.epoch_loop.batch_progress.current.completed


def validate_now(trainer: Trainer) -> None:
    """In the middle of `fit`."""
    loop = trainer.fit_loop.epoch_loop.val_loop
    trainer.validating, loop.restarting = True, False
    loop.run()
    # If the epoch had no step left, its loop would otherwise never learn that it has restarted.
    trainer.training, loop._has_run = True, False


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]


def validate_after(trainer: Trainer, batch: int, is_due: bool) -> None:
    """Lightning's own interval cannot change from one stage to the next."""
    trainer.val_check_batch = batch + (1 if is_due else 2)


def set_max_epochs(trainer: Trainer, epochs: int) -> None:
    trainer.fit_loop.max_epochs = epochs


def set_max_steps(trainer: Trainer, steps: int) -> None:
    trainer.fit_loop.epoch_loop.max_steps = steps


def launch_ranks(trainer: Trainer) -> None:
    """Early, so that they share the caches' work. They then see the folder as rank 0 left it."""
    if (strategy := trainer.strategy).launcher:
        strategy.launcher.launch(strategy.setup_environment, trainer=trainer)
        strategy.barrier()


def check_after_validation(stopping: EarlyStopping) -> None:
    """An epoch may end before the first validation."""
    stopping._check_on_train_epoch_end = False


def drop_anonymous_option(logger: WandbLogger) -> None:
    """W&B's client has dropped it, and warns about it."""
    logger._wandb_init.pop("anonymous", None)


class _NamedCheckpoints(_CheckpointConnector):
    _hpc_resume_path = None


def without_requeue_checkpoints(trainer: Trainer) -> Trainer:
    """Under SLURM, Lightning would load any hpc_ckpt_N.ckpt that lies in the working folder."""
    trainer._checkpoint_connector = _NamedCheckpoints(trainer)
    return trainer
