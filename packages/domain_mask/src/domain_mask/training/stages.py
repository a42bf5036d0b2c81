"""The stages that a run's regime, objectives and weighting come to."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from domain_mask.methods.objectives import EndTask, MaskedLanguageModelling, Objective
from domain_mask.methods.regimes import Regime, Stage
from domain_mask.methods.weightings import WEIGHTINGS, Weighting
from domain_mask.training.corpus import MaskCorpus
from domain_mask.training.settings import MaskDataSettings, MaskModelSettings
from rolemask_common.basics.errors import UserError
from rolemask_common.provenance import plugins
from rolemask_common.training.schedule import Period


def build_stages(
    regime: Regime,
    corpora: Mapping[str, Callable[[], int]],
    corpus: MaskCorpus,
    model: MaskModelSettings,
    data: MaskDataSettings,
) -> list[Stage]:
    """`corpora` has those that are masked, each with a way to count its texts."""
    steps, size = math.ceil(len(corpus.splits["train"]) / data.batch_size), data.mlm_texts_per_step
    mlm = [MaskedLanguageModelling(name, count, size, steps) for name, count in corpora.items()]
    added = [plugins.build(spec, Objective, {}) for spec in model.objectives or []]
    end_task = EndTask()
    stages = list(regime.stages(end_task, mlm, added))
    main = [index for index, stage in enumerate(stages) if stage.epochs is None]
    empty = (not s.objectives or (s.epochs is not None and s.epochs < 1) for s in stages)
    if len(main) != 1 or any(empty):
        raise UserError("a regime needs one stage whose epochs are None, and no stage may be empty")
    if model.weighting:
        weighting = plugins.build(model.weighting, Weighting, WEIGHTINGS)
        stages[main[0]] = replace(stages[main[0]], weighting=weighting)
    if epochs := model.second_stage_epochs:
        rate, patience = model.second_stage_lr, model.second_stage_patience
        stages.append(Stage([end_task], epochs=epochs, lr=rate, patience=patience))
    for stage in stages:
        names = [objective.name for objective in stage.objectives]
        if len(set(names)) < len(names):
            raise UserError(f"two objectives have the same name: {', '.join(names)}")
        stage.weighting.build(names)
    return stages


def period_of(stage: Stage, model: MaskModelSettings) -> Period:
    if stage.epochs is None:
        return Period(None, model.patience, model.validation_steps, stage.lr)
    return Period(stage.epochs, stage.patience, None, stage.lr)
