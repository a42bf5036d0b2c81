"""Running some of a backbone's layers, under an attention mask of our own."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.activations import ACT2FN

from rolemask_common.modeling.families import Family
from rolemask_common.modeling.hardware import attention_without_plans

_SLIDING = "sliding_attention"


class LayerRunner:
    """Gives each layer what its family's own forward pass would: its window and its positions."""

    def __init__(self, base: PreTrainedModel, family: Family) -> None:
        self.family, config = family, base.config
        self.rotary: nn.Module | None = getattr(base, "rotary_emb", None)
        self.distances = base.encoder if family.relative_positions else None
        window = getattr(config, "sliding_window", None) if family.sliding_window else None
        self.kinds: list[str] = getattr(config, "layer_types", None) or (
            [_SLIDING if window else "full_attention"] * config.num_hidden_layers
        )
        # A decoder's window counts the token itself, and an encoder's does not.
        self.farthest = window - family.causal if window else None
        self.rotary_by_kind = self.kinds[0] in (getattr(config, "rope_parameters", None) or {})

    @property
    def shared(self) -> list[nn.Module]:
        """What the layers use besides their own weights. The caller has to own these."""
        parts = self.distances.children() if self.distances else [self.rotary]
        return [part for part in parts if part is not None and not isinstance(part, nn.ModuleList)]

    def __call__(
        self,
        layers: Iterable[tuple[int, nn.Module]],
        hidden: Tensor,
        attends: Tensor,
        positions: Tensor | None = None,
    ) -> Tensor:
        """hidden [batch, length, H]; attends [batch, query, key]. A layer comes with its number.

        The mask is always explicit: given none, a decoder layer would be causal regardless.
        """
        if positions is None:
            positions = torch.arange(hidden.shape[1], device=hidden.device)[None]
        options: dict[str, dict[str, object]] = {}
        convolution = getattr(self.distances, "conv", None)
        with attention_without_plans():
            for number, layer in layers:
                if (kind := self.kinds[number]) not in options:
                    options[kind] = self._options(kind, hidden, attends, positions)
                output = layer(hidden, **options[kind])
                output = output[0] if isinstance(output, tuple) else output
                if number == 0 and convolution is not None:
                    output = _convolve(convolution, hidden, output, attends)
                hidden = output
        return hidden

    def _options(
        self, kind: str, hidden: Tensor, attends: Tensor, positions: Tensor
    ) -> dict[str, object]:
        if kind == _SLIDING and self.farthest is not None:
            near = (positions[:, :, None] - positions[:, None, :]).abs() <= self.farthest
            near = near & attends
            # Padding, or a token that ps-attn hides, may have no key within its window.
            attends = near | (attends & ~near.any(-1, keepdim=True))
        mask = attends[:, None]
        if self.distances:
            return {
                "attention_mask": mask,
                "relative_pos": self.distances.get_rel_pos(hidden),
                "rel_embeddings": self.distances.get_rel_embedding(),
            }
        if self.family.attention == "eager":
            mask = torch.zeros_like(mask, dtype=hidden.dtype).masked_fill(~mask, -torch.inf)
        options: dict[str, object] = {"attention_mask": mask}
        if self.rotary is not None:
            own = [kind] if self.rotary_by_kind else []
            options["position_embeddings"] = self.rotary(hidden, positions, *own)
        return options


def _convolve(block: PreTrainedModel, inputs: Tensor, output: Tensor, attends: Tensor) -> Tensor:
    """DeBERTa's convolution beside its first layer, over the neighbours that a token may see."""
    convolution, (rows, length, _) = block.conv, inputs.shape
    (size,) = convolution.kernel_size
    reach = size // 2
    windows = F.pad(inputs, (0, 0, reach, reach)).unfold(1, size, 1)
    keys = torch.arange(length + size - 1, device=inputs.device).unfold(0, size, 1)
    seen = F.pad(attends.expand(rows, length, length), (reach, reach))
    seen = seen.gather(2, keys.expand(rows, -1, -1))
    seen[..., reach] = True
    visible = (windows * seen[:, :, None]).flatten(0, 1)
    mixed = F.conv1d(visible, convolution.weight, convolution.bias, groups=convolution.groups)
    return block.LayerNorm(output + ACT2FN[block.conv_act](block.dropout(mixed.view_as(inputs))))
