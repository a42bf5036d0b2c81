"""The labelled rows that `train` learns from, and their folds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from domain_mask.corpus.items import MARKER, Item, Shape
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.corpus.splits import same_text
from rolemask_common.basics.errors import UserError
from rolemask_common.config.seeds import derive
from rolemask_common.storage.files import short_origin

FOLDS = 5
ENOUGH_ROWS = 2000
"""Choices are made on as many folds as it takes to have this many rows."""

_FEW_ROWS_A_CLASS = 50


def label_conflicts(rows: Sequence[Labelled]) -> list[str]:
    """A note on the texts that stand twice with other labels, if there are any."""
    first: dict[str, Labelled] = {}
    conflicts: dict[str, Labelled] = {}
    for row in rows:
        text = same_text(row.item.joined)
        if first.setdefault(text, row).labels != row.labels:
            conflicts.setdefault(text, row)
    if not conflicts:
        return []
    text, row = next(iter(conflicts.items()))
    places = " and ".join(short_origin(one.origin) for one in (first[text], row))
    return [f"Texts that have two different labels: {len(conflicts):,}. The first: {places}."]


def as_table(rows: Sequence[Labelled], labels: Sequence[str]) -> np.ndarray:
    """[rows, labels], true where a row has the label."""
    numbers = {label: number for number, label in enumerate(labels)}
    table = np.zeros((len(rows), len(labels)), dtype=bool)
    for number, row in enumerate(rows):
        table[number, [numbers[label] for label in row.labels]] = True
    return table


@dataclass(frozen=True)
class Pool:
    """All that a choice may look at. It has no test row."""

    rows: list[Labelled]
    labels: list[str]
    multi_label: bool
    shape: Shape

    @classmethod
    def of(cls, rows: Sequence[Labelled], multi_label: bool = False) -> Self:
        rows = unify_labels(rows)
        labels = sorted({label for row in rows for label in row.labels})
        if len(labels) < 2:
            raise UserError(f"{rows[0].origin} and all other rows: two classes are needed")
        return cls(rows, labels, multi_label, Shape.of([row.item for row in rows]))

    @cached_property
    def items(self) -> list[Item]:
        return [row.item for row in self.rows]

    @cached_property
    def gold(self) -> np.ndarray:
        return as_table(self.rows, self.labels)

    @cached_property
    def prior(self) -> np.ndarray:
        return self.gold.mean(0)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each row, in a random order. Equal texts share one, whatever they mark."""
        texts = (MARKER.sub("", i.text) if self.shape.markers else i.joined for i in self.items)
        return np.unique([derive("fold", same_text(t)) for t in texts], return_inverse=True)[1]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold, which is its group's.

        The only group of a class has -1: it is never held out, so that every fold can learn it.
        """
        has = np.zeros((self.groups.max() + 1, len(self.labels)), dtype=bool)
        np.logical_or.at(has, self.groups, self.gold)
        sizes = np.where(has, has.sum(0), len(has) + 1)
        # Groups go round the folds in the order of their rarest class.
        order = np.lexsort((sizes.argmin(1), sizes.min(1)))
        order = order[sizes.min(1)[order] > 1]
        folds = np.full(len(has), -1)
        folds[order] = np.arange(len(order)) % FOLDS
        return folds[self.groups]

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The rows of each fold that has any."""
        parts = (np.flatnonzero(self.folds == number) for number in range(FOLDS))
        return [part for part in parts if len(part)]

    @cached_property
    def held_out(self) -> list[np.ndarray]:
        """The folds that choices are made on. A large data set needs only its first."""
        before = np.cumsum([0, *map(len, self.parts)])
        return [p for p, done in zip(self.parts, before, strict=False) if done < ENOUGH_ROWS]

    @cached_property
    def scored(self) -> np.ndarray:
        """The rows of those folds, in order."""
        return np.sort(np.concatenate(self.held_out))

    @cached_property
    def names(self) -> list[Item]:
        """Each class's name as a text, if that might serve as one more example of it."""
        spaced = (re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", label) for label in self.labels)
        names = [Item(name.strip().lower()) for name in spaced]
        are_words = all(re.search(r"[^\W\d]", name.text) for name in names)
        are_few = len(self.rows) < _FEW_ROWS_A_CLASS * len(names)
        return (
            names if are_words and are_few and not (self.shape.pairs or self.shape.markers) else []
        )

    @property
    def identity(self) -> object:
        return [[row.item, row.labels] for row in self.rows], self.multi_label
