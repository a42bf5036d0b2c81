"""What both LightningModules share: the optimiser's step, and evaluation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from lightning import LightningModule
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from rolemask_common.basics.errors import UserError
from rolemask_common.config.seeds import derive
from rolemask_common.modeling.collate import Batch
from rolemask_common.modeling.network import Network
from rolemask_common.reporting.run_result import TOKENS
from rolemask_common.storage.formats import stamp
from rolemask_common.storage.migration import migrate_checkpoint
from rolemask_common.training import gradients, lightning_internals
from rolemask_common.training.data import Context, StepBatches
from rolemask_common.training.metrics import ByExample
from rolemask_common.training.schedule import Period, Schedule, linear_schedule
from rolemask_common.training.settings import ModelSettings

NetworkT = TypeVar("NetworkT", bound=Network)
BatchT = TypeVar("BatchT", bound=Batch)

Prediction = dict[str, object]

SKIPPED = "skipped"
"""In the history, it marks a step that overflowed under fp16."""


class Evaluated(NamedTuple):
    rows: Sequence[Sequence[int]]
    """For the metric. Each starts with its example's index."""
    predictions: list[Prediction]
    references: list[Prediction]
    """Each example's `id`, and its `gold` answer."""
    loss: Tensor
    """Summed over the batch."""


@dataclass(frozen=True)
class _Unread:
    """A step's values, still on the device. The gradient's norm comes last."""

    step: int
    names: list[str]
    values: Tensor
    rates: dict[str, float]
    tokens: int


class Task(LightningModule, ABC, Generic[NetworkT, BatchT]):
    """Optimisation is manual, because a step is several micro-batches and several gradients.

    Losses are divided by their count over all ranks, so the ranks' gradients are summed.
    """

    metric = "f1"
    stop_in_warmup = True
    later_wins_ties = False

    def __init__(
        self, network: NetworkT, scores: ByExample, settings: ModelSettings, context: Context
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.strict_loading = False
        self.network, self.scores = network, scores
        self.warmup, self.clip = settings.warmup, settings.clip
        self.seed, self.timetable, self.runtime = context.seed, context.timetable, context.runtime
        self.latest: dict[str, float] = {}
        self.validation_loss = math.nan
        self._predictions: dict[int, tuple[Prediction, Prediction]] = {}
        self._losses: list[Tensor] = []
        self._unread: list[_Unread] = []
        self._tokens, self._may_owe_validation = 0, False

    @abstractmethod
    def make_optimizer(self) -> Optimizer:
        """Each parameter group has its peak `lr`, and the `name` of the option that sets it."""

    @abstractmethod
    def evaluate(self, batch: BatchT) -> Evaluated:
        """Predictions and references are JSON."""

    @cached_property
    def trained_parameters(self) -> list[nn.Parameter]:
        """In the order of a flat gradient."""
        return [p for p in self.network.parameters() if p.requires_grad]

    def configure_optimizers(self) -> tuple[list[Optimizer], list[Schedule]]:
        optimizer = self.make_optimizer()
        self._rate_names = [group["name"] for group in optimizer.param_groups]
        self._schedule = Schedule(optimizer, self._rate)
        return [optimizer], [self._schedule]

    @property
    def stage(self) -> int:
        return self.timetable.stage_at(self.current_epoch)

    @property
    def period(self) -> Period:
        return self.timetable.periods[self.stage]

    @property
    def stage_steps(self) -> range:
        trainer = self.trainer
        return self.timetable.steps(
            self.stage, int(trainer.num_training_batches), trainer.max_steps
        )

    @property
    def warming_up(self) -> bool:
        steps = self.stage_steps
        rising = 0 if self.period.lr else int(self.warmup * len(steps))
        return self.global_step - steps.start < rising

    @property
    def protected_share(self) -> float:
        """The share of the main stage's steps in which early stopping must wait."""
        return 0 if self.stop_in_warmup else self.warmup

    def possible_steps(self, best_step: int = 0) -> range:
        per_epoch, limit = int(self.trainer.num_training_batches), self.trainer.max_steps
        return self.timetable.possible_steps(per_epoch, limit, self.protected_share, best_step)

    def _rate(self, step: int, peak: float) -> float:
        steps = self.stage_steps
        return self.period.lr or peak * linear_schedule(step - steps.start, len(steps), self.warmup)

    @property
    def scaler(self) -> GradScaler | None:
        return getattr(self.trainer.precision_plugin, "scaler", None)

    def loss_scale(self) -> Tensor | float:
        return self.scaler.scale(self.trained_parameters[0].new_ones(())) if self.scaler else 1.0

    def on_train_start(self) -> None:
        every = self.trainer.check_val_every_n_epoch or 1
        validates = self.trainer.enable_validation and (self.current_epoch + 1) % every == 0
        if self._may_owe_validation and validates and self._validates_after(self.global_step):
            lightning_internals.validate_now(self.trainer)

    def on_train_batch_start(self, batch: StepBatches[BatchT], batch_idx: int) -> None:
        torch.manual_seed(derive(self.seed, "dropout", self.global_step, self.global_rank))
        self._tokens = sum(batches.tokens for batches in batch.named.values())
        if self.timetable.main or any(one.validation_steps for one in self.timetable.periods):
            due = self._validates_after(self.global_step + 1)
            lightning_internals.validate_after(self.trainer, batch_idx, due)

    def _validates_after(self, done: int) -> bool:
        every, steps = (
            self.period.validation_steps or self.trainer.num_training_batches,
            self.stage_steps,
        )
        has_head = self.stage >= self.timetable.main
        return has_head and ((done - steps.start) % every == 0 or done == steps.stop)

    def gradient(self, losses: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        """The flat gradient of the sum of `losses` over all ranks, and that sum."""
        return gradients.flat_gradient(
            losses, self.trained_parameters, self.scaler, self.trainer.world_size
        )

    def clipped_parts(self, gradient: Tensor) -> Sequence[Tensor]:
        """The parts of a flat gradient that are each clipped alone."""
        return [gradient]

    def update(
        self, gradient: Tensor, values: Mapping[str, Tensor], idle: Collection[nn.Parameter] = ()
    ) -> None:
        """Clip, take the optimiser's step, and keep `values` for the history.

        `idle` parameters are left as they are. Under fp16, a step that overflowed is skipped.
        """
        scale = self.loss_scale()
        norm = torch.stack(
            [gradients.clip(part, self.clip, scale) for part in self.clipped_parts(gradient)]
        ).max()
        gradients.set_gradients(self.trained_parameters, gradient)
        for parameter in idle:
            parameter.grad = None
        optimizer = self.optimizers()
        assert isinstance(optimizer, LightningOptimizer)
        if self.global_step == self.stage_steps.start:
            optimizer.optimizer.state.clear()
        self._schedule.step(self.global_step)
        optimizer.step()
        optimizer.zero_grad()
        rates = zip(self._rate_names, self._schedule.get_last_lr(), strict=True)
        together = torch.stack([*(value.detach().to(norm) for value in values.values()), norm])
        named = {name: float(rate) for name, rate in rates}
        self._unread.append(_Unread(self.global_step, list(values), together, named, self._tokens))

    def read_values(self) -> dict[int, dict[str, float]]:
        """The values of each step since the last call, in one read from the device."""
        unread, self._unread = self._unread, []
        numbers = iter(torch.cat([one.values for one in unread]).tolist() if unread else [])
        found = {}
        for one in unread:
            values, norm = {name: next(numbers) for name in one.names}, next(numbers)
            # Where a gradient overflowed, so may the weights that make one loss of several.
            losses = [v for name, v in values.items() if name.startswith("loss/")]
            if not all(map(math.isfinite, losses or [values["loss"]])):
                raise _diverged("loss", one.step)
            if not math.isfinite(norm):
                if not self.scaler:
                    raise _diverged("gradient", one.step)
                values[SKIPPED] = 1
            values |= {"gradient_norm": norm, TOKENS: one.tokens}
            kept = {name: round(v, 6) for name, v in values.items() if math.isfinite(v)}
            found[one.step] = kept | {name: float(f"{r:.6g}") for name, r in one.rates.items()}
        return found

    def validation_step(self, step: StepBatches[BatchT]) -> None:
        rows: list[Sequence[int]] = []
        for batches in step.named.values():
            for found, predictions, references, loss in map(self.evaluate, batches):
                self._losses.append(loss)
                rows += found
                for row, prediction, reference in zip(found, predictions, references, strict=True):
                    self._predictions[row[0]] = prediction, reference
        self.scores.update(rows)

    def on_validation_epoch_start(self) -> None:
        self.scores.reset()
        self._predictions, self._losses = {}, []

    def on_validation_epoch_end(self) -> None:
        self.latest = dict(self.scores.compute())
        if self.trainer.state.fn == "fit":
            sums = torch.tensor(
                [sum(map(float, self._losses)), len(self._predictions)],
                dtype=torch.float64,
                device=self.device,
            )
            gradients.sum_over_ranks(sums, self.trainer.world_size)
            self.validation_loss = round(float(sums[0] / sums[1]), 5)
            values = self.latest | {"loss": self.validation_loss}
            logged = {f"validation/{name}": float(value) for name, value in values.items()}
            self.log_dict(logged, logger=False)

    test_step = predict_step = validation_step
    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start
    on_test_epoch_end = on_validation_epoch_end

    def all_predictions(self, with_gold: bool = True) -> list[Prediction]:
        """The last evaluation's predictions from every rank, in the order of the data."""
        by_rank = [self._predictions] * self.trainer.world_size
        if self.trainer.world_size > 1:
            dist.all_gather_object(by_rank, self._predictions)
        merged = {index: value for part in by_rank for index, value in part.items()}
        ordered = (merged[index] for index in sorted(merged))
        return [found | reference if with_gold else found for found, reference in ordered]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        migrate_checkpoint(checkpoint)
        self._may_owe_validation = lightning_internals.settle_progress(checkpoint)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = {
            name: t
            for name, t in checkpoint["state_dict"].items()
            if not name.startswith("network.")
        }
        trained = {f"network.{name}": t for name, t in self.network.trained_state().items()}
        checkpoint["state_dict"] = state | trained
        checkpoint["rolemask"] = stamp(self.network.program) | self.network.card()


SomeTask = Task[Any, Any]


def _diverged(what: str, step: int) -> UserError:
    return UserError(
        f"the {what} is not finite at step {step}. "
        "Lower the learning rate, or train with --trainer.precision 32-true"
    )
