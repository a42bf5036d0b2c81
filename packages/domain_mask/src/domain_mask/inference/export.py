"""A fine-tuned network as a folder for plain transformers."""

import copy
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from transformers import AutoModelForSequenceClassification, PreTrainedModel

from domain_mask.auto.blend_files import NETWORKS, is_blend
from domain_mask.inference.model_card import model_card
from domain_mask.model.network import TextNetwork
from domain_mask.model.tartan import Head
from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling.network import backbone_of
from rolemask_common.modeling.pretrained import save_plain
from rolemask_common.storage.files import write_text
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import ADAPTED
from rolemask_common.storage.ownership import replacing
from rolemask_common.storage.scratch import remove_scratch

_README = "README.md"


def exportable(folder: Path, member: bool) -> Path:
    """A model folder itself or, if a `member` is asked for, a blend's weightiest fine-tuned one."""
    if not is_blend(folder):
        return folder
    blend = read_stamped(folder / CARD, TextNetwork.program)["blend"]
    if not blend["tuned"]:
        raise UserError(
            f"{folder} is a blend of TF-IDF and frozen encoders with linear heads, and "
            "transformers has no format for those. Use --format onnx"
        )
    number, best = max(enumerate(blend["tuned"]), key=lambda pair: pair[1]["weight"])
    scores = "Its run's report has the held-out scores of both"
    if held_out := blend["held_out"]:
        scores = (
            f"On held-out rows the blend's {held_out['metric']} is {held_out['blend']:.1f}, "
            f"and that member's {held_out['members'][best['about']]:.1f}"
        )
    loss = (
        f"{folder} is a blend, and only one fine-tuned member can be written: {best['about']}. It "
        f"lacks the other members and the calibration. {scores}"
    )
    if not member:
        raise UserError(f"{loss}. Add --member to write it all the same, or use --format onnx")
    note(loss)
    if blend["shape"]["pairs"]:
        note("It takes a pair as one text, with a line that holds only | between the two")
    return folder / NETWORKS / str(number)


def export_classifier(source: Path, folder: Path, backbone: Sequence[str]) -> None:
    """Write a folder that `pipeline("text-classification")` loads. Any LoRA is merged."""
    _require_empty(folder)
    network = TextNetwork.load(source, *backbone[-1:])
    if not isinstance(network.head, Head) or network.design["pooling"] != "first":
        raise UserError(
            "transformers' classifiers have two layers on the first token, and this model has "
            "another model.head or model.pooling. Use --format onnx, or --encoder"
        )
    encoder = merge_adapters(network)
    config = copy.deepcopy(encoder.config)
    config.id2label = dict(enumerate(network.labels))
    config.label2id = {label: index for index, label in config.id2label.items()}
    head = network.pretrained.family.classifier
    config.update(dict(head.config))
    model = AutoModelForSequenceClassification.from_config(config)
    dense, output = map(model.get_submodule, (head.dense, head.output))
    state = {name.replace(".base_layer.", "."): t for name, t in encoder.state_dict().items()}
    for name, parameter in model.base_model.named_parameters():
        if not name.startswith("pooler."):
            parameter.data = state[name]
    dense.load_state_dict(network.head.dense.state_dict())
    output.load_state_dict(network.head.output.state_dict())
    tokenizer = copy.deepcopy(network.pretrained.tokenizer)
    tokenizer.model_max_length = network.tokenizer.max_length
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    with replacing(folder) as scratch:
        save_plain(model, tokenizer, scratch)
        write_text(scratch / _README, model_card(source, is_classifier=True))


def merge_adapters(network: TextNetwork) -> PreTrainedModel:
    """Gives its encoder."""
    encoder = network.encoder.mlm.base_model
    for module in encoder.modules():
        if hasattr(module, "lora_A"):
            module.merge()
    return encoder


def export_encoder(model: Path, folder: Path) -> None:
    """Write the masked language model that a run's pretraining left."""
    _require_empty(folder)
    card = read_stamped(model / CARD, TextNetwork.program)
    if ADAPTED not in card:
        raise UserError(f"{model} has no pretraining of its own. dapt with steps makes one")
    with replacing(folder) as scratch:
        shutil.copytree(backbone_of(card, model).folder, scratch, dirs_exist_ok=True)
        write_text(scratch / _README, model_card(model, is_classifier=False))


def _require_empty(folder: Path) -> None:
    remove_scratch(folder)
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in the way. Name a new or empty folder")
