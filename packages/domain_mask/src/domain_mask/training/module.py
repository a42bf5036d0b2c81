"""The LightningModule that trains a classifier on its stages' objectives."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from domain_mask.methods.objectives import Objective
from domain_mask.methods.regimes import Stage
from domain_mask.methods.weightings import Gradients, Loss
from domain_mask.model.batch import Example, TextBatch
from domain_mask.model.network import TextNetwork
from domain_mask.training.settings import MaskModelSettings
from rolemask_common.training.data import Context, MicroBatches, StepBatches
from rolemask_common.training.metrics import ClassScores
from rolemask_common.training.task import Evaluated, Prediction, Task


class MaskModule(Task[TextNetwork, TextBatch]):
    def __init__(
        self,
        network: TextNetwork,
        stages: Sequence[Stage],
        settings: MaskModelSettings,
        context: Context,
    ) -> None:
        """A trained network that is only evaluated has no stages."""
        super().__init__(network, ClassScores(knows_training=bool(stages)), settings, context)
        self.stages, self.settings = stages, settings
        self.metric, self.stop_in_warmup = settings.metric, settings.stop_in_warmup
        self.later_wins_ties = settings.later_wins_ties
        self.weightings = nn.ModuleList(stage.weighting for stage in stages)
        self._parts = network.parts()
        self._shared_size = sum(parameter.numel() for parameter in self._parts.shared)
        self._heads = {one: set(one.heads(network)) for s in stages for one in s.objectives}

    @cached_property
    def trained_parameters(self) -> list[nn.Parameter]:
        """The shared encoder's come first, so that its gradient is the start of a flat one."""
        return [parameter for part in self._parts for parameter in part]

    def _idle(self, objectives: Sequence[Objective]) -> set[nn.Parameter]:
        heads = set(self.trained_parameters[len(self._parts.shared) :])
        return heads.difference(*(self._heads[one] for one in objectives))

    def make_optimizer(self) -> torch.optim.Optimizer:
        parts, settings = self._parts, self.settings
        decay, betas = settings.weight_decay, tuple(settings.head_betas or (0.9, 0.999))
        groups = [
            *self._groups("lr", parts.shared + parts.vocabulary_head, decay, (0.9, 0.98)),
            *self._groups("head_lr", parts.head + parts.objectives, 0.1, betas),
        ]
        return torch.optim.AdamW(groups, eps=settings.epsilon, fused=True)

    def _groups(
        self, rate: str, parameters: list[nn.Parameter], decay: float, betas: tuple[float, ...]
    ) -> list[dict[str, object]]:
        group = {"name": rate, "lr": getattr(self.settings, rate), "betas": betas}
        if self.settings.decay_biases_and_norms:
            return [group | {"params": parameters, "weight_decay": decay}]
        matrices = [parameter for parameter in parameters if parameter.ndim > 1]
        vectors = [parameter for parameter in parameters if parameter.ndim <= 1]
        return [
            group | {"params": matrices, "weight_decay": decay},
            group | {"params": vectors, "weight_decay": 0.0, "name": f"{rate} without decay"},
        ]

    def clipped_parts(self, gradient: Tensor) -> Sequence[Tensor]:
        if not self.settings.clip_head_apart:
            return [gradient]
        size = self._shared_size + sum(p.numel() for p in self._parts.vocabulary_head)
        return [gradient[:size], gradient[size:]]

    def on_train_start(self) -> None:
        # A dense gradient would fill a matrix of the whole vocabulary for each micro-batch.
        embeddings = self.network.encoder.mlm.get_input_embeddings()
        embeddings.sparse = self.device.type == "cpu" and not self.runtime.packing
        super().on_train_start()

    def training_step(self, step: StepBatches[TextBatch]) -> None:
        stage = self.stages[self.stage]
        objectives = [one for one in stage.objectives if f"loss/{one.name}" in step.named]
        names = [objective.name for objective in objectives]
        found = [
            self._gradient(step.named[f"loss/{one.name}"], partial(one.loss, self.network))
            for one in objectives
        ]
        gradients = Gradients(
            names=names,
            losses=torch.stack([loss for _, loss in found]),
            flat=[gradient for gradient, _ in found],
            shared_size=self._shared_size,
            network=self.network,
            batches=step.named,
            of=self._gradient,
            autocast=self.trainer.precision_plugin.forward_context,
            seed=self.seed,
            step=self.global_step,
            ranks=self.trainer.world_size,
            scale=self.loss_scale(),
        )
        # In half precision, a product of two scaled gradients would overflow.
        with torch.autocast(self.device.type, enabled=False):
            weights = stage.weighting.weights(gradients)
            total = stage.weighting.combine(gradients, weights)
        values = {f"loss/{n}": loss for n, loss in zip(names, gradients.losses, strict=True)}
        values |= gradients.logged
        if len(names) > 1:
            values |= {f"weight/{n}": weight for n, weight in zip(names, weights, strict=True)}
        values["loss"] = (weights * gradients.losses).sum()
        self.update(total, values, self._idle(objectives))

    def _gradient(self, batches: MicroBatches[TextBatch], loss: Loss) -> tuple[Tensor, Tensor]:
        with self.trainer.precision_plugin.forward_context():
            return self.gradient(loss(batch) / batches.count for batch in batches)

    def evaluate(self, batch: TextBatch) -> Evaluated:
        network = self.network
        logits, labels = network(batch), network.labels
        predictions = network.predictions(logits, batch)
        pairs = zip(batch.examples, predictions, strict=True)
        return Evaluated(
            [(e.index, e.label, labels.index(str(p["label"])), e.unseen) for e, p in pairs],
            list(map(_with_own_columns, predictions, batch.examples)),
            [{"id": example.id, "gold": labels[example.label]} for example in batch.examples],
            F.cross_entropy(logits, batch.labels, network.class_weights, reduction="sum"),
        )


def _with_own_columns(prediction: Prediction, example: Example) -> Prediction:
    taken = {*prediction, "gold"}
    own = example.tokens.extra.items()
    return prediction | {f"own_{name}" if name in taken else name: cell for name, cell in own}
