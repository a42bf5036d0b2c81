"""One run, from its configuration to its folder; and evaluating what a run left."""

import json
import os
import pickle
import platform
import shutil
import signal
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout
from lightning import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from rolemask_common.errors import UserError, note
from rolemask_common.modeling import hardware
from rolemask_common.modeling.network import Network
from rolemask_common.program import Program
from rolemask_common.storage.files import digest, json_line, write_json_lines, write_text
from rolemask_common.storage.formats import check_stamp, read_stamped, stamp, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training import tracking
from rolemask_common.training.callbacks import BestEpoch, History, LastEpoch, Progress
from rolemask_common.training.configuration import Cli

_STARTED_LATE = "ROLEMASK_STARTED_LATE"
_LIBRARIES = ("rolemask", "torch", "lightning", "transformers", "tokenizers", "numpy")


def run_command(program: Program, command: str, arguments: list[str]) -> int:
    cli = Cli(program, command, arguments)
    try:
        if command != "fit":
            evaluate(cli)
        elif result := Run(cli).fit():
            print(json.dumps(result["scores"], indent=1))
    except SIGTERMException:
        # Lightning would exit with 0, and a scheduler would take the run for finished.
        return 128 + signal.SIGTERM
    except SystemExit as ending:
        # That is how Lightning passes on Ctrl-C.
        raise ending.__context__ or ending from None
    return 0


def identify(cli: Cli) -> dict[str, Any]:
    """All that decides a run's result, besides the code. The data must have been read."""
    return {
        **cli.settings(),
        "the seed": cli.model.seed,
        "the data's hash": cli.datamodule.summary()["hash"],
        "the backbone's revision": cli.model.find_backbone().revision,
        **cli.model.other_inputs(cli.datamodule),
    }


class Run:
    """`names` gives the run's `group` and `condition` in a sweep."""

    def __init__(self, cli: Cli, names: dict[str, str] | None = None) -> None:
        self.cli, self.module, self.data = cli, cli.model, cli.datamodule
        self.data.read()
        self.module.check(self.data, cli.place)
        self.identity = identify(cli)
        cli.config.output = cli.config.output or f"runs/fit-{digest(self.identity)[:8]}"
        self.folder = RunFolder(Path(cli.config.output), cli.program.name)
        self.names = (
            names
            or self._stored("names")
            or {
                "group": Path(self.module.backbone).name,
                "condition": self.folder.path.resolve().name,
            }
        )
        self.history, self.best = History(), BestEpoch()

    def fit(self) -> dict[str, Any] | None:
        """Train, or go on from the last finished epoch. Rank 0 returns the result."""
        cli, module, data = self.cli, self.module, self.data
        title = f"{self.names['condition']}, seed {module.seed}"
        lead, limit = module.lead_epochs(data), cli.config.trainer.max_epochs or -1
        module.lead_steps = lead * data.steps_per_epoch
        trainer = cli.make_trainer(
            [self.history, self.best, Progress(title), LastEpoch(self.folder.checkpoint)],
            max_epochs=limit + lead if limit > 0 else limit,
            logger=cli.config_init.trainer.logger or False,
        )
        if not trainer.is_global_zero:
            self._train(trainer)
            return None
        self.folder.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"{self.folder.path}: another process is running this run") from None
        with lock:
            self._claim()
            config = {**self.names, "seed": module.seed, **cli.plain()}
            group = f"{self.names['group']}/{self.names['condition']}"
            run = (self.folder.path, group, f"{group}/seed-{module.seed}", self._stored("id"))
            with tracking.tracked(
                *run, config, cli.config.trainer.logger in (None, True)
            ) as logger:
                trainer.loggers = [*trainer.loggers, *([logger] if logger else [])]
                scores, predictions = self._train(trainer)
                result = self._write(trainer, scores, predictions)
                if logger:
                    flat = {f"{s}/{n}": v for s, found in scores.items() for n, v in found.items()}
                    logger.experiment.summary.update(flat)
        return result

    def _stored(self, key: str) -> Any:
        if not self.folder.identity.exists():
            return None
        return read_stamped(self.folder.identity, self.folder.program, [key])[key]

    def _claim(self) -> None:
        folder, config = self.folder, self.cli.config
        folder.check_free()
        changes = folder.changes(self.identity, self.cli.settings(defaults=True))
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
        resumed = folder.checkpoint.exists() and self._stored("id")
        fields = {"id": resumed or uuid.uuid4().hex[:12], "names": self.names}
        write_stamped(folder.identity, folder.program, fields | {"identity": self.identity})
        write_text(folder.path / "config.yaml", _yaml(self.cli.plain()))

    def _train(self, trainer: Trainer) -> tuple[dict[str, Any], list[Any]]:
        module, data = self.module, self.data
        torch.manual_seed(module.seed)
        module.create(data)
        _meet(trainer)
        resume = self.folder.checkpoint if self.folder.checkpoint.exists() else None
        trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
        if self.best.weights:
            module.network.load_trained(self.best.weights, "the best epoch")
        trainer.validate(module, datamodule=data, verbose=False)
        scores = {"validation": module.latest}
        if not self.cli.config.run_test:
            return scores, []
        trainer.test(module, datamodule=data, verbose=False)
        return scores | {"test": module.latest}, module.all_predictions()

    def _write(self, trainer: Trainer, scores: dict[str, Any], predictions: list[Any]) -> Any:
        module, folder = self.module, self.folder
        details, counts = module.analyse(self.data, predictions) if predictions else ({}, [])
        notes = list(self.data.notes)
        if self.best.stopped_in_warmup:
            notes.append("Early stopping ended training before the learning rate's warm-up ended.")
            note(notes[-1])
        result = {
            **self.names,
            "seed": module.seed,
            "metric": module.metric,
            "scores": scores,
            "best_epoch": self.best.epoch,
            "epochs": len(self.history.epochs),
            "notes": notes,
            "backbone": module.network.card()["backbone"],
            "data": self.data.summary(),
            "settings": self.cli.settings() | module.other_inputs(self.data),
            "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
            "hardware": hardware.describe(self.cli.place.device)
            | {"devices": trainer.world_size, "precision": self.cli.place.precision},
            "seconds": round(self.history.seconds, 1),
            "details": details,
            "history": {"epochs": self.history.epochs, "steps": self.history.steps},
        }
        folder.result.unlink(missing_ok=True)
        module.network.save(folder.path / "model")
        write_json_lines(folder.path / "test-predictions.jsonl", predictions)
        write_json_lines(folder.path / "counts.json", [stamp(folder.program) | {"counts": counts}])
        write_stamped(folder.result, folder.program, result)
        folder.checkpoint.unlink(missing_ok=True)
        note(f"The model is in {folder.path / 'model'}")
        return result


def _meet(trainer: Trainer) -> None:
    """Have every rank see the run folder as rank 0 left it, before it looks for a checkpoint."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment is None or _STARTED_LATE in os.environ:
        return
    if environment.creates_processes_externally:
        trainer.strategy.setup_environment()
        trainer.strategy.barrier()
    else:
        # Lightning has yet to start the others, and they inherit this.
        os.environ[_STARTED_LATE] = "1"


def _yaml(config: dict[str, Any]) -> str:
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False)


def read_checkpoint(path: Path, program: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path}: no such checkpoint. A finished run's model goes in --model_dir")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise UserError(
            f"{path}: damaged, or holds more than weights. Delete it to start the run again"
        ) from error
    check_stamp(checkpoint.get("rolemask") if isinstance(checkpoint, dict) else None, program, path)
    return checkpoint


def evaluate(cli: Cli) -> None:
    """validate, test or predict. Labels and method come from the model, never from the options."""
    module, data = cli.model, cli.datamodule
    data.read(["validation" if cli.command == "validate" else "test"])
    module.adopt(_trained(cli), data)
    trainer = cli.make_trainer([], logger=False)
    if cli.command == "predict":
        trainer.predict(module, datamodule=data, return_predictions=False)
        lines = [json_line(prediction) for prediction in module.all_predictions()]
    else:
        getattr(trainer, cli.command)(module, datamodule=data, verbose=False)
        lines = [json.dumps(module.latest, indent=1)]
    if trainer.is_global_zero:
        print(*lines, sep="\n")


def _trained(cli: Cli) -> Network:
    config, network_class = cli.config, cli.model.network_class
    if config.ckpt_path:
        path = Path(config.ckpt_path)
        checkpoint = read_checkpoint(path, cli.program.name)
        network = network_class.from_card(checkpoint["rolemask"], path.parent, config.backbone)
        state = checkpoint["state_dict"].items()
        weights = {n.removeprefix("network."): t for n, t in state if n.startswith("network.")}
        network.load_trained(weights, path)
        return network
    if not (config.model_dir or config.output):
        raise UserError("name the model with --model_dir DIR, or its run with --config")
    return network_class.load(config.model_dir or config.output, config.backbone)
