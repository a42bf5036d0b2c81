"""META-TARTAN's formulas: the fresh validation head, and the task-weight update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Head(nn.Module):
    """The first token's state → dropout → linear + tanh → dropout if `after_tanh` → linear."""

    def __init__(
        self,
        width: int,
        classes: int,
        dropout: float = 0.0,
        after_tanh: bool = False,
        activation: nn.Module | None = None,
    ) -> None:
        """An `activation` takes the place of tanh."""
        super().__init__()
        self.after_tanh, self.activation = after_tanh, activation or nn.Tanh()
        self.dropout = nn.Dropout(dropout)
        self.dense, self.output = nn.Linear(width, width), nn.Linear(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.activation(self.dense(self.dropout(features)))
        return self.output(self.dropout(hidden) if self.after_tanh else hidden)


def fresh_head(features: Tensor, labels: Tensor, classes: int, seed: int, lr: float = 1e-3) -> Head:
    """A new head, fitted alone on some texts' features [batch, hidden], and then frozen.

    It depends on its arguments alone, so it is alike on every rank.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = Head(features.shape[1], classes).to(features.dtype)
    parameters = list(head.parameters())
    for parameter in parameters if features.is_cuda else []:
        parameter.data = parameter.data.pin_memory().to(features.device, non_blocking=True)
    optimizer = torch.optim.AdamW(parameters, lr=lr, weight_decay=0.1, fused=True)
    # Leaving the loop would make the host wait for the loss, so it runs on, and `kept` stops.
    kept = [parameter.detach().clone() for parameter in parameters]
    previous = features.new_full((), torch.inf)
    stopped = torch.zeros_like(previous, dtype=torch.bool)
    with torch.autocast(features.device.type, enabled=False):
        for _ in range(10):
            loss = F.cross_entropy(head(features), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            kept = [old.where(stopped, new.data) for old, new in zip(kept, parameters, strict=True)]
            stopped = stopped | ((previous - loss.detach()).abs() < 1e-3)
            previous = loss.detach()
    for parameter, values in zip(parameters, kept, strict=True):
        parameter.data = values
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
    # A CPU's fp32 sum over a hundred million terms would lose digits. A GPU sums as a tree.
    size = 2**20 if a.is_cpu else 2**30
    parts = [x.dot(y) for x, y in zip(a.split(size), b.split(size), strict=True)]
    return torch.stack(parts).double().sum()
