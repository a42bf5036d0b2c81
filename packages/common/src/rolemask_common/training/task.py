"""What both LightningModules share: gradients over ranks, the optimiser step and evaluation."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from lightning import LightningModule
from torch import Tensor, nn

from rolemask_common.errors import UserError
from rolemask_common.modeling.network import Network
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.seeds import derive
from rolemask_common.storage.formats import stamp
from rolemask_common.training.data import Place
from rolemask_common.training.metrics import ByExample


class Task(LightningModule):
    """Optimisation is manual, because a step is several passes and may need several gradients.

    Losses are divided by their count over all ranks, so the ranks' gradients are summed.
    """

    network_class: ClassVar[type[Network]]
    network: Any
    metric = "f1"

    def __init__(self, scores: ByExample, warmup: float, clip: float, patience: int | None) -> None:
        super().__init__()
        if not 0 <= warmup < 1:
            raise UserError(f"model.warmup is a share of the steps, from 0 to below 1: {warmup}")
        self.automatic_optimization = False
        self.strict_loading = False
        self.scores, self.warmup, self.clip, self.patience = scores, warmup, clip, patience
        self.stop_in_warmup = True
        self.seed = 0
        self.lead_steps = 0
        self.latest: dict[str, float] = {}
        self.predictions: dict[int, Any] = {}

    def find_backbone(self) -> Pretrained:
        raise NotImplementedError

    def other_inputs(self, data: Any) -> dict[str, str]:
        """Hashes of what the settings only name, such as a term list."""
        return {}

    def check(self, data: Any, place: Place) -> None:
        """Refuse, without loading any weights, what cannot work."""

    def disk_needed(self, data: Any, place: Place) -> tuple[int, dict[str, int]]:
        """The bytes of the trained weights, and of each cache entry that is still to be made."""
        raise NotImplementedError

    def create(self, data: Any) -> Network:
        """Make the network to be trained, and have `data` make its examples for it."""
        raise NotImplementedError

    def adopt(self, network: Network, data: Any) -> None:
        """Take a trained network, and have `data` make its examples for it."""
        raise NotImplementedError

    def lead_epochs(self, data: Any) -> int:
        """Epochs that come before those of the end task, and have a schedule of their own."""
        return 0

    def evaluate(self, batch: Any) -> tuple[Sequence[Sequence[int]], list[Any]]:
        """A batch's rows for the metric, and its predictions as JSON."""
        raise NotImplementedError

    def analyse(self, data: Any, predictions: list[Any]) -> tuple[dict[str, Any], list[list[int]]]:
        """What the report shows besides scores, and the counts for its bootstrap.

        A row of counts is (test sentence, class, correct, predicted, gold).
        """
        raise NotImplementedError

    def trained_parameters(self) -> list[nn.Parameter]:
        return [p for p in self.network.parameters() if p.requires_grad]

    def gradient(self, losses: Iterable[Tensor]) -> tuple[Tensor, float]:
        """The gradient of the sum of `losses` over all ranks, and that sum.

        The gradient is flat, in the order of `trained_parameters`, and still carries fp16's loss
        scale. Each loss is backpropagated before the next is computed.
        """
        parameters = self.trained_parameters()
        flat = parameters[0].new_zeros(sum(p.numel() for p in parameters) + 1)
        _set_gradients(parameters, flat[:-1])
        for loss in losses:
            # Not manual_backward: DDP would expect every rank to make the same number of passes.
            (self.scaler.scale(loss) if self.scaler else loss).backward()
            flat[-1] += loss.detach()
        self.sum_over_ranks(flat)
        if not flat[-1].isfinite():
            raise UserError(self._diverged("loss"))
        return flat[:-1], float(flat[-1])

    def descend(self, gradient: Tensor, idle: Collection[nn.Parameter] = ()) -> None:
        """Clip, and take the optimiser's step. The scaler skips a step that has overflowed."""
        norm = float(gradient.dot(gradient).sqrt()) / (
            self.scaler.get_scale() if self.scaler else 1
        )
        if not (self.scaler or norm < float("inf")):
            raise UserError(self._diverged("gradient"))
        if norm > self.clip:
            gradient *= self.clip / (norm + 1e-6)
        _set_gradients(self.trained_parameters(), gradient)
        for parameter in idle:
            parameter.grad = None
        optimizer: Any = self.optimizers()
        if self.global_step == self.lead_steps:
            optimizer.optimizer.state.clear()
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("peak_lr", group["lr"]) * self._rate()
        optimizer.step()
        optimizer.zero_grad()

    @property
    def scaler(self) -> Any:
        return getattr(self.trainer.precision_plugin, "scaler", None)

    @property
    def warmup_end(self) -> int:
        steps = int(self.trainer.estimated_stepping_batches) - self.lead_steps
        return self.lead_steps + int(self.warmup * steps)

    def _rate(self) -> float:
        step, lead = self.global_step, self.lead_steps
        if step < lead:
            return linear_schedule(step, lead, self.warmup)
        steps = int(self.trainer.estimated_stepping_batches)
        return linear_schedule(step - lead, steps - lead, self.warmup)

    def sum_over_ranks(self, tensor: Tensor) -> None:
        if self.trainer.world_size > 1:
            dist.all_reduce(tensor)

    def _diverged(self, what: str) -> str:
        return (
            f"the {what} is not finite at step {self.global_step + 1}. "
            "Lower the learning rate, or train with --trainer.precision 32-true"
        )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        torch.manual_seed(derive(self.seed, "dropout", self.global_step, self.global_rank))

    def validation_step(self, batches: list[Any]) -> None:
        rows: list[Sequence[int]] = []
        for batch in batches:
            found, predictions = self.evaluate(batch.to(self.device))
            rows += found
            self.predictions.update(zip((row[0] for row in found), predictions, strict=True))
        self.scores.update(rows)

    def on_validation_epoch_start(self) -> None:
        self.scores.reset()
        self.predictions = {}

    def on_validation_epoch_end(self) -> None:
        self.latest = dict(self.scores.compute())
        if self.trainer.state.fn == "fit":
            logged = {f"validation/{name}": float(value) for name, value in self.latest.items()}
            self.log_dict(logged, logger=False)

    test_step = predict_step = validation_step
    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start
    on_test_epoch_end = on_validation_epoch_end

    def all_predictions(self) -> list[Any]:
        """The last evaluation's predictions from every rank, in the order of the data."""
        shares: list[Any] = [self.predictions] * self.trainer.world_size
        if self.trainer.world_size > 1:
            dist.all_gather_object(shares, self.predictions)
        merged = {index: value for share in shares for index, value in share.items()}
        return [merged[index] for index in sorted(merged)]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = {
            name: t
            for name, t in checkpoint["state_dict"].items()
            if not name.startswith("network.")
        }
        trained = {f"network.{name}": t for name, t in self.network.trained_state().items()}
        checkpoint["state_dict"] = state | trained
        checkpoint["rolemask"] = stamp(self.network.program) | self.network.card()


def linear_schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at `step`, from 0: up over the warm-up, then down towards 0."""
    rising = int(warmup * steps)
    return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


def _set_gradients(parameters: list[nn.Parameter], flat: Tensor) -> None:
    for parameter, part in zip(
        parameters, flat.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.grad = part.view_as(parameter)
