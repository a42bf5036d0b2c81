"""Keeping each row of a sweep to one version of the code."""

from collections.abc import Iterator
from dataclasses import replace

from rolemask_common.basics.errors import UserError, note
from rolemask_common.provenance import code
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.experiment import Condition
from rolemask_common.sweeps.plan import Planned
from rolemask_common.training.identity import edits, identify


def is_of_today(folder: RunFolder, started: code.Start) -> bool:
    return not started.changes_since(folder.code())


def refuse_changed(row: list[Planned], started: code.Start, same_code: bool) -> None:
    """`row` has one condition's runs. Its other stored seeds count too, if any is to be trained."""
    condition, corpus = row[0].condition, row[0].corpus
    configuration, trains = (
        condition.configuration,
        any(not r.job.folder.result.exists() for r in row),
    )
    seeds = {run.job.folder: {"the seed": run.seed} for run in row}
    stored = [one for one in _stored_beside(row[0]) if trains or one in seeds]
    identity = identify(configuration, corpus) if stored else {}
    for folder in stored:
        own = {name: v for name, v in identity.items() if name != "the seed"} | seeds.get(
            folder, {}
        )
        if changes := folder.changes(own, configuration.trainer_options()):
            raise _refusal(folder, condition, f"holds another run: {'; '.join(changes)}")
        if same_code:
            continue
        if changes := edits(folder, configuration):
            raise _refusal(folder, condition, f"holds another run: {'; '.join(changes)}", True)
        if trains and (changes := started.changes_since(folder.code())):
            cause = f"was made by {' and '.join(changes)}, and a row cannot mix two"
            raise _refusal(folder, condition, cause, True)


def _refusal(
    folder: RunFolder, condition: Condition, cause: str, is_code: bool = False
) -> UserError:
    vouch = ". If the change alters no result, say so with --same-code" if is_code else ""
    return UserError(
        f"{folder.path} {cause}. Choose another --output (RUNS for make), or replace it with "
        f"--rerun {condition.listed_as} (or all){vouch}"
    )


def _stored_beside(run: Planned) -> Iterator[RunFolder]:
    own = run.job.folder
    folders = (RunFolder(path, own.program) for path in sorted(own.path.parent.glob("seed-*")))
    return (folder for folder in folders if folder.is_started)


def take_as_same(row: list[Planned], started: code.Start) -> None:
    """Record the user's word that today's code gives what a condition's stored runs gave."""
    classes, count = row[0].condition.configuration.plug_ins, 0
    for folder in _stored_beside(row[0]):
        stored = folder.code()
        today = started.code | code.as_of_today(stored, classes)
        if today != stored and (lock := folder.lock_for_sweep()):
            with lock:
                _restamp(folder, today)
            count += 1
    if count:
        note(f"{row[0].condition.label}: {count} stored runs now count as made by today's code")


def _restamp(folder: RunFolder, today: code.Code) -> None:
    program, card = folder.program, folder.path / "model" / CARD
    if not folder.result.exists():
        write_stamped(
            folder.identity, program, read_stamped(folder.identity, program) | {"code": today}
        )
        return
    if card.exists() and (stored := read_stamped(card, program, ["code"]))["code"]:
        own = {key: today[key] for key in stored["code"] if key in today}
        write_stamped(card, program, stored | {"code": own})
    replace(RunResult.read(folder), same_code=today).write()
