"""Flat gradients, summed over ranks. Nothing here makes the host wait for the device."""

from collections.abc import Iterable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.amp import GradScaler


def sum_over_ranks(tensor: Tensor, ranks: int) -> None:
    if ranks > 1:
        dist.all_reduce(tensor)


def flat_gradient(
    losses: Iterable[Tensor],
    parameters: Sequence[nn.Parameter],
    scaler: GradScaler | None,
    ranks: int,
) -> tuple[Tensor, Tensor]:
    """The gradient of the sum of `losses` over all ranks, and that sum.

    The gradient still carries fp16's loss scale. Each loss is backpropagated before the next is
    computed, so memory holds one micro-batch.
    """
    total = parameters[0].new_zeros(1)
    for loss in losses:
        # Not manual_backward: DDP would expect every rank to have as many micro-batches.
        (scaler.scale(loss) if scaler else loss).backward()
        total += loss.detach()
    parts = [p.new_zeros(()).expand(p.numel()) if p.grad is None else p.grad for p in parameters]
    for parameter in parameters:
        parameter.grad = None
    flat = torch.cat([*(part.to_dense().flatten() for part in parts), total])
    sum_over_ranks(flat, ranks)
    return flat[:-1], flat[-1].clone()


def set_gradients(parameters: Sequence[nn.Parameter], flat: Tensor) -> None:
    parts = flat.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view_as(parameter)


def clip(gradient: Tensor, limit: float, scale: Tensor | float) -> Tensor:
    """Shorten a gradient, in place, to a norm of `limit` times `scale`. Returns its former norm."""
    norm = gradient.dot(gradient).sqrt() / scale
    gradient *= (limit / (norm + 1e-6)).where(norm > limit, 1)
    return norm
