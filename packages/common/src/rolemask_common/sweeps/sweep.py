"""Every condition × seed of an experiment, and then its report."""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from rolemask_common.basics.errors import UserError, note
from rolemask_common.config.seeds import format_seeds, parse_seeds
from rolemask_common.modeling import hardware
from rolemask_common.provenance.code import Start
from rolemask_common.reporting.report import claim_report, write_report
from rolemask_common.reporting.results import (
    SWEEP_FILE,
    TUNING_FILE,
    Results,
    collect,
)
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage import ownership
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.model_files import claim_model, copy_model, own_files
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps import further_tests, plan, timing, versions
from rolemask_common.sweeps.experiment import Condition, Experiment, find
from rolemask_common.sweeps.launcher import Job, launch
from rolemask_common.sweeps.plan import Planned
from rolemask_common.training import tracking
from rolemask_common.training.pipeline import SomeCorpus


def sweep(
    options: argparse.Namespace, first_step: Callable[[SomeCorpus, Path], None] | None = None
) -> int:
    """`first_step` gets the first condition's corpus and the folder, before any run starts."""
    opened = Sweep.of(options)
    if opened.experiment.has_grid:
        note("The experiment has a grid, which sweep leaves alone and tune tries")
    opened.check_reruns()
    runs = opened.plan()
    return opened.run(runs, lambda: first_step and first_step(runs[0].corpus, opened.output))


@dataclass(frozen=True)
class Sweep:
    options: argparse.Namespace
    experiment: Experiment
    conditions: list[Condition]
    seeds: list[int]
    output: Path
    started: Start
    is_final: bool = True
    """False for the runs of a grid, which keep no model and print no table."""

    @classmethod
    def of(cls, options: argparse.Namespace, suffix: str = "") -> Self:
        """`suffix` goes after the name of the default folder."""
        if hardware.launched_ranks():
            raise UserError(
                "sweep starts its own ranks. Across machines, use --shard, or launch fit"
            )
        _share(options.shard)
        experiment = Experiment(options.program, find(options.experiment, options.scale))
        seeds = parse_seeds(options.seeds or str(experiment.sweep.get("seeds", 0)))
        output = options.output or options.runs / f"{experiment.name}{suffix}"
        conditions = experiment.conditions(options.overrides, options.only)
        opened = cls(options, experiment, conditions, seeds, output, Start.of(options.program.name))
        opened.claim()
        return opened

    @property
    def is_dry(self) -> bool:
        return bool(self.options.dry_run or self.options.time_steps)

    def claim(self) -> None:
        """Refuse, before any work, a folder in which a file of the user's would be replaced."""
        program, output = self.options.program.name, self.output
        data = (condition.configuration.pipeline.data for condition in self.conditions)
        reads = {file for one in data for file in one.inputs}
        for name in (SWEEP_FILE, TUNING_FILE):
            ownership.claim(output, [name], ownership.is_stamped(output / name, program), reads)
        claim_report(output, program, reads)
        if target := self.options.keep_model:
            claim_model(target, program)
            if any(target.glob("*")) and not own_files(target, program):
                raise UserError(
                    f"{target} is not a model folder, so --keep-model cannot replace it"
                )

    def check_reruns(self) -> None:
        known = {"all", *(name for c in self.conditions for name in (c.name, c.label))}
        if unknown := set(self.options.rerun) - known:
            raise UserError(f"--rerun {unknown.pop()}: no such condition")
        if self.options.rerun and self.options.also_test:
            raise UserError("--also-test trains nothing, so it cannot be combined with --rerun")
        if len(dict(self.options.also_test)) < len(self.options.also_test):
            raise UserError("--also-test has the same name twice")

    def plan(self) -> list[Planned]:
        conditions, seeds = self.conditions, list(map(self._seeds_of, self.conditions))
        counted = f"{len(conditions)} condition{'s' * (len(conditions) > 1)}"
        listed = " or ".join(dict.fromkeys(map(format_seeds, seeds)))
        note(f"{self.experiment.title}: {counted} with {listed}, in {self.output}")
        corpora = plan.read_corpora(conditions)
        plan.check_conditions(conditions, corpora)
        # Seeds go round first, so that a sweep that is cut short has whole pairs.
        return [
            plan.plan_run(self.experiment.name, condition, corpus, seed, self.output)
            for seed in sorted({seed for own in seeds for seed in own})
            for condition, corpus, own in zip(conditions, corpora, seeds, strict=True)
            if seed in own
        ]

    def _seeds_of(self, condition: Condition) -> list[int]:
        """`--seeds` is for every condition, even one that has its own."""
        own = None if self.options.seeds else self.experiment.seeds_of.get(condition.name)
        return own if own and self.is_final else self.seeds

    def mine(self, runs: list[Planned]) -> list[Planned]:
        """Whole seeds, so that the runs that are compared have had the same machine."""
        seeds = sorted({run.seed for run in runs})[_share(self.options.shard)]
        return [run for run in runs if run.seed in seeds]

    def run(self, runs: list[Planned], first_step: Callable[[], object] = lambda: None) -> int:
        """Do this shard's unfinished runs, and write the report. Gives the exit status."""
        options, mine = self.options, self._wanted(runs)
        again = [run for run in mine if self._is_rerun(run.condition)]
        rows = self._checked_rows(mine, again)
        unfinished = [run for run in mine if run in again or not run.job.is_finished]
        todo = [] if options.also_test else unfinished
        at_once = plan.runs_at_once(todo, options.jobs)
        if self.is_dry:
            plan.list_runs(mine, todo, at_once)
            if options.time_steps:
                timing.print_times(todo, options.time_steps)
            return 0

        for row in rows if options.same_code else []:
            versions.take_as_same(row, self.started)
        further = options.also_test if self.is_final else []
        scored = [further_tests.score_on(name, file, mine, self.started) for name, file in further]
        self._record(runs)
        for run in again:
            with run.job.folder.lock_for_sweep() or plan.busy(run.job):
                run.job.folder.clear()
        if len(todo) < len(mine) and not options.also_test:
            note(f"{len(mine) - len(todo)} of {len(mine)} runs are finished already")
        first_step()
        all_finished = self._train([run.job for run in todo], at_once)
        results = self._report(runs, ran=bool(todo) or any(scored))
        return int(any(run.job.name in results.left_out for run in mine) or not all_finished)

    def _wanted(self, runs: list[Planned]) -> list[Planned]:
        """This shard's. A further test is for those that are trained."""
        if not (mine := self.mine(runs)):
            shard = self.options.shard
            note(f"Shard {shard} has nothing to do, since there are fewer seeds than shards")
        trained = [run for run in mine if run.job.folder.result.exists()]
        if self.options.also_test and not trained:
            raise UserError("--also-test trains nothing, and no run is finished. Sweep first")
        return trained if self.options.also_test else mine

    def _checked_rows(self, mine: list[Planned], again: list[Planned]) -> list[list[Planned]]:
        """Each condition's runs that keep what they have stored, which must fit today's."""
        rows = defaultdict(list)
        for run in mine:
            run.job.folder.claim(run.condition.configuration.pipeline.data.inputs)
            if run not in again:
                rows[run.condition.label].append(run)
        for row in rows.values():
            versions.refuse_changed(row, self.started, self.options.same_code)
        return list(rows.values())

    def _train(self, jobs: list[Job], at_once: int) -> bool:
        first, program = self.conditions[0].configuration, self.options.program
        on_gpu = first.runtime.device.type == "cuda"
        for job, error in launch(program, self.started, jobs, at_once, first.devices, on_gpu):
            note(f"{job.name} failed: {error} (see {job.folder.failure})")
        return all(job.is_finished for job in jobs)

    def _is_rerun(self, condition: Condition) -> bool:
        names = {"all", condition.listed_as, f"{condition.group}/{condition.listed_as}"}
        return bool(names & set(self.options.rerun))

    def _record(self, runs: list[Planned]) -> None:
        """Earlier runs stay in the folder's list, if the experiment still has their condition."""
        file, program = self.output / SWEEP_FILE, self.options.program.name
        order, planned = list(self.experiment.overlays), {run.condition.label for run in runs}

        def stays(name: str) -> bool:
            label, folder = name.rpartition("/")[0], RunFolder(self.output / name, program)
            is_known = Path(label).name in order or not self.is_final
            return is_known and (label not in planned or folder.is_started)

        def place(name: str) -> int:
            condition = Path(name).parent.name
            return order.index(condition) if condition in order else len(order)

        self.output.mkdir(parents=True, exist_ok=True)
        with FileLock(self.output / ".lock"):
            listed = read_stamped(file, program, ["runs"])["runs"] if file.exists() else []
            stored = (
                p.parent.relative_to(self.output)
                for p in self.output.glob("*/*/seed-*/result.json")
            )
            earlier = filter(stays, [*listed, *sorted(path.as_posix() for path in stored)])
            names = sorted(dict.fromkeys([*earlier, *(run.job.name for run in runs)]), key=place)
            write_stamped(file, program, self._about | {"runs": names})

    @property
    def _about(self) -> dict[str, object]:
        own = self.experiment
        published = own.sweep.get("published", "") if self.is_final else ""
        baseline = own.baseline if self.is_final else self.conditions[0].name
        against = own.against if self.is_final else {}
        return {
            "title": own.title,
            "baseline": baseline,
            "against": against,
            "published": published,
        }

    def _report(self, runs: list[Planned], ran: bool) -> Results:
        options, output, program = self.options, self.output, self.options.program.name
        planned, folders = {run.job.name for run in runs}, {run.job.folder for run in runs}
        with FileLock(output / ".lock"):
            listed = read_stamped(output / SWEEP_FILE, program, ["runs"])["runs"]
            current = {run.job.name for run in self.mine(runs)}
            results = collect(program, [output], only=listed, current=current)
            document = write_report(options.program.layout(), results, output, self.is_final)
            own = [run for run in results.runs if run.folder in folders]
            if not (self.is_final and own):
                return results
            logs = self.conditions[0].configuration.config.trainer.logger is not False
            if ran and logs and not planned & set(results.pending):
                about = self._about | {"program": program, "seeds": self.seeds}
                tracking.log_summary(document, output, self.experiment.name, about)
            if options.keep_model:
                _keep_model(own, options.keep_model)
        return results


def _share(shard: str) -> slice:
    found = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UserError(f"--shard {shard}: expected I/N, with I from 1 to N")
    return slice(int(found[1]) - 1, None, int(found[2]))


def _keep_model(runs: list[RunResult], target: Path) -> None:
    best = max(runs, key=lambda run: run.scores["validation"][run.metric])
    copy_model(best.folder.path / "model", target, best.folder.program)
    note(f"The best model on validation data, that of {best.folder.path}, is in {target}")
