"""Choosing each condition's settings on validation data, and then running the final seeds."""

import argparse
import shutil
from dataclasses import dataclass, replace
from statistics import fmean

from rolemask_common.basics.errors import UserError, note
from rolemask_common.config.seeds import format_seeds, parse_seeds
from rolemask_common.reporting.results import TUNING_FILE, TUNING_FOLDER, Trial
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.model_files import copy_model
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps import grid, versions
from rolemask_common.sweeps.experiment import Condition
from rolemask_common.sweeps.plan import Planned
from rolemask_common.sweeps.sweep import Sweep

_DEFAULT_SEEDS = 3


@dataclass(frozen=True)
class _Candidate:
    """One point of the grid, for one of the experiment's conditions."""

    of: Condition
    point: grid.Point
    condition: Condition


def tune(options: argparse.Namespace) -> int:
    final = Sweep.of(options, "-tuned")
    final.check_reruns()
    experiment, candidates = final.experiment, _candidates(final)
    seeds = parse_seeds(str(experiment.sweep.get("grid_seeds", final.seeds[:_DEFAULT_SEEDS])))
    trying = replace(
        final,
        conditions=[candidate.condition for candidate in candidates],
        seeds=seeds,
        output=final.output / TUNING_FOLDER,
        is_final=False,
    )
    trying.claim()
    tried = trying.plan()
    by_candidate = [[r for r in tried if r.condition is one.condition] for one in candidates]
    _check_comparable(candidates, by_candidate)
    status = trying.run(tried)
    if final.is_dry:
        print(f"Then each condition's best setting runs with {format_seeds(final.seeds)}")
        return 0
    if any(not (r.job.is_finished or r.job.folder.failure.exists()) for r in tried):
        note("The grid is not finished. Type the command again, once any other shards have ended")
        return status

    trials = [_trial(*pair) for pair in zip(candidates, by_candidate, strict=True)]
    conditions = []
    trained: dict[tuple[str, int], RunFolder] = {}
    for condition in final.conditions:
        best = _best(condition, candidates, trials)
        trials[best]["picked"], point = True, candidates[best].point
        conditions.append(experiment.varied(condition, condition.name, point, options.overrides))
        trained |= {(condition.label, r.seed): r.job.folder for r in by_candidate[best]}
    final = replace(final, conditions=conditions)
    runs = final.plan()

    def record_choice() -> None:
        _write_trials(final, trials)
        for run in final.mine(runs):
            source = trained.get((run.condition.label, run.seed))
            if source and versions.is_of_today(source, final.started):
                _adopt(source, run.job.folder)

    return final.run(runs, record_choice)


def _candidates(final: Sweep) -> list[_Candidate]:
    experiment, overrides = final.experiment, final.options.overrides
    if not experiment.has_grid:
        raise experiment.error("tune needs sweep.grid, such as {model.lr: [1.0e-4, 3.0e-4]}")
    untested = [*overrides, "--run_test=false"]
    found = [
        _Candidate(
            one, point, experiment.varied(one, grid.name_of(one.name, point), point, untested)
        )
        for one in final.conditions
        for point in grid.points(experiment, one.name, overrides)
    ]
    grid.note_untuned(experiment, overrides)
    return found


def _check_comparable(candidates: list[_Candidate], runs: list[list[Planned]]) -> None:
    judged_on: dict[str, str] = {}
    for candidate, (run, *_) in zip(candidates, runs, strict=True):
        texts = list(map(run.corpus.as_json, run.corpus.splits["validation"]))
        own = digest([texts, candidate.point.get("model.metric")])
        if judged_on.setdefault(candidate.of.label, own) != own:
            raise UserError(
                "the grid changes the validation split or the metric, so its scores cannot be "
                "compared. Put that option into the conditions"
            )


def _trial(candidate: _Candidate, runs: list[Planned]) -> Trial:
    finished = [RunResult.read(run.job.folder) for run in runs if run.job.is_finished]
    return Trial(
        group=candidate.of.group,
        condition=candidate.of.name,
        point=candidate.point,
        scores=[result.scores["validation"][result.metric] for result in finished],
        failed=len(runs) - len(finished),
        picked=False,
    )


def _best(condition: Condition, candidates: list[_Candidate], trials: list[Trial]) -> int:
    """The first with the highest mean. A setting on which any seed failed is out."""
    own = [n for n, one in enumerate(candidates) if one.of is condition and not trials[n]["failed"]]
    if not own:
        raise UserError(f"{condition.label}: every setting of the grid failed on some seed")
    return max(own, key=lambda number: fmean(trials[number]["scores"]))


def _write_trials(final: Sweep, trials: list[Trial]) -> None:
    """Those of conditions that `--only` left out stay."""
    path, program = final.output / TUNING_FILE, final.options.program.name
    earlier = read_stamped(path, program, ["trials"])["trials"] if path.exists() else []
    renewed = {(trial["group"], trial["condition"]) for trial in trials}
    kept = [trial for trial in earlier if (trial["group"], trial["condition"]) not in renewed]
    write_stamped(path, program, {"trials": [*kept, *trials]})


def _adopt(source: RunFolder, target: RunFolder) -> None:
    """The grid has trained this very run, so a copy of it only has to be tested."""
    if lock := target.lock_for_sweep():
        with lock:
            if target.is_started:
                return
            stored = read_stamped(source.identity, source.program, ["identity"])
            write_stamped(target.identity, target.program, stored | {"id": ""})
            copy_model(source.path / "model", target.path / "model", target.program)
            shutil.copyfile(source.predictions("validation"), target.predictions("validation"))
            group, condition = target.path.parts[-3:-1]
            replace(RunResult.read(source), folder=target, group=group, condition=condition).write()
