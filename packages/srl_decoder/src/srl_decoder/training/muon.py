"""Muon (Jordan et al., 2024) for weight matrices, beside AdamW for everything else.

torch.optim.Muon works in bf16, which most CPUs have to emulate, and is an optimiser of its own.
"""

from collections.abc import Callable
from typing import Any

import torch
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


class MuonAdamW(torch.optim.AdamW):
    """A group with `muon: True` steps along its orthogonalised Nesterov momentum."""

    def __init__(self, groups: list[dict[str, object]]) -> None:
        super().__init__(groups, fused=True)
        # The fused kernel would undo fp16's loss scale, and skip an overflow, for its part alone.
        self._step_supports_amp_scaling = False

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for matrix in group["params"] if group.get("muon") else []:
                self._step_matrix(matrix, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrix(self, matrix: Tensor, lr: float, decay: float) -> None:
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:
            # AdamW looks for a step count when it loads a checkpoint.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        momentum = state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
        with torch.autocast(matrix.device.type, enabled=False):
            direction = orthogonalise(matrix.grad.lerp(momentum, MOMENTUM))
        # This scale makes a step about as large as AdamW's at the same rate.
        matrix.mul_(1 - lr * decay).sub_(direction, alpha=lr * 0.2 * max(matrix.shape) ** 0.5)
        # AdamW passes over a parameter that has no gradient.
        matrix.grad = None
