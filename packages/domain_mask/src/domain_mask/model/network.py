"""The trained network: one shared encoder, a classification head and the MLM head."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from domain_mask.model.batch import MaskedBatch, TextBatch
from domain_mask.model.encoder import Encoder
from domain_mask.model.tartan import Head
from domain_mask.model.tokens import Tokenizer, require_family
from rolemask_common.modeling.network import Network, add_lora
from rolemask_common.modeling.pretrained import Pretrained


class TextNetwork(Network):
    program = "domain-mask"

    def __init__(
        self,
        pretrained: Pretrained,
        labels: list[str],
        max_length: int,
        trained_layers: int | None,
        lora_rank: int | None,
        dropout: float,
        method: dict[str, object],
    ) -> None:
        """`method` records the regime and the strategy. Classifying needs neither."""
        design = {"labels": labels, "max_length": max_length, "trained_layers": trained_layers}
        super().__init__(
            pretrained, design | {"lora_rank": lora_rank, "dropout": dropout, "method": method}
        )
        self.labels, self.tokenizer = labels, Tokenizer(require_family(pretrained), max_length)
        self.encoder = Encoder(pretrained, count_frozen(pretrained, trained_layers), dropout)
        if lora_rank:
            self.encoder.mlm.base_model.requires_grad_(False)
            add_lora(self.encoder.layers[self.encoder.frozen_layers :], lora_rank)
        self.head = Head(self.encoder.width, len(labels), dropout)

    def parts(self) -> tuple[list[nn.Parameter], ...]:
        """The trained parameters of the shared encoder, the MLM head, and the classification head.

        The MLM head's output matrix is the embedding matrix, so it counts as shared.
        """
        shared = [p for p in self.encoder.mlm.base_model.parameters() if p.requires_grad]
        taken = set(shared)
        own = [p for p in self.encoder.mlm.parameters() if p.requires_grad and p not in taken]
        return shared, own, list(self.head.parameters())

    def features(self, batch: TextBatch) -> Tensor:
        """The first token's last hidden state, [batch, hidden]."""
        hidden = self.encoder.lower(batch.ids, batch.mask) if batch.states is None else batch.states
        return self.encoder.upper(hidden, batch.mask, torch.zeros_like(batch.ids[:, :1]))[:, 0]

    def forward(self, batch: TextBatch) -> Tensor:
        return self.head(self.features(batch))

    def task_loss(self, batch: TextBatch, head: Head | None = None) -> Tensor:
        """Summed over the batch's texts."""
        logits = (head or self.head)(self.features(batch))
        return F.cross_entropy(logits, batch.labels, reduction="sum")

    def mlm_loss(self, batch: MaskedBatch) -> Tensor:
        """Summed over the chosen tokens, which alone go through the vocabulary head."""
        hidden = self.encoder(batch.ids, batch.mask, batch.positions)[batch.chosen]
        return F.cross_entropy(self.encoder.vocabulary_head(hidden), batch.targets, reduction="sum")

    @torch.no_grad()
    def predict(self, batch: TextBatch) -> list[dict[str, object]]:
        probabilities = self(batch).double().softmax(-1).tolist()
        return [
            {
                "text": example.tokens.text,
                "label": self.labels[row.index(max(row))],
                "probabilities": dict(zip(self.labels, row, strict=True)),
                "cut": example.tokens.cut,
            }
            for example, row in zip(batch.examples, probabilities, strict=True)
        ]


def count_frozen(model: Pretrained, trained_layers: int | None) -> int:
    layers = model.config.num_hidden_layers
    return max(0, layers - (trained_layers or layers))
