"""A sweep's runs before any starts: their data, their folders, and what they will need."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.basics.progress import human_size
from rolemask_common.storage.files import digest
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.experiment import Condition
from rolemask_common.sweeps.launcher import Job
from rolemask_common.sweeps.sharing import check_runs_fit, runs_that_fit
from rolemask_common.training.identity import identify
from rolemask_common.training.pipeline import Memory, SomeCorpus


@dataclass(frozen=True, eq=False)
class Planned:
    condition: Condition
    corpus: SomeCorpus
    job: Job
    seed: int


def busy(job: Job) -> NoReturn:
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


def check_conditions(conditions: list[Condition], corpora: list[SomeCorpus]) -> None:
    seen: dict[str, Condition] = {}
    for condition, corpus in zip(conditions, corpora, strict=True):
        configuration = condition.configuration
        configuration.pipeline.check(corpus, configuration.runtime)
        twin = seen.setdefault(
            digest([condition.group, identify(configuration, corpus)]), condition
        )
        if twin is not condition:
            raise UserError(
                f"conditions {twin.name} and {condition.name} have the same settings. "
                "An override applies to every condition; to pick some, use --only"
            )


def plan_run(
    experiment: str, condition: Condition, corpus: SomeCorpus, seed: int, output: Path
) -> Planned:
    name, configuration = f"{condition.label}/seed-{seed}", condition.configuration
    config = configuration.plain() | {"seed_everything": seed, "output": str(output / name)}
    names = {"group": condition.group, "condition": condition.name, "experiment": experiment}
    folder = RunFolder(output / name, configuration.program.name)
    return Planned(condition, corpus, Job(name, names, config, folder, tuple(corpus.notes)), seed)


def runs_at_once(todo: list[Planned], asked: int | str) -> int:
    """`asked` is a number, which is checked, or auto."""
    most = len(todo) if isinstance(asked, str) else min(len(todo), asked)
    if not todo or (most == 1 and asked != "auto"):
        return 1
    kinds = {run.condition.label: (run.condition.configuration, run.corpus) for run in todo}
    each = [one.pipeline.memory(corpus, one.runtime) for one, corpus in kinds.values()]
    needed = Memory(max(one.device for one in each), max(one.loading for one in each))
    first = todo[0].condition.configuration
    if asked != "auto":
        check_runs_fit(most, needed, first.runtime.device, first.devices)
        return most
    count = min(most, runs_that_fit(needed, first.runtime.device, first.devices))
    note(f"Runs at once: {count}, each estimated at {human_size(needed.device)} of memory or less")
    return count


def list_runs(runs: list[Planned], todo: list[Planned], jobs: int) -> None:
    weights: dict[str, int] = {}
    cache: dict[str, int] = {}
    for run in runs:
        state, configuration = "finished", run.condition.configuration
        if run in todo:
            state = "to resume" if run.job.folder.checkpoint.exists() else "to run"
            state = "to test" if run.job.folder.result.exists() else state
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
