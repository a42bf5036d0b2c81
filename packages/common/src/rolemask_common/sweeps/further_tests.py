"""Scoring a sweep's finished models on further test sets. Nothing is trained."""

from pathlib import Path

from rolemask_common.basics.errors import note
from rolemask_common.provenance import code
from rolemask_common.storage import ownership
from rolemask_common.storage.files import write_json_lines
from rolemask_common.storage.formats import read_stamped, stamp, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.plan import Planned
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.pipeline import SomeCorpus
from rolemask_common.training.starting import Notes, running, start


def score_on(name: str, file: str, runs: list[Planned], started: code.Start) -> bool:
    """Gives whether any run had not been scored on this file yet."""
    notes, scored = Notes(), False
    for run in runs:
        configuration = _configure(run, file)
        corpus = configuration.pipeline.read(["test"])
        folder, made_of = run.job.folder.also(name), [corpus.extra_hash, started.code]
        about: dict[str, object] = {"hash": corpus.summary["hash"], "made_of": made_of}
        stored = (
            read_stamped(folder.scores, folder.program)
            if name in run.job.folder.also_tested()
            else {}
        )
        if any(stored.get(key) != value for key, value in about.items()):
            note(f"{run.job.name}: scoring {name}")
            size, mark = len(corpus.splits["test"]), corpus.summary["hash"][:4]
            title = f"{name} ({Path(file).name}, {size:,} examples, hash {mark})"
            with running(configuration):
                _score(run, name, configuration, corpus, about | {"title": title}, notes)
            scored = True
    return scored


def _configure(run: Planned, file: str) -> Configuration:
    """On one device, since this process is no rank."""
    config = run.condition.configuration.plain()
    config["data"] |= {"test": file, "folds": None, "fold": 0}
    config["trainer"] |= {"devices": 1, "num_nodes": 1, "callbacks": None}
    return Configuration(run.condition.configuration.program, "test", config)


def _score(
    run: Planned,
    name: str,
    configuration: Configuration,
    corpus: SomeCorpus,
    about: dict[str, object],
    notes: Notes,
) -> None:
    trained = configuration.pipeline.network_class.load(run.job.folder.path)
    trainer, folder = configuration.make_trainer([], logger=False), run.job.folder.also(name)
    assembly = start(configuration, trainer, corpus, notes, trained)
    trainer.test(assembly.task, datamodule=assembly.data, verbose=False)
    predictions = assembly.task.all_predictions()
    counts = assembly.analyse(predictions).counts
    with ownership.replacing(folder.path, run.job.folder.files_of_also(name)) as scratch:
        new = RunFolder(scratch, folder.program)
        write_json_lines(new.predictions("test"), predictions)
        write_json_lines(new.counts, [stamp(folder.program) | {"counts": counts}])
        write_stamped(new.scores, folder.program, about | {"scores": assembly.task.latest})
