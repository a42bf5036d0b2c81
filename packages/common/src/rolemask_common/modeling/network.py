"""A network on a pretrained backbone, and the model folder that stores what was trained."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.provenance import code, plugins
from rolemask_common.storage.files import StrPath, link_or_copy
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.model_files import (
    ADAPTED,
    WEIGHTS,
    is_export,
    model_folder,
    writing_model,
)
from rolemask_common.storage.run_folder import outermost
from rolemask_common.storage.tensor_files import load_tensors, save_tensors


class Network(nn.Module):
    """A subclass is built as `cls(pretrained, **design)`, where `design` is plain JSON."""

    program: ClassVar[str]

    def __init__(self, pretrained: Pretrained, design: Mapping[str, object]) -> None:
        super().__init__()
        self.pretrained, self.design = pretrained, design
        self.stored_code: code.Code = {}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def trained_state(self) -> dict[str, Tensor]:
        """Everything that the backbone's own files cannot give back."""
        persistent = self.state_dict()
        return {
            **{name: p.detach() for name, p in self.named_parameters() if p.requires_grad},
            **{name: b for name, b in self.named_buffers() if name in persistent},
        }

    def load_trained(self, state: dict[str, Tensor], source: object) -> None:
        shapes = [{name: t.shape for name, t in s.items()} for s in (state, self.trained_state())]
        if odd := sorted(name for name, _ in shapes[0].items() ^ shapes[1].items()):
            raise UserError(f"{source}: {odd[0]} does not fit this backbone and these settings")
        self.load_state_dict(state, strict=False)

    def compile_layers(self) -> None:
        """Have torch.compile take the trained transformer layers, whose packed shapes are few."""
        raise NotImplementedError

    @classmethod
    def plug_ins(cls, design: Mapping[str, Any]) -> list[Spec]:
        """Those that it takes to use the network."""
        return []

    def card(self) -> dict[str, object]:
        model, classes = self.pretrained, plugins.outside(self.plug_ins(self.design))
        card: dict[str, object] = {"backbone": model.identity, "design": self.design}
        card["code"] = self.stored_code | code.of_plug_ins(classes)
        if model.adapted_from:
            card[ADAPTED] = {"name": model.name, "revision": model.revision}
        return card

    def save(self, folder: Path) -> None:
        with writing_model(folder, self.program) as scratch:
            write_stamped(scratch / CARD, self.program, self.card())
            state = {name: t.cpu().clone() for name, t in self.trained_state().items()}
            save_tensors(scratch / WEIGHTS, state)
            if self.pretrained.adapted_from:
                shutil.copytree(
                    self.pretrained.folder, scratch / ADAPTED, copy_function=link_or_copy
                )

    @classmethod
    def load(cls, folder: StrPath, backbone: str | None = None) -> Self:
        """Open a model folder, or the run folder around one. `backbone` is its new name."""
        named, folder = Path(folder), model_folder(folder)
        if not (folder / CARD).is_file():
            raise UserError(f"{folder}: not a model folder of {cls.program}: it has no {CARD}")
        if is_export(folder, cls.program):
            raise UserError(f"{folder} is an export, which is only for use. Name its source")
        card = read_stamped(folder / CARD, cls.program, ("backbone", "design"))
        state, _ = load_tensors(folder / WEIGHTS)
        network = cls.from_card(card, named, backbone)
        network.load_trained(state, folder)
        return network.eval()

    @classmethod
    def from_card(cls, card: dict[str, Any], folder: Path, backbone: str | None = None) -> Self:
        try:
            code.reload_edited()
            cls.vet(card, folder)
            network = cls(backbone_of(card, model_folder(folder), backbone), **card["design"])
        except (KeyError, TypeError) as error:
            raise UserError(f"{folder}: the model's description is damaged ({error})") from error
        network.stored_code = card["code"]
        return network

    @classmethod
    def vet(cls, card: dict[str, Any], folder: Path) -> None:
        """Refuse code that came with the folder, and code that the model was not trained with."""
        specs = cls.plug_ins(card["design"])
        for spec in specs:
            plugins.refuse_code_in(outermost(folder), spec)
        if changes := code.plug_in_changes(card["code"], plugins.outside(specs), needs_files=False):
            raise UserError(
                f"{folder}: {' and '.join(changes)} since this model was trained. Undo the edit "
                "(its run keeps the source in plug-ins.txt), or train it again"
            )


def backbone_of(card: dict[str, Any], folder: Path, moved_to: str | None = None) -> Pretrained:
    """An adapted one lies in a model's own folder. A checkpoint's is still in the cache."""
    if ADAPTED not in card:
        return find_again(card["backbone"]["name"], card["backbone"]["revision"], moved_to)
    own = folder.resolve() / ADAPTED
    name = str(own) if own.is_dir() else card[ADAPTED]["name"]
    found = find_again(name, card[ADAPTED]["revision"], moved_to)
    return replace(found, adapted_from=card["backbone"])


def add_lora(layers: nn.Module, rank: int) -> None:
    """Freeze `layers`, and train a low-rank update of each of their linear maps."""
    from peft import LoraConfig, inject_adapter_in_model
    from transformers.pytorch_utils import Conv1D

    maps = {n: m for n, m in layers.named_modules() if isinstance(m, nn.Linear | Conv1D)}
    # GPT-2's linear maps keep their matrices transposed.
    transposed = any(isinstance(module, Conv1D) for module in maps.values())
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=list(maps), fan_in_fan_out=transposed
    )
    inject_adapter_in_model(config, layers)


def find_again(name: str, revision: str, moved_to: str | None) -> Pretrained:
    if moved_to is not None and moved_to != name:
        found = resolve(moved_to)
        if found.revision != revision:
            note(f"{moved_to} is taken for {name}, though it cannot be shown to be the same files")
        return found
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise UserError(f"the backbone {name} is gone. Name its new place with --backbone")
    found = resolve(name, revision)
    if found.revision != revision and moved_to is None:
        raise UserError(
            f"the backbone {name} has changed since training. To use it anyway, name it "
            "with --backbone"
        )
    return found
