"""Three-layer models with real architectures, and tokenizers that cut words into several ids."""

import string
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

FAMILIES = ("gpt_neox", "llama", "roberta", "bert", "xlm-roberta")
MORE_DECODERS = ("gpt2", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "gemma3")
MORE_ENCODERS = ("modernbert", "deberta", "deberta-v2", "distilbert", "bert-japanese")
SLIDING = ["full_attention", "sliding_attention", "sliding_attention"]
QWEN = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
GEMMA = {"sliding_window": 4, "head_dim": 12, "query_pre_attn_scalar": 4, "layer_types": SLIDING}
DEBERTA = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 16}
OWN_SETTINGS = {
    "llama": {"num_key_value_heads": 1},
    "mistral": {"num_key_value_heads": 1, "sliding_window": 4},
    "qwen2": {"num_key_value_heads": 1, **QWEN},
    "qwen3": {"num_key_value_heads": 1, "head_dim": 12, **QWEN},
    "gemma2": {"num_key_value_heads": 1, "attn_logit_softcapping": 1.0, **GEMMA},
    "gemma3_text": {"num_key_value_heads": 1, **GEMMA},
    "modernbert": {"local_attention": 6, "cls_token_id": 0, "sep_token_id": 2},
    "deberta": {"max_relative_positions": 6, **DEBERTA},
    "deberta-v2": {"position_buckets": 8, "conv_kernel_size": 3, "norm_rel_ebd": "layer_norm"}
    | {"share_att_key": True, "position_biased_input": False, **DEBERTA},
    "distilbert": {"hidden_dim": 24},
}
SENTENCE_MODULES = [
    {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
    for n, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
]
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
    if family in ("roberta", "modernbert", "deberta", "deberta-v2"):
        return transformers.RobertaTokenizer(vocab=vocabulary, merges=merges)
    if family in ("bert", "distilbert", "bert-japanese"):
        pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *characters]
        pieces += [f"##{c}" for c in characters]
        if family == "bert-japanese":
            return japanese_bert_tokenizer([*pieces, "新聞", "買っ", "##った"])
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


def japanese_bert_tokenizer(pieces, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocab.txt")
        path.write_text("\n".join(pieces) + "\n", encoding="utf-8")
        mecab = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "unidic_lite"}}
        return transformers.BertJapaneseTokenizer(str(path), **mecab | options)


def configuration(family, sizes):
    if family != "gemma3":
        own = OWN_SETTINGS.get(family, {})
        return transformers.AutoConfig.for_model(family.removesuffix("-japanese"), **own | sizes)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    text = configuration("gemma3_text", sizes)
    return transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)


def make(family, folder, seed=0, **changes):
    made = tokenizer(family)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3}
    sizes |= {"num_attention_heads": 2, "vocab_size": len(made), "max_position_embeddings": 514}
    sizes |= {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 1}
    decoder = family in ("gpt_neox", "llama", *MORE_DECODERS)
    kind = transformers.AutoModelForCausalLM if decoder else transformers.AutoModelForMaskedLM
    model = kind.from_config(configuration(family, sizes | changes))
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
