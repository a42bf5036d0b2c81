"""Splitting a backbone into frozen and trained layers, and loading either part alone."""

from dataclasses import dataclass

import torch
import transformers
from torch import Tensor, nn

from rolemask_common.errors import UserError
from rolemask_common.modeling.hardware import attention_without_plans
from rolemask_common.modeling.packing import Packing
from rolemask_common.modeling.pretrained import Pretrained


@dataclass
class Plan:
    """How the backbone is used. It starts as in the paper, and options change it."""

    layers: int
    encoder: bool = False
    trained: int = 1
    lora_rank: int | None = None
    bidirectional: bool = False
    repeat: bool = False
    words: bool = False
    window: tuple[int, int] | None = None
    """How many words before the predicate's first, and after it, the trained part sees."""

    @classmethod
    def start(cls, model: Pretrained) -> "Plan":
        encoder = not model.family.causal
        return cls(model.config.num_hidden_layers, encoder, bidirectional=encoder, words=encoder)

    @property
    def frozen(self) -> int:
        return self.layers - self.trained


class Layers(nn.Module):
    """Some consecutive layers of a backbone. No other weights are read from its files."""

    def __init__(self, model: Pretrained, chosen: range, dtype: torch.dtype, lowest: bool) -> None:
        """The `lowest` part has the embeddings; the other has the final norm, which is frozen."""
        super().__init__()
        family = model.family
        complete = getattr(transformers, family.model_class)

        def init(part: transformers.PreTrainedModel, config: transformers.PretrainedConfig) -> None:
            complete.__init__(part, config)
            part.pooler = None
            unused = [
                f"{family.layers}.{i}" for i in range(config.num_hidden_layers) if i not in chosen
            ]
            # transformers cannot load a model that has no weights at all.
            for name in unused + ([family.embeddings] if chosen and not lowest else []):
                part.set_submodule(name, nn.Identity())

        # from_pretrained builds on the meta device, and then loads only what the class has kept.
        pruned = type(
            complete.__name__, (complete,), {"__init__": init, "__module__": complete.__module__}
        )
        # Flash attention would remove the tokens that ps-attn hides as keys.
        loaded = model.model(pruned, dtype=dtype, attn_implementation="sdpa")
        if getattr(loaded.config, "is_decoder", False) and not family.causal:
            raise UserError(
                f"{model.name}: an encoder that was turned into a decoder cannot be used"
            )
        self.embeddings = loaded.get_submodule(family.embeddings) if lowest else nn.Identity()
        self.layers = loaded.get_submodule(family.layers)[chosen.start : chosen.stop]
        self.rotary = getattr(loaded, "rotary_emb", None)
        self.norm = nn.Identity()
        if family.final_norm and not lowest:
            self.norm = loaded.get_submodule(family.final_norm).requires_grad_(False)

    def forward(self, hidden: Tensor, attends: Tensor, positions: Tensor | None = None) -> Tensor:
        """hidden [batch, length, H]; attends [batch, query, key].

        The mask is always explicit: given none, a decoder layer would be causal regardless.
        """
        options = {}
        if self.rotary is not None:
            if positions is None:
                positions = torch.arange(hidden.shape[1], device=hidden.device)[None]
            options["position_embeddings"] = self.rotary(hidden, positions)
        with attention_without_plans():
            for layer in self.layers:
                hidden = layer(hidden, attention_mask=attends[:, None], **options)
        return self.norm(hidden)

    def within_reach(
        self,
        hidden: Tensor,
        reach: Tensor,
        packing: Packing | None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """hidden [batch, length, H], in which a token sees the first `reach` [batch, length]."""
        if not self.layers:
            return self.norm(hidden)
        if packing is None:
            keys = torch.arange(hidden.shape[1], device=hidden.device)
            return self(hidden, keys < reach[..., None], positions)
        positions = packing.positions if positions is None else packing.pack(positions)
        return packing.unpack(self(packing.pack(hidden), packing.attends(reach), positions))


def reach_of(keys: Tensor, causal: bool) -> Tensor:
    """How many tokens each one sees, where `keys` [batch, length] is true on a prefix."""
    return keys.cumsum(1) if causal else keys.sum(1, keepdim=True).expand_as(keys)
