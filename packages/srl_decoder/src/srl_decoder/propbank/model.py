"""A clause's frame, and each slot's numbered and named role, as the thesaurus would give them."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rolemask_common.storage.tensor_files import load_tensors, save_tensors
from srl_decoder.japanese.case_frames import SUBJECT, Clause
from srl_decoder.propbank.maxent import Maxent
from srl_decoder.propbank.senses import usual_sense

FILE = "propbank.safetensors"

_PARTS = ("frames", "roles", "names", "usual")
_ARRAYS = ("keys", "classes", "weights")
_LIKELY_FRAMES = 5
_CLEAR = 0.99
"""The share that one of a word's own frames needs. Below it, about half are wrong."""
_USUAL, _AMONG_RIVALS, _CLASSIFIED = 0.9, 0.7, 0.9
"""How often each kind of frame fits in running text. docs/results.md has the counts."""


class Framed(NamedTuple):
    """`frame` and its `confidence` are None where we cannot tell."""

    frame: str | None
    confidence: float | None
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

    def read(self, clause: Clause) -> Framed:
        """A clause of running text. The classifier chooses where the table of senses does not."""
        sense = usual_sense(clause)
        if sense and sense.frame and sense.frame in self.frame_names:
            roles = self._roles(clause, {sense.frame: 1.0}, clause.plain_roles | sense.roles)
            return Framed(sense.frame, _AMONG_RIVALS if sense.has_rivals else _USUAL, *roles)
        odds = self.frames.probabilities([clause.frame_features()])[0]
        odds *= self.usual.probabilities([[clause.lemma]])[0]
        own = self._own_frames(clause)
        likely = self._likeliest(odds * own if own.any() else odds)
        roles = self._roles(clause, likely, clause.plain_roles)
        frame, share = next(iter(likely.items()))
        if sense or not own.any() or share < _CLEAR:
            return Framed(None, None, *roles)
        return Framed(frame, _CLASSIFIED, *roles)

    def classify(self, clause: Clause) -> Framed:
        """By the classifier alone, for the thesaurus's examples, where no sense is usual."""
        likely = self._likeliest(self.frames.probabilities([clause.frame_features()])[0])
        return Framed(*next(iter(likely.items())), *self._roles(clause, likely, {}))

    def _own_frames(self, clause: Clause) -> np.ndarray:
        """[frames], true for those that the thesaurus gave this spelling, or else this lemma."""
        by_spelling, by_lemma = map(self.frames.favoured_by, clause.identities)
        return by_spelling if by_spelling.any() else by_lemma

    def _likeliest(self, odds: np.ndarray) -> dict[str, float]:
        """Frames with their probabilities, from the likeliest down."""
        likely = np.argsort(-odds, kind="stable")[:_LIKELY_FRAMES]
        return {self.frames.names[index]: float(odds[index] / odds.sum()) for index in likely}

    def _roles(
        self, clause: Clause, frames: Mapping[str, float], by_case: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """Each slot's numbered and named role. `by_case` overrules the classifier."""
        if not clause.slots:
            return [], []
        names = [self.frame_names[frame] for frame in frames]
        # A frame is often in doubt, so each role is summed over the likely ones and over none.
        shares = np.array([*frames.values(), 1 - sum(frames.values())])
        rows = [clause.role_features(s, name) for s in clause.slots for name in (*names, None)]
        table = shares @ self.roles.probabilities(rows).reshape(len(clause.slots), len(shares), -1)
        self._overrule(table, clause, by_case)
        roles = [self.roles.names[index] for index in _distinct(table, self._repeatable)]
        rows = [
            clause.name_features(s, r, names[0]) for s, r in zip(clause.slots, roles, strict=True)
        ]
        return roles, [self.names.names[i] for i in self.names.probabilities(rows).argmax(1)]

    def _overrule(self, table: np.ndarray, clause: Clause, by_case: Mapping[str, str]) -> None:
        """Give roles to slots in [slots, roles]. Of two that could have one, the inner has it."""
        slots = {by_case[s.case]: i for i, s in enumerate(clause.slots) if s.case in by_case}
        for index, role in enumerate(self.roles.names):
            # The subject's role is no other slot's, even where the subject is left unsaid.
            if role in slots or role == by_case.get(SUBJECT):
                table[:, index] = 0
            if role in slots:
                table[slots[role], index] = np.inf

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
