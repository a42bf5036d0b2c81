"""One run, from its configuration to its folder; and evaluating what a run left."""

import json
import platform
import shutil
import signal
import uuid
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from rolemask_common.errors import UserError, note
from rolemask_common.modeling import hardware
from rolemask_common.modeling.checkpoints import network_from, read_checkpoint
from rolemask_common.modeling.network import Network
from rolemask_common.program import Program
from rolemask_common.reporting.run_result import RunResult, Scores
from rolemask_common.storage.files import digest, json_line, write_json_lines, write_text
from rolemask_common.storage.formats import read_stamped, stamp, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training import tracking
from rolemask_common.training.callbacks import BestEpoch, History, LastEpoch, Progress
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.pipeline import Analysis, Assembly, SomeCorpus, assemble
from rolemask_common.training.task import Prediction

_LIBRARIES = ("rolemask", "torch", "lightning", "transformers", "tokenizers", "numpy")


def run_command(program: Program, command: str, arguments: list[str]) -> int:
    configuration = Configuration(program, command, arguments)
    try:
        if command != "fit":
            evaluate(configuration)
        elif result := Run(configuration).fit():
            print(json.dumps(result.scores, indent=1))
    except SIGTERMException:
        # Lightning would exit with 0, and a scheduler would take the run for finished.
        return 128 + signal.SIGTERM
    except SystemExit as ending:
        # That is how Lightning passes on Ctrl-C.
        raise ending.__context__ or ending from None
    return 0


def identify(configuration: Configuration, corpus: SomeCorpus) -> dict[str, object]:
    """All that decides a run's result, besides the code."""
    return {
        **configuration.settings(),
        "the seed": configuration.seed,
        "the data's hash": corpus.summary["hash"],
        "the backbone's revision": configuration.pipeline.backbone().revision,
        **configuration.pipeline.input_hashes(corpus),
    }


def start(
    configuration: Configuration,
    trainer: Trainer,
    corpus: SomeCorpus,
    notes: "Notes",
    trained: Network | None = None,
) -> Assembly:
    """Start the other ranks, so that they share the caches' work, and build what they run."""
    strategy = trainer.strategy
    if strategy.launcher:
        strategy.launcher.launch(strategy.setup_environment, trainer=trainer)
        # From here on, every rank sees the run folder as rank 0 left it.
        strategy.barrier()
    runtime = replace(
        configuration.runtime,
        device=strategy.root_device,
        rank=trainer.global_rank,
        ranks=trainer.world_size,
    )
    pipeline, seed, epochs = configuration.pipeline, configuration.seed, trainer.max_epochs
    assembly = assemble(pipeline, corpus, seed, runtime, epochs, notes.tell, trained)
    by_steps = any(period.validation_steps for period in assembly.task.timetable.periods)
    if by_steps and trainer.check_val_every_n_epoch != 1:
        raise UserError("model.validation_steps cannot be combined with check_val_every_n_epoch")
    if epochs and epochs > 0:
        trainer.fit_loop.max_epochs = assembly.task.timetable.epochs
    return assembly


class Notes:
    """What a run says about its data and its training, now and again in the report."""

    def __init__(self, already_said: Collection[str] = ()) -> None:
        self.messages = list(already_said)

    def tell(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self.messages:
                self.messages.append(message)
                note(message)


class Run:
    """`names` gives the run's `group` and `condition` in a sweep."""

    def __init__(
        self,
        configuration: Configuration,
        names: dict[str, str] | None = None,
        already_said: Collection[str] = (),
    ) -> None:
        self.configuration, config = configuration, configuration.config
        pipeline = configuration.pipeline
        self.corpus, self.notes = pipeline.read(), Notes(already_said)
        self.notes.tell(self.corpus.notes)
        pipeline.check_memory(self.corpus, configuration.runtime)
        self.identity = identify(configuration, self.corpus)
        config.output = config.output or f"runs/fit-{digest(self.identity)[:8]}"
        self.folder = RunFolder(Path(config.output), configuration.program.name)
        own_names = {
            "group": Path(pipeline.model.backbone).name,
            "condition": self.folder.path.resolve().name,
        }
        self.names: dict[str, str] = names or self._stored().get("names", own_names)
        self.history, self.best = History(), BestEpoch()

    def fit(self, *callbacks: Callback) -> RunResult | None:
        """Train, or go on from the last checkpoint. Rank 0 returns the result."""
        configuration, seed = self.configuration, self.configuration.seed
        progress = Progress(f"{self.names['condition']}, seed {seed}")
        checkpoints = LastEpoch(self.folder.checkpoint, configuration.checkpoint_seconds)
        trainer = configuration.make_trainer(
            [self.history, self.best, progress, checkpoints, *callbacks],
            logger=configuration.config_init.trainer.logger or False,
        )
        if not trainer.is_global_zero:
            self._train(trainer)
            return None
        if not (lock := self.folder.lock()):
            raise UserError(f"{self.folder.path}: another process is running this run")
        with ExitStack() as held:
            held.callback(lock.release)
            self._claim()
            config = {**self.names, "seed": seed, **configuration.plain()}
            group = f"{self.names['group']}/{self.names['condition']}"
            run = (self.folder.path, group, f"{group}/seed-{seed}", self._stored()["id"])
            enabled = configuration.config.trainer.logger in (None, True)
            with tracking.tracked(*run, config, enabled) as logger:
                if logger:
                    trainer.loggers = [*trainer.loggers, logger]
                    self.history.needs_the_past = None if logger.resumed else logger
                assembly, scores, predictions = self._train(trainer)
                result = self._write(assembly, scores, predictions)
                if logger:
                    flat = {f"{s}/{n}": v for s, found in scores.items() for n, v in found.items()}
                    logger.log_summary(flat)
        return result

    def _stored(self) -> dict[str, Any]:
        if not self.folder.identity.exists():
            return {}
        return read_stamped(self.folder.identity, self.folder.program, ["id", "names"])

    def _claim(self) -> None:
        folder, config = self.folder, self.configuration.config
        folder.check_free()
        changes = folder.changes(self.identity, self.configuration.settings(defaults=True))
        if (
            changes
            and not config.overwrite
            and (folder.result.exists() or folder.checkpoint.exists())
        ):
            raise UserError(
                f"{folder.path} holds another run: {'; '.join(changes)}. "
                "Choose another --output, or replace it with --overwrite true"
            )
        if config.overwrite:
            folder.clear()
        elif folder.result.exists():
            note(f"{folder.path} holds this run already; its files are replaced when this one ends")
            folder.checkpoint.unlink(missing_ok=True)
        if config.ckpt_path and Path(config.ckpt_path).resolve() != folder.checkpoint.resolve():
            read_checkpoint(Path(config.ckpt_path), folder.program)
            shutil.copyfile(config.ckpt_path, folder.checkpoint)
        if folder.checkpoint.exists():
            epoch = read_checkpoint(folder.checkpoint, folder.program)["epoch"] + 1
            note(f"Resuming {folder.path} after epoch {epoch}")
        folder.failure.unlink(missing_ok=True)
        for leftover in folder.path.glob(".*.partial"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        resumed = folder.checkpoint.exists() and self._stored().get("id")
        fields = {"id": resumed or uuid.uuid4().hex[:12], "names": self.names}
        write_stamped(folder.identity, folder.program, fields | {"identity": self.identity})
        write_text(
            folder.path / "config.yaml",
            yaml.safe_dump(self.configuration.plain(), allow_unicode=True, sort_keys=False),
        )

    def _train(self, trainer: Trainer) -> tuple[Assembly, dict[str, Scores], list[Prediction]]:
        assembly = start(self.configuration, trainer, self.corpus, self.notes)
        task, data = assembly.task, assembly.data
        resume = self.folder.checkpoint if self.folder.checkpoint.exists() else None
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if self.best.weights:
            task.network.load_trained(self.best.weights, "the best epoch")
        trainer.validate(task, datamodule=data, verbose=False)
        scores = {"validation": task.latest}
        if not self.configuration.config.run_test:
            return assembly, scores, []
        trainer.test(task, datamodule=data, verbose=False)
        return assembly, scores | {"test": task.latest}, task.all_predictions()

    def _write(
        self, assembly: Assembly, scores: dict[str, Scores], predictions: list[Prediction]
    ) -> RunResult:
        configuration, folder, task = self.configuration, self.folder, assembly.task
        analysis = assembly.analyse(predictions) if predictions else Analysis({}, [], [])
        self.notes.tell(analysis.notes)
        if self.best.stopped_in_warmup:
            early = "Early stopping ended training before the learning rate's warm-up ended."
            self.notes.tell([early])
        runtime = assembly.data.context.runtime
        result = RunResult(
            group=self.names["group"],
            condition=self.names["condition"],
            seed=configuration.seed,
            metric=task.metric,
            scores=scores,
            best_epoch=self.best.epoch,
            epochs=int(self.history.epochs[-1]["epoch"]) if self.history.epochs else 0,
            notes=self.notes.messages,
            backbone=task.network.pretrained.identity,
            data=self.corpus.summary,
            settings=configuration.settings() | configuration.pipeline.input_hashes(self.corpus),
            versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
            hardware=hardware.describe(runtime.device)
            | {"devices": runtime.ranks, "precision": runtime.precision},
            seconds=round(self.history.seconds, 1),
            details=analysis.details,
            history={"epochs": self.history.epochs, "steps": self.history.steps},
            folder=folder,
        )
        folder.result.unlink(missing_ok=True)
        task.network.save(folder.path / "model")
        write_json_lines(folder.path / "test-predictions.jsonl", predictions)
        write_json_lines(folder.counts, [stamp(folder.program) | {"counts": analysis.counts}])
        result.write()
        folder.failure.unlink(missing_ok=True)
        folder.checkpoint.unlink(missing_ok=True)
        note(f"The model is in {folder.path / 'model'}")
        return result


def evaluate(configuration: Configuration) -> None:
    """validate, test or predict. Labels and method come from the model, never from the options."""
    command = configuration.command
    corpus = configuration.pipeline.read(["validation" if command == "validate" else "test"])
    trained = _trained(configuration)
    trainer = configuration.make_trainer([], logger=False)
    assembly = start(configuration, trainer, corpus, Notes(), trained)
    task, data = assembly.task, assembly.data
    if command == "predict":
        trainer.predict(task, datamodule=data, return_predictions=False)
        lines = [json_line(prediction) for prediction in task.all_predictions()]
    else:
        score = trainer.validate if command == "validate" else trainer.test
        score(task, datamodule=data, verbose=False)
        lines = [json.dumps(task.latest, indent=1)]
    if trainer.is_global_zero:
        print(*lines, sep="\n")


def _trained(configuration: Configuration) -> Network:
    config, network_class = configuration.config, configuration.pipeline.network_class
    if config.ckpt_path:
        return network_from(Path(config.ckpt_path), network_class, config.backbone)
    if not (config.model_dir or config.output):
        raise UserError("name the model with --model_dir DIR, or its run with --config")
    return network_class.load(config.model_dir or config.output, config.backbone)
