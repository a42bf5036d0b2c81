"""MLM for a number of steps, apart from any labels. It leaves plain transformers models."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lightning import Callback, Trainer

import domain_mask
import rolemask_common
from domain_mask.model.network import Design, TextNetwork
from domain_mask.model.tokens import Tokenizer, Tokens
from domain_mask.objectives import MaskedLanguageModelling
from domain_mask.regimes import Pretraining, Stage
from domain_mask.strategies import MaskableCorpus, Strategy
from domain_mask.training.caches import Caches
from domain_mask.training.data import MaskData
from domain_mask.training.examples import Recipe, cut_notes
from domain_mask.training.module import MaskModule
from domain_mask.training.settings import MaskDataSettings, MaskModelSettings
from rolemask_common import provenance
from rolemask_common.modeling.checkpoints import read_checkpoint
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained, resolve, save_plain
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.ownership import files_in, replacing
from rolemask_common.training.callbacks import History, LastEpoch, Progress
from rolemask_common.training.data import Context
from rolemask_common.training.pipeline import NewTrainer, Tell
from rolemask_common.training.schedule import Period, Timetable
from rolemask_common.training.shared import SharedTraining

_EPOCH_STEPS = 100
_CHECKPOINT_SECONDS = 300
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
            MaskedLanguageModelling(n, len(t), size, _EPOCH_STEPS) for n, t in self.texts.items()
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
            "code": provenance.code_hash(_source_files(self.strategy)),
            **self.strategy.inputs(),
        }
        return SharedTraining(identity)

    def adapted(
        self,
        maskable: Callable[[Sequence[Tokens]], MaskableCorpus],
        runtime: Runtime,
        new_trainer: NewTrainer,
        tell: Tell,
    ) -> Pretrained:
        """The model that the plan goes on from. It is trained now, unless the cache has it."""
        shared = self.shared(runtime)
        with shared.claimed(runtime) as mine:
            if mine:
                self._train(shared, maskable, runtime, new_trainer)
        tell(read_stamped(shared.record, TextNetwork.program, ["notes"])["notes"])
        found = resolve(str(_model_at(shared.folder, self.plan.use)))
        return replace(found, adapted_from=self.backbone.identity)

    def _train(
        self,
        shared: SharedTraining,
        maskable: Callable[[Sequence[Tokens]], MaskableCorpus],
        runtime: Runtime,
        new_trainer: NewTrainer,
    ) -> None:
        recipe, steps = self.recipe, self.plan.steps
        tokenizer = Tokenizer(self.backbone, self.settings.max_length)
        tokens = {name: tokenizer.each(texts) for name, texts in self.texts.items()}
        caches = Caches({name: maskable(texts) for name, texts in tokens.items()}, None)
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
            LastEpoch(shared.checkpoint, _CHECKPOINT_SECONDS),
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
                "notes": [*cut_notes(tokens, tokenizer), *skipping],
                "steps": history.steps,
                "seconds": round(history.seconds, 1),
                "versions": provenance.versions(),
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


def _source_files(strategy: Strategy) -> list[Path]:
    """The code that does the pretraining, so that an edit to it is never met with an old model."""
    own, common = (Path(inspect.getfile(p)).parent for p in (domain_mask, rolemask_common))
    folders = [
        own / "masks",
        own / "model",
        own / "training",
        common / "modeling",
        common / "training",
    ]
    modules = [own / "objectives.py", own / "weightings.py", common / "seeds.py"]
    classes = [Path(inspect.getfile(c)) for c in type(strategy).__mro__ if issubclass(c, Strategy)]
    return [*(file for one in folders for file in sorted(one.glob("*.py"))), *modules, *classes]
