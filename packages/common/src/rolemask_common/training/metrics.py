"""torchmetrics metrics that count each example once, however the ranks shared them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from rolemask_common.reporting.scores import Counts, class_scores, span_scores


class ByExample(Metric):
    """Gathers a row of integers for each example. A row starts with the example's id."""

    full_state_update = False
    columns: int
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, rows: Sequence[Sequence[int]]) -> None:
        table = torch.tensor(rows, dtype=torch.long, device=self.device)
        self.rows.append(table.reshape(len(rows), self.columns))

    def distinct(self) -> list[list[int]]:
        return list({row[0]: row[1:] for row in sorted(dim_zero_cat(self.rows).tolist())}.values())


class SpanScores(ByExample):
    """Rows are (id, correct spans, predicted spans, gold spans)."""

    columns = 4

    def compute(self) -> dict[str, float]:
        return span_scores([Counts(*row) for row in self.distinct()])


class ClassScores(ByExample):
    """Rows are (id, gold class, predicted class, 1 if training never saw the text)."""

    columns = 4

    def __init__(self, knows_training: bool = True) -> None:
        super().__init__()
        self.knows_training = knows_training

    def compute(self) -> dict[str, float]:
        parts = {"": (rows := self.distinct())}
        if self.knows_training:
            parts["unseen_"] = [row for row in rows if row[2]]
        scores = {}
        for prefix, part in parts.items():
            scores[f"{prefix}texts"] = float(len(part))
            if part:
                found = class_scores([row[0] for row in part], [row[1] for row in part])
                scores |= {prefix + name: value for name, value in found.items()}
        return scores
