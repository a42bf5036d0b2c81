"""Opening a checkpoint, which may have come from anywhere."""

import pickle
import zipfile
from collections.abc import Mapping
from itertools import permutations
from pathlib import Path
from typing import Any

import torch

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.basics.specs import are_alike
from rolemask_common.modeling.network import Network
from rolemask_common.storage.files import refuse_lfs_pointer
from rolemask_common.storage.formats import check_stamp


def read_checkpoint(path: Path, program: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path}: no such checkpoint. A finished run's model goes in --model_dir")
    if path.suffix == ".safetensors":
        raise UserError(
            f"{path} holds a model's weights, and is no checkpoint. "
            "To evaluate that model, give its folder as --model_dir"
        )
    refuse_lfs_pointer(path)
    try:
        # torch stores a checksum for each part, and never looks at it.
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(part)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, zipfile.BadZipFile) as error:
        cause = "no checkpoint, or a damaged one, or one that holds more than weights"
        in_a_run = path.name == "last.ckpt" and path.with_name("run.json").exists()
        advice = ". Delete it to start the run again" if in_a_run else ""
        raise UserError(f"{path}: {cause}{advice}") from error
    card = checkpoint.get("rolemask") if isinstance(checkpoint, dict) else None
    card = check_stamp(card, program, path)
    return checkpoint | {"rolemask": card}


def refuse_other_task(path: Path, card: dict[str, Any], design: Mapping[str, object]) -> None:
    """Training may go on only from a checkpoint of the same network, with the same classes."""
    for name, own in design.items():
        if are_alike(stored := card["design"].get(name), own):
            continue
        if name in ("labels", "roles", "frames") and isinstance(own, list) and stored:
            sides = (
                [str(one) for one in a if one not in b] for a, b in permutations((stored, own))
            )
            stored, own = (", ".join(side) or "no others" for side in sides)
        raise UserError(
            f"{path} is of another task or network, by its {name}. "
            f"It has {excerpt(stored, 200)}, where this run has {excerpt(own, 200)}"
        )


def network_from(path: Path, network_class: type[Network], backbone: str | None) -> Network:
    checkpoint = read_checkpoint(path, network_class.program)
    network = network_class.from_card(checkpoint["rolemask"], path.parent, backbone)
    state = checkpoint["state_dict"].items()
    weights = {n.removeprefix("network."): t for n, t in state if n.startswith("network.")}
    network.load_trained(weights, path)
    return network
