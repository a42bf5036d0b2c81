"""Finished runs, gathered from their folders into the rows of one table."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import TypedDict

import numpy as np

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.specs import are_alike
from rolemask_common.provenance import code
from rolemask_common.reporting.numbers import as_key
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped
from rolemask_common.storage.run_folder import RunFolder

SWEEP_FILE = "sweep.json"
TUNING_FILE = "tuning.json"
TUNING_FOLDER = "tuning"

_SWEEP_KEYS = ("title", "baseline", "against", "runs")
_LABELS = "data.labels_per_class"
_SUBSET = ("data.max_train", "data.folds", "data.fold", _LABELS)


class Trial(TypedDict):
    """One point of a grid, for one condition."""

    group: str
    condition: str
    point: dict[str, object]
    scores: list[float]
    """Each seed's, on validation data."""
    failed: int
    picked: bool


class Baseline(TypedDict):
    """A method with no seed, scored on a sweep's own splits."""

    name: str
    model: str
    data: str
    hash: str
    scores: dict[str, dict[str, float]]


@dataclass
class Row:
    """One condition's runs, by seed."""

    condition: str
    runs: dict[int, RunResult] = field(default_factory=dict)

    @property
    def first(self) -> RunResult:
        return self.runs[min(self.runs)]

    @property
    def block(self) -> tuple[str, str]:
        """Rows are compared within a block: one experiment's backbone, and one data set."""
        return self.first.group, self.first.data["hash"]

    @property
    def model(self) -> str:
        return Path(self.first.backbone["name"]).name

    @property
    def corpus(self) -> str:
        return self.first.data["title"].partition(" (")[0]

    @property
    def method(self) -> str:
        """What is the same for one method, whichever part of the data it had."""
        own = {n: v for n, v in self.first.settings.items() if "." in n and n not in _SUBSET}
        return json.dumps([self.model, own], sort_keys=True)

    @property
    def precisions(self) -> set[str]:
        return {str(run.hardware["precision"]) for run in self.runs.values()}

    @property
    def still_rising(self) -> bool:
        """Whether, on average, a run's last validation score was above all its earlier ones."""
        curves = [[e[run.metric] for e in run.history["epochs"]] for run in self.runs.values()]
        gains = [curve[-1] - max(curve[:-1]) for curve in curves if len(curve) > 1]
        return bool(gains) and fmean(gains) > 0

    def pretraining_of(self, seed: int) -> int:
        """Runs with the same number had one pretraining, and so are not independent."""
        shared = self.runs[seed].pretraining
        return shared["seed"] if shared else seed

    def values(self, name: str, split: str) -> list[float]:
        found = [self.runs[seed].scores[split].get(name) for seed in sorted(self.runs)]
        return [value for value in found if value is not None]

    def counts(self, seeds: Sequence[int]) -> list[np.ndarray]:
        """Each seed's rows of (sentence, class, correct, predicted, gold)."""
        return [np.array(self.runs[seed].counts()) for seed in seeds]


@dataclass
class Results:
    title: str
    baseline: str
    published: list[str]
    rows: list[Row]
    failed: dict[str, str]
    pending: list[str]
    folders: list[Path]
    unseeded: list[Baseline] = field(default_factory=list)
    """More lines for the main table, which no run gave."""
    trials: list[Trial] = field(default_factory=list)
    against: dict[str, list[str]] = field(default_factory=dict)
    """The conditions that a condition is compared with, in place of the baseline."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The finished runs that do not belong in the table, each with the reason."""

    @property
    def runs(self) -> list[RunResult]:
        return [run for row in self.rows for run in row.runs.values()]

    @property
    def further_tests(self) -> dict[str, "Results"]:
        """The same rows on each test set that `--also-test` has scored, by its name."""
        found: dict[str, dict[tuple[int, str], Row]] = defaultdict(dict)
        for number, row in enumerate(self.rows):
            for seed, run in row.runs.items():
                for name in run.folder.also_tested():
                    other = run.on(name)
                    key = number, other.data["hash"]
                    found[name].setdefault(key, Row(row.condition)).runs[seed] = other
        return {
            name: replace(self, rows=list(rows.values()), unseeded=[])
            for name, rows in found.items()
        }

    @property
    def baseline_name(self) -> str:
        return "what it is compared with" if self.against else self.baseline

    @property
    def split(self) -> str:
        """The split that is reported: the test split, unless a run was kept from it."""
        return "test" if all("test" in run.scores for run in self.runs) else "validation"

    def baselines_of(self, row: Row) -> list[Row]:
        """The other rows that it is compared with."""
        if (names := self.against.get(row.condition)) is None:
            return [other for other in [self.baseline_of(row)] if other and other is not row]
        block = {other.condition: other for other in self.rows if other.block == row.block}
        return [block[name] for name in names if name in block]

    def baseline_of(self, row: Row) -> Row | None:
        """The baseline on the row's own data, where it may have another name."""
        if row.condition in self.against:
            return next(iter(self.baselines_of(row)), None)
        block = [other for other in self.rows if other.block == row.block]
        methods = {other.method for other in self.rows if other.condition == self.baseline}
        named = [other for other in block if other.condition == self.baseline]
        return next(iter(named or [other for other in block if other.method in methods]), None)

    def data_name(self, row: Row) -> str:
        """A data set's name, with as much as it takes to tell it from the others."""
        return " ".join([row.corpus, *self._part_of_corpus(row)])

    def _part_of_corpus(self, row: Row) -> list[str]:
        own = row.first
        alike = [other.first for other in self.rows if other.corpus == row.corpus]
        parts = []
        if len({other.settings.get("data.max_train") for other in alike}) > 1:
            parts.append(f"n={own.data['sizes']['train']:,}")
        if len({other.settings.get(_LABELS) for other in alike}) > 1:
            parts.append(f"{own.settings.get(_LABELS) or 'all'} labels")
        if own.settings.get("data.folds"):
            parts.append(f"fold {own.settings['data.fold']}")
        part = [own.settings.get(name) for name in _SUBSET]
        twins = (o for o in alike if [o.settings.get(name) for name in _SUBSET] == part)
        if any(other.data["hash"] != own.data["hash"] for other in twins):
            parts.append(own.data["hash"][:4])
        return parts

    def method_name(self, row: Row) -> str:
        """The condition, and the backbone if the experiments have several."""
        several = len({backbone_of(other.first.group) for other in self.rows}) > 1
        return f"{backbone_of(row.first.group)} {row.condition}" if several else row.condition

    def label(self, row: Row) -> str:
        """A row's name, with as much as it takes to tell it from the others."""
        few_labels = all(other.first.settings.get(_LABELS) for other in self.rows)
        named_apart = few_labels and len(set(map(self.method_name, self.rows))) == len(self.rows)
        if named_apart or len({other.first.data["hash"] for other in self.rows}) == 1:
            return self.method_name(row)
        corpus = [row.corpus] if len({other.corpus for other in self.rows}) > 1 else []
        return " ".join([*corpus, *self._part_of_corpus(row), self.method_name(row)])

    def key(self, kind: str, row: Row) -> str:
        """A name for one row's own table or figure."""
        own, *every = (as_key(self.label(one).replace("/", " "))[:60] for one in (row, *self.rows))
        apart = f"_{digest(self.label(row))[:4]}" if every.count(own) > 1 else ""
        return f"{kind}_{own}{apart}"


def backbone_of(group: str) -> str:
    """A group's name without the size and the fold that a sweep adds to it."""
    return re.sub(r"(\+size-\d+)?(\+fold-\d+)?$", "", group)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """Mean ± SD, or the value of a single seed."""
    if not values:
        return "–"
    mean = f"{fmean(values):.{digits}f}"
    return f"{mean} ± {stdev(values):.{digits}f}" if len(values) > 1 else mean


def collect(
    program: str,
    folders: Sequence[Path],
    baseline: str | None = None,
    only: Collection[str] | None = None,
    current: Collection[str] = (),
) -> Results:
    """Read sweep folders or run folders. `only` keeps to the runs with these names.

    A run that differs from the rest of its row is then left out, and the `current` ones prevail.
    """
    results = Results("", "", [], [], {}, [], list(dict.fromkeys(folders)))
    titles, baselines = [], []
    for folder in results.folders:
        title, planned, published = folder.resolve().name, [], None
        if (folder / SWEEP_FILE).exists():
            about = read_stamped(folder / SWEEP_FILE, program, _SWEEP_KEYS)
            title, planned, published = about["title"], about["runs"], about.get("published")
            baselines.append(about["baseline"])
            results.against |= {} if baseline else about["against"]
        found = [p.parent.relative_to(folder).as_posix() for p in folder.rglob("result.json")]
        if (folder / TUNING_FOLDER / SWEEP_FILE).exists():
            found = [name for name in found if not name.startswith(f"{TUNING_FOLDER}/")]
        if (folder / TUNING_FILE).exists():
            results.trials += read_stamped(folder / TUNING_FILE, program, ["trials"])["trials"]
        names = list(only or dict.fromkeys([*planned, *sorted(found)]))
        if not names:
            raise UserError(f"{folder}: no sweep or finished run is there")
        titles.append(title)
        if published and published not in results.published:
            results.published.append(published)
        rows: dict[tuple[str, str], Row] = {}
        finished = {}
        for name in names:
            run = RunFolder(folder / name, program)
            if run.result.exists():
                result = finished[name] = RunResult.read(run)
                rows.setdefault((result.group, result.condition), Row(result.condition))
            if run.failure.exists() and not run.is_finished(with_test=True):
                results.failed[name] = read_stamped(run.failure, program, ["error"])["error"]
            elif not run.result.exists():
                results.pending.append(name)
        tested = ["test" in finished[name].scores for name in current if name in finished]
        for name, result in sorted(finished.items(), key=lambda one: one[0] not in current):
            row = rows[result.group, result.condition]
            if only and row.runs and (differences := ", ".join(_differences(row.first, result))):
                results.left_out[name] = f"it differs from the rest of its row in {differences}"
            elif tested and all(tested) and "test" not in result.scores:
                results.left_out[name] = "it has not been tested"
            else:
                _add(row, result)
        rows = {key: row for key, row in rows.items() if row.runs}
        for row in rows.values():
            row.runs = dict(sorted(row.runs.items()))
            _merge(results.rows, row, folder)
    blocks = list(dict.fromkeys(row.block for row in results.rows))
    results.rows.sort(key=lambda row: blocks.index(row.block))
    conditions = list(dict.fromkeys(row.condition for row in results.rows))
    if baseline and baseline not in conditions:
        raise UserError(f"--baseline {baseline}: the conditions are {', '.join(conditions)}")
    results.title = "; ".join(dict.fromkeys(titles))
    results.baseline = baseline or next(iter(baselines + conditions), "")
    return results


def _differences(a: RunResult, b: RunResult) -> list[str]:
    """What two runs differ in besides their seed. Settings that a release added are left out."""
    first, second = (
        {"the data": run.data["hash"], "the backbone": run.backbone["revision"], **run.settings}
        for run in (a, b)
    )
    settings = [name for name in first if not are_alike(first[name], second.get(name, first[name]))]
    changed = code.differences(a.counts_as_made_by, b.counts_as_made_by)
    return settings + ["rolemask's code" if key == code.ROLEMASK else key for key in changed]


def _add(row: Row, result: RunResult) -> None:
    if row.runs and ((differences := _differences(row.first, result)) or result.seed in row.runs):
        raise UserError(
            f"{result.folder.path} and {row.first.folder.path} are both condition {row.condition}, "
            f"but are not two seeds of the same settings, data and code "
            f"({', '.join(differences) or 'they have one seed'}). Move one away, or run it again"
        )
    row.runs[result.seed] = result


def _merge(rows: list[Row], new: Row, folder: Path) -> None:
    """Another sweep's row adds seeds to the same condition, or else stands under its own name."""
    for row in rows:
        if (row.block, row.condition) == (new.block, new.condition):
            if not (_differences(row.first, new.first) or row.runs.keys() & new.runs.keys()):
                row.runs |= new.runs
                return
            new.condition = f"{new.condition} ({folder})"
    rows.append(new)
