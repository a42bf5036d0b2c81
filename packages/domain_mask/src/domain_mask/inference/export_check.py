"""Whether an export answers as its source does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from domain_mask.auto.blend import Blend
from domain_mask.auto.row_record import RowRecord
from domain_mask.auto.train_folder import DOUBTS
from domain_mask.corpus.items import Item
from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.scoring import Metric, score
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError, note
from rolemask_common.storage.tables import read_rows

LARGEST_GAP = 0.05
"""Between its probabilities and its source's: each text's largest, on average."""
LARGEST_LOSS = 1.0
"""In points of the metric, on the held-out rows."""


@dataclass(frozen=True)
class HeldOutRows:
    """`logits` are from the folds that had not seen the rows, and `fitted` from the blend.

    The blend has learned these rows, so it gets them right whatever is lost. What an export changes
    in its logits is therefore added to the held-out ones, which are as unsure as a new text's.
    """

    items: list[Item]
    gold: np.ndarray
    logits: np.ndarray
    fitted: np.ndarray
    metric: Metric

    @classmethod
    def beside(cls, model: Path, blend: Blend, metric: Metric) -> Self | None:
        """The record has hashes alone. The texts are in `train`'s list of its rows."""
        record, file = RowRecord.beside(model, blend.bias), model.absolute().parent / DOUBTS
        if record is None or not file.is_file():
            return None
        try:
            texts = [str(row.cells[0]) for row in read_rows(file, ["text"]) if not row.error]
        except UserError as error:
            note(f"The held-out rows cannot be read. {error}")
            return None
        listed = [Item(*text.split("\n|\n", blend.shape.pairs)) for text in texts]
        by_hash = dict(zip(text_hashes(listed), listed, strict=True))
        rows = np.flatnonzero(np.isin(record.held_out, list(by_hash)))
        if not (items := [by_hash[key] for key in record.held_out[rows]]):
            return None
        return cls(items, record.gold[rows], record.logits[rows], blend.logits(items)[0], metric)

    def cost(self, export: Blend) -> tuple[float, float]:
        """The gap between the probabilities, and the points that are lost."""
        decision, moved = export.decision, self.logits + export.logits(self.items)[0] - self.fitted
        both = decision.probabilities(self.logits), decision.probabilities(moved)
        before, after = (score(self.gold, decision.choose(one), self.metric) for one in both)
        return _gap(*both), before - after


@dataclass(frozen=True)
class Check:
    """`expected` are the source's probabilities for `texts`."""

    texts: list[str]
    expected: np.ndarray
    held_out: HeldOutRows | None

    @classmethod
    def of(cls, source: Tuned | Blend, texts: list[str], held_out: HeldOutRows | None) -> Self:
        return cls(texts, _probabilities(source, texts), held_out)

    def __call__(self, export: Tuned | Blend) -> tuple[float, str | None]:
        """The gap between the probabilities, and what is wrong with the export, if anything is."""
        gap = _gap(_probabilities(export, self.texts), self.expected)
        if self.held_out and isinstance(export, Blend):
            held_out_gap, lost = self.held_out.cost(export)
            gap, where = max(gap, held_out_gap), f"on {len(self.held_out.items):,} held-out rows"
            if lost > LARGEST_LOSS:
                return gap, f"its {self.held_out.metric} falls by {lost:.1f} points {where}"
            note(f"Checked {where}: the export changes {self.held_out.metric} by {0 - lost:+.1f}")
        return gap, None if gap <= LARGEST_GAP else f"its probabilities move by {gap:.3f}"


def _probabilities(model: Tuned | Blend, texts: list[str]) -> np.ndarray:
    if isinstance(model, Tuned):
        return model.probabilities(texts, windows=True)[0]
    items = map(Item, texts, texts[::-1]) if model.shape.pairs else map(Item, texts)
    return model.judge(list(items)).probabilities


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(abs(first - second).max(1).mean())
