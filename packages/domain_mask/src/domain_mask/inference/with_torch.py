"""Opening any classifier's folder, with its networks in torch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from domain_mask.auto.blend import Blend
from domain_mask.auto.blend_files import is_blend, load_blend
from domain_mask.model.network import TextNetwork
from domain_mask.model.tuned import Tuned
from domain_mask.model.tuned_in_torch import exported, tuned_of
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.formats import CARD
from rolemask_common.storage.model_files import model_folder


def open_in_torch(
    folder: StrPath, backbone: str | Sequence[str] | None, device: str | None, cache: bool = False
) -> Tuned | Blend:
    own, runtime = model_folder(folder), Runtime.suited(pick_device(device))
    places = [str(backbone)] if isinstance(backbone, str | PathLike) else list(backbone or [])
    if is_blend(own):
        return load_blend(own, runtime, places, cache)
    if len(places) > 1:
        raise UserError(f"{own} has one backbone, and {len(places)} are named")
    if not (own / CARD).exists() and (own / "config.json").is_file():
        return exported(own, runtime.device)
    return tuned_of(TextNetwork.load(folder, next(iter(places), None)), runtime)


def open_whole(folder: Path, device: str | None) -> Blend:
    """A blend whose fine-tuned members are loaded now, so that its folder may change or go."""
    blend = load_blend(folder, Runtime.suited(pick_device(device)))
    for member in blend.tuned:
        _ = member.tuned
    return blend
