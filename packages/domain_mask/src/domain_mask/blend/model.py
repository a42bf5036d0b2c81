"""A blend as it is stored and used. Its members' scores are weighted and summed into logits."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import expit, softmax

from domain_mask.blend.embedding import Embedder
from domain_mask.blend.items import Item, Shape
from domain_mask.blend.tfidf import Tfidf
from domain_mask.inference.networks import Tuned
from domain_mask.model.network import TextNetwork
from rolemask_common.errors import UserError
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.tensor_files import load_tensors, save_tensors
from rolemask_common.storage.files import digest, read_json, write_json
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.model_files import (
    BLEND_WEIGHTS,
    NETWORKS,
    TERMS,
    copy_model,
    writing_model,
)

_FLOOR = 1e-4


@dataclass
class LinearMember:
    """`weights` is [features, labels]. It already holds the member's share of the blend."""

    features: Tfidf | Embedder
    weights: np.ndarray


@dataclass
class TunedMember:
    """`about` names it for people."""

    folder: Path
    weight: float
    about: str
    moved_to: str | None = None
    loaded: Tuned | None = field(default=None, repr=False)


@dataclass
class Decision:
    """How probabilities become labels. With several labels a text, each has its own probability.

    One label: the largest probability / `cutoffs` wins. Several: those that reach their cutoff.
    """

    several: bool
    cutoffs: list[float]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits) if self.several else softmax(logits, axis=1)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """[texts, labels], true where a label is given."""
        ratios = probabilities / np.array(self.cutoffs)
        if self.several:
            return ratios >= 1
        return ratios.argmax(1)[:, None] == np.arange(len(self.cutoffs))


def tuned_scores(tuned: Tuned, items: Sequence[Item], labels: list[str]) -> np.ndarray:
    """Log-probabilities for all of `labels`, with a floor, so that no member has a veto."""
    found, _ = tuned.probabilities([item.joined for item in items], windows=True)
    table = np.zeros((len(items), len(labels)))
    table[:, [labels.index(label) for label in tuned.labels]] = found
    return np.log(table + _FLOOR)


@dataclass
class Blend:
    labels: list[str]
    shape: Shape
    decision: Decision
    bias: np.ndarray
    linear: list[LinearMember]
    tuned: list[TunedMember]
    runtime: Runtime

    def probabilities(self, items: Sequence[Item]) -> np.ndarray:
        logits = np.tile(self.bias, (len(items), 1)).astype(float)
        for one in self.linear if items else []:
            logits += one.features(items) @ one.weights
        for member in self.tuned if items else []:
            if member.loaded is None:
                network = TextNetwork.load(member.folder, member.moved_to)
                member.loaded = Tuned.of(network, self.runtime)
            logits += member.weight * tuned_scores(member.loaded, items, self.labels)
        return self.decision.probabilities(logits)

    def save(self, folder: Path, held_out: Mapping[str, object]) -> None:
        """`held_out` has the `metric`, and the scores of the `blend` and its tuned `members`."""
        arrays = {"bias": self.bias}
        linear: list[dict[str, object]] = []
        program = TextNetwork.program
        with writing_model(folder, program) as scratch:
            for number, one in enumerate(self.linear):
                arrays[f"weights.{number}"] = one.weights
                if isinstance(features := one.features, Tfidf):
                    write_json(scratch / TERMS, features.terms)
                    arrays |= features.arrays
                    linear.append({"kind": "tfidf", "checksum": digest(features.terms)})
                else:
                    linear.append(features.about)
            for number, member in enumerate(self.tuned):
                copy_model(member.folder, scratch / NETWORKS / str(number), program, link=True)
            tuned = [{"weight": member.weight, "about": member.about} for member in self.tuned]
            about = {"labels": self.labels, "shape": asdict(self.shape), "linear": linear}
            about |= {"decision": asdict(self.decision), "tuned": tuned, "held_out": held_out}
            write_stamped(scratch / CARD, program, {"blend": about})
            tensors = {name: torch.tensor(a, dtype=torch.float32) for name, a in arrays.items()}
            save_tensors(scratch / BLEND_WEIGHTS, tensors)

    @classmethod
    def load(cls, folder: Path, runtime: Runtime, places: Sequence[str] = ()) -> Self:
        """`places` are the new names of backbones that have moved."""
        about = read_stamped(folder / CARD, TextNetwork.program, ["blend"])["blend"]
        tensors, _ = load_tensors(folder / BLEND_WEIGHTS)
        arrays = {name: tensor.numpy().copy() for name, tensor in tensors.items()}
        try:
            shape = Shape(**about["shape"])
            networks = [folder / NETWORKS / str(number) for number in range(len(about["tuned"]))]
            backbones = [read_stamped(n / CARD, TextNetwork.program)["backbone"] for n in networks]
            encoders = [own for own in about["linear"] if own["kind"] == "encoder"]
            moved = _new_places(
                {one["name"]: one["revision"] for one in encoders + backbones}, places
            )
            linear = [
                LinearMember(
                    Embedder.described(own, shape, runtime, moved.get(own["name"]))
                    if own in encoders
                    else _tfidf(own["checksum"], folder / TERMS, arrays, shape),
                    arrays[f"weights.{number}"],
                )
                for number, own in enumerate(about["linear"])
            ]
            tuned = [
                TunedMember(network, own["weight"], own["about"], moved.get(backbone["name"]))
                for network, own, backbone in zip(networks, about["tuned"], backbones, strict=True)
            ]
            decision = Decision(**about["decision"])
            return cls(about["labels"], shape, decision, arrays["bias"], linear, tuned, runtime)
        except (KeyError, TypeError) as error:
            raise UserError(f"{folder}: the model's description is damaged ({error})") from error


def is_blend(folder: Path) -> bool:
    return (folder / CARD).is_file() and "blend" in read_stamped(folder / CARD, TextNetwork.program)


def _tfidf(checksum: str | None, file: Path, arrays: dict[str, np.ndarray], shape: Shape) -> Tfidf:
    tfidf = Tfidf.stored(shape, read_json(file), arrays)
    sizes_differ = any(len(tfidf.terms[view]) != len(idf) for view, idf in tfidf.idf.items())
    if sizes_differ or checksum not in (None, digest(tfidf.terms)):
        raise UserError(f"{file}: damaged, or not the terms that the weights were fitted on")
    return tfidf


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
