"""What we add to the published methods. Options combine, in the order that they are listed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.collate import normalised, take
from srl_decoder.features.examples import Example
from srl_decoder.features.plan import Plan
from srl_decoder.model.batch import Batch
from srl_decoder.model.methods import sentence_mean


@dataclass
class Sizes:
    hidden: int
    features: int
    tags: int
    frames: list[str]


class Fields(TypedDict, total=False):
    """What an option can add to a predicted record."""

    frame: str


class Option(nn.Module):
    """Subclass it to add an option. Each hook does nothing until it is overridden.

    Shapes are those of `Batch`.
    """

    def change(self, plan: Plan) -> None:
        """Change how the backbone is used."""

    def build(self, sizes: Sizes) -> None:
        """Make any parameters. An option that changes the features' width updates `sizes`."""

    def build_head(self, sizes: Sizes) -> None:
        """Make any parameters that read the final features, whose width is now settled."""

    def matrices(self) -> list[nn.Parameter]:
        """The hidden layers' weights, which `model.muon_lr` gives to Muon."""
        return []

    def observe(self, examples: Sequence[Example]) -> None:
        """See the training set, before training."""

    def extras(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """More tensors for `batch.extras`. They are made ahead, on the CPU, with no parameters."""
        return {}

    def inputs(self, states: Tensor, batch: Batch) -> Tensor:
        """The trained layers' input [B, R, H]."""
        return states

    def outputs(self, hidden: Tensor, batch: Batch) -> Tensor:
        """Their output [B, L, H], before the method takes its features."""
        return hidden

    def features(self, features: Tensor, batch: Batch) -> Tensor:
        """The method's features [B, L, width]."""
        return features

    def emissions(self, emissions: Tensor, batch: Batch) -> Tensor:
        """The CRF's input [B, L, tags]."""
        return emissions

    def loss(self, features: Tensor, batch: Batch) -> Tensor | float:
        """A second task's loss, summed over the batch."""
        return 0.0

    def fields(self, features: Tensor, batch: Batch) -> list[Fields]:
        """More fields for each predicted record."""
        return [{} for _ in batch.examples]


class Position(Option):
    """A learned embedding of each word's distance from the predicate.

    It starts at zero. `scale` multiplies it, which under Adam is a higher learning rate.
    """

    def __init__(self, limit: int = 32, scale: float = 10.0) -> None:
        super().__init__()
        self.limit, self.scale = limit, scale

    def build(self, sizes: Sizes) -> None:
        self.table = nn.Parameter(torch.zeros(2 * self.limit + 1, sizes.hidden))

    def inputs(self, states: Tensor, batch: Batch) -> Tensor:
        shift = F.embedding(_bucket(batch.distance, self.limit), self.table * self.scale)
        return states + shift.where(~batch.special[..., None], 0)


class Bidirectional(Option):
    """The trained layers attend both ways."""

    def change(self, plan: Plan) -> None:
        plan.bidirectional = True


class Repeat(Option):
    """The sentence is fed twice, and its second copy is tagged."""

    def change(self, plan: Plan) -> None:
        if plan.encoder:
            raise UserError("repeat makes no sense with an encoder, which sees the whole sentence")
        plan.repeat = True


class Words(Option):
    """Tag words instead of ids: a word's cached state is the mean over its ids."""

    def change(self, plan: Plan) -> None:
        plan.words = True


class Window(Option):
    """Only the words near the predicate go past the frozen layers, which see the whole sentence."""

    def __init__(self, before: int = 80, after: int = 12) -> None:
        super().__init__()
        if min(before, after) < 0:
            raise UserError("window: before and after count words, from 0 up")
        self.before, self.after = before, after

    def change(self, plan: Plan) -> None:
        plan.window = (self.before, self.after)


class Depth(Option):
    """Train the last `layers` layers, whole or with LoRA, after leaving off the top `skip`."""

    def __init__(self, layers: int = 2, lora_rank: int | None = None, skip: int = 0) -> None:
        super().__init__()
        self.layers, self.lora_rank, self.skip = layers, lora_rank, skip

    def change(self, plan: Plan) -> None:
        if min(self.layers, self.skip) < 0 or self.layers + self.skip > plan.layers:
            raise UserError(
                f"depth: layers and skip must fit in the backbone's {plan.layers} layers"
            )
        if self.lora_rank is not None and min(self.lora_rank, self.layers) < 1:
            raise UserError("depth: LoRA needs a rank and a layer count above 0")
        plan.layers -= self.skip
        plan.trained, plan.lora_rank = self.layers, self.lora_rank


class Morphology(Option):
    """Joins the features with an embedding of each word's class, inflection and lemma in UniDic."""

    def __init__(self, size: int = 128, buckets: int = 8192) -> None:
        super().__init__()
        self.size, self.buckets = size, buckets

    def build(self, sizes: Sizes) -> None:
        self.table = nn.Parameter(0.3 * torch.randn(self.buckets, self.size))
        sizes.features += self.size

    def change(self, plan: Plan) -> None:
        plan.morphology = True

    def features(self, features: Tensor, batch: Batch) -> Tensor:
        assert batch.codes is not None
        return torch.cat([features, F.embedding(batch.codes % self.buckets, self.table).sum(2)], -1)


class BiLSTM(Option):
    """A bidirectional LSTM between the backbone and the CRF.

    With `residual`, the features are first mapped to 2 × size, and each layer adds to them.
    With `norm`, each layer's input is normalised, which keeps a deep stack's gates from saturating.
    """

    def __init__(
        self,
        size: int = 256,
        layers: int = 1,
        dropout: float = 0.0,
        residual: bool = False,
        norm: bool = False,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if min(size, layers) < 1 or not (0 <= dropout < 1 and 0 <= input_dropout < 1):
            raise UserError("bilstm: size and layers must be above 0, and dropout below 1")
        self.size, self.depth, self.dropout, self.residual = size, layers, dropout, residual
        self.norm, self.input_dropout = norm, input_dropout

    def build(self, sizes: Sizes) -> None:
        width = 2 * self.size
        self.entry = nn.Linear(sizes.features, width) if self.residual else nn.Identity()
        widths = [width if self.residual else sizes.features] + [width] * (self.depth - 1)
        self.rightward, self.leftward = (
            nn.ModuleList(nn.LSTM(inputs, self.size, batch_first=True) for inputs in widths)
            for _ in range(2)
        )
        sizes.features = width

    def matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.ndim == 2]

    def outputs(self, hidden: Tensor, batch: Batch) -> Tensor:
        # A transformer's states share one large direction, which would saturate the gates.
        return normalised(hidden - sentence_mean(hidden, batch))

    def features(self, features: Tensor, batch: Batch) -> Tensor:
        features = self.entry(F.dropout(features, self.input_dropout, self.training))
        for right, left in zip(self.rightward, self.leftward, strict=True):
            inputs = normalised(features) if self.norm else features
            inputs = F.dropout(inputs, self.dropout, self.training)
            outputs = both_ways(right, left, inputs, batch.mask)
            features = features + outputs if self.residual else outputs
        return features


def both_ways(right: nn.Module, left: nn.Module, inputs: Tensor, mask: Tensor) -> Tensor:
    """Reversing each row within its length keeps padding out, and is faster than packing."""
    steps = torch.arange(inputs.shape[1], device=inputs.device)
    flip = (mask.sum(1, keepdim=True) - 1 - steps).where(mask, steps)
    flip = flip + torch.arange(inputs.shape[0], device=inputs.device)[:, None] * inputs.shape[1]

    def flipped(states: Tensor) -> Tensor:
        # This copies whole rows, where ONNX Runtime would `take` one number at a time.
        return F.embedding(flip, states.flatten(0, 1))

    return torch.cat([_run(right, inputs), flipped(_run(left, flipped(inputs)))], -1)


def _run(lstm: nn.Module, inputs: Tensor) -> Tensor:
    """The LSTM gets fp32 wherever half precision fails it.

    Under bf16 autocast, cuDNN would run it in fp16 with no loss scale. Few CPUs can run it in fp16.
    """
    device = inputs.device.type
    scaled = device == "cuda" and torch.get_autocast_dtype(device) == torch.float16
    if torch.is_autocast_enabled(device) and not scaled:
        with torch.autocast(device, enabled=False):
            return lstm(inputs.float())[0]
    return lstm(inputs)[0]


class Prior(Option):
    """The training set's log P(tag | distance from the predicate), added to the emissions."""

    log_prior: Tensor

    def __init__(self, limit: int = 32, weight: float = 1.0) -> None:
        super().__init__()
        self.limit, self.weight = limit, weight

    def build(self, sizes: Sizes) -> None:
        self.register_buffer("log_prior", torch.zeros(2 * self.limit + 1, sizes.tags))

    def observe(self, examples: Sequence[Example]) -> None:
        distances = [word - e.predicate_word for e in examples for word in e.sentence.tagged_words]
        tags = torch.tensor([tag for example in examples for tag in example.tags])
        # Starting from one keeps a tag possible at a distance where it was never seen.
        counts = torch.ones_like(self.log_prior)
        cells = (_bucket(torch.tensor(distances), self.limit), tags)
        counts.index_put_(cells, counts.new_ones(()), accumulate=True)
        self.log_prior = (counts / counts.sum(1, keepdim=True)).log()

    def emissions(self, emissions: Tensor, batch: Batch) -> Tensor:
        distance = batch.distance.gather(1, batch.tagged)
        return emissions + self.weight * self.log_prior[_bucket(distance, self.limit)]


class Frames(Option):
    """Predict the predicate's frame as a second task. With no frames to learn, it does nothing."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def build_head(self, sizes: Sizes) -> None:
        self.names = sizes.frames
        self.head = nn.Linear(sizes.features, len(self.names)) if self.names else None

    def loss(self, features: Tensor, batch: Batch) -> Tensor | float:
        if self.head is None:
            return 0.0
        logits = self.head(_at_predicate(features, batch))
        return self.weight * F.cross_entropy(logits, batch.frames, reduction="sum")

    def fields(self, features: Tensor, batch: Batch) -> list[Fields]:
        if self.head is None:
            return super().fields(features, batch)
        best = self.head(_at_predicate(features, batch)).argmax(1)
        return [{"frame": self.names[index]} for index in best.tolist()]


def _at_predicate(features: Tensor, batch: Batch) -> Tensor:
    return take(features, batch.predicate_last[:, None])[:, 0]


def _bucket(distance: Tensor, limit: int) -> Tensor:
    return distance.clamp(-limit, limit) + limit


OPTIONS: dict[str, type[Option]] = {
    "position": Position,
    "bidirectional": Bidirectional,
    "bilstm": BiLSTM,
    "prior": Prior,
    "frames": Frames,
    "repeat": Repeat,
    "depth": Depth,
    "words": Words,
    "window": Window,
    "morphology": Morphology,
}
