"""What a report says of how its runs were made: their settings, their cost and their code."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from rolemask_common.config.seeds import format_seeds
from rolemask_common.provenance.code import ROLEMASK, VERSION
from rolemask_common.reporting.choices import as_cell
from rolemask_common.reporting.document import Table, Text
from rolemask_common.reporting.results import Results, Row
from rolemask_common.reporting.run_result import RunResult

_LIGHTNINGS_DEFAULTS = {"trainer.max_steps": -1, "trainer.check_val_every_n_epoch": 1}
_OF_THE_TRAINER = (
    *("max_epochs", "max_steps", "min_epochs", "check_val_every_n_epoch"),
    *("limit_train_batches", "limit_val_batches", "callbacks"),
)


def cost_table(results: Results) -> Table:
    def mean(values: Sequence[float | None], digits: int = 0) -> str:
        known = [value for value in values if value is not None]
        return f"{fmean(known):,.{digits}f}" if len(known) == len(values) else "–"

    def cells(runs: list[RunResult]) -> dict[str, str]:
        shared = [run.pretraining["tokens"] if run.pretraining else 0 for run in runs]
        return {
            "trained parameters": mean([run.trained_parameters for run in runs]),
            "tokens passed": mean([run.tokens for run in runs]),
            **({"in shared pretraining": mean(shared)} if pretrains else {}),
            "epochs": mean([run.epochs for run in runs], 1),
            "minutes": mean([run.seconds / 60 for run in runs], 1),
        }

    pretrains = any(run.pretraining for run in results.runs)
    rows = [{"condition": results.label(r)} | cells(list(r.runs.values())) for r in results.rows]
    text = (
        "Means over seeds. Tokens are those of every batch of every training step, without "
        "padding. Validating, and scoring or caching the texts beforehand, are not counted."
    )
    return Table("cost", "Cost of a run", list(rows[0]), [list(r.values()) for r in rows], text)


def settings_table(results: Results) -> Table:
    each = [_shown_settings(row) for row in results.rows]
    shared = {n: v for n, v in each[0].items() if all(own.get(n) == v for own in each)}

    def listed(settings: dict[str, str]) -> str:
        return "; ".join(f"{name}: {value}" for name, value in settings.items())

    rows = [["all", listed({name: v for name, v in shared.items() if v != "null"})]]
    for row, own in zip(results.rows, each, strict=True):
        if differing := {name: value for name, value in own.items() if name not in shared}:
            rows.append([results.label(row), listed(differing)])
    text = "Options that are null throughout are left out. Each run's config.yaml has them all."
    return Table("settings", "Settings", ["condition", "settings"], rows, text, 2)


def _shown_settings(row: Row) -> dict[str, str]:
    """A plug-in's arguments are settings of their own, so it goes by its name alone."""

    def named(value: object) -> object:
        if isinstance(value, list):
            return list(map(named, value))
        return value.get("class_path", value) if isinstance(value, dict) else value

    trainer = {f"trainer.{name}" for name in _OF_THE_TRAINER}
    return {
        name: as_cell(named(value))
        for name, value in row.first.settings.items()
        if name.startswith(("model.", "data."))
        or (name in trainer and value != _LIGHTNINGS_DEFAULTS.get(name))
    }


def code_text(results: Results) -> Text:
    made: dict[str, list[str]] = defaultdict(list)
    for row in results.rows:
        versions = defaultdict(list)
        for seed, run in row.runs.items():
            versions[_code_of(run)].append(seed)
        for version, seeds in versions.items():
            some = f" ({format_seeds(seeds)})" if len(versions) > 1 else ""
            made[version].append(results.label(row) + some)
    lines = [f"{', '.join(names)}: {version}." for version, names in made.items()]
    if vouched := [r for r in results.rows if any(run.same_code for run in r.runs.values())]:
        names = ", ".join(map(results.label, vouched))
        lines.append(
            f"On the user's word (--same-code), later code gives the same results: {names}."
        )
    commands = defaultdict(list)
    for run in results.runs:
        if run.command and run.date:
            commands[run.command].append(run.date[:10])
    for command, dates in commands.items():
        days = " to ".join(dict.fromkeys((min(dates), max(dates))))
        lines.append(f"{len(dates)} run{'s' * (len(dates) > 1)} of {days}: {command}")
    return Text("The code that made these runs", lines)


def _code_of(run: RunResult) -> str:
    commit, changed, _ = run.versions.get("commit", "").partition("+changed")
    at = f" at commit {commit}{', with uncommitted changes' if changed else ''}" if commit else ""
    if ROLEMASK not in run.code:
        return (
            f"rolemask{at}" if at else "the code is unknown, since that release did not record it"
        )
    plug_ins = {k: v for k, v in run.code.items() if not k.startswith((ROLEMASK, VERSION))}
    others = (f"; {key} (hash {found[:8]})" for key, found in plug_ins.items())
    return f"rolemask {run.versions[ROLEMASK]}{at} (hash {run.code[ROLEMASK][:8]}){''.join(others)}"


def about_text(results: Results) -> Text:
    runs, lines = results.runs, []
    for run in runs:
        sizes = ", ".join(f"{size:,} {name}" for name, size in run.data["sizes"].items())
        machine = run.hardware
        lines += [
            f"{run.data['title']}: {sizes}; hash {run.data['hash'][:12]}.",
            f"{run.backbone['name']} at revision {run.backbone['revision'][:12]}.",
            f"{machine['devices']} × {machine['device']} ({machine['machine']}), "
            f"threads: {machine['threads']}, precision: {machine['precision']}.",
            ", ".join(f"{n} {v}" for n, v in run.versions.items() if n != "commit") + ".",
        ]
    for message in dict.fromkeys(message for run in runs for message in run.notes):
        having = [f"{r.condition} seed {r.seed}" for r in runs if message in r.notes]
        lines.append(message if len(having) == len(runs) else f"{message} ({', '.join(having)})")
    total = f"Time over all runs: {sum(run.seconds for run in runs) / 60:,.1f} minutes."
    return Text("About these runs", [*dict.fromkeys(lines), total])
