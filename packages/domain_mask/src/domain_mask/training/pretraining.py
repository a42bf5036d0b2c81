"""MLM for a number of steps, apart from any labels. It leaves plain transformers models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from domain_mask.methods.caches import Caches
from domain_mask.methods.objectives import MaskedLanguageModelling
from domain_mask.methods.regimes import Pretraining, Stage
from domain_mask.methods.strategies import MaskableCorpus, Strategy
from domain_mask.model.network import Design, TextNetwork
from domain_mask.model.tokens import Tokenizer, Tokens
from domain_mask.training.data import MaskData
from domain_mask.training.examples import Recipe, window_notes
from domain_mask.training.mask_summary import summarise
from domain_mask.training.module import MaskModule
from domain_mask.training.settings import MaskDataSettings, MaskModelSettings
from rolemask_common.modeling.checkpoints import read_checkpoint
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained, resolve, save_plain
from rolemask_common.provenance import code, plugins
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.ownership import files_in, replacing
from rolemask_common.training.callbacks import Checkpoints, History, Progress
from rolemask_common.training.data import Context
from rolemask_common.training.pipeline import NewTrainer
from rolemask_common.training.schedule import Period, Timetable
from rolemask_common.training.shared import SharedTraining

_EPOCH_STEPS = 100
_SETTINGS = (
    *("strategy", "plt_formula", "mask_rate", "protect", "max_length", "dropout"),
    *("lr", "weight_decay", "decay_biases_and_norms", "epsilon", "warmup", "clip"),
)


@dataclass(frozen=True)
class Pretrainer:
    plan: Pretraining
    seed: int
    backbone: Pretrained
    texts: dict[str, list[str]]
    strategy: Strategy
    run_settings: MaskModelSettings
    data: MaskDataSettings

    @cached_property
    def settings(self) -> MaskModelSettings:
        """Those of the run's that bear on MLM."""
        own = {name: getattr(self.run_settings, name) for name in (*_SETTINGS, "compile")}
        return replace(MaskModelSettings(**own), lr=self.plan.lr or self.run_settings.lr)

    @cached_property
    def recipe(self) -> Recipe:
        design = Design(
            labels=["unused"],
            max_length=self.settings.max_length,
            trained_layers=None,
            lora_rank=None,
            dropout=self.settings.dropout,
            dropout_after_tanh=False,
            pooling="first",
            head="linear",
            method={},
        )
        size = self.data.mlm_texts_per_step
        mlm = [
            MaskedLanguageModelling(n, t.__len__, size, _EPOCH_STEPS) for n, t in self.texts.items()
        ]
        return Recipe(self.backbone, design, list(self.texts), [Stage(mlm)])

    def shared(self, runtime: Runtime) -> SharedTraining:
        identity = {name: getattr(self.settings, name) for name in _SETTINGS} | {
            "steps": self.plan.keep,
            "seed": self.seed,
            "texts": digest(list(self.texts.values())),
            "texts_per_step": self.data.mlm_texts_per_step,
            "revision": self.backbone.revision,
            "precision": runtime.precision,
            "code": code.hash_of_own(__name__),
            **code.of_plug_ins(plugins.outside([self.settings.strategy])),
            **self.strategy.inputs(),
        }
        return SharedTraining(identity)

    def adapted(
        self,
        maskable: Callable[[Sequence[Tokens]], MaskableCorpus],
        runtime: Runtime,
        new_trainer: NewTrainer,
    ) -> tuple[Pretrained, dict[str, Any]]:
        """The model that the plan goes on from, and its record. The cache may have them already."""
        tokenizer = Tokenizer(self.backbone.vocabulary, self.settings.max_length)

        @cache
        def corpora() -> dict[str, MaskableCorpus]:
            return {name: maskable(tokenizer.all_of(texts)) for name, texts in self.texts.items()}

        if plugins.outside([self.settings.strategy]):
            # Only once it has been fitted is it known which files it reads.
            corpora()
        shared = self.shared(runtime)
        with shared.claimed(runtime) as mine:
            if mine:
                self._train(shared, corpora(), runtime, new_trainer)
        record = read_stamped(shared.record, TextNetwork.program, ["notes", "masks", "steps"])
        found = resolve(str(_model_at(shared.folder, self.plan.use)))
        return replace(found, adapted_from=self.backbone.identity), record

    def _train(
        self,
        shared: SharedTraining,
        corpora: dict[str, MaskableCorpus],
        runtime: Runtime,
        new_trainer: NewTrainer,
    ) -> None:
        recipe, steps, caches = self.recipe, self.plan.steps, Caches(corpora, None)
        network = TextNetwork(self.backbone, **recipe.design)
        if self.settings.compile:
            network.compile_layers()
        epochs = math.ceil(steps / _EPOCH_STEPS)
        context = Context(self.seed, runtime, Timetable([Period()], epochs))
        history = History()
        callbacks = [
            history,
            Progress(f"Pretraining, seed {self.seed}"),
            _Keep(network, shared.folder, self.plan.keep),
            Checkpoints(shared.checkpoint),
        ]
        trainer = new_trainer(
            callbacks=callbacks,
            max_epochs=epochs,
            max_steps=steps,
            limit_val_batches=0,
            logger=False,
        )
        resume = shared.checkpoint if shared.checkpoint.exists() else None
        if resume:
            read_checkpoint(resume, network.program)
        trainer.fit(
            MaskModule(network, recipe.stages, self.settings, context),
            datamodule=_Unlabelled({}, recipe, caches, self.data, context),
            ckpt_path=resume,
            weights_only=True,
        )
        if trainer.is_global_zero:
            skipping = [f"In pretraining, {line}" for line in history.skipping_notes()]
            record = {
                "notes": [*window_notes(self.texts, corpora), *skipping],
                "masks": summarise(next(iter(corpora.values()))),
                "steps": history.steps,
                "seconds": round(history.seconds, 1),
                "versions": code.versions(),
            }
            write_stamped(shared.record, network.program, record)
            shared.checkpoint.unlink(missing_ok=True)


class _Unlabelled(MaskData):
    @property
    def steps_per_epoch(self) -> int:
        return _EPOCH_STEPS


class _Keep(Callback):
    def __init__(self, network: TextNetwork, folder: Path, steps: Sequence[int]) -> None:
        self.network, self.folder, self.steps = network, folder, steps

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.is_global_zero and trainer.global_step in self.steps:
            target = _model_at(self.folder, trainer.global_step)
            with replacing(target, files_in(target)) as scratch:
                save_plain(self.network.encoder.mlm, self.network.pretrained.tokenizer, scratch)


def _model_at(folder: Path, step: int) -> Path:
    return folder / f"step-{step}"
