"""The labelled rows that `train` learns from, and their folds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from domain_mask.blend.items import MARKER, Item, Shape
from domain_mask.corpus import readers
from domain_mask.corpus.splits import same_text
from rolemask_common.errors import UserError, excerpt
from rolemask_common.labels import fold, unify
from rolemask_common.seeds import derive
from rolemask_common.storage import tables
from rolemask_common.storage.columns import Dialect
from rolemask_common.storage.files import short_origin

FOLDS = 5
ENOUGH_ROWS = 2000
"""Folds are held out in turn until this many rows have a prediction."""

_YES_AND_NO = {"0", "1", "0.0", "1.0", "0.", "1.", "true", "false"}


class Row(NamedTuple):
    item: Item
    labels: tuple[str, ...]
    origin: str


@dataclass(frozen=True)
class Columns:
    """With a `separator`, a row has any number of labels."""

    text: str = "text"
    label: str = "label"
    pair: str | None = None
    separator: str | None = None


def read_rows(path: str, columns: Columns, dialect: Dialect) -> list[Row]:
    if columns.pair is None and columns.separator is None:
        return from_labelled(readers.read_labelled(path, columns.text, columns.label, dialect))
    names = [columns.label, columns.text, *filter(None, [columns.pair])]
    if len(set(map(fold, names))) < len(names):
        raise UserError("the text, its pair and the label need a column each")
    rows = []
    for row in tables.read_rows(path, names, dialect):
        if row.error:
            raise UserError(row.error)
        label, *texts = row.cells
        if fault := next(filter(None, map(tables.text_fault, texts)), None):
            raise UserError(f"{row.origin}: {fault}")
        labels = [readers.one_label(one, row.origin) for one in _parts(label, columns.separator)]
        rows.append(Row(Item(*map(str, texts)), tuple(labels), row.origin))
    _refuse_vectors(rows)
    return rows


def _refuse_vectors(rows: list[Row]) -> None:
    sizes, values = {len(row.labels) for row in rows}, {x for row in rows for x in row.labels}
    if len(sizes) == 1 < sizes.pop() and set(map(fold, values)) <= _YES_AND_NO:
        raise UserError(
            f"{rows[0].origin}: the labels are vectors of 0 and 1, which do not name their "
            'classes. List the classes that each text has, such as ["food", "price"]'
        )


def label_conflicts(rows: Sequence[Row]) -> list[str]:
    """A note on the texts that stand twice with other labels, if there are any."""
    first: dict[str, Row] = {}
    conflicts: dict[str, Row] = {}
    for row in rows:
        text = same_text(row.item.joined)
        if first.setdefault(text, row).labels != row.labels:
            conflicts.setdefault(text, row)
    if not conflicts:
        return []
    text, row = next(iter(conflicts.items()))
    places = " and ".join(short_origin(one.origin) for one in (first[text], row))
    return [f"Texts that have two different labels: {len(conflicts):,}. The first: {places}."]


def from_labelled(examples: Sequence[readers.Labelled]) -> list[Row]:
    return [Row(Item(example.text), (example.label,), example.origin) for example in examples]


def _parts(cell: object, separator: str | None) -> Iterator[object]:
    if isinstance(cell, str) and separator:
        # pandas writes a list as ['a', 'b'].
        if re.fullmatch(r"\s*\[.*\]\s*", cell):
            cell, separator = cell.strip()[1:-1], ","
        yield from filter(None, (part.strip().strip("'\"") for part in cell.split(separator)))
    elif separator and (cell is None or isinstance(cell, list)):
        yield from cell or []
    else:
        yield cell


def unified(rows: Sequence[Row], known: Sequence[str] = ()) -> list[Row]:
    """With each label in one spelling. If labels are `known`, there may be no other."""
    spelt = unify(((label, row.origin) for row in rows for label in row.labels), known)
    rows = [row._replace(labels=tuple(sorted({spelt[x] for x in row.labels}))) for row in rows]
    for row in rows if known else []:
        if new := set(row.labels) - set(known):
            raise UserError(f"{row.origin}: training never saw the class {excerpt(new.pop())}")
    return rows


def as_table(rows: Sequence[Row], labels: Sequence[str]) -> np.ndarray:
    """[rows, labels], true where a row has the label."""
    numbers = {label: number for number, label in enumerate(labels)}
    table = np.zeros((len(rows), len(labels)), dtype=bool)
    for number, row in enumerate(rows):
        table[number, [numbers[label] for label in row.labels]] = True
    return table


@dataclass(frozen=True)
class Pool:
    """All that a choice may look at. It has no test row."""

    rows: list[Row]
    labels: list[str]
    several: bool
    shape: Shape

    @classmethod
    def of(cls, rows: Sequence[Row], several: bool = False) -> Self:
        rows = unified(rows)
        labels = sorted({label for row in rows for label in row.labels})
        if len(labels) < 2:
            raise UserError(f"{rows[0].origin} and all other rows: two classes are needed")
        return cls(rows, labels, several, Shape.of([row.item for row in rows]))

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
    def held_out(self) -> list[np.ndarray]:
        """The rows of each fold that is used. A large data set needs only its first."""
        parts = [np.flatnonzero(self.folds == number) for number in range(FOLDS)]
        before = np.cumsum([0, *map(len, parts)])
        return [p for p, done in zip(parts, before, strict=False) if len(p) and done < ENOUGH_ROWS]

    @property
    def identity(self) -> object:
        return [[row.item, row.labels] for row in self.rows], self.several
