"""A blend as it is stored and used. Its members' scores are weighted and summed into logits."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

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
from rolemask_common.modeling.network import find_again
from rolemask_common.modeling.tensor_files import load_tensors, save_tensors
from rolemask_common.storage.files import atomic_write, read_json, write_json
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped

WEIGHTS, TERMS, NETWORKS = "blend.safetensors", "terms.json", "networks"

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
                member.loaded = Tuned.of(TextNetwork.load(member.folder), self.runtime)
            logits += member.weight * tuned_scores(member.loaded, items, self.labels)
        return self.decision.probabilities(logits)

    def save(self, folder: Path) -> None:
        arrays = {"bias": self.bias}
        linear: list[dict[str, object]] = []
        with atomic_write(folder) as scratch:
            for number, one in enumerate(self.linear):
                arrays[f"weights.{number}"] = one.weights
                if isinstance(features := one.features, Tfidf):
                    write_json(scratch / TERMS, features.terms)
                    arrays |= {f"idf.{view}": idf for view, idf in features.idf.items()}
                    linear.append({"kind": "tfidf"})
                else:
                    identity = features.model.identity
                    linear.append({"kind": "encoder", "layers": features.layers, **identity})
            for number, member in enumerate(self.tuned):
                shutil.copytree(
                    member.folder, scratch / NETWORKS / str(number), copy_function=_link
                )
            tuned = [{"weight": member.weight, "about": member.about} for member in self.tuned]
            about = {"labels": self.labels, "shape": asdict(self.shape), "linear": linear}
            about |= {"decision": asdict(self.decision), "tuned": tuned}
            write_stamped(scratch / CARD, TextNetwork.program, {"blend": about})
            tensors = {name: torch.tensor(a, dtype=torch.float32) for name, a in arrays.items()}
            save_tensors(scratch / WEIGHTS, tensors)

    @classmethod
    def load(cls, folder: Path, runtime: Runtime) -> Self:
        about = read_stamped(folder / CARD, TextNetwork.program, ["blend"])["blend"]
        arrays = {name: t.numpy().copy() for name, t in load_tensors(folder / WEIGHTS)[0].items()}
        try:
            shape = Shape(**about["shape"])
            linear = [
                LinearMember(_features(own, folder, arrays, shape, runtime), arrays[f"weights.{n}"])
                for n, own in enumerate(about["linear"])
            ]
            tuned = [
                TunedMember(folder / NETWORKS / str(number), own["weight"], own["about"])
                for number, own in enumerate(about["tuned"])
            ]
            decision = Decision(**about["decision"])
            return cls(about["labels"], shape, decision, arrays["bias"], linear, tuned, runtime)
        except (KeyError, TypeError) as error:
            raise UserError(f"{folder}: the model's description is damaged ({error})") from error


def is_blend(folder: Path) -> bool:
    return (folder / CARD).is_file() and "blend" in read_stamped(folder / CARD, TextNetwork.program)


def _features(
    about: dict[str, Any],
    folder: Path,
    arrays: dict[str, np.ndarray],
    shape: Shape,
    runtime: Runtime,
) -> Tfidf | Embedder:
    if about["kind"] == "encoder":
        model = find_again(about["name"], about["revision"], None)
        return Embedder(model, about["layers"], shape, runtime)
    terms = read_json(folder / TERMS)
    idf = {view: arrays[f"idf.{view}"] for view in terms}
    if any(len(terms[view]) != len(idf[view]) for view in terms):
        raise UserError(f"{folder / TERMS}: it does not fit the weights")
    return Tfidf(shape, terms, idf)


def _link(source: str, target: str) -> None:
    """The blend is saved after each candidate, and a network is large."""
    with suppress(OSError):
        return os.link(source, target)
    shutil.copy(source, target)
