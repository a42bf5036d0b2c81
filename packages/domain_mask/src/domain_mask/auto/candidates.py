"""The candidates that are finished, as `train`'s folder keeps them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rolemask_common.storage.files import atomic_write, digest
from rolemask_common.storage.formats import check_stamp, stamp
from rolemask_common.storage.tensor_files import load_tensors, save_tensors

_PROGRAM = "domain-mask"


@dataclass
class Candidate:
    """`arrays` has the held-out `scores`, and a linear head's `weights` and `bias`.

    `about` has its `kind`, which is tfidf, encoder, self-trained or tuned, and what it takes to
    build it again. A self-trained one has the features of the candidate that `of` names.
    """

    name: str
    about: dict[str, Any]
    arrays: dict[str, np.ndarray]
    seconds: float = 0
    position: int = 0
    """Its place in the order in which they were first finished."""

    @property
    def scores(self) -> np.ndarray:
        return self.arrays["scores"]

    @property
    def rows(self) -> np.ndarray:
        """Those that it has a held-out prediction for."""
        return np.flatnonzero(~np.isnan(self.scores[:, 0]))

    @property
    def is_tuned(self) -> bool:
        return self.about["kind"] == "tuned"

    @property
    def is_self_trained(self) -> bool:
        return self.about["kind"] == "self-trained"

    @property
    def source(self) -> str:
        """The name of the candidate that has to run for this one's scores."""
        return self.about["of"] if self.is_self_trained else self.name

    @property
    def unlabelled(self) -> int:
        """The number of unlabelled texts that it learned from."""
        if self.is_tuned:
            return self.about["recipe"]["unlabelled"]
        return self.about["unlabelled"] if self.is_self_trained else 0

    def file(self, folder: Path) -> Path:
        return folder / f"{digest(self.name)}.safetensors"

    def save(self, folder: Path) -> None:
        fields = {"name": self.name, "about": self.about, "seconds": self.seconds}
        fields["position"] = self.position
        with atomic_write(self.file(folder)) as scratch:
            tensors = {name: array.astype(np.float32) for name, array in self.arrays.items()}
            save_tensors(scratch, tensors, candidate=json.dumps(stamp(_PROGRAM) | fields))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None for one that cannot be built again, and so has to be tried anew."""
        tensors, metadata = load_tensors(path, "numpy")
        fields = check_stamp(json.loads(metadata.get("candidate", "0")), _PROGRAM, path)
        arrays = {name: tensor.astype(float) for name, tensor in tensors.items()}
        name, about = fields["name"], fields["about"]
        return about and cls(name, about, arrays, fields["seconds"], fields["position"])


def load_candidates(folder: Path) -> dict[str, Candidate]:
    """In the order in which they were finished."""
    loaded = filter(None, map(Candidate.load, candidate_files(folder)))
    return {one.name: one for one in sorted(loaded, key=lambda one: (one.position, one.name))}


def candidate_files(folder: Path) -> list[Path]:
    return list(folder.glob(f"{'[0-9a-f]' * 32}.safetensors"))


def self_trained(name: str) -> str:
    """The name of what self-training makes of this candidate."""
    return f"self-trained {name.removeprefix('frozen ')}"
