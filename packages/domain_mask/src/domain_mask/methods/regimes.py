"""Training regimes: which objectives are trained, when, and with which weighting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.methods.aang.objective import Auxiliary, Heads
from domain_mask.methods.aang.space import Attention, Output, Transform, legal_choices
from domain_mask.methods.aang.weighting import FactoredWeighting
from domain_mask.methods.objectives import MaskedLanguageModelling, Objective
from domain_mask.methods.weightings import MetaWeighting, Weighting
from rolemask_common.basics.errors import UserError, require_positive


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


@dataclass(frozen=True)
class Pretraining:
    """MLM on the unlabelled files, for `steps` of its own. `Dapt` describes the other fields."""

    steps: int
    lr: float | None
    seeds: int | None
    keep: tuple[int, ...]
    use: int

    def seed_for(self, run_seed: int) -> int:
        return run_seed % self.seeds if self.seeds else run_seed


class Regime:
    """`fine-tuning`: the end task, with no masked language modelling. Subclass it to add one."""

    pretraining: Pretraining | None = None
    """It comes before the stages, and takes the corpora away from them."""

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
    """`dapt`: MLM on the unlabelled files, then fine-tuning.

    With `steps`, all layers are pretrained at the peak rate `lr`, once for all the runs that can
    share it. Runs then take turns with `seeds` pretrainings, where by default each seed has its
    own. The model is also kept after each number of steps in `keep`, and `use` names the one
    to go on from. Without `steps`, each run goes `epochs` times over the largest file itself.
    """

    def __init__(
        self,
        epochs: float = 1,
        steps: int | None = None,
        lr: float | None = None,
        seeds: int | None = None,
        keep: list[int] | None = None,
        use: int | None = None,
    ) -> None:
        super().__init__(epochs)
        require_positive("dapt", steps=steps, lr=lr, seeds=seeds)
        if steps is None:
            if lr or seeds or keep or use:
                raise UserError("dapt: lr, seeds, keep and use need steps")
            return
        if epochs != 1:
            raise UserError("dapt: give epochs or steps, not both")
        kept = tuple(sorted({*(keep or []), steps}))
        if kept[0] < 1 or kept[-1] > steps or use not in (None, *kept):
            raise UserError(f"dapt: keep lists steps from 1 to {steps}, and use is one of them")
        self.pretraining = Pretraining(steps, lr, seeds, kept, use or steps)

    def corpora(self, available: list[str]) -> list[str]:
        if not (domain := [name for name in available if name != TASK_TEXT]):
            raise UserError("dapt needs domain text. Name its files in data.unlabelled")
        return domain

    def stages(
        self, end_task: Objective, mlm: list[MaskedLanguageModelling], added: list[Objective]
    ) -> list[Stage]:
        if self.pretraining:
            return [Stage([end_task, *added])]
        return super().stages(end_task, mlm, added)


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


class Aang(MtTartan):
    """`aang`: a search over auxiliary objectives, of which each step trains `drawn`.

    `primary_lr` is the rate of the end task's share, and `lr` that of the factored weights. The
    three lists narrow the search. With `mixed`, a transform's tokens stand among the others'.
    """

    def __init__(
        self,
        drawn: int = 3,
        primary_lr: float = 0.01,
        lr: float = 0.1,
        mixed: bool = True,
        share_heads: bool = True,
        transforms: list[Transform] | None = None,
        attentions: list[Attention] | None = None,
        outputs: list[Output] | None = None,
    ) -> None:
        require_positive("aang", drawn=drawn)
        self.drawn, self.rates = drawn, (primary_lr, lr)
        self.mixed, self.share_heads = mixed, share_heads
        self.transforms = transforms or get_args(Transform)
        self.attentions = attentions or get_args(Attention)
        self.outputs = outputs or get_args(Output)

    def stages(
        self, end_task: Objective, mlm: list[MaskedLanguageModelling], added: list[Objective]
    ) -> list[Stage]:
        corpora, heads = [one.corpus for one in mlm], Heads(self.share_heads)
        choices = legal_choices(corpora, self.transforms, self.attentions, self.outputs)
        if not choices:
            raise UserError("aang: a label needs the task's text, and attention to both sides")
        auxiliaries = [Auxiliary(c, mlm[0].texts_per_step, self.mixed, heads) for c in choices]
        weighting = FactoredWeighting(auxiliaries, self.drawn, *self.rates)
        return [Stage([end_task, *auxiliaries, *added], weighting)]


class StaticAang(Aang):
    """`aang-static`: the same objectives, with weights that stay equal."""

    def __init__(self, drawn: int = 3, mixed: bool = True, share_heads: bool = True) -> None:
        super().__init__(drawn, 0.0, 0.0, mixed, share_heads)


REGIMES: dict[str, type[Regime]] = {
    "fine-tuning": Regime,
    "tapt": Tapt,
    "dapt": Dapt,
    "mt-tartan": MtTartan,
    "meta-tartan": MetaTartan,
    "aang": Aang,
    "aang-static": StaticAang,
}
