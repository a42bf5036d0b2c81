"""All that we do with Lightning's private parts, which any of its releases may change."""

from typing import Any

from lightning import Callback, Trainer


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
    loop = trainer.fit_loop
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
