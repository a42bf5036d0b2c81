"""Lightning's habits that cannot work here. Each is refused by name, before training."""

import re
from collections.abc import Collection, Iterable

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch import callbacks as lightning

from rolemask_common.basics.errors import UserError
from rolemask_common.training.lightning_internals import check_after_validation
from rolemask_common.training.schedule import Timetable

_OPTIONS = {
    "accumulate_grad_batches": "data.batch_size is the whole step; data.batch_tokens bounds memory",
    "gradient_clip_val": "set model.clip",
    "use_distributed_sampler": "the ranks already share each batch",
    "val_check_interval": "domain-mask has model.validation_steps; srl-decoder goes by epochs",
    "overfit_batches": "set data.max_train",
    "fast_dev_run": "set trainer.max_steps",
}
_SECTIONS = {
    "optimizer": "the optimiser is AdamW. Set model.lr, model.head_lr and model.weight_decay",
    "lr_scheduler": "the rate rises over model.warmup, and then falls linearly",
}
_AVERAGING = "a run keeps the weights that did best on validation data, and never an average"
_CALLBACKS: dict[type, str] = {
    lightning.WeightAveraging: _AVERAGING,
    lightning.StochasticWeightAveraging: _AVERAGING,
    lightning.GradientAccumulationScheduler: _OPTIONS["accumulate_grad_batches"],
    lightning.BatchSizeFinder: _OPTIONS["accumulate_grad_batches"],
    lightning.LearningRateFinder: "put the rates in sweep.grid, and run tune",
    lightning.BaseFinetuning: "the trained layers are chosen once, by the model's options",
    lightning.Timer: "set trainer.max_time, which leaves the run unfinished",
    lightning.ModelPruning: "a model folder cannot hold its masks",
}


def refuse_sections(parser_message: str) -> None:
    """LightningCLI's two sections that the parser does not know."""
    if found := re.search(r"(?:--|['\"])(optimizer|lr_scheduler)\b", parser_message):
        raise UserError(f"{found[1]} cannot be used: {_SECTIONS[found[1]]}")


def refuse_options(trainer: Namespace, defaults: Namespace, tests_after_training: bool) -> None:
    for name, advice in _OPTIONS.items():
        if trainer[name] != defaults[name]:
            raise UserError(f"trainer.{name} cannot be used: {advice}")
    # The whole number 1 is one batch, and 1.0 is all of them.
    if tests_after_training and repr(trainer.limit_test_batches) not in ("None", "1.0"):
        raise UserError(
            "trainer.limit_test_batches cannot be used: set data.max_eval, or --run_test false"
        )


def vet_callbacks(callbacks: Iterable[object], scores: Collection[str]) -> None:
    logged = [f"validation/{name}" for name in ("loss", *scores)]
    for callback in callbacks:
        name = type(callback).__name__
        for kind, advice in _CALLBACKS.items():
            if isinstance(callback, kind):
                raise UserError(f"{name} cannot be used: {advice}")
        if isinstance(callback, lightning.EarlyStopping | lightning.ModelCheckpoint) and (
            callback.monitor not in (None, "epoch", "step", *logged)
        ):
            raise UserError(
                f"{name} cannot monitor {callback.monitor}. Choose among {', '.join(logged)}"
            )
        if isinstance(callback, lightning.EarlyStopping):
            check_after_validation(callback)


def refuse_stopping_between_stages(callbacks: Iterable[object], stages: int) -> None:
    if stages > 1 and any(isinstance(one, lightning.EarlyStopping) for one in callbacks):
        raise UserError("EarlyStopping cannot be used with several stages: set model.patience")


def refuse_ending_in_pretraining(
    timetable: Timetable, steps_per_epoch: int, trainer: Trainer
) -> None:
    limit = trainer.limit_train_batches
    per_epoch = (
        min(steps_per_epoch, limit) if isinstance(limit, int) else int(steps_per_epoch * limit)
    )
    if 0 < trainer.max_steps <= (steps := timetable.first_epoch(timetable.main) * per_epoch):
        raise UserError(
            f"trainer.max_steps is {trainer.max_steps:,}, and pretraining alone takes {steps:,} "
            "steps, so the end task would never be trained. Raise it, or pretrain less"
        )
