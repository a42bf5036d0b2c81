"""Finding a pretrained model by hub name or folder, and pinning what was found."""

from __future__ import annotations

import copy
import json
import os
import pickle
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.forks import in_each_child
from rolemask_common.modeling import hub
from rolemask_common.modeling.families import FAMILIES, Family
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.cache import fingerprint
from rolemask_common.storage.files import read_json, refuse_lfs_pointer

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

_SMALL_FILES = ["*.json", "*.txt", "*.model"]
_WEIGHT_FILES = {
    "model.safetensors": "model*.safetensors",
    "pytorch_model.bin": "pytorch_model*.bin",
}
_OWN_KERNELS = {"attn_implementation": None, "experts_implementation": None}
"""A model's configuration could otherwise name kernels on the hub, to be fetched and run."""
_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "*.model")


@dataclass(frozen=True)
class Pretrained:
    """A model's files. `revision` is the hub's commit, or a hash of a folder's contents."""

    name: str
    revision: str
    folder: Path
    adapted_from: dict[str, str] | None = field(default=None, compare=False)
    """For a model that was pretrained further here, the `identity` of the one it started as."""

    @cached_property
    def config(self) -> PretrainedConfig:
        from transformers import AutoConfig

        return self._load(AutoConfig, **_OWN_KERNELS).get_text_config()

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        from transformers import AutoTokenizer

        if not _has_small_files(self.folder):
            raise UserError(f"{self.name}: the tokenizer's files are missing")
        tokenizer = self._load(AutoTokenizer)
        if not any(hasattr(tokenizer, own) for own in ("backend_tokenizer", "word_tokenizer_type")):
            raise UserError(f"{self.name}: its tokenizer gives no offsets; a fast one is needed")
        return tokenizer

    def check_vocabulary(self) -> None:
        """A decoder is given no special token but its first, so others may lack an embedding."""
        tokenizer = self.tokenizer
        ids = set(range(self.config.vocab_size, len(tokenizer)))
        if self.model_type in FAMILIES and self.family.causal:
            special = {n for n, token in tokenizer.added_tokens_decoder.items() if token.special}
            ids -= special - {tokenizer.bos_token_id}
        self.vocabulary.check_ids(ids)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.name, self.tokenizer, self.config.vocab_size, self.max_tokens)

    @property
    def identity(self) -> dict[str, str]:
        return self.adapted_from or {"name": self.name, "revision": self.revision}

    @cached_property
    def model_type(self) -> str:
        return str(read_json(self.folder / "config.json").get("model_type"))

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def max_tokens(self) -> int:
        if self.model_type not in FAMILIES:
            # A sentence encoder, such as MPNet, may count its positions as RoBERTa does.
            return self.config.max_position_embeddings - 2
        skipped = self.config.pad_token_id + 1 if self.family.positions_follow_padding else 0
        return self.config.max_position_embeddings - skipped

    @cached_property
    def _skeleton(self) -> PreTrainedModel:
        """The base model with its shapes alone, which needs no weights and no memory."""
        import torch
        import transformers

        with torch.device("meta"):
            return getattr(transformers, self.family.model_class)(copy.deepcopy(self.config))

    @property
    def embedding_parameters(self) -> int:
        paths = filter(None, (self.family.embeddings, self.family.position_embeddings))
        parts = map(self._skeleton.get_submodule, paths)
        return sum(parameter.numel() for part in parts for parameter in part.parameters())

    def layer_parameters(self, layers: int, lora_rank: int | None = None) -> int:
        """The size of this many top layers, or of their LoRA."""
        every = self._skeleton.get_submodule(self.family.layers)
        shapes = [parameter.shape for parameter in every[len(every) - layers :].parameters()]
        if lora_rank:
            return lora_rank * sum(sum(shape) for shape in shapes if len(shape) == 2)
        return sum(shape.numel() for shape in shapes)

    def require(self, families: Collection[str], reason: str) -> Pretrained:
        if self.model_type not in families:
            raise UserError(
                f"{self.name} is a {self.model_type} model. {reason}: {', '.join(sorted(families))}"
            )
        return self

    @property
    def is_on_hub(self) -> bool:
        return not Path(self.name).is_dir()

    @property
    def has_weights(self) -> bool:
        return _has_weights(self.folder)

    def fetch_weights(self) -> None:
        if self.has_weights:
            return
        if self.is_on_hub:
            for pattern in _WEIGHT_FILES.values():
                if _has_weights(hub.snapshot(self.name, self.revision, [pattern], _has_weights)):
                    return
        raise UserError(f"{self.name}: no weights in safetensors or PyTorch format")

    def model(
        self, model_class: type, optional: str | None = None, /, **options: object
    ) -> PreTrainedModel:
        """Load the weights that `model_class` has room for.

        A weight left unset is an error, unless its name starts with `optional`.
        """
        if getattr(self.config, "quantization_config", None):
            raise UserError(f"{self.name} is quantised. Name the model that it was made from")
        self.fetch_weights()
        in_each_child(_use_one_thread)
        # On a CUDA card, transformers would fetch code from the hub at the first train() or eval().
        options = {**_OWN_KERNELS, **options, "use_kernels": False}
        try:
            model, report = self._load(model_class, output_loading_info=True, **options)
        except Exception:
            _refuse_damaged_shard(self.folder)
            raise
        unset = report["missing_keys"]
        if missing := sorted(key for key in unset if not (optional and key.startswith(optional))):
            raise UserError(
                f"{self.name} lacks weights that are needed, such as {missing[0]}. "
                "Name a pretrained language model, not one that was fine-tuned for another task"
            )
        return model

    def _load(self, loader: Any, **options: object) -> Any:
        from safetensors import SafetensorError
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            return loader.from_pretrained(self.folder, trust_remote_code=False, **options)
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise UserError(f"{self.name} cannot be loaded: {error}") from error


def resolve(name: str, revision: str | None = None, online: bool = True) -> Pretrained:
    """Find a model's configuration and tokenizer. Its weights are fetched when they are needed.

    A copy that is already here is used without asking the hub, so that compute nodes need no
    network and the model cannot change in the middle of a sweep.
    """
    if not os.path.isdir(name):
        folder = hub.snapshot(name, revision, _SMALL_FILES, _has_small_files, online)
        found = Pretrained(name, folder.name, folder)
    else:
        folder = Path(name).resolve()
        patterns = [*_SMALL_FILES, *_WEIGHT_FILES.values()]
        files = {path for pattern in patterns for path in folder.glob(pattern)}
        for path in sorted(files):
            refuse_lfs_pointer(path)
        found = Pretrained(str(folder), fingerprint(list(files)), folder)
    if not (folder / "config.json").is_file():
        raise UserError(f"{name}: not a transformers model, since it has no config.json")
    return found


def save_plain(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """Fill an empty folder, which transformers then loads by itself."""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # safetensors makes files that only their owner can read.
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


def _use_one_thread() -> None:
    """OpenMP's threads are not forked, and torch would wait for them for ever."""
    import torch

    torch.set_num_threads(1)


def _refuse_damaged_shard(folder: Path) -> None:
    """torch's own error does not say which file it was reading."""
    import torch

    for shard in sorted(folder.glob(_WEIGHT_FILES["pytorch_model.bin"])):
        try:
            torch.load(shard, map_location="meta", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(f"{shard}: cut short or damaged. Fetch it again") from error


def _has_small_files(folder: Path) -> bool:
    tokenizer = any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
    return tokenizer and (folder / "config.json").is_file()


def _has_weights(folder: Path) -> bool:
    for name in _WEIGHT_FILES:
        index = folder / f"{name}.index.json"
        parts = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else [name]
        if all((folder / part).is_file() for part in set(parts)):
            return True
    return False
