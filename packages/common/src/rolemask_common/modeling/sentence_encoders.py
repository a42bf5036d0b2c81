"""How an encoder says that it is to be read, in the files of sentence-transformers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling import hub
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.storage.files import read_json

_POOLINGS = {"mean": "mean", "mean_sqrt_len_tokens": "mean", "cls": "cls", "max": "max"}
"""A vector is scaled to length 1 afterwards, so a mean's divisor does not matter."""
_POOLING_FLAGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
_E5 = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_NUMBER = re.compile(r"\d([\s.,:/-]?\d){3,}|(?<![A-Za-z])\d([\s.,:/-]?\d){2}")
"""After a letter it takes four digits, since E404 and A320 are names."""


@dataclass(frozen=True)
class Reading:
    """`prefix` opens each window, which has at most `window` tokens."""

    pooling: str = "mean"
    prefix: str = ""
    pools_prefix: bool = True
    lower_case: bool = False
    window: int = 256
    hides_numbers: bool = True

    def shown(self, text: str) -> str:
        """A number of three digits or more becomes zeros.

        Otherwise the PIN in a text could be found, as the one that a head on it scores highest.
        """
        if not self.hides_numbers:
            return text
        return _NUMBER.sub(lambda number: re.sub(r"\d", "0", number[0]), text)


def declared_reading(model: Pretrained) -> Reading | None:
    """From the files that are here. None for a model that is no sentence encoder."""
    try:
        files = fetch_sentence_files(model, online=False)
    except UserError:
        if not _seems_a_language_model(model):
            raise
        note(f"The hub cannot say whether {model.name} is a sentence encoder. It is taken for none")
        return None
    if not files:
        return None
    kinds = [module["type"].rpartition(".")[2] for module in files["modules"]]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise UserError(
            f"{model.name} has the layers {', '.join(kinds)}, and only a transformer with "
            "pooling can be run"
        )
    pooling, own, prompts = files["pooling"], files["transformer"], files["prompts"].get("prompts")
    prefix = (prompts or {}).get(files["prompts"].get("default_prompt_name") or "classification")
    if not prefix and _E5.fullmatch(Path(model.name).name):
        # E5 asks for its prefix in its model card alone.
        prefix = "query: "
    longest = min(model.tokenizer.model_max_length, model.config.max_position_embeddings)
    return Reading(
        _pooling(model.name, pooling),
        prefix or "",
        pooling.get("include_prompt", True),
        own.get("do_lower_case", False),
        own.get("max_seq_length") or longest,
    )


def _pooling(name: str, declared: dict[str, Any]) -> str:
    flags = [key.removeprefix("pooling_mode_") for key, on in declared.items() if on is True]
    modes = declared.get("pooling_mode") or [
        _POOLING_FLAGS.get(flag, flag) for flag in flags if flag != "include_prompt"
    ]
    mode = modes if isinstance(modes, str) else " and ".join(modes or ["mean"])
    if mode not in _POOLINGS:
        raise UserError(f"{name} pools by {mode}, and only mean, cls and max can be run")
    return _POOLINGS[mode]


def fetch_sentence_files(model: Pretrained, online: bool = True) -> dict[str, Any] | None:
    def read(name: str) -> Any:
        file: Path | None = model.folder / name
        if model.is_on_hub:
            file = hub.optional_file(model.name, model.revision, name, online)
        return read_json(file) if file and file.is_file() else {}

    if not (modules := read("modules.json")):
        return None
    poolings = (module["path"] for module in modules if module["type"].endswith(".Pooling"))
    return {
        "modules": modules,
        "pooling": read(f"{next(poolings, '1_Pooling')}/config.json"),
        "transformer": read("sentence_bert_config.json"),
        "prompts": read("config_sentence_transformers.json"),
    }


def _seems_a_language_model(model: Pretrained) -> bool:
    has_head = any(name.endswith("MaskedLM") for name in model.config.architectures or [])
    says_so = (model.folder / "modules.json").exists() or model.name.startswith(
        "sentence-transformers/"
    )
    return has_head and not says_so
