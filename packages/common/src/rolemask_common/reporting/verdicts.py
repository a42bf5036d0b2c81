"""Each condition against the baseline: the tests, and what they mean in words."""

from dataclasses import dataclass

import numpy as np

from rolemask_common.reporting import significance
from rolemask_common.reporting.document import Table
from rolemask_common.reporting.results import Results, Row
from rolemask_common.reporting.significance import ALPHA, Comparison


@dataclass
class Verdict:
    row: Row
    baseline: Row
    comparison: Comparison
    test_noise: tuple[float, float] | None
    corrected_p: float = 1.0
    seeds_needed: int = 0

    @property
    def significant(self) -> bool:
        return self.corrected_p <= ALPHA

    @property
    def word(self) -> str:
        if self.significant:
            return "significant"
        enough = self.comparison.seeds >= self.seeds_needed
        return "not significant" if enough else f"too few seeds (needs {self.seeds_needed})"


def judge(results: Results) -> list[Verdict]:
    verdicts = []
    for row in results.rows:
        baseline = results.baseline_of(row)
        if baseline is None or baseline is row:
            continue
        if not (seeds := sorted(row.runs.keys() & baseline.runs.keys())):
            continue
        pair = (baseline, row)
        metric, split = row.first.metric, results.split
        scores = [[side.runs[s].scores[split][metric] for s in seeds] for side in pair]
        noise = _test_noise([side.counts(seeds) for side in pair]) if split == "test" else None
        verdicts.append(Verdict(row, baseline, significance.compare(*scores), noise))
    corrected = significance.holm([v.comparison.sign_flip_p for v in verdicts])
    for verdict, p in zip(verdicts, corrected, strict=True):
        verdict.corrected_p, verdict.seeds_needed = p, significance.seeds_needed(len(verdicts))
    return verdicts


def not_compared(results: Results, verdicts: list[Verdict]) -> list[str]:
    judged = [row for verdict in verdicts for row in (verdict.row, verdict.baseline)]
    return [
        f"{results.label(row)} is not compared: {results.baseline} has no run on the same data "
        "with one of its seeds."
        for row in results.rows
        if len(results.rows) > 1
        and results.baseline_of(row) is not row
        and not any(row is other for other in judged)
    ]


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
    if verdict.word.startswith("too few"):
        return (
            f"{start}, but {found.seeds} seed{' is' if found.seeds == 1 else 's are'} too few to "
            f"tell that from seed noise: this table needs {verdict.seeds_needed}."
        )
    more = "more than seed noise" if verdict.significant else "not shown to be more than seed noise"
    return f"{start}, which is {more} (corrected p = {_p(verdict.corrected_p)})."


def significance_table(results: Results, verdicts: list[Verdict]) -> Table:
    header = ["condition", "seeds", "difference", "95% interval", "wins", "sign-flip p", "Holm p"]
    header += ["Welch p", "test-set noise", "verdict"]
    rows = [
        [
            results.label(v.row),
            str(v.comparison.seeds),
            f"{v.comparison.difference:+.2f}",
            _interval(v.comparison.interval),
            f"{v.comparison.wins} of {v.comparison.seeds}",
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
    return Table("significance", f"Against {results.baseline}", header, rows, text)


def _interval(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else f"{interval[0]:+.2f} to {interval[1]:+.2f}"


def _p(p: float | None) -> str:
    return "–" if p is None else "< 0.0001" if p < 0.0001 else f"{p:.4f}"
