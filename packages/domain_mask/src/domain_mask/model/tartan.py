"""META-TARTAN's formulas: the fresh validation head, and the task-weight update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Head(nn.Module):
    """The first token's state → dropout → linear + tanh → linear."""

    def __init__(self, width: int, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.dense, self.output = nn.Linear(width, width), nn.Linear(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(torch.tanh(self.dense(self.dropout(features))))


def fresh_head(features: Tensor, labels: Tensor, classes: int, seed: int) -> Head:
    """A new head, fitted alone on validation features [batch, hidden], and then frozen.

    It depends on its arguments alone, so it is alike on every rank.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = Head(features.shape[1], classes).to(features)
    optimizer = torch.optim.AdamW(head.parameters(), lr=1e-3, weight_decay=0.1, fused=True)
    previous = float("inf")
    with torch.autocast(features.device.type, enabled=False):
        for _ in range(10):
            loss = F.cross_entropy(head(features), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if abs(previous - loss.item()) < 1e-3:
                break
            previous = loss.item()
    return head.requires_grad_(False)


def cosines(gradients: Sequence[Tensor], validation: Tensor) -> Tensor:
    """cos(g_k, g_val) for flat gradients: 0 for a zero one, and NaN for one that overflowed."""
    norm = _dot(validation, validation).sqrt()
    return torch.stack(
        [_dot(g, validation) / (_dot(g, g).sqrt() * norm).clamp_min(1e-300) for g in gradients]
    )


def update_logits(logits: Tensor, similarity: Tensor, lr: float) -> Tensor:
    """logit_k += lr · cos(g_k, g_val). The task weights are softmax(logits)."""
    return logits + lr * similarity.to(logits)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    # One fp32 sum over a hundred million terms would lose digits.
    parts = [x.dot(y) for x, y in zip(a.split(2**20), b.split(2**20), strict=True)]
    return torch.stack(parts).double().sum()
