"""The labelled rows that `train` learns from, and their folds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from domain_mask.corpus.cells import AT_RANDOM
from domain_mask.corpus.items import MARKER, Item, Shape
from domain_mask.corpus.readers import Labelled, classes_of, unify_labels, were_chosen
from domain_mask.corpus.splits import same_text
from rolemask_common.basics.errors import UserError
from rolemask_common.config.seeds import derive
from rolemask_common.storage.files import short_origin

FOLDS = 5
ENOUGH_ROWS = 2000
"""Choices are made on as many folds as it takes to have this many rows."""

_FEW_ROWS_A_CLASS, _FEW_CHOSEN_A_CLASS = 50, 4
_RANDOM_FOLDS = 2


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
    named: Sequence[Labelled] = ()
    """The classes that the user named, as rows whose texts are descriptions, or are empty."""

    @classmethod
    def of(
        cls,
        rows: Sequence[Labelled],
        multi_label: bool = False,
        named: Sequence[Labelled] = (),
        unlabelled: Sequence[Item] = (),
    ) -> Self:
        """Beside `named` classes the rows may be few, so `unlabelled` texts show the language."""
        named = unify_labels(named)
        rows = unify_labels(rows, classes_of(named), allow_unknown=True)
        if len(labels := classes_of(every := [*rows, *named])) < 2:
            raise UserError(f"{every[0].origin} and all other rows: two classes are needed")
        items = [*(row.item for row in rows), *(unlabelled if named else ())]
        shape = Shape.of(items or [Item(f"{row.label} {row.text}") for row in named])
        if named and (shape.pairs or shape.markers):
            raise UserError("a class's name cannot stand for a pair of texts, or of entities")
        return cls(rows, labels, multi_label, shape, named)

    @cached_property
    def items(self) -> list[Item]:
        return [row.item for row in self.rows]

    @cached_property
    def gold(self) -> np.ndarray:
        return as_table(self.rows, self.labels)

    @cached_property
    def prior(self) -> np.ndarray:
        shares = self.gold.mean(0)
        return np.full_like(shares, shares.mean()) if self.is_thin else shares

    @cached_property
    def is_thin(self) -> bool:
        """Whether the rows cannot show how common a class is, or how to fit a head.

        A class may have none. And a few chosen rows are, by design, unlike each other.
        """
        are_few = len(self.rows) < _FEW_CHOSEN_A_CLASS * len(self.labels)
        return not self.gold.any(0).all() or (are_few and were_chosen(self.rows))

    @cached_property
    def at_random(self) -> np.ndarray:
        """The rows that are known to be a fair sample."""
        return np.flatnonzero([row.picked == AT_RANDOM for row in self.rows])

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each row, in a random order. Equal texts share one, whatever they mark."""
        texts = (MARKER.sub("", i.text) if self.shape.markers else i.joined for i in self.items)
        return np.unique([derive("fold", same_text(t)) for t in texts], return_inverse=True)[1]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold, which is its group's.

        The only group of a class has -1: it is never held out, so that every fold can learn it.
        Random rows among others have small folds of their own, so that they are scored by nearly
        the whole model.
        """
        has = np.zeros((self.groups.max() + 1, len(self.labels)), dtype=bool)
        np.logical_or.at(has, self.groups, self.gold)
        sizes = np.where(has, has.sum(0), len(has) + 1)
        # Groups go round the folds in the order of their rarest class.
        order = np.lexsort((sizes.argmin(1), sizes.min(1)))
        order = order[sizes.min(1)[order] > 1]
        folds, sample = np.full(len(has), -1), np.unique(self.groups[self.at_random])
        if len(sample) <= len(has) / 3:
            order = order[~np.isin(order, sample)]
            folds[sample] = FOLDS + np.arange(len(sample)) % _RANDOM_FOLDS
        else:
            order = np.append(order, np.setdiff1d(sample, order))
        folds[order] = np.arange(len(order)) % FOLDS
        return folds[self.groups]

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The rows of each fold that has any."""
        parts = (np.flatnonzero(self.folds == number) for number in range(FOLDS + _RANDOM_FOLDS))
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
        if self.named:
            more = ([r.text for r in self.named if r.label == x and r.text] for x in self.labels)
            return [Item(": ".join([a.text, *b])) for a, b in zip(names, more, strict=True)]
        are_words = all(re.search(r"[^\W\d]", name.text) for name in names)
        are_few = len(self.rows) < _FEW_ROWS_A_CLASS * len(names)
        return (
            names if are_words and are_few and not (self.shape.pairs or self.shape.markers) else []
        )

    @property
    def identity(self) -> object:
        parts = [[row.item, row.labels] for row in self.rows], self.multi_label
        return [*parts, *filter(None, [self.at_random.tolist(), self.named and self.names])]
