"""Muon (Jordan et al., 2024) for weight matrices, beside AdamW for everything else.

torch.optim.Muon works in bf16, which most CPUs have to emulate, and is an optimiser of its own.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

MOMENTUM = 0.9


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


def _orthogonalise_all(matrices: list[Tensor]) -> list[Tensor]:
    """Every rank has the same matrices, so each takes a share of the work."""
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    by_size = sorted(matrices, key=Tensor.numel)
    for matrix in by_size[rank::ranks]:
        with torch.autocast(matrix.device.type, enabled=False):
            matrix.copy_(orthogonalise(matrix))
    if ranks > 1:
        for index, matrix in enumerate(by_size):
            dist.broadcast(matrix, index % ranks)
    return matrices


class MuonAdamW(torch.optim.AdamW):
    """A group with `muon: True` steps along its orthogonalised Nesterov momentum."""

    def __init__(self, groups: list[dict[str, object]]) -> None:
        super().__init__(groups, fused=True)
        # The fused kernel would undo fp16's loss scale, and skip an overflow, for its part alone.
        self._step_supports_amp_scaling = False

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        chosen = [(m, g) for g in self.param_groups if g.get("muon") for m in g["params"]]
        directions = _orthogonalise_all([self._nesterov(matrix) for matrix, _ in chosen])
        for (matrix, group), direction in zip(chosen, directions, strict=True):
            # This scale makes a step about as large as AdamW's at the same rate.
            size = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
            matrix.detach().mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                direction, alpha=size
            )
            # AdamW passes over a parameter that has no gradient.
            matrix.grad = None
        super().step()
        return loss

    def _nesterov(self, matrix: Tensor) -> Tensor:
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:
            # AdamW looks for a step count when it loads a checkpoint.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
