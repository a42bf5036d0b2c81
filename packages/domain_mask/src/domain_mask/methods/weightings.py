"""Weightings: how the objectives' gradients become one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from domain_mask.methods.draws import Step
from domain_mask.methods.objectives import Objective
from domain_mask.model import tartan
from domain_mask.model.batch import TextBatch
from domain_mask.model.network import TextNetwork
from rolemask_common.basics.errors import UserError
from rolemask_common.config.seeds import derive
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
    scale: Tensor | float = 1.0
    """fp16's loss scale."""
    autocast: Callable[[], AbstractContextManager[None]] = nullcontext
    """A weighting runs in full precision. This gives a block the run's own, as `of` has."""
    logged: dict[str, Tensor] = field(default_factory=dict)
    """More values for the run's history."""

    @property
    def shared(self) -> list[Tensor]:
        return [gradient[: self.shared_size] for gradient in self.flat]

    def unless_overflowed(self, cosines: Tensor) -> Tensor:
        """Zeros, if a gradient overflowed. Whichever it was, the scaler then skips the step."""
        finite = cosines.isfinite().all()
        self.flat[0][:1].masked_fill_(~finite, torch.inf)
        return cosines.where(finite, 0)


class Weighting(nn.Module):
    """`equal`: the mean of the gradients. Subclass it to add a weighting.

    Keep any state in buffers, which checkpoints hold.
    """

    steers_batches = False
    """Whether `draw` reads the weighting's state, so that no batch can be made ahead."""

    def build(self, names: Sequence[str]) -> None:
        """Make any state for these objectives."""

    def draw(
        self, step: Step, objectives: Sequence[Objective]
    ) -> dict[str, MicroBatches[TextBatch]]:
        """The batch of each objective that this step trains, by its name."""
        return {one.name: one.batch(step) for one in objectives}

    def most_in_a_step(self, objectives: Sequence[Objective]) -> int:
        """For estimates of memory."""
        return len(objectives)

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
    """`meta-tartan`: weights that follow the validation gradient g_val, at rate `lr`.

    The other arguments are for the authors' code. `batches` has the size of each validation batch
    that gives a g_val, and their cosines are averaged. `dropout` stays on for g_val. With
    `delayed`, a step uses the weights from before its own update.
    """

    logits: Tensor

    def __init__(
        self,
        lr: float = 0.01,
        batches: list[int] | None = None,
        dropout: bool = False,
        delayed: bool = False,
    ) -> None:
        super().__init__()
        if batches is not None and min(batches, default=0) < 1:
            raise UserError(f"meta-tartan: batches lists sizes above 0, and cannot be {batches}")
        self.lr, self.sizes, self.dropout, self.delayed = lr, batches, dropout, delayed

    def build(self, names: Sequence[str]) -> None:
        self.register_buffer("logits", torch.zeros(len(names)))

    def batches(self, step: Step) -> dict[str, MicroBatches[TextBatch]]:
        fitting, *others = step.validation_pair()
        if self.sizes:
            examples = step.examples("validation")
            others = [
                [examples[i] for i in step.random("g_val", n).permutation(len(examples))[:size]]
                for n, size in enumerate(self.sizes)
            ]
        named = {f"validation {n}": step.batch(examples) for n, examples in enumerate(others)}
        return named | {"fitting": step.batch(fitting)}

    def weights(self, gradients: Gradients) -> Tensor:
        found = [tartan.cosines(gradients.shared, g) for g in self._validation_gradients(gradients)]
        similarity = torch.stack(found).mean(0)
        before = self.logits
        self.logits = tartan.update_logits(before, gradients.unless_overflowed(similarity), self.lr)
        for name, cosine in zip(gradients.names, similarity, strict=True):
            gradients.logged[f"cosine/{name}"] = cosine
        return (before if self.delayed else self.logits).softmax(0)

    def _validation_gradients(self, gradients: Gradients) -> Iterator[Tensor]:
        network = gradients.network.eval()
        head = fitted_head(gradients)
        if self.dropout:
            network.train()
        for number in range(len(self.sizes) if self.sizes else 1):
            batches = gradients.batches[f"validation {number}"]
            gradient, _ = gradients.of(batches, lambda batch: network.task_loss(batch, head))
            yield gradient[: gradients.shared_size]
        network.train()


def fitted_head(gradients: Gradients, lr: float = 1e-3) -> tartan.Head:
    """A fresh head for the batch `fitting`. Without dropout, its features are computed once."""
    network, fitting = gradients.network, gradients.batches["fitting"]
    table = gradients.losses.new_zeros(fitting.count, network.width + 1)
    with torch.no_grad(), gradients.autocast():
        for batch in fitting:
            rows = torch.cat([network.pooled(batch).to(table), batch.labels[:, None]], 1)
            table.index_copy_(0, batch.indices, rows)
    sum_over_ranks(table, gradients.ranks)
    seed = derive(gradients.seed, "head", gradients.step)
    return tartan.fresh_head(table[:, :-1], table[:, -1].long(), len(network.labels), seed, lr)


WEIGHTINGS: dict[str, type[Weighting]] = {"equal": Weighting, "meta-tartan": MetaWeighting}
