"""The trained network: one shared encoder, a classification head and the MLM head."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict, Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from domain_mask.model.batch import TextBatch
from domain_mask.model.encoder import Encoder
from domain_mask.model.tartan import Head
from domain_mask.model.tokens import Tokenizer, require_family
from rolemask_common.modeling.network import Network, add_lora
from rolemask_common.modeling.pretrained import Pretrained

Pooling = Literal["first", "mean"]
HeadKind = Literal["two-layer", "linear"]


class Design(TypedDict):
    """A network as a model folder describes it."""

    labels: list[str]
    max_length: int
    trained_layers: int | None
    lora_rank: int | None
    dropout: float
    dropout_after_tanh: bool
    pooling: Pooling
    head: HeadKind
    method: dict[str, object]
    """How it was trained. Classifying needs none of that."""


class Parts(NamedTuple):
    """The trained parameters. The embeddings are the MLM head's output matrix, and are shared."""

    shared: list[nn.Parameter]
    vocabulary_head: list[nn.Parameter]
    head: list[nn.Parameter]
    objectives: list[nn.Parameter]


class LinearHead(nn.Module):
    """Logistic regression, which starts with no opinion."""

    def __init__(self, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.output = nn.Dropout(dropout), nn.Linear(width, classes)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.dropout(features))


class TextNetwork(Network):
    program = "domain-mask"
    design: Design
    class_weights: Tensor | None

    def __init__(self, pretrained: Pretrained, **design: Unpack[Design]) -> None:
        super().__init__(pretrained, design)
        self.labels, dropout = design["labels"], design["dropout"]
        self.tokenizer = Tokenizer(require_family(pretrained).vocabulary, design["max_length"])
        frozen = count_frozen(pretrained, design["trained_layers"])
        self.encoder = Encoder(pretrained, frozen, dropout)
        self.width = self.encoder.width
        if rank := design["lora_rank"]:
            self.encoder.mlm.base_model.requires_grad_(False)
            add_lora(self.encoder.layers[frozen:], rank)
        sizes, after_tanh = (self.width, len(self.labels)), design["dropout_after_tanh"]
        self.head = (
            LinearHead(*sizes, dropout)
            if design["head"] == "linear"
            else Head(*sizes, dropout, after_tanh, _activation(pretrained))
        )
        self.objectives = nn.ModuleList()
        self.register_buffer("class_weights", None, persistent=False)

    def load_trained(self, state: dict[str, Tensor], source: object) -> None:
        """Objectives' own parameters are saved too, but classifying does not build or need them."""
        if not self.objectives:
            state = {name: t for name, t in state.items() if not name.startswith("objectives.")}
        super().load_trained(state, source)

    def compile_layers(self) -> None:
        self.encoder.compile_layers()

    def parts(self) -> Parts:
        def trained(module: nn.Module) -> list[nn.Parameter]:
            return [parameter for parameter in module.parameters() if parameter.requires_grad]

        shared = trained(self.encoder.mlm.base_model)
        taken = set(shared)
        own = [parameter for parameter in trained(self.encoder.mlm) if parameter not in taken]
        return Parts(shared, own, trained(self.head), trained(self.objectives))

    def features(self, batch: TextBatch) -> Tensor:
        """The last hidden states at the batch's wanted positions, [N, hidden]."""
        return self.encoder(batch)

    def token_states(self, batch: TextBatch) -> Tensor:
        """The last hidden states of all tokens, [B, L, hidden]."""
        texts, length = batch.ids.shape
        wanted = torch.arange(texts * length, device=batch.ids.device)
        every = replace(batch, positions=wanted[:length].expand(texts, -1), wanted=wanted)
        return self.encoder(every).unflatten(0, (texts, length))

    def pooled(self, batch: TextBatch) -> Tensor:
        """What the classification head reads of each text, [B, hidden]."""
        if self.design["pooling"] == "first":
            return self.features(batch)
        real = batch.mask[..., None]
        return self.token_states(batch).where(real, 0).sum(1) / real.sum(1)

    def forward(self, batch: TextBatch) -> Tensor:
        return self.head(self.pooled(batch))

    def task_loss(self, batch: TextBatch, head: Head | None = None) -> Tensor:
        """Summed over the batch's texts."""
        logits = (head or self.head)(self.pooled(batch))
        return F.cross_entropy(logits, batch.labels, self.class_weights, reduction="sum")

    def mlm_loss(self, batch: TextBatch) -> Tensor:
        """Summed over the chosen tokens, which alone go through the vocabulary head."""
        logits = self.encoder.vocabulary_head(self.features(batch))
        return F.cross_entropy(logits, batch.labels, reduction="sum")

    def predictions(self, logits: Tensor, batch: TextBatch) -> list[dict[str, object]]:
        probabilities = logits.double().softmax(-1).tolist()
        return [
            {
                "text": example.tokens.text,
                "label": self.labels[row.index(max(row))],
                "probabilities": dict(zip(self.labels, row, strict=True)),
                "cut": example.tokens.cut,
            }
            for example, row in zip(batch.examples, probabilities, strict=True)
        ]


def _activation(model: Pretrained) -> nn.Module:
    """What the family's own classifier has between its two linear maps."""
    own, config = model.family.classifier, model.config
    activation = nn.ReLU() if own.activation == "relu" else nn.Tanh()
    if not own.norm:
        return activation
    norm = nn.LayerNorm(config.hidden_size, config.norm_eps, elementwise_affine=False)
    return nn.Sequential(activation, norm)


def count_frozen(model: Pretrained, trained_layers: int | None) -> int:
    layers = model.config.num_hidden_layers
    return 0 if trained_layers is None else max(0, layers - trained_layers)


def count_trained(model: Pretrained, design: Design) -> int:
    """About how many numbers a model folder will hold. No weights are needed."""
    config, rank = model.config, design["lora_rank"]
    frozen = count_frozen(model, design["trained_layers"])
    dense = config.hidden_size if design["head"] == "two-layer" else 0
    heads = config.hidden_size * (dense + len(design["labels"]))
    if design["trained_layers"] != 0:
        heads += config.hidden_size**2 + config.vocab_size
    embeddings = 0 if frozen or rank else model.embedding_parameters
    return heads + embeddings + model.layer_parameters(config.num_hidden_layers - frozen, rank)
