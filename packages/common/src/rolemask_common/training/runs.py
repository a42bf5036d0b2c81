"""One run, from its configuration to its folder."""

import atexit
import shutil
import uuid
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch.distributed as dist
import yaml
from lightning import Callback, Trainer

from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling import hardware
from rolemask_common.modeling.checkpoints import read_checkpoint, refuse_other_task
from rolemask_common.provenance import code
from rolemask_common.reporting.run_result import RunResult, Scores
from rolemask_common.storage.files import digest, write_json_lines, write_text
from rolemask_common.storage.formats import CARD, read_stamped, stamp, write_stamped
from rolemask_common.storage.model_files import WEIGHTS
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.storage.tensor_files import load_tensors
from rolemask_common.training import tracking
from rolemask_common.training.callbacks import BestEpoch, History, Progress
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.identity import code_of, edits, identify, input_hashes
from rolemask_common.training.lightning_internals import launch_ranks
from rolemask_common.training.pipeline import Analysis, Assembly, SomeCorpus
from rolemask_common.training.starting import Notes, running, start
from rolemask_common.training.task import Prediction


class Run:
    """`names` gives the run's `group`, `condition` and `experiment` in a sweep."""

    def __init__(
        self,
        configuration: Configuration,
        names: dict[str, str] | None = None,
        already_said: Collection[str] = (),
        started: code.Start | None = None,
        corpus: SomeCorpus | None = None,
    ) -> None:
        """A `corpus` takes the place of the data that the configuration names."""
        self.configuration, config = configuration, configuration.config
        self.started = started or code.Start.of(configuration.program.name)
        self.date = datetime.now(UTC).isoformat(timespec="seconds")
        pipeline = configuration.pipeline
        self.corpus, self.notes = corpus or pipeline.read(), Notes(already_said)
        self.notes.tell(self.corpus.notes)
        pipeline.check(self.corpus, configuration.runtime)
        self.identity = identify(configuration, self.corpus)
        version = [
            self.identity,
            config.run_test,
            *code.of_classes(configuration.plug_ins).values(),
        ]
        config.output = config.output or f"runs/fit-{digest(version)[:8]}"
        self.folder = RunFolder(Path(config.output), configuration.program.name)
        cleared = [config.ckpt_path] if config.ckpt_path and config.overwrite else []
        self.folder.claim([*pipeline.data.inputs, *cleared])
        own_names = {
            "group": Path(pipeline.model.backbone).name,
            "condition": self.folder.path.resolve().name,
        }
        self.names: dict[str, str] = names or self._stored().get("names", own_names)
        self.history, self.best = History(), BestEpoch()

    @property
    def awaits_test(self) -> bool:
        """Whether the folder holds this very run, trained and not yet tested."""
        folder, config = self.folder, self.configuration.config
        if not config.run_test or config.overwrite or config.ckpt_path:
            return False
        untested = folder.result.exists() and not folder.is_finished(with_test=True)
        return untested and not self._changes()

    def fit(self, *callbacks: Callback) -> RunResult | None:
        """Train, or go on from the last checkpoint, or only test. Rank 0 returns the result."""
        configuration, seed = self.configuration, self.configuration.seed
        progress = Progress(f"{self.names['condition']}, seed {seed}", self.best)
        checkpoints = configuration.checkpoints(self.folder.checkpoint)
        trainer = configuration.make_trainer(
            [self.history, self.best, progress, checkpoints, *callbacks],
            logger=configuration.config_init.trainer.logger or False,
        )
        only_tests = self.awaits_test
        if not trainer.is_global_zero:
            return self._work(trainer, only_tests)
        if not (lock := self.folder.lock()):
            raise UserError(f"{self.folder.path}: another process is running this run")
        with ExitStack() as held:
            held.callback(lock.release)
            self._claim()
            with self._tracked() as logger:
                if logger:
                    trainer.loggers = [*trainer.loggers, logger]
                    self.history.needs_the_past = None if logger.resumed else logger
                result = self._work(trainer, only_tests)
                if logger and result:
                    scores = result.scores.items()
                    flat = {f"{s}/{n}": v for s, found in scores for n, v in found.items()}
                    logger.log_summary(flat | {"best_epoch": result.best_epoch})
        return result

    def _tracked(self) -> AbstractContextManager[tracking.Mirror | None]:
        configuration, names, seed = self.configuration, self.names, self.configuration.seed
        own = code_of(configuration, self.started)
        if self.awaits_test:
            own = {key: self.folder.code().get(key, "unknown") for key in own}
        logged = {
            **names,
            "program": self.folder.program,
            "seed": seed,
            "data_hash": self.identity["the data's hash"],
            "backbone_revision": self.identity["the backbone's revision"],
            "commit": self.started.versions.get("commit"),
            "code_hash": digest(own),
            **configuration.plain(),
        }
        settings = {name: v for name, v in self.identity.items() if name != "the seed"}
        group = tracking.group_name(names, self.corpus.title, [settings, own])
        name = f"{names['group']}/{names['condition']}/seed-{seed}"
        return tracking.tracked(
            self.folder.path, group, name, self._stored()["id"], logged, self._logs
        )

    @property
    def _logs(self) -> bool:
        enabled = self.configuration.config.trainer.logger in (None, True)
        return enabled and tracking.choose_mode() != "disabled"

    def _work(self, trainer: Trainer, only_tests: bool) -> RunResult | None:
        with running(self.configuration):
            launch_ranks(trainer)
            result = self._test_later(trainer) if only_tests else self._train(trainer)
        if trainer.world_size > 1:
            atexit.register(_leave_other_ranks)
        return result

    def _changes(self) -> list[str]:
        settings = self.folder.changes(self.identity, self.configuration.trainer_options())
        return settings or edits(self.folder, self.configuration)

    def _stored(self) -> dict[str, Any]:
        if not self.folder.identity.exists():
            return {}
        return read_stamped(self.folder.identity, self.folder.program, ["id", "names"])

    def _claim(self) -> None:
        folder, config = self.folder, self.configuration.config
        changes, only_tests = self._changes(), self.awaits_test
        if changes and folder.is_started and not config.overwrite:
            raise UserError(
                f"{folder.path} holds another run: {'; '.join(changes)}. "
                "Choose another --output, or replace it with --overwrite true"
            )
        given = config.ckpt_path and Path(config.ckpt_path).resolve() != folder.checkpoint.resolve()
        if given:
            self._vet_checkpoint(Path(config.ckpt_path))
        if config.overwrite:
            folder.clear()
        elif only_tests:
            note(f"{folder.path} is trained already, and is now tested")
        elif folder.is_finished(with_test=True) and not config.run_test:
            raise UserError(
                f"{folder.path} holds this run with its test scores. "
                "Choose another --output, or replace it with --overwrite true"
            )
        elif folder.result.exists():
            note(f"{folder.path} holds this run already; its files are replaced when this one ends")
            folder.checkpoint.unlink(missing_ok=True)
        if given:
            shutil.copyfile(config.ckpt_path, folder.checkpoint)
        elif folder.checkpoint.exists():
            self._note_other_version()
        folder.failure.unlink(missing_ok=True)
        goes_on = only_tests or folder.checkpoint.exists()
        if self._logs:
            # The new log has the whole history.
            folder.clear_offline_logs()
        run_id = (goes_on and self._stored().get("id")) or uuid.uuid4().hex[:12]
        self._write_identity(run_id)
        if not (folder.result.exists() and (folder.path / "config.yaml").exists()):
            self._write_sources()

    def _vet_checkpoint(self, path: Path) -> None:
        pipeline = self.configuration.pipeline
        card = read_checkpoint(path, self.folder.program)["rolemask"]
        refuse_other_task(path, card, pipeline.recipe(self.corpus, begun=card["design"]).design)
        if changes := code.plug_in_changes(card["code"], self.configuration.plug_ins):
            raise UserError(f"{path}: {' and '.join(changes)} since it was written")

    def _note_other_version(self) -> None:
        if changes := self.started.changes_since(self.folder.code()):
            self.notes.tell([f"The run was begun by {' and '.join(changes)}."])

    def _write_identity(self, run_id: str) -> None:
        fields = {"id": run_id, "names": self.names, "identity": self.identity}
        own = code_of(self.configuration, self.started)
        write_stamped(self.folder.identity, self.folder.program, fields | {"code": own})

    def _write_sources(self) -> None:
        config = yaml.safe_dump(self.configuration.portable(), allow_unicode=True, sort_keys=False)
        write_text(self.folder.path / "config.yaml", config)
        if source := code.source_text(self.configuration.plug_ins):
            write_text(self.folder.plug_in_source, source)
        else:
            self.folder.plug_in_source.unlink(missing_ok=True)

    def _train(self, trainer: Trainer) -> RunResult | None:
        folder, design = self.folder, None
        resume = folder.checkpoint if folder.checkpoint.exists() else None
        if resume:
            checkpoint = read_checkpoint(resume, folder.program)
            design = checkpoint["rolemask"]["design"]
            note(f"Resuming {folder.path} after step {checkpoint['global_step']:,}")
            del checkpoint
        assembly = start(self.configuration, trainer, self.corpus, self.notes, begun=design)
        task, data = assembly.task, assembly.data
        if trainer.is_global_zero:
            # Now with the files that the plug-ins have read.
            self._write_identity(self._stored()["id"])
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if self.best.weights:
            task.network.load_trained(self.best.weights, "the best epoch")
        trainer.validate(task, datamodule=data, verbose=False)
        scores, validation = task.latest, task.all_predictions()
        test = _test(trainer, assembly) if self.configuration.config.run_test else []
        if not trainer.is_global_zero:
            return None
        folder.result.unlink(missing_ok=True)
        folder.clear_also()
        self._write_sources()
        task.network.save(folder.path / "model")
        write_json_lines(folder.predictions("validation"), validation)
        return self._finish(self._result(assembly, scores), assembly, test)

    def _test_later(self, trainer: Trainer) -> RunResult | None:
        stored = RunResult.read(self.folder)
        self.notes.messages = list(dict.fromkeys([*stored.notes, *self.notes.messages]))
        model = self.folder.path / "model"
        design = read_stamped(model / CARD, self.folder.program, ["design"])["design"]
        assembly = start(self.configuration, trainer, self.corpus, self.notes, begun=design)
        assembly.task.network.load_trained(load_tensors(model / WEIGHTS)[0], model)
        test = _test(trainer, assembly)
        if not trainer.is_global_zero:
            return None
        if logger := self.history.needs_the_past:
            self.history.load_state_dict({**stored.history, "seconds": stored.seconds})
            self.history.replay(logger, assembly.data.steps_per_epoch)
        return self._finish(stored, assembly, test)

    def _result(self, assembly: Assembly, validation: Scores) -> RunResult:
        configuration, task = self.configuration, assembly.task
        if self.best.stopped_in_warmup:
            early = "Early stopping ended training before the learning rate's warm-up ended."
            self.notes.tell([early])
        self.notes.tell(self.history.skipping_notes())
        runtime = assembly.data.context.runtime
        return RunResult(
            group=self.names["group"],
            condition=self.names["condition"],
            seed=configuration.seed,
            metric=task.metric,
            scores={"validation": validation},
            best_epoch=self.best.epoch,
            epochs=int(self.history.epochs[-1]["epoch"]) if self.history.epochs else 0,
            notes=self.notes.messages,
            backbone=task.network.pretrained.identity,
            data=self.corpus.summary,
            settings=configuration.settings() | input_hashes(configuration, self.corpus),
            versions=self.started.versions,
            code=code_of(configuration, self.started),
            same_code=None,
            command=self.started.command,
            date=self.date,
            trained_parameters=sum(parameter.numel() for parameter in task.trained_parameters),
            hardware=hardware.describe(runtime.device)
            | {"devices": runtime.ranks, "precision": runtime.precision},
            seconds=round(self.history.seconds, 1),
            details={},
            history={"epochs": self.history.epochs, "steps": self.history.steps},
            pretraining=configuration.pipeline.shared_pretraining,
            skipped_steps=self.history.skipped_steps,
            folder=self.folder,
        )

    def _finish(self, result: RunResult, assembly: Assembly, test: list[Prediction]) -> RunResult:
        """Add the test's scores and analysis, if there was one, and write the result."""
        folder = self.folder
        analysis = assembly.analyse(test) if test else Analysis({}, [], [])
        self.notes.tell(analysis.notes)
        tested = {"test": assembly.task.latest | analysis.scores} if test else {}
        result = replace(
            result,
            scores=result.scores | tested,
            details=analysis.details,
            notes=self.notes.messages,
        )
        write_json_lines(folder.predictions("test"), test)
        write_json_lines(folder.counts, [stamp(folder.program) | {"counts": analysis.counts}])
        result.write()
        folder.failure.unlink(missing_ok=True)
        folder.checkpoint.unlink(missing_ok=True)
        note(f"The model is in {folder.path / 'model'}")
        return result


def _test(trainer: Trainer, assembly: Assembly) -> list[Prediction]:
    trainer.test(assembly.task, datamodule=assembly.data, verbose=False)
    return assembly.task.all_predictions()


def _leave_other_ranks() -> None:
    """Lightning does this only for NCCL. A thread of Gloo's that outlives Python aborts it."""
    if dist.is_initialized():
        dist.destroy_process_group()
