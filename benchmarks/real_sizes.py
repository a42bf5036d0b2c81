"""Random-weight models with the shapes of OpenCALM-7B and roberta-base, made with no download."""

import json
from collections.abc import Iterable
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

OPEN_CALM_7B = {
    "hidden_size": 4096,
    "intermediate_size": 16384,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "vocab_size": 52224,
}
ROBERTA_BASE = {"vocab_size": 50265, "max_position_embeddings": 514, "type_vocab_size": 1}
NARROW = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}


def train_tokenizer(family: str, texts: Iterable[str]) -> transformers.PreTrainedTokenizerBase:
    """It is trained on the texts, so that sequences are about as long as real ones."""
    trained = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(texts, 30_000, special_tokens=special, show_progress=False)
    state = json.loads(trained.to_str())["model"]
    vocabulary = {"vocab": state["vocab"], "merges": list(map(tuple, state["merges"]))}
    if family == "roberta":
        return transformers.RobertaTokenizer(**vocabulary)
    return transformers.GPTNeoXTokenizer(**vocabulary, bos_token="<s>", eos_token="</s>")


def random_model(family: str, shape: dict[str, int], device: str) -> transformers.PreTrainedModel:
    config = transformers.AutoConfig.for_model(family, **shape)
    torch.manual_seed(0)
    with torch.device(device):
        if family == "roberta":
            return transformers.AutoModelForMaskedLM.from_config(config)
        return transformers.AutoModel.from_config(config, dtype=torch.float16)


def build(
    family: str,
    shape: dict[str, int],
    tokenizer: transformers.PreTrainedTokenizerBase,
    folder: Path,
    device: str = "cpu",
) -> str:
    transformers.logging.disable_progress_bar()
    tokenizer.save_pretrained(folder)
    random_model(family, shape, device).save_pretrained(folder)
    return str(folder)
