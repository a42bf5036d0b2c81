"""Random-weight models with the shapes of OpenCALM-7B and roberta-base, made with no download."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

_SHAPES = {
    "gpt_neox": {
        "hidden_size": 4096,
        "intermediate_size": 16384,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "vocab_size": 52224,
    },
    "roberta": {"vocab_size": 50265, "max_position_embeddings": 514, "type_vocab_size": 1},
}


def build(family: str, texts: list[str], folder: Path, layers: int | None, device: str) -> str:
    """The tokenizer is trained on `texts`, so that sequences are about as long as real ones."""
    trained = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(texts, 30_000, special_tokens=special, show_progress=False)
    state = json.loads(trained.to_str())["model"]
    vocabulary = {"vocab": state["vocab"], "merges": list(map(tuple, state["merges"]))}
    shape = _SHAPES[family] | ({"num_hidden_layers": layers} if layers else {})
    config = transformers.AutoConfig.for_model(family, **shape)
    torch.manual_seed(0)
    with torch.device(device):
        if family == "roberta":
            tokenizer = transformers.RobertaTokenizer(**vocabulary)
            model = transformers.AutoModelForMaskedLM.from_config(config)
        else:
            tokenizer = transformers.GPTNeoXTokenizer(
                **vocabulary, bos_token="<s>", eos_token="</s>"
            )
            model = transformers.AutoModel.from_config(config, dtype=torch.float16)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return str(folder)
