"""Splitting a backbone into frozen and trained layers, and loading either part alone."""

import copy

import torch
import transformers
from torch import Tensor, nn

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.layers import LayerRunner
from rolemask_common.modeling.packing import Packing
from rolemask_common.modeling.pretrained import Pretrained


class Layers(nn.Module):
    """Some consecutive layers of a backbone. No other weights are read from its files."""

    def __init__(self, model: Pretrained, chosen: range, dtype: torch.dtype, lowest: bool) -> None:
        """The `lowest` part has the embeddings; the other has the final norm, which is frozen."""
        super().__init__()
        family = model.family
        complete = getattr(transformers, family.model_class)
        embeddings = list(filter(None, (family.embeddings, family.position_embeddings)))

        def init(part: transformers.PreTrainedModel, config: transformers.PretrainedConfig) -> None:
            complete.__init__(part, config)
            part.pooler = None
            unused = [
                f"{family.layers}.{i}" for i in range(config.num_hidden_layers) if i not in chosen
            ]
            # transformers cannot load a model that has no weights at all.
            for name in unused + (embeddings if chosen and not lowest else []):
                part.set_submodule(name, nn.Identity())

        # from_pretrained builds on the meta device, and then loads only what the class has kept.
        pruned = type(
            complete.__name__, (complete,), {"__init__": init, "__module__": complete.__module__}
        )
        turned = "use_bidirectional_attention" if family.causal else "is_decoder"
        is_causal = getattr(model.config, "is_causal", None)
        if getattr(model.config, turned, False) or is_causal not in (None, family.causal):
            raise UserError(
                f"{model.name}: an encoder that was turned into a decoder, or the reverse, "
                "cannot be used"
            )
        loaded = model.model(
            pruned,
            config=copy.deepcopy(model.config),
            dtype=dtype,
            attn_implementation=family.attention,
            key_mapping=family.key_mapping,
        )
        own = [loaded.get_submodule(name) for name in embeddings if lowest]
        self.embeddings, self.position_embeddings = (*own, None, None)[:2]
        self.numbers = chosen
        self.layers = loaded.get_submodule(family.layers)[chosen.start : chosen.stop]
        self.run = LayerRunner(loaded, family)
        self.shared = nn.ModuleList(self.run.shared).requires_grad_(False)
        self.norm = nn.Identity()
        if family.final_norm and not lowest:
            self.norm = loaded.get_submodule(family.final_norm).requires_grad_(False)

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        assert self.embeddings is not None
        hidden = self.embeddings(ids)
        return hidden + self.position_embeddings(positions) if self.position_embeddings else hidden

    def forward(self, hidden: Tensor, attends: Tensor, positions: Tensor | None = None) -> Tensor:
        """hidden [batch, length, H]; attends [batch, query, key]."""
        layers = zip(self.numbers, self.layers, strict=True)
        return self.norm(self.run(layers, hidden, attends, positions))

    def within_reach(
        self,
        hidden: Tensor,
        reach: Tensor,
        packing: Packing | None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """hidden [batch, length, H], in which a token sees the first `reach` [batch, length].

        `reach` may also be a mask [batch, query, key].
        """
        if not self.layers:
            return self.norm(hidden)
        if packing is None:
            keys = torch.arange(hidden.shape[1], device=hidden.device)
            return self(hidden, reach if reach.ndim == 3 else keys < reach[..., None], positions)
        positions = packing.positions if positions is None else packing.pack(positions)
        return packing.unpack(self(packing.pack(hidden), packing.attends(reach), positions))


def reach_of(keys: Tensor, causal: bool) -> Tensor:
    """How many tokens each one sees, where `keys` [batch, length] is true on a prefix."""
    return keys.cumsum(1) if causal else keys.sum(1, keepdim=True).expand_as(keys)
