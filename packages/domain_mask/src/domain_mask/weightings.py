"""Weightings: how the objectives' gradients become one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from domain_mask.model import tartan
from domain_mask.model.batch import TextBatch
from domain_mask.model.network import TextNetwork
from domain_mask.training.draws import Step
from rolemask_common.seeds import derive
from rolemask_common.training.data import MicroBatches
from rolemask_common.training.gradients import sum_over_ranks

Loss = Callable[[TextBatch], Tensor]


@dataclass
class Gradients:
    """One step's objectives, in order. Everything is already summed over the ranks."""

    names: list[str]
    losses: Tensor
    flat: list[Tensor]
    """Each one's gradient for all trained parameters. Under fp16, all carry the loss scale."""
    shared_size: int
    """A flat gradient starts with this many numbers for the shared encoder."""
    network: TextNetwork
    batches: Mapping[str, MicroBatches[TextBatch]]
    """What the weighting's own `batches` gave."""
    of: Callable[[MicroBatches[TextBatch], Loss], tuple[Tensor, Tensor]]
    """The flat gradient and the value of another loss."""
    seed: int
    step: int
    ranks: int
    logged: dict[str, Tensor] = field(default_factory=dict)
    """More values for the run's history."""

    @property
    def shared(self) -> list[Tensor]:
        return [gradient[: self.shared_size] for gradient in self.flat]


class Weighting(nn.Module):
    """`equal`: the mean of the gradients. Subclass it to add a weighting.

    Keep any state in buffers, which checkpoints hold.
    """

    def build(self, names: Sequence[str]) -> None:
        """Make any state for these objectives."""

    def batches(self, step: Step) -> dict[str, MicroBatches[TextBatch]]:
        """Any batches of its own, by name. They are made ahead, on the CPU."""
        return {}

    def weights(self, gradients: Gradients) -> Tensor:
        """A weight for each objective."""
        return torch.full_like(gradients.losses, 1 / len(gradients.names))

    def combine(self, gradients: Gradients, weights: Tensor) -> Tensor:
        """The step's flat gradient: Σ w_k · g_k. It may overwrite the objectives' own."""
        total = gradients.flat[0].mul_(weights[0])
        for weight, gradient in zip(weights[1:], gradients.flat[1:], strict=True):
            total.addcmul_(gradient, weight)
        return total


class MetaWeighting(Weighting):
    """`meta-tartan`: weights that follow the validation gradient, at rate `lr`."""

    logits: Tensor

    def __init__(self, lr: float = 0.01) -> None:
        super().__init__()
        self.lr = lr

    def build(self, names: Sequence[str]) -> None:
        self.register_buffer("logits", torch.zeros(len(names)))

    def batches(self, step: Step) -> dict[str, MicroBatches[TextBatch]]:
        fitting, validation = step.validation_pair()
        return {"fitting": step.batch(fitting), "validation": step.batch(validation)}

    def weights(self, gradients: Gradients) -> Tensor:
        similarity = tartan.cosines(gradients.shared, self._validation_gradient(gradients))
        finite = similarity.isfinite().all()
        # Whichever gradient overflowed, the scaler has to see it and skip the step.
        gradients.flat[0][:1].masked_fill_(~finite, torch.inf)
        self.logits = tartan.update_logits(self.logits, similarity.where(finite, 0), self.lr)
        for name, cosine in zip(gradients.names, similarity, strict=True):
            gradients.logged[f"cosine/{name}"] = cosine
        return self.logits.softmax(0)

    def _validation_gradient(self, gradients: Gradients) -> Tensor:
        """g_val. Without dropout, the fresh head's features need computing only once."""
        network, fitting = gradients.network, gradients.batches["fitting"]
        network.eval()
        table = self.logits.new_zeros(fitting.count, network.width + 1)
        with torch.no_grad():
            for batch in fitting:
                rows = torch.cat([network.features(batch).to(table), batch.labels[:, None]], 1)
                table.index_copy_(0, batch.indices, rows)
        sum_over_ranks(table, gradients.ranks)
        seed = derive(gradients.seed, "head", gradients.step)
        head = tartan.fresh_head(table[:, :-1], table[:, -1].long(), len(network.labels), seed)
        gradient, _ = gradients.of(
            gradients.batches["validation"], lambda batch: network.task_loss(batch, head)
        )
        network.train()
        return gradient[: gradients.shared_size]


WEIGHTINGS: dict[str, type[Weighting]] = {"equal": Weighting, "meta-tartan": MetaWeighting}
