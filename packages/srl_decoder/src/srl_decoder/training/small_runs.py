"""The loop for a short training that leaves no run folder."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from rolemask_common.basics.progress import progress

BatchT = TypeVar("BatchT")

_WARMUP = 0.05


def minimise(
    title: str,
    loss: Callable[[BatchT], Tensor],
    batches: Iterable[BatchT],
    steps: int,
    optimizer: torch.optim.Optimizer,
) -> None:
    """There are `steps` batches in all. The rate rises, and then falls to zero."""
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARMUP * steps), 1 - step / steps)
    )
    with progress(title, steps) as bar:
        for batch in batches:
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
            schedule.step()
            bar.update()
