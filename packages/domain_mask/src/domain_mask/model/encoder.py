"""A masked language model's encoder, which computes only what its caller will read."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM, PreTrainedModel
from transformers.models.bert.modeling_bert import BertLayer

from domain_mask.model.batch import TextBatch
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.collate import take
from rolemask_common.modeling.hardware import attention_without_plans
from rolemask_common.modeling.layers import LayerRunner
from rolemask_common.modeling.pretrained import Pretrained


class Encoder(nn.Module):
    """The layers of a masked language model, of which the lowest `frozen_layers` never train."""

    def __init__(
        self, model: Pretrained, frozen_layers: int = 0, dropout: float | None = None
    ) -> None:
        super().__init__()
        self.family, self.mlm = model.family, _load(model, dropout)
        self.frozen_layers = frozen_layers
        self._runner = LayerRunner(self.mlm.base_model, self.family)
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
        if hasattr(self.mlm, "lm_predictions"):
            return _OnEmbeddings(self.mlm.lm_predictions, self.mlm.get_input_embeddings())
        return nn.Sequential(*map(self.mlm.get_submodule, self.family.vocabulary_head))

    def _frozen(self) -> list[nn.Module]:
        if self.frozen_layers == len(self.layers):
            return [self.mlm]
        below = [self.embeddings, *self._runner.shared, *self.layers[: self.frozen_layers]]
        return below if self.frozen_layers else []

    def train(self, mode: bool = True) -> "Encoder":
        """Frozen layers have no dropout, so that their output can be cached."""
        super().train(mode)
        for module in self._frozen():
            module.eval()
        return self

    def compile_layers(self) -> None:
        self._layer = torch.compile(_layer)
        if not self.family.bert_layers:
            for layer in self.layers[self.frozen_layers :]:
                layer.compile()

    def frozen_states(self, batch: TextBatch) -> Tensor:
        """The input of the first trained layer, [B, L, hidden]."""
        hidden = self._up_to(self.frozen_layers, batch, _attends(batch))
        return batch.packing.unpack(hidden) if batch.packing else hidden

    def forward(self, batch: TextBatch) -> Tensor:
        """The last hidden states at the batch's wanted positions, [N, hidden]."""
        attends, count = _attends(batch), len(self.layers)
        if self.family.bert_layers and self.frozen_layers < count:
            return self._last_layer(self._up_to(count - 1, batch, attends), batch, attends)
        hidden = _wanted(self._up_to(count, batch, attends), batch)
        norm = self.family.final_norm
        return self.mlm.base_model.get_submodule(norm)(hidden) if norm else hidden

    def _up_to(self, end: int, batch: TextBatch, attends: Tensor | None) -> Tensor:
        """The input of layer `end`, in packed rows if the batch has them."""
        hidden = self.embeddings(input_ids=batch.ids) if batch.states is None else batch.states
        if batch.packing:
            hidden = batch.packing.pack(hidden)
        first = 0 if batch.states is None else self.frozen_layers
        if not self.family.bert_layers:
            attends = batch.mask[:, None] if attends is None else attends[:, 0]
            positions = batch.packing.positions if batch.packing else None
            layers = enumerate(self.layers[first:end], first)
            return self._runner(layers, hidden, attends, positions)
        with attention_without_plans():
            for layer in self.layers[first:end]:
                hidden = self._layer(layer, hidden, attends)
        return hidden

    def _last_layer(self, hidden: Tensor, batch: TextBatch, attends: Tensor | None) -> Tensor:
        """The tokens that are not wanted serve as keys and values, and nothing more."""
        last = self.layers[-1]
        with attention_without_plans():
            if batch.packing is None:
                queries = take(hidden, batch.positions)
                if attends is not None and batch.sees is not None:
                    attends = take(attends[:, 0], batch.positions)[:, None]
                hidden = _after_attention(last, _attention(last, queries, hidden, attends), queries)
                return hidden.flatten(0, 1).index_select(0, batch.wanted)
            # Every slot asks, so that attention has the shape that it has in the other layers.
            context = _attention(last, hidden, hidden, attends)
        return _after_attention(last, _wanted(context, batch), _wanted(hidden, batch))


def _load(model: Pretrained, dropout: float | None) -> PreTrainedModel:
    rates = {} if dropout is None else dict.fromkeys(model.family.dropouts, dropout)
    options = {"dtype": torch.float32, "attn_implementation": model.family.attention, **rates}
    try:
        return model.model(AutoModelForMaskedLM, **options)
    except UserError:
        if not getattr(model.config, "legacy", False):
            raise
        # Microsoft's DeBERTa files have a head of another form, and their settings do not say so.
        return model.model(AutoModelForMaskedLM, legacy=False, **options)


class _OnEmbeddings(nn.Module):
    """That head, which is handed the embeddings."""

    def __init__(self, head: nn.Module, embeddings: nn.Module) -> None:
        super().__init__()
        self.head, self.embeddings = head, embeddings

    def forward(self, hidden: Tensor) -> Tensor:
        return self.head(hidden, self.embeddings)


def _wanted(rows: Tensor, batch: TextBatch) -> Tensor:
    if batch.packing is None:
        return take(rows, batch.positions).flatten(0, 1).index_select(0, batch.wanted)
    slots = batch.packing.slots.gather(1, batch.positions).flatten().index_select(0, batch.wanted)
    return rows.flatten(0, 1).index_select(0, slots)


def _attends(batch: TextBatch) -> Tensor | None:
    """[rows, heads, query, key], to be broadcast."""
    packing, sees = batch.packing, batch.sees
    if not (packing or batch.padded or sees is not None):
        return None
    attends = packing.attends() if packing else batch.mask[:, None]
    if sees is not None:
        if packing:
            sees = sees[packing.positions[:, :, None], packing.positions[:, None, :]]
        attends = attends & sees
        # A position that is left with no key sees itself.
        itself = torch.eye(attends.shape[1], dtype=torch.bool, device=attends.device)
        attends = attends.where(attends.any(-1, keepdim=True), itself)
    return attends[:, None]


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
