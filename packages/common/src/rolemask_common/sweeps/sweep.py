"""Every condition × seed of an experiment, and then its report."""

import argparse
import re
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock

from rolemask_common.errors import UserError, note
from rolemask_common.modeling import hardware
from rolemask_common.progress import human_size
from rolemask_common.reporting.report import write_report
from rolemask_common.reporting.results import SWEEP_FILE, Results, collect
from rolemask_common.seeds import format_seeds, parse_seeds
from rolemask_common.storage.files import digest, whole
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.experiment import Condition, Experiment, find
from rolemask_common.sweeps.launcher import Job, launch
from rolemask_common.training import tracking
from rolemask_common.training.runs import identify


def download(options: argparse.Namespace) -> None:
    experiment = Experiment(options.program, find(options.experiment, options.scale))
    conditions = experiment.conditions(options.overrides, [])
    _read_data(conditions)
    for condition in conditions:
        condition.cli.model.other_inputs(condition.cli.datamodule)
    for backbone in dict.fromkeys(c.cli.model.find_backbone() for c in conditions):
        note(f"Fetching {backbone.name}")
        backbone.fetch_weights()
    note("Everything is here. With the same caches, the sweep needs no network.")


def sweep(options: argparse.Namespace) -> int:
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
    first = conditions[0].cli
    if first.place.device.type == "cuda":
        hardware.check_count(first.place.device, options.jobs * first.devices)
    known = {"all", *(name for c in conditions for name in (c.name, c.label))}
    if unknown := set(options.rerun) - known:
        raise UserError(f"--rerun {unknown.pop()}: no such condition")
    if options.keep_model:
        _check_replaceable(options.keep_model)
    counted = f"{len(conditions)} condition{'s' * (len(conditions) > 1)}"
    note(f"{experiment.title}: {counted} with {format_seeds(seeds)}, in {output}")
    _read_data(conditions)
    _check(conditions)

    # Seeds go round first, so that a sweep that is cut short has whole pairs.
    plan = [(c, _job(c, seed, output)) for seed in seeds for c in conditions]
    mine = plan[int(shard[1]) - 1 :: int(shard[2])]
    again = [job for c, job in mine if {"all", c.name, c.label} & set(options.rerun)]
    _refuse_changed([(c, job) for c, job in mine if job not in again])
    todo = [(c, job) for c, job in mine if job in again or not job.folder.result.exists()]
    if options.dry_run:
        _list(mine, todo, options.jobs)
        return 0

    about = {"title": experiment.title, "baseline": experiment.baseline}
    about |= {"published": experiment.sweep.get("published", "")}
    names = [job.name for _, job in plan]
    write_stamped(output / SWEEP_FILE, program.name, {**about, "runs": names})
    for job in again:
        job.folder.clear()
    if len(todo) < len(mine):
        note(f"{len(mine) - len(todo)} of {len(mine)} runs are finished already")
    on_gpu = first.place.device.type == "cuda"
    launch(program, [job for _, job in todo], options.jobs, first.devices, on_gpu)

    failed = [job for _, job in mine if not job.folder.result.exists()]
    for job in failed:
        error = read_stamped(job.folder.failure, program.name)["error"]
        note(f"{job.name} failed: {error} (see {job.folder.failure})")
    with FileLock(output / ".lock"):
        results = collect(program.name, [output], only=names)
        document = write_report(program, results, output)
        just_finished = todo and results.rows and not results.pending
        if just_finished and first.config.trainer.logger is not False:
            tracking.log_summary(document, output, {**about, "seeds": seeds})
        if options.keep_model and results.rows:
            _keep_model(results, options.keep_model)
    return 1 if failed else 0


def _read_data(conditions: list[Condition]) -> None:
    """Conditions with the same data options share one reading."""
    read: dict[str, Any] = {}
    for condition in conditions:
        cli = condition.cli
        key = digest(cli.plain()["data"])
        if key not in read:
            cli.datamodule.read()
        cli.datamodule = read.setdefault(key, cli.datamodule)


def _check(conditions: list[Condition]) -> None:
    seen: dict[str, Condition] = {}
    for condition in conditions:
        cli = condition.cli
        cli.model.check(cli.datamodule, cli.place)
        twin = seen.setdefault(digest([condition.group, identify(cli)]), condition)
        if twin is not condition:
            raise UserError(
                f"conditions {twin.name} and {condition.name} have the same settings. "
                "An override applies to every condition; to pick some, use --only"
            )


def _job(condition: Condition, seed: int, output: Path) -> Job:
    name = f"{condition.label}/seed-{seed}"
    config = condition.cli.plain() | {"seed_everything": seed, "output": str(output / name)}
    names = {"group": condition.group, "condition": condition.name}
    folder = RunFolder(output / name, condition.cli.program.name)
    return Job(name, names, config, folder, tuple(condition.cli.datamodule.notes))


def _refuse_changed(runs: list[tuple[Condition, Job]]) -> None:
    for condition, job in runs:
        if not (job.folder.result.exists() or job.folder.checkpoint.exists()):
            continue
        identity = identify(condition.cli) | {"the seed": job.config["seed_everything"]}
        if changes := job.folder.changes(identity, condition.cli.settings(defaults=True)):
            raise UserError(
                f"{job.folder.path} holds another run: {'; '.join(changes)}. Choose another "
                f"--output (RUNS for make), or replace it with --rerun {condition.name} (or all)"
            )


def _list(runs: list[tuple[Condition, Job]], todo: list[tuple[Condition, Job]], jobs: int) -> None:
    weights: dict[str, int] = {}
    cache: dict[str, int] = {}
    for condition, job in runs:
        state = "finished"
        if (condition, job) in todo:
            state = "to resume" if job.folder.checkpoint.exists() else "to run"
            if condition.label not in weights:
                cli = condition.cli
                weights[condition.label], entries = cli.model.disk_needed(cli.datamodule, cli.place)
                cache |= entries
        print(f"{state:<10} {job.name}")
    # A checkpoint holds the weights, the best ones and two moments. Two exist while one is written.
    checkpoints = 8 * max(weights.values(), default=0) * min(jobs, len(todo))
    print(
        f"Disk: about {human_size(sum(weights[c.label] for c, _ in todo))} for models, "
        f"{human_size(checkpoints)} for checkpoints while runs last, "
        f"and {human_size(sum(cache.values()))} more in the cache"
    )


def _check_replaceable(target: Path) -> None:
    if target.exists() and any(target.iterdir()) and not (target / CARD).exists():
        raise UserError(f"{target} is not a model folder, so --keep-model cannot replace it")


def _keep_model(results: Results, target: Path) -> None:
    _check_replaceable(target)
    runs = [run for row in results.rows for run in row.runs.values()]
    best = max(runs, key=lambda run: run["scores"]["validation"][run["metric"]])
    with whole(target) as scratch:
        shutil.copytree(best["folder"] / "model", scratch)
    note(f"The best model on validation data, that of {best['folder']}, is in {target}")
