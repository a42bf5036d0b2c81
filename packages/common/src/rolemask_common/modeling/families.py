"""The backbone families that both programs know, and where each keeps its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class SequenceHead:
    """transformers' sequence classifier, which ours matches so that it can be exported."""

    dense: str = "classifier.dense"
    output: str = "classifier.out_proj"
    activation: Literal["tanh", "relu"] = "tanh"
    norm: bool = False
    config: Mapping[str, object] = field(default_factory=dict)
    """The settings under which it is the same as ours."""


@dataclass(frozen=True)
class Family:
    """Paths start at the base model, except the heads', which start at the model with that head."""

    model_class: str
    causal: bool = False
    embeddings: str = "embeddings"
    position_embeddings: str | None = None
    """Where they are no part of `embeddings`."""
    layers: str = "encoder.layer"
    final_norm: str | None = None
    vocabulary_head: tuple[str, ...] = ("lm_head",)
    classifier: SequenceHead = field(default_factory=SequenceHead)
    dropouts: tuple[str, ...] = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    attention: Literal["sdpa", "eager"] = "sdpa"
    """Never flash attention, which would remove the tokens that ps-attn hides as keys."""
    bert_layers: bool = False
    """Whether a layer is built like BERT's, of which the masking encoder can run a part."""
    relative_positions: bool = False
    """Whether the layers share an embedding of distances, as DeBERTa's do."""
    positions_follow_padding: bool = False
    """Whether the first position's number is one more than the padding token's."""
    sliding_window: bool = False
    """Whether the family has one. Another's configuration may name one, which means nothing."""
    key_mapping: Mapping[str, str] | None = None
    """How to find the text model's weights among those of a model that also reads images."""


def _like_llama(model_class: str) -> Family:
    parts = Family(model_class, True, "embed_tokens", layers="layers", final_norm="norm")
    return replace(parts, sliding_window=model_class != "LlamaModel")


_ROBERTA = Family("RobertaModel", bert_layers=True, positions_follow_padding=True)
_DEBERTA = Family(
    "DebertaModel",
    vocabulary_head=("cls",),
    classifier=SequenceHead("pooler.dense", "classifier", config={"pooler_hidden_act": "tanh"}),
    attention="eager",
    relative_positions=True,
)

FAMILIES = {
    "gpt_neox": Family(
        "GPTNeoXModel", True, "embed_in", layers="layers", final_norm="final_layer_norm"
    ),
    "gpt2": Family("GPT2Model", True, "wte", "wpe", "h", "ln_f"),
    "llama": _like_llama("LlamaModel"),
    "mistral": _like_llama("MistralModel"),
    "qwen2": _like_llama("Qwen2Model"),
    "qwen3": _like_llama("Qwen3Model"),
    # Gemma 2 caps its attention scores, which sdpa leaves out.
    "gemma2": replace(_like_llama("Gemma2Model"), attention="eager"),
    "gemma3_text": _like_llama("Gemma3TextModel"),
    "gemma3": replace(
        _like_llama("Gemma3TextModel"), key_mapping={r"^(model\.)?language_model\.(model\.)?": ""}
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, model_class="XLMRobertaModel"),
    "bert": Family(
        "BertModel",
        vocabulary_head=("cls",),
        classifier=SequenceHead("bert.pooler.dense", "classifier"),
        bert_layers=True,
    ),
    "distilbert": Family(
        "DistilBertModel",
        layers="transformer.layer",
        vocabulary_head=("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"),
        classifier=SequenceHead("pre_classifier", "classifier", "relu"),
        dropouts=("dropout", "attention_dropout"),
    ),
    "modernbert": Family(
        "ModernBertModel",
        layers="layers",
        final_norm="final_norm",
        vocabulary_head=("head", "decoder"),
        classifier=SequenceHead(
            "head.dense",
            "classifier",
            norm=True,
            config={
                "classifier_pooling": "cls",
                "classifier_activation": "tanh",
                "classifier_bias": True,
            },
        ),
        dropouts=("embedding_dropout", "attention_dropout", "mlp_dropout"),
        sliding_window=True,
    ),
    "deberta": _DEBERTA,
    "deberta-v2": replace(_DEBERTA, model_class="DebertaV2Model"),
}
ENCODERS = [name for name, family in FAMILIES.items() if not family.causal]
