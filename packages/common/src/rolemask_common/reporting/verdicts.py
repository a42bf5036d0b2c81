"""Each condition against the baseline: the tests, and what they mean in words."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rolemask_common.provenance.code import ROLEMASK, VERSION
from rolemask_common.reporting import significance
from rolemask_common.reporting.document import Table
from rolemask_common.reporting.results import Results, Row
from rolemask_common.reporting.significance import ALPHA, Comparison


@dataclass
class Verdict:
    row: Row
    baseline: Row
    comparison: Comparison
    """Over seeds or, where seeds share pretrainings, over the pretrainings' means."""
    by_seed: Comparison
    test_noise: tuple[float, float] | None
    corrected_p: float = 1.0
    seeds_needed: int = 0
    smallest_detectable: float | None = None
    """Where the seeds were enough, and yet showed no difference."""

    @property
    def shares_pretrainings(self) -> bool:
        return self.comparison.seeds < self.by_seed.seeds

    @property
    def cut_short(self) -> Row | None:
        """The side that is behind, if it was still rising at its last epoch."""
        behind = self.row if self.comparison.difference < 0 else self.baseline
        return behind if self.comparison.difference and behind.still_rising else None

    @property
    def significant(self) -> bool:
        return self.corrected_p <= ALPHA and not self.cut_short

    @property
    def word(self) -> str:
        if self.cut_short:
            return f"none: {self.cut_short.condition} was still rising"
        if self.significant:
            return "significant"
        if self.comparison.seeds >= self.seeds_needed:
            return "not significant"
        units = "pretrainings" if self.shares_pretrainings else "seeds"
        return f"too few {units} (needs {self.seeds_needed})"


def judge(results: Results) -> list[Verdict]:
    verdicts = [
        _verdict(row, baseline, seeds, results.split)
        for row in results.rows
        for baseline in results.baselines_of(row)
        if (seeds := sorted(row.runs.keys() & baseline.runs.keys()))
    ]
    p_values = [verdict.comparison.sign_flip_p for verdict in verdicts]

    def corrected(number: int, p: float) -> float:
        return significance.holm([*p_values[:number], p, *p_values[number + 1 :]])[number]

    for number, verdict in enumerate(verdicts):
        verdict.corrected_p = corrected(number, p_values[number])
        verdict.seeds_needed = significance.seeds_needed(len(verdicts))
        if verdict.corrected_p > ALPHA and verdict.comparison.seeds >= verdict.seeds_needed:
            verdict.smallest_detectable = significance.smallest_detectable(
                verdict.comparison.differences, partial(corrected, number)
            )
    return verdicts


def _verdict(row: Row, baseline: Row, seeds: list[int], split: str) -> Verdict:
    pair = (baseline, row)
    scores = np.array(
        [[side.runs[s].scores[split][row.first.metric] for s in seeds] for side in pair]
    )
    groups = ([side.pretraining_of(seed) for seed in seeds] for side in pair)
    fewest = np.array(min(groups, key=lambda numbers: len(set(numbers))))
    means = np.array([scores[:, fewest == number].mean(1) for number in np.unique(fewest)]).T
    noise = _test_noise([side.counts(seeds) for side in pair]) if split == "test" else None
    return Verdict(
        row, baseline, significance.compare(*means), significance.compare(*scores), noise
    )


def caveats(results: Results, verdicts: list[Verdict]) -> list[str]:
    """What was not compared, and what makes a comparison unfair."""
    judged = [row for verdict in verdicts for row in (verdict.row, verdict.baseline)]
    lines = [
        f"{results.label(row)} is not compared: {' or '.join(others)} has no run on the same data "
        "with one of its seeds."
        for row in results.rows
        if len(results.rows) > 1
        and (others := results.against.get(row.condition, [results.baseline]))
        and results.baseline_of(row) is not row
        and not any(row is other for other in judged)
    ]
    if rising := [row for row in results.rows if row.still_rising]:
        by_steps = any(row.first.settings.get("trainer.max_steps", -1) != -1 for row in rising)
        lines.append(
            f"Still rising at the last epoch: {', '.join(map(results.label, rising))}. "
            f"Raise trainer.{'max_steps' if by_steps else 'max_epochs'}, and run again."
        )
    mixed = [row for row in results.rows if len(row.precisions) > 1]
    mixed += [
        r
        for v in verdicts
        if v.row.precisions != v.baseline.precisions
        for r in (v.baseline, v.row)
    ]
    if mixed:
        each = (f"{results.label(row)}: {' and '.join(sorted(row.precisions))}" for row in mixed)
        lines.append(
            f"Warning: these runs differ in precision ({'; '.join(dict.fromkeys(each))}), which "
            "can move a score. Give them all one --trainer.precision."
        )
    codes = [run.counts_as_made_by for row in judged for run in row.runs.values()]
    libraries = (key for code in codes for key in code if key.startswith(VERSION))
    for key in dict.fromkeys([ROLEMASK, *libraries]):
        if len({code.get(key) for code in codes if key in code or key == ROLEMASK}) > 1:
            name = key.removeprefix(VERSION)
            lines.append(f"Warning: the conditions were not all made by one version of {name}.")
    return lines


def _test_noise(sides: list[list[np.ndarray]]) -> tuple[float, float]:
    sentences, classes = np.concatenate([t[:, :2] for side in sides for t in side]).max(0) + 1
    dense = np.zeros((2, len(sides[0]), sentences, classes, 3))
    for side, tables in zip(dense, sides, strict=True):
        for seed, table in zip(side, tables, strict=True):
            np.add.at(seed, (table[:, 0], table[:, 1]), table[:, 2:])
    return significance.bootstrap(dense[0], dense[1])


def sentence(results: Results, verdict: Verdict) -> str:
    found = verdict.comparison
    side = "above" if found.difference >= 0 else "below"
    gap = f"{abs(found.difference):.2f} points {side}" if found.difference else "level with"
    start = f"{results.label(verdict.row)} is {gap} {verdict.baseline.condition}"
    count, unit = found.seeds, "pretraining" if verdict.shares_pretrainings else "seed"
    if verdict.shares_pretrainings:
        start += f" and wins on {verdict.by_seed.wins} of {verdict.by_seed.seeds} seeds"
    if behind := verdict.cut_short:
        return f"{start}, but {behind.condition} was still rising, so there is no verdict."
    if count < verdict.seeds_needed:
        return (
            f"{start}, but {count} {unit}{' is' if count == 1 else 's are'} too few to "
            f"tell that from seed noise: this table needs {verdict.seeds_needed}."
        )
    more = "more than seed noise" if verdict.significant else "not shown to be more than seed noise"
    words = f"{start}, which is {more} (corrected p = {_p(verdict.corrected_p)})."
    if verdict.smallest_detectable is None:
        return words
    least = f"{verdict.smallest_detectable:.2f} points"
    return (
        f"{words} The smallest difference that these {count} {unit}s could have found is {least}."
    )


def significance_table(results: Results, verdicts: list[Verdict]) -> Table:
    header = ["condition", "seeds", "difference", "95% interval", "wins", "sign-flip p", "Holm p"]
    header += ["Welch p", "test-set noise", "verdict"]
    rows = [
        [
            results.label(v.row) + (f" against {v.baseline.condition}" if results.against else ""),
            str(v.by_seed.seeds)
            + (f" on {v.comparison.seeds} pretrainings" if v.shares_pretrainings else ""),
            f"{v.comparison.difference:+.2f}",
            _interval(v.comparison.interval),
            f"{v.by_seed.wins} of {v.by_seed.seeds}",
            *map(_p, (v.comparison.sign_flip_p, v.corrected_p, v.comparison.welch_p)),
            _interval(v.test_noise),
            v.word,
        ]
        for v in verdicts
    ]
    text = (
        "Runs are paired by seed. The verdict is that of the sign-flip test (exact up to "
        f"{significance.EXACT_SEEDS} seeds) at {ALPHA}, after Holm's correction over this table. "
        "Welch's p is not corrected. Test-set noise is a 95% interval from a paired bootstrap over "
        "test sentences: it measures that noise only, and says nothing about seeds."
    )
    if any(verdict.shares_pretrainings for verdict in verdicts):
        text += (
            " Seeds that share a pretraining are not independent, so the difference, the interval "
            "and the tests are over the pretrainings' means. Wins are by seed."
        )
    title = "Comparisons" if results.against else f"Against {results.baseline}"
    return Table("significance", title, header, rows, text)


def _interval(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else f"{interval[0]:+.2f} to {interval[1]:+.2f}"


def _p(p: float | None) -> str:
    return "–" if p is None else "< 0.0001" if p < 0.0001 else f"{p:.4f}"
