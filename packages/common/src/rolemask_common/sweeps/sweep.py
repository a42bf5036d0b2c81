"""Every condition × seed of an experiment, and then its report."""

import argparse
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from filelock import FileLock

from rolemask_common.errors import UserError, note, printable
from rolemask_common.modeling import hardware
from rolemask_common.progress import human_size
from rolemask_common.reporting.report import write_report
from rolemask_common.reporting.results import SWEEP_FILE, Results, collect
from rolemask_common.seeds import format_seeds, parse_seeds
from rolemask_common.storage.files import atomic_write, digest
from rolemask_common.storage.formats import CARD, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.experiment import Condition, Experiment, find
from rolemask_common.sweeps.launcher import Job, launch
from rolemask_common.sweeps.sharing import runs_that_fit
from rolemask_common.training import tracking
from rolemask_common.training.pipeline import SomeCorpus
from rolemask_common.training.runs import identify


def sweep(
    options: argparse.Namespace, first_step: Callable[[SomeCorpus, Path], None] | None = None
) -> int:
    """`first_step` gets the first condition's corpus and the folder, before any run starts."""
    if hardware.launched_ranks():
        raise UserError("sweep starts its own ranks. Across machines, use --shard, or launch fit")
    shard = re.fullmatch(r"(\d+)/(\d+)", options.shard)
    if not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        raise UserError(f"--shard {options.shard}: expected I/N, with I from 1 to N")
    program, path = options.program, find(options.experiment, options.scale)
    experiment = Experiment(program, path)
    seeds = parse_seeds(options.seeds or str(experiment.sweep.get("seeds", 0)))
    output = options.output or options.runs / path.resolve().parent.name / path.stem
    conditions = experiment.conditions(options.overrides, options.only)
    first = conditions[0].configuration
    devices = first.devices
    known = {"all", *(name for c in conditions for name in (c.name, c.label))}
    if unknown := set(options.rerun) - known:
        raise UserError(f"--rerun {unknown.pop()}: no such condition")
    if options.keep_model:
        _check_replaceable(options.keep_model)
    counted = f"{len(conditions)} condition{'s' * (len(conditions) > 1)}"
    note(f"{experiment.title}: {counted} with {format_seeds(seeds)}, in {output}")
    corpora = read_corpora(conditions)
    _check(conditions, corpora)

    # Seeds go round first, so that a sweep that is cut short has whole pairs.
    plan = [
        _plan(condition, corpus, seed, output)
        for seed in seeds
        for condition, corpus in zip(conditions, corpora, strict=True)
    ]
    mine = plan[int(shard[1]) - 1 :: int(shard[2])]
    again = [r for r in mine if {"all", r.condition.name, r.condition.label} & set(options.rerun)]
    for run in mine:
        if run not in again:
            _refuse_changed(run)
    todo = [run for run in mine if run in again or not run.job.folder.result.exists()]
    at_once = _runs_that_fit(todo) if options.jobs == "auto" else options.jobs
    if options.dry_run:
        _list(mine, todo, at_once)
        return 0

    about = {"title": experiment.title, "baseline": experiment.baseline}
    about |= {"published": experiment.sweep.get("published", "")}
    names = [run.job.name for run in plan]
    write_stamped(output / SWEEP_FILE, program.name, {**about, "runs": names})
    for run in again:
        with run.job.folder.claim_for_sweep() or _busy(run.job):
            run.job.folder.clear()
    if len(todo) < len(mine):
        note(f"{len(mine) - len(todo)} of {len(mine)} runs are finished already")
    if first_step:
        first_step(corpora[0], output)
    on_gpu = first.runtime.device.type == "cuda"
    failed = launch(program, [run.job for run in todo], at_once, devices, on_gpu)

    for job, error in failed:
        note(f"{job.name} failed: {error} (see {job.folder.failure})")
    with FileLock(output / ".lock"):
        results = collect(program.name, [output], only=names)
        document = write_report(program.layout(), results, output)
        just_finished = todo and results.rows and not results.pending
        if just_finished and first.config.trainer.logger is not False:
            tracking.log_summary(document, output, {**about, "seeds": seeds})
        if options.keep_model and results.rows:
            _keep_model(results, options.keep_model)
    return 1 if failed else 0


@dataclass(frozen=True, eq=False)
class _Planned:
    condition: Condition
    corpus: SomeCorpus
    job: Job


def _busy(job: Job) -> NoReturn:
    raise UserError(f"{job.folder.path}: another process is running it, so it cannot be run again")


def read_corpora(conditions: list[Condition]) -> list[SomeCorpus]:
    """Each condition's corpus. Those with the same data options share one reading."""
    keys = [digest(condition.configuration.plain()["data"]) for condition in conditions]
    read: dict[str, SomeCorpus] = {}
    for key, condition in zip(keys, conditions, strict=True):
        if key not in read:
            read[key] = condition.configuration.pipeline.read()
            for message in read[key].notes:
                note(message)
    return [read[key] for key in keys]


def _check(conditions: list[Condition], corpora: list[SomeCorpus]) -> None:
    seen: dict[str, Condition] = {}
    for condition, corpus in zip(conditions, corpora, strict=True):
        configuration = condition.configuration
        configuration.pipeline.check_memory(corpus, configuration.runtime)
        twin = seen.setdefault(
            digest([condition.group, identify(configuration, corpus)]), condition
        )
        if twin is not condition:
            raise UserError(
                f"conditions {twin.name} and {condition.name} have the same settings. "
                "An override applies to every condition; to pick some, use --only"
            )


def _plan(condition: Condition, corpus: SomeCorpus, seed: int, output: Path) -> _Planned:
    name, configuration = f"{condition.label}/seed-{seed}", condition.configuration
    config = configuration.plain() | {"seed_everything": seed, "output": str(output / name)}
    names = {"group": condition.group, "condition": condition.name}
    folder = RunFolder(output / name, configuration.program.name)
    return _Planned(condition, corpus, Job(name, names, config, folder, tuple(corpus.notes)))


def _runs_that_fit(todo: list[_Planned]) -> int:
    if not todo:
        return 1
    kinds = {run.condition.label: (run.condition.configuration, run.corpus) for run in todo}
    needed = max(one.pipeline.memory(corpus, one.runtime) for one, corpus in kinds.values())
    first = todo[0].condition.configuration
    count = min(len(todo), runs_that_fit(needed, first.runtime.device, first.devices))
    note(f"Runs at once: {count}, each estimated at {human_size(needed)} of memory or less")
    return count


def _refuse_changed(run: _Planned) -> None:
    folder, configuration = run.job.folder, run.condition.configuration
    if not (folder.result.exists() or folder.checkpoint.exists()):
        return
    identity = identify(configuration, run.corpus) | {"the seed": run.job.config["seed_everything"]}
    if changes := folder.changes(identity, configuration.settings(defaults=True)):
        raise UserError(
            f"{folder.path} holds another run: {'; '.join(changes)}. Choose another "
            f"--output (RUNS for make), or replace it with --rerun {run.condition.name} (or all)"
        )


def _list(runs: list[_Planned], todo: list[_Planned], jobs: int) -> None:
    weights: dict[str, int] = {}
    cache: dict[str, int] = {}
    for run in runs:
        state, configuration = "finished", run.condition.configuration
        if run in todo:
            state = "to resume" if run.job.folder.checkpoint.exists() else "to run"
            if run.condition.label not in weights:
                disk = configuration.pipeline.disk(run.corpus, configuration.runtime)
                weights[run.condition.label] = disk.weights
                cache |= disk.cache
        print(printable(f"{state:<10} {run.job.name}"))
    # A checkpoint holds the weights, the best ones and two moments. Two exist while one is written.
    checkpoints = 8 * max(weights.values(), default=0) * min(jobs, len(todo))
    models = sum(weights[run.condition.label] for run in todo)
    print(
        f"Disk: about {human_size(models)} for models, "
        f"{human_size(checkpoints)} for checkpoints while runs last, "
        f"and {human_size(sum(cache.values()))} more in the cache"
    )


def _check_replaceable(target: Path) -> None:
    if target.exists() and any(target.iterdir()) and not (target / CARD).exists():
        raise UserError(f"{target} is not a model folder, so --keep-model cannot replace it")


def _keep_model(results: Results, target: Path) -> None:
    _check_replaceable(target)
    runs = [run for row in results.rows for run in row.runs.values()]
    best = max(runs, key=lambda run: run.scores["validation"][run.metric])
    with atomic_write(target) as scratch:
        shutil.copytree(best.folder.path / "model", scratch)
    note(f"The best model on validation data, that of {best.folder.path}, is in {target}")
