"""The backbone families that both programs know: where each keeps its parts, and its size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PretrainedConfig


@dataclass(frozen=True)
class Family:
    """Paths start at the base model, except the heads', which start at the model with that head."""

    model_class: str
    causal: bool = False
    embeddings: str = "embeddings"
    layers: str = "encoder.layer"
    final_norm: str | None = None
    vocabulary_head: str = "lm_head"
    classifier: tuple[str, str] = ("classifier.dense", "classifier.out_proj")
    """The two linear maps of transformers' sequence classifier."""
    gated: bool = False
    """Whether the feed-forward block has a gate, which is a third matrix."""
    positions_follow_padding: bool = False
    """Whether the first position's number is one more than the padding token's."""

    def matrices(self, config: PretrainedConfig) -> list[tuple[int, int]]:
        """The inputs and outputs of each linear map in one layer."""
        width, heads = config.hidden_size, config.num_attention_heads
        key_width = width * (getattr(config, "num_key_value_heads", None) or heads) // heads
        attention = [(width, width), (width, key_width), (width, key_width), (width, width)]
        return attention + [(width, config.intermediate_size)] * (3 if self.gated else 2)


FAMILIES = {
    "gpt_neox": Family("GPTNeoXModel", True, "embed_in", "layers", "final_layer_norm"),
    "llama": Family("LlamaModel", True, "embed_tokens", "layers", "norm", gated=True),
    "xlm-roberta": Family("XLMRobertaModel", positions_follow_padding=True),
    "roberta": Family("RobertaModel", positions_follow_padding=True),
    "bert": Family(
        "BertModel", vocabulary_head="cls", classifier=("bert.pooler.dense", "classifier")
    ),
}
ENCODERS = [name for name, family in FAMILIES.items() if not family.causal]
