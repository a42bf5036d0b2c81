"""A blend's model folder, whose networks are opened in torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from domain_mask.auto.blend import Blend
from domain_mask.auto.row_record import RowRecord
from domain_mask.auto.stored_blend import PROGRAM, TERMS, WEIGHTS, read_blend
from domain_mask.corpus.items import Shape
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.tfidf import Tfidf
from domain_mask.model.network import TextNetwork
from domain_mask.model.tuned import Tuned
from domain_mask.model.tuned_in_torch import tuned_of
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.storage.files import digest, write_json
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.model_files import copy_model, writing_model
from rolemask_common.storage.tensor_files import save_tensors

NETWORKS = "networks"


@dataclass
class StoredNetwork:
    """Calling it loads it. `about` names it for people."""

    folder: Path
    about: str
    runtime: Runtime
    moved_to: str | None = None

    def __call__(self) -> Tuned:
        return tuned_of(TextNetwork.load(self.folder, self.moved_to), self.runtime)


def save_blend(blend: Blend, folder: Path, held_out: Mapping[str, object] | None) -> None:
    """`held_out` has the `metric`, and the scores of the `blend` and its tuned `members`."""
    tuned = []
    with writing_model(folder, PROGRAM) as scratch:
        about = write_linear_part(blend, scratch)
        files = sorted(path.name for path in scratch.iterdir())
        models = [f"{NETWORKS}/{number}" for number in range(len(blend.tuned))]
        for name, member in zip(models, blend.tuned, strict=True):
            assert isinstance(member.load, StoredNetwork)
            copy_model(member.load.folder, scratch / name, PROGRAM, link=True)
            tuned.append({"weight": member.weight, "about": member.load.about})
        about |= {"tuned": tuned, "held_out": held_out}
        encoders = [own for own in about["linear"] if own["kind"] == "encoder"]
        card = {"blend": about, "files": files, "models": models, "backbones": encoders}
        write_stamped(scratch / CARD, PROGRAM, card)


def write_linear_part(blend: Blend, folder: Path) -> dict[str, Any]:
    """All but the fine-tuned members. It gives the card's account of that."""
    arrays, linear = {"bias": blend.bias}, list[dict[str, object]]()
    for number, one in enumerate(blend.linear):
        arrays[f"weights.{number}"] = one.weights
        if isinstance(features := one.features, Tfidf):
            write_json(folder / TERMS, features.terms)
            arrays |= features.arrays
            own = {"kind": "tfidf", "checksum": digest(features.terms)}
            linear.append(own | {"counts_unknown": features.counts_unknown})
        else:
            assert isinstance(features, TorchEmbedder)
            linear.append(features.about)
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    familiarity = None
    if blend.familiarity:
        familiarity = asdict(blend.familiarity)
        arrays["vectors"] = familiarity.pop("vectors").astype(np.float16)
    save_tensors(folder / WEIGHTS, arrays)
    return {
        "labels": blend.labels,
        "shape": asdict(blend.shape),
        "linear": linear,
        "decision": asdict(blend.decision),
        "familiarity": familiarity,
        "reveals_texts": False,
    }


def load_blend(
    folder: Path, runtime: Runtime, places: Sequence[str] = (), cache: bool = False
) -> Blend:
    """`places` are the new names of backbones that have moved. `cache` keeps encoders' states."""
    about = read_stamped(folder / CARD, PROGRAM, ["blend"])["blend"]
    try:
        networks = [folder / NETWORKS / str(number) for number in range(len(about["tuned"]))]
        backbones = [read_stamped(network / CARD, PROGRAM)["backbone"] for network in networks]
        encoders = [own for own in about["linear"] if own["kind"] == "encoder"]
        moved = _new_places({one["name"]: one["revision"] for one in encoders + backbones}, places)

        def encoder(number: int, shape: Shape) -> TorchEmbedder:
            own = about["linear"][number]
            return TorchEmbedder.described(own, shape, runtime, moved.get(own["name"]), cache)

        def tuned(number: int) -> StoredNetwork:
            place = moved.get(backbones[number]["name"])
            return StoredNetwork(networks[number], about["tuned"][number]["about"], runtime, place)

        blend = read_blend(folder, about, encoder, tuned)
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder}: the model's description is damaged ({error})") from error
    record = RowRecord.beside(folder, blend.bias)
    return replace(blend, learned=record.learned) if record else blend


def is_blend(folder: Path) -> bool:
    return (folder / CARD).is_file() and "blend" in read_stamped(folder / CARD, PROGRAM)


def _new_places(revisions: dict[str, str], places: Sequence[str]) -> dict[str, str]:
    """Each place goes to the backbones with the same files, or else to the only one it can be."""
    moved: dict[str, str] = {}
    unmatched = []
    for place in places:
        revision = resolve(place).revision
        same = [name for name, own in revisions.items() if own == revision]
        moved |= dict.fromkeys(same, place)
        unmatched += [] if same else [place]
    left = [name for name in revisions if name not in moved]
    gone = [name for name in left if Path(name).is_absolute() and not Path(name).is_dir()] or left
    if unmatched and not len(unmatched) == len(gone) == 1:
        raise UserError(
            f"--backbone {unmatched[0]}: its files are not those of any backbone of this blend "
            f"({', '.join(revisions) or 'it has none'})"
        )
    return moved | dict(zip(gone, unmatched, strict=False))
