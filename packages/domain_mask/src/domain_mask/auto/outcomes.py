"""What a blend made of rows whose labels are known, and how much of that can be relied on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from domain_mask.auto.blend import Blend, Judgement
from domain_mask.auto.finished import Saved
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, classes_of, were_chosen
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool, as_table
from rolemask_common.reporting.scores import Counts


@dataclass(frozen=True)
class Outcome:
    """`gold` and `chosen` are tables [rows, labels]. `where` names the rows for people."""

    where: str
    labels: list[str]
    items: list[Item]
    gold: np.ndarray
    chosen: np.ndarray
    confidence: np.ndarray
    unfamiliar: np.ndarray
    multi_label: bool
    review: np.ndarray | None
    is_chosen: bool
    """Whether `suggest` chose rows, so that the share that is right is no accuracy."""

    @classmethod
    def of_held_out(cls, saved: Saved, pool: Pool) -> Self:
        rows = [pool.rows[row] for row in saved.choice.blend.rows]
        where = "held-out chosen rows" if were_chosen(rows) else "held-out rows"
        return cls.of(where, rows, pool.labels, saved.held_out, pool.multi_label)

    @classmethod
    def of_test(cls, blend: Blend, rows: Sequence[Labelled]) -> Self:
        found = blend.judge([row.item for row in rows])
        return cls.of("the test split", rows, blend.labels, found, blend.decision.multi_label)

    @classmethod
    def of(
        cls, where: str, rows: Sequence[Labelled], known: list[str], found: Judgement, multi: bool
    ) -> Self:
        """Classes that the model lacks come last, and are never chosen."""
        labels = list(dict.fromkeys([*known, *classes_of(rows)]))
        chosen = np.pad(found.chosen, ((0, 0), (0, len(labels) - len(known))))
        unfamiliar = np.zeros(len(rows), bool) if found.unfamiliar is None else found.unfamiliar
        answers = chosen, found.confidence, unfamiliar, multi, found.review, were_chosen(rows)
        return cls(where, labels, [row.item for row in rows], as_table(rows, labels), *answers)

    @property
    def right(self) -> np.ndarray:
        return (self.gold == self.chosen).all(1)

    @property
    def counts(self) -> list[Counts]:
        gold, chosen = self.gold, self.chosen
        sums = zip((gold & chosen).sum(0), chosen.sum(0), gold.sum(0), strict=True)
        return [Counts(*map(int, own)) for own in sums]

    @property
    def confusion(self) -> np.ndarray:
        return (sparse.csr_array(self.gold, dtype=int).T @ sparse.csr_array(self.chosen)).toarray()

    def among(self, items: Sequence[Item]) -> np.ndarray:
        """True for each row whose text is one of these."""
        texts = {same_text(item.joined) for item in items}
        return np.array([same_text(item.joined) in texts for item in self.items], dtype=bool)

    def answered(self, least: float | None) -> tuple[float, float]:
        """The percentage of rows that are familiar and this confident, and of those that are right.

        With None, all rows count. The second is NaN if none does.
        """
        right = self.right if least is None else self.right[self._passing(least)]
        return 100 * len(right) / len(self.items), 100 * right.mean() if len(right) else np.nan

    def _passing(self, least: float) -> np.ndarray:
        return ~self.unfamiliar & (self.confidence >= least)
