"""The loop for a short training that leaves no run folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import TypeVar

import torch
from torch import Tensor

from rolemask_common.basics.progress import progress
from rolemask_common.config import seeds

BatchT = TypeVar("BatchT")
ItemT = TypeVar("ItemT")

_WARMUP = 0.05


def in_batches(items: Sequence[ItemT], size: int, steps: int, seed: int) -> Iterator[list[ItemT]]:
    """So many batches, from the items in a new order for each epoch."""
    orders = (seeds.generator(seed, "adapt", epoch).permutation(len(items)) for epoch in count(1))
    batches = (
        order[start : start + size] for order in orders for start in range(0, len(order), size)
    )
    return ([items[index] for index in batch] for batch in islice(batches, steps))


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
