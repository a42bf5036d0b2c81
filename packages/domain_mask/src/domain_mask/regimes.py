"""Training regimes: which objectives are trained, when, and with which weighting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.objectives import MaskedLanguageModelling, Objective
from domain_mask.weightings import MetaWeighting, Weighting
from rolemask_common.errors import UserError, require_positive


@dataclass(frozen=True)
class Stage:
    """Objectives that train together. A stage has its own optimiser state and schedule."""

    objectives: Sequence[Objective]
    weighting: Weighting = field(default_factory=Weighting)
    epochs: int | None = None
    """In epochs of the labelled data. None marks the main stage, which lasts trainer.max_epochs."""
    lr: float | None = None
    """One constant learning rate for all parameters, in place of the schedule."""
    patience: int | None = None
    """For a stage after the main one: it ends after this many epochs without a gain."""


class Regime:
    """`fine-tuning`: the end task, with no masked language modelling. Subclass it to add one."""

    def corpora(self, available: list[str]) -> list[str]:
        """Which of the corpora get a masked language modelling (MLM) objective."""
        return []

    def stages(
        self, end_task: Objective, mlm: list[MaskedLanguageModelling], added: list[Objective]
    ) -> list[Stage]:
        """`mlm` has an objective for each of `corpora`, and `added` those of `model.objectives`."""
        return [Stage([end_task, *mlm, *added])]


class Tapt(Regime):
    """`tapt`: MLM on the task's text, for `epochs` passes over it, then fine-tuning."""

    def __init__(self, epochs: float = 10) -> None:
        require_positive("pretraining", epochs=epochs)
        self.pretraining_epochs = epochs

    def corpora(self, available: list[str]) -> list[str]:
        return [TASK_TEXT]

    def stages(
        self, end_task: Objective, mlm: list[MaskedLanguageModelling], added: list[Objective]
    ) -> list[Stage]:
        epochs = max(objective.epochs_for(self.pretraining_epochs) for objective in mlm)
        return [Stage(mlm, epochs=epochs), Stage([end_task, *added])]


class Dapt(Tapt):
    """`dapt`: MLM on the unlabelled files, `epochs` times over the largest, then fine-tuning."""

    def __init__(self, epochs: float = 1) -> None:
        super().__init__(epochs)

    def corpora(self, available: list[str]) -> list[str]:
        if not (domain := [name for name in available if name != TASK_TEXT]):
            raise UserError("dapt needs domain text. Name its files in data.unlabelled")
        return domain


class MtTartan(Regime):
    """`mt-tartan`: the end task and every MLM corpus together, with equal weights."""

    def corpora(self, available: list[str]) -> list[str]:
        if not available:
            raise UserError("there is no text for MLM: set data.task_text or data.unlabelled")
        return available


class MetaTartan(MtTartan):
    """`meta-tartan`: the same, with weights that it learns. `MetaWeighting` has the arguments."""

    def __init__(
        self,
        lr: float = 0.01,
        batches: list[int] | None = None,
        dropout: bool = False,
        delayed: bool = False,
    ) -> None:
        self._weighting = partial(MetaWeighting, lr, batches, dropout, delayed)

    def stages(
        self, end_task: Objective, mlm: list[MaskedLanguageModelling], added: list[Objective]
    ) -> list[Stage]:
        return [Stage([end_task, *mlm, *added], self._weighting())]


REGIMES: dict[str, type[Regime]] = {
    "fine-tuning": Regime,
    "tapt": Tapt,
    "dapt": Dapt,
    "mt-tartan": MtTartan,
    "meta-tartan": MetaTartan,
}
