"""Lightning for a short training that leaves no run folder."""

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from rolemask_common.training.configuration import quieten_lightning

_WARMUP = 0.05


def plain_trainer(epochs: int, device: str) -> lightning.Trainer:
    quieten_lightning()
    return lightning.Trainer(
        accelerator=device,
        devices=1,
        max_epochs=epochs,
        plugins=[LightningEnvironment()],
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def with_warmup(
    optimizer: torch.optim.Optimizer, trainer: lightning.Trainer
) -> OptimizerLRScheduler:
    """The rate rises, and then falls to zero."""
    steps = trainer.estimated_stepping_batches
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARMUP * steps), 1 - step / steps)
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
