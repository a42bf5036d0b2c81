"""A BERT-family encoder that computes only what its caller will read."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM
from transformers.models.bert.modeling_bert import BertLayer

from domain_mask.model.batch import TextBatch
from rolemask_common.modeling.collate import take
from rolemask_common.modeling.hardware import attention_without_plans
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
        self._layer: Callable[[BertLayer, Tensor, Tensor | None], Tensor] = _layer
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

    def compile_layers(self) -> None:
        self._layer = torch.compile(_layer)

    def frozen_states(self, batch: TextBatch) -> Tensor:
        """The input of the first trained layer, [B, L, hidden]."""
        with attention_without_plans():
            hidden = self._lower(batch, _attends(batch))
        return batch.packing.unpack(hidden) if batch.packing else hidden

    def forward(self, batch: TextBatch) -> Tensor:
        """The last hidden states at the batch's wanted positions, [N, hidden].

        In the last layer, the other tokens serve as keys and values and nothing more.
        """
        attends, packing, last = _attends(batch), batch.packing, self.layers[-1]
        with attention_without_plans():
            hidden = self._lower(batch, attends)
            for layer in self.layers[self.frozen_layers : -1]:
                hidden = self._layer(layer, hidden, attends)
            if packing is None:
                queries = take(hidden, batch.positions)
                hidden = _after_attention(last, _attention(last, queries, hidden, attends), queries)
                return hidden.flatten(0, 1).index_select(0, batch.wanted)
            # Every slot asks, so that attention has the shape that it has in the other layers.
            context = _attention(last, hidden, hidden, attends)
        slots = packing.slots.gather(1, batch.positions).flatten().index_select(0, batch.wanted)
        context, hidden = (rows.flatten(0, 1).index_select(0, slots) for rows in (context, hidden))
        return _after_attention(last, context, hidden)

    def _lower(self, batch: TextBatch, attends: Tensor | None) -> Tensor:
        hidden = self.embeddings(input_ids=batch.ids) if batch.states is None else batch.states
        if batch.packing:
            hidden = batch.packing.pack(hidden)
        for layer in self.layers[: self.frozen_layers if batch.states is None else 0]:
            hidden = self._layer(layer, hidden, attends)
        return hidden


def _attends(batch: TextBatch) -> Tensor | None:
    """[rows, heads, query, key], to be broadcast."""
    if batch.packing:
        return batch.packing.attends()[:, None]
    return batch.mask[:, None, None, :] if batch.padded else None


def _layer(layer: BertLayer, hidden: Tensor, attends: Tensor | None) -> Tensor:
    return _after_attention(layer, _attention(layer, hidden, hidden, attends), hidden)


def _attention(layer: BertLayer, queries: Tensor, hidden: Tensor, attends: Tensor | None) -> Tensor:
    attention = layer.attention.self

    def heads(states: Tensor) -> Tensor:
        return states.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)

    context = F.scaled_dot_product_attention(
        heads(attention.query(queries)),
        heads(attention.key(hidden)),
        heads(attention.value(hidden)),
        attn_mask=attends,
        dropout_p=attention.dropout.p if attention.training else 0.0,
    )
    return context.transpose(1, 2).flatten(2)


def _after_attention(layer: BertLayer, context: Tensor, queries: Tensor) -> Tensor:
    attended = layer.attention.output(context, queries)
    return layer.output(layer.intermediate(attended), attended)
