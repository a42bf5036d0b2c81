"""Three-layer models with real architectures, and tokenizers that cut words into several ids."""

import string

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

FAMILIES = ("gpt_neox", "llama", "roberta", "bert", "xlm-roberta")
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
KANA = [chr(code) for code in range(0x3041, 0x3097)] + list("犬猫駅新聞買母。、")


def byte_vocabulary():
    merges = [("Ġ", c) for c in string.ascii_lowercase + "<>[]"] + [("ã", "ģ"), ("ã", "Ĥ")]
    merges += [(a, b) for a in string.ascii_lowercase for b in "aeiou"]
    pieces = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet()) + ["".join(m) for m in merges]
    return {piece: index for index, piece in enumerate(pieces)}, merges


def tokenizer(family):
    vocabulary, merges = byte_vocabulary()
    characters = list(string.ascii_letters + string.digits + string.punctuation) + KANA
    if family == "roberta":
        return transformers.RobertaTokenizer(vocab=vocabulary, merges=merges)
    if family == "bert":
        pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *characters]
        pieces += [f"##{c}" for c in characters]
        return transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})
    if family == "xlm-roberta":
        pieces = [(piece, 0.0) for piece in SPECIAL]
        pieces += [(piece, -5.0) for piece in ["▁", "った", "を買", *characters]]
        return transformers.XLMRobertaTokenizer(vocab=pieces)
    backend = Tokenizer(models.BPE(vocabulary, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    # Neither decoder has a pad token, and only Llama's tokenizer adds a start token.
    options = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": family == "llama"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)


def make(family, folder, seed=0, **changes):
    made = tokenizer(family)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3}
    sizes |= {"num_attention_heads": 2, "vocab_size": len(made), "max_position_embeddings": 514}
    sizes |= {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 1}
    if family == "llama":
        sizes["num_key_value_heads"] = 1
    decoder = family in ("gpt_neox", "llama")
    kind = transformers.AutoModelForCausalLM if decoder else transformers.AutoModelForMaskedLM
    model = kind.from_config(transformers.AutoConfig.for_model(family, **sizes | changes))
    # NumPy's legacy stream never changes, so the stored examples keep their backbone.
    random = np.random.RandomState(seed)
    for name, parameter in sorted(model.named_parameters()):
        gain = "norm" in name.lower() and name.endswith("weight")
        values = random.normal(float(gain), 0.1 if gain else 0.2, parameter.shape)
        parameter.data = torch.tensor(values, dtype=torch.float32)
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    made.save_pretrained(folder)
    return folder
