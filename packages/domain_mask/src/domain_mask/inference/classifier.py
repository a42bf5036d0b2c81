"""Classifying texts with a trained model, and exporting it for plain transformers."""

import copy
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoModelForSequenceClassification

from domain_mask.model.batch import Example, text_batch
from domain_mask.model.network import TextNetwork
from rolemask_common.errors import UserError
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.storage.files import StrPath, atomic_write

_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Prediction:
    """`cut` counts the text's tokens past the model's length limit."""

    text: str
    label: str
    probabilities: dict[str, float]
    cut: int


class Classifier:
    def __init__(self, network: TextNetwork, device: str | None = None) -> None:
        self._runtime = Runtime.suited(pick_device(device))
        self._network = network.to(self._runtime.device).eval()
        self.labels = list(network.labels)

    @classmethod
    def load(
        cls, folder: StrPath, *, backbone: str | None = None, device: str | None = None
    ) -> "Classifier":
        """Open a model folder. `backbone` names the pretrained model again if it has moved."""
        return cls(TextNetwork.load(folder, backbone), device)

    def __call__(self, texts: Sequence[str]) -> list[Prediction]:
        network = self._network
        examples = [Example(i, tokens) for i, tokens in enumerate(network.tokenizer.each(texts))]
        found: dict[int, Any] = {}
        for part in self._runtime.micro_batches(examples, len, _BATCH_TOKENS):
            batch = text_batch(
                part, network.tokenizer.backend.pad_token_id, self._runtime.packing
            ).to(network.device)
            found.update(zip((e.index for e in part), network.predict(batch), strict=True))
        return [Prediction(**found[index]) for index in range(len(examples))]


def export(network: TextNetwork, folder: Path) -> None:
    """Write a folder that `pipeline("text-classification")` loads. Any LoRA is merged."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in the way. Name a new or empty folder")
    encoder = network.encoder.mlm.base_model
    for module in encoder.modules():
        if hasattr(module, "lora_A"):
            module.merge()
    config = copy.deepcopy(encoder.config)
    config.id2label = dict(enumerate(network.labels))
    config.label2id = {label: index for index, label in config.id2label.items()}
    model = AutoModelForSequenceClassification.from_config(config)
    dense, output = map(model.get_submodule, network.pretrained.family.classifier)
    state = {name.replace(".base_layer.", "."): t for name, t in encoder.state_dict().items()}
    for name, parameter in model.base_model.named_parameters():
        if not name.startswith("pooler."):
            parameter.data = state[name]
    dense.load_state_dict(network.head.dense.state_dict())
    output.load_state_dict(network.head.output.state_dict())
    tokenizer = copy.deepcopy(network.tokenizer.backend)
    tokenizer.model_max_length = network.tokenizer.max_length
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    with atomic_write(folder) as scratch:
        model.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        # safetensors makes files that only their owner can read.
        for weights in scratch.glob("*.safetensors"):
            shutil.copymode(scratch / "config.json", weights)
