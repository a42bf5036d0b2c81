"""A clause's frame, and each slot's numbered and named role, as the thesaurus would give them."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rolemask_common.storage.tensor_files import load_tensors, save_tensors
from srl_decoder.propbank.clause import Clause
from srl_decoder.propbank.maxent import Maxent

FILE = "propbank.safetensors"

_PARTS = ("frames", "roles", "names", "usual")
_ARRAYS = ("keys", "classes", "weights")
_LIKELY_FRAMES = 5


class Reading(NamedTuple):
    frame: str
    roles: list[str]
    named_roles: list[str]


@dataclass
class PropBank:
    """`usual` favours a lemma's first senses, which running text uses most."""

    frames: Maxent
    roles: Maxent
    names: Maxent
    usual: Maxent
    frame_names: dict[str, str]

    def read(self, clause: Clause, in_running_text: bool = True) -> Reading:
        odds = self.frames.probabilities([clause.frame_features()])[0]
        if in_running_text:
            odds *= self.usual.probabilities([[clause.lemma]])[0]
        likely = np.argsort(-odds, kind="stable")[:_LIKELY_FRAMES]
        frames = [self.frames.names[index] for index in likely]
        if not clause.slots:
            return Reading(frames[0], [], [])
        names = [self.frame_names[frame] for frame in frames]
        # A frame is often in doubt, so each role is summed over the likely ones and over none.
        shares = np.append(odds[likely], odds.sum() - odds[likely].sum()) / odds.sum()
        rows = [clause.role_features(s, name) for s in clause.slots for name in (*names, None)]
        table = shares @ self.roles.probabilities(rows).reshape(len(clause.slots), len(shares), -1)
        roles = [self.roles.names[index] for index in _distinct(table, self._repeatable)]
        rows = [
            clause.name_features(s, r, names[0]) for s, r in zip(clause.slots, roles, strict=True)
        ]
        named = [self.names.names[index] for index in self.names.probabilities(rows).argmax(1)]
        return Reading(frames[0], roles, named)

    @property
    def _repeatable(self) -> list[int]:
        return [index for index, role in enumerate(self.roles.names) if role.startswith("ArgM")]

    def save(self, folder: Path) -> None:
        parts: dict[str, Maxent] = {name: getattr(self, name) for name in _PARTS}
        arrays = {f"{n}.{a}": getattr(part, a) for n, part in parts.items() for a in _ARRAYS}
        names = {n: part.names for n, part in parts.items()} | {"frame_names": self.frame_names}
        save_tensors(folder / FILE, arrays, names=json.dumps(names, ensure_ascii=False))

    @classmethod
    def load(cls, folder: Path) -> Self:
        tensors, metadata = load_tensors(folder / FILE, "numpy")
        names = json.loads(metadata["names"])
        frames, roles, named, usual = (
            Maxent(names[part], *(tensors[f"{part}.{array}"] for array in _ARRAYS))
            for part in _PARTS
        )
        return cls(frames, roles, named, usual, names["frame_names"])


def _distinct(table: np.ndarray, repeatable: Collection[int]) -> list[int]:
    """Each slot's role from [slots, roles]. The surest go first, and take a numbered role away."""
    chosen, table = [0] * len(table), table.copy()
    for slot in np.argsort(-table.max(1), kind="stable"):
        chosen[slot] = int(table[slot].argmax())
        if chosen[slot] not in repeatable:
            table[:, chosen[slot]] *= 0.1
    return chosen
