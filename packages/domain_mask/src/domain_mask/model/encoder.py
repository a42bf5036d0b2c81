"""A BERT-family encoder that computes only what its caller will read."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM
from transformers.models.bert.modeling_bert import BertLayer

from domain_mask.model.batch import TextBatch
from rolemask_common.modeling.collate import take
from rolemask_common.modeling.pretrained import Pretrained


class Encoder(nn.Module):
    """The layers of a masked language model, of which the lowest `frozen_layers` never train."""

    def __init__(
        self, model: Pretrained, frozen_layers: int = 0, dropout: float | None = None
    ) -> None:
        super().__init__()
        rates = ("hidden_dropout_prob", "attention_probs_dropout_prob")
        options = {} if dropout is None else dict.fromkeys(rates, dropout)
        self.family, self.mlm = (
            model.family,
            model.model(AutoModelForMaskedLM, dtype=torch.float32, **options),
        )
        self.frozen_layers = frozen_layers
        self.width: int = self.mlm.config.hidden_size
        for module in self._frozen():
            module.requires_grad_(False)
        # from_pretrained leaves dropout off, and Lightning would not turn it on.
        self.train()

    @property
    def layers(self) -> nn.ModuleList:
        return self.mlm.base_model.get_submodule(self.family.layers)

    @property
    def embeddings(self) -> nn.Module:
        return self.mlm.base_model.get_submodule(self.family.embeddings)

    @property
    def vocabulary_head(self) -> nn.Module:
        return self.mlm.get_submodule(self.family.vocabulary_head)

    def _frozen(self) -> list[nn.Module]:
        below = [self.embeddings, *self.layers[: self.frozen_layers]]
        return below if self.frozen_layers else []

    def train(self, mode: bool = True) -> "Encoder":
        """Frozen layers have no dropout, so that their output can be cached."""
        super().train(mode)
        for module in self._frozen():
            module.eval()
        return self

    def lower(self, ids: Tensor, mask: Tensor | None) -> Tensor:
        """ids [batch, length] → the input of the first trained layer [batch, length, hidden]."""
        hidden = self.embeddings(input_ids=ids)
        for layer in self.layers[: self.frozen_layers]:
            hidden = _layer(layer, hidden, hidden, mask)
        return hidden

    def upper(self, hidden: Tensor, mask: Tensor | None, positions: Tensor) -> Tensor:
        """The last hidden states at positions [batch, n] → [batch, n, hidden].

        In the last layer, the other tokens serve as keys and values and nothing more.
        """
        for layer in self.layers[self.frozen_layers : -1]:
            hidden = _layer(layer, hidden, hidden, mask)
        return _layer(self.layers[-1], take(hidden, positions), hidden, mask)

    def forward(self, batch: TextBatch) -> Tensor:
        """The last hidden states at the batch's wanted positions, [N, hidden]."""
        hidden = self.lower(batch.ids, batch.mask) if batch.states is None else batch.states
        hidden = self.upper(hidden, batch.mask, batch.positions)
        return hidden.flatten(0, 1).index_select(0, batch.wanted)


def _layer(layer: BertLayer, queries: Tensor, hidden: Tensor, mask: Tensor | None) -> Tensor:
    """One transformer layer's output for `queries`, which attend to `hidden`."""
    attention = layer.attention.self

    def heads(states: Tensor) -> Tensor:
        return states.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)

    context = F.scaled_dot_product_attention(
        heads(attention.query(queries)),
        heads(attention.key(hidden)),
        heads(attention.value(hidden)),
        attn_mask=None if mask is None else mask[:, None, None, :],
        dropout_p=attention.dropout.p if attention.training else 0.0,
    )
    attended = layer.attention.output(context.transpose(1, 2).flatten(2), queries)
    return layer.output(layer.intermediate(attended), attended)
