"""The commands fit, validate, test and predict."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rolemask_common.basics.errors import UserError, note
from rolemask_common.config.files import split_configs
from rolemask_common.modeling.checkpoints import network_from
from rolemask_common.modeling.network import Network
from rolemask_common.provenance.plugins import no_code_from
from rolemask_common.storage.files import json_line
from rolemask_common.storage.formats import CARD
from rolemask_common.storage.run_folder import RunFolder, outermost
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.corpus import ChangedDataError, splits_of_run
from rolemask_common.training.lightning_internals import launch_ranks
from rolemask_common.training.pipeline import SomeCorpus
from rolemask_common.training.program import Program
from rolemask_common.training.runs import Run
from rolemask_common.training.starting import Notes, running, start


def run_command(program: Program, command: str, arguments: list[str]) -> None:
    with ExitStack() as guards:
        for folder in _runs_named(arguments) if command != "fit" else []:
            guards.enter_context(no_code_from(folder))
        configuration = Configuration(program, command, arguments)
        if command == "fit":
            if result := Run(configuration).fit():
                print(json.dumps(result.scores, indent=1))
        elif command == "test" and (run := _untested_run(configuration)):
            if result := run.fit():
                print(json.dumps(result.scores["test"], indent=1))
        else:
            with running(configuration):
                evaluate(configuration)


def _runs_named(arguments: list[str]) -> set[Path]:
    """The run and sweep folders that the --config files lie in. They may be someone else's."""
    folders = (Path(file).parent for file in split_configs(arguments)[0])
    marks = ("run.json", "sweep.json", f"model/{CARD}")
    return {outermost(one) for one in folders if any((one / mark).is_file() for mark in marks)}


def _untested_run(configuration: Configuration) -> Run | None:
    """The run that `test` was pointed at, if its own test split is still to be scored."""
    config = configuration.config
    if not config.output or config.model_dir or config.ckpt_path or config.backbone:
        return None
    folder = RunFolder(Path(config.output), configuration.program.name)
    if not folder.result.exists() or folder.is_finished(with_test=True):
        return None
    config.run_test = True
    with suppress(UserError, OSError):
        run = Run(configuration)
        if run.awaits_test and config.trainer.limit_test_batches is None:
            return run
    note("The run's own data and settings were not all given, so this score is not recorded")
    return None


def evaluate(configuration: Configuration) -> None:
    """validate, test or predict. Labels and method come from the model, never from the options."""
    command = configuration.command
    split = "validation" if command == "validate" else "test"
    corpus = configuration.pipeline.read([split])
    _refuse_another_deal(configuration, split)
    trained = _trained(configuration)
    trainer = configuration.make_trainer([], logger=False)
    launch_ranks(trainer)
    assembly = start(configuration, trainer, corpus, Notes(), trained)
    task, data = assembly.task, assembly.data
    if command == "predict":
        trainer.predict(task, datamodule=data, return_predictions=False)
        lines = [json_line(prediction) for prediction in task.all_predictions(with_gold=False)]
    else:
        score = trainer.validate if command == "validate" else trainer.test
        score(task, datamodule=data, verbose=False)
        lines = [json.dumps(task.latest, indent=1)]
    if trainer.is_global_zero:
        print(*lines, sep="\n")


def _refuse_another_deal(configuration: Configuration, split: str) -> None:
    """A split that is dealt from a file which has changed would hold texts that were trained on."""
    config, pipeline = configuration.config, configuration.pipeline
    data, named = pipeline.data, config.ckpt_path or config.model_dir or config.output
    if not named or split in data.files or data.source in data.names:
        return
    runs = (
        RunFolder(path, configuration.program.name) for path in (Path(named), Path(named).parent)
    )
    run = next((one for one in runs if one.identity.is_file()), None)

    def as_it_is_now(stored: Any, needed: Sequence[str], seed: int) -> SomeCorpus:
        if Path(stored.source).name != Path(data.source).name:
            raise UserError("this is another file")
        moved = replace(stored, corpus=data.corpus, train=data.train)
        return type(pipeline)(pipeline.model, moved, seed).read(needed)

    try:
        if run:
            splits_of_run(run, pipeline.data_class, as_it_is_now)
    except ChangedDataError as error:
        raise UserError(
            f"{error}, so a new {split} split could hold examples that the model was trained on. "
            f"Name a file with --data.{split}, or train again"
        ) from None
    except UserError:
        return


def _trained(configuration: Configuration) -> Network:
    config, network_class = configuration.config, configuration.pipeline.network_class
    if config.ckpt_path:
        return network_from(Path(config.ckpt_path), network_class, config.backbone)
    if not (config.model_dir or config.output):
        raise UserError("name the model with --model_dir DIR, or its run with --config")
    return network_class.load(config.model_dir or config.output, config.backbone)
