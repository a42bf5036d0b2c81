"""The role labeller's part of a report. It reads result files alone."""

from collections import Counter
from collections.abc import Callable
from statistics import fmean

from matplotlib.axes import Axes

from rolemask_common.reporting.document import Figure, Part, Table
from rolemask_common.reporting.numbers import as_key
from rolemask_common.reporting.report import Column, Layout
from rolemask_common.reporting.results import Results, Row, spread
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.reporting.scores import Counts
from srl_decoder.reports import published
from srl_decoder.reports.errors import RoleAnswers, mistake_tables
from srl_decoder.reports.predicates import oracle_lines, predicate_tables

CURVES: tuple[str, ...] = (
    "loss",
    "validation/loss",
    "validation/f1",
    "validation/precision",
    "validation/recall",
)
CURVES += ("head_lr", "gradient_norm")
FINAL_SCORES = ("test/f1", "test/all_o")

DISTANCES = {"≤ -17": -17, "-16 to -9": -9, "-8 to -5": -5, "-4, -3": -3, "-2, -1": -1}


def columns(results: Results) -> list[Column]:
    return [
        ("f1", "F1", 2, True),
        ("precision", "P", 2, True),
        ("recall", "R", 2, True),
        ("all_o", "All-O", 0, False),
    ]


def parts(results: Results) -> list[Part]:
    by_size = sorted(results.rows, key=lambda row: sum(row.first.data["sizes"].values()))
    corpora = {row.corpus: row.first for row in by_size}
    return [
        *predicate_tables(results),
        _record_means(results),
        *(_figure_4(run, number) for number, run in enumerate(corpora.values())),
        _breakdown(results, "by_role", "F1 by role", str),
        _breakdown(results, "by_distance", "F1 by distance from the predicate, in words", _band),
        *mistake_tables(results),
    ]


def _record_means(results: Results) -> Table:
    frames = {
        results.label(row): [
            a for r in row.runs.values() if (a := r.details["frame_accuracy"]) is not None
        ]
        for row in results.rows
    }
    shown = any(frames.values())
    rows = [
        [results.label(row)]
        + [spread(row.values(f"mean_{name}", "test")) for name in ("f1", "precision", "recall")]
        + ([spread(frames[results.label(row)])] if shown else [])
        for row in results.rows
    ]
    text = (
        "Each record is scored alone, which is one way to read the paper's table. A record with no "
        "gold and no predicted span scores 100."
    )
    header = ["condition", "F1", "P", "R"] + (["frame accuracy"] if shown else [])
    return Table("record_means", "Means over records", header, rows, text)


def _figure_4(run: RunResult, number: int) -> Figure:
    positions = {int(distance): count for distance, count in run.details["positions"].items()}
    records, arguments = sum(run.data["sizes"].values()), sum(positions.values())
    shown = {distance: count for distance, count in positions.items() if count > 0.03 * records}
    before = sum(count for distance, count in positions.items() if distance < 0)

    def draw(axes: Axes) -> None:
        axes.bar(list(shown), list(shown.values()), color="#3b6fb6")
        axes.axvline(0, color="#1d2430", linestyle=":")
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("words from the predicate's first word (0) to the argument's")
        axes.set_ylabel("arguments")

    text = (
        f"{run.data['title']}, all splits: {100 * before / arguments:.0f}% of {arguments:,} "
        "arguments stand before their predicate. Bins with 3% of the records or less are left out."
    )
    key = f"figure4-{as_key(run.data['title'].replace('/', ' '))[:60]}" if number else "figure4"
    return Figure(key, "Figure 4: where arguments stand", draw, text)


def _band(distance: str) -> str:
    return next((name for name, top in DISTANCES.items() if int(distance) <= top), "after")


def _breakdown(results: Results, key: str, title: str, group: Callable[[str], str]) -> Table:
    def grouped(run: RunResult) -> dict[str, Counts]:
        found: dict[str, Counts] = {}
        for name, counts in run.details[key].items():
            found[group(name)] = Counts.total([found.get(group(name), Counts(0, 0, 0)), counts])
        return found

    def f1(row: Row, name: str) -> str:
        scores = [found[name].f1 for found in map(grouped, row.runs.values()) if name in found]
        return f"{fmean(scores):.1f}" if scores else "–"

    gold: Counter[str] = Counter()
    # Each test split counts once, though several sizes of the training data may share it.
    tests = ({n: c.gold for n, c in grouped(row.first).items() if c.gold} for row in results.rows)
    for spans in {frozenset(test.items()): test for test in tests}.values():
        gold.update(spans)
    order = [*DISTANCES, "after"] if group is _band else [name for name, _ in gold.most_common()]
    names = [name for name in order if gold[name]]
    rows = [[results.label(row), *(f1(row, name) for name in names)] for row in results.rows]
    rows.append(["gold spans", *(f"{gold[name]:,}" for name in names)])
    return Table(key, title, ["condition", *names], rows, "Means over seeds, on the test split.")


LAYOUT = Layout(
    columns,
    parts,
    {"table1": published.TABLE},
    published.published_score,
    CURVES,
    FINAL_SCORES,
    RoleAnswers(),
    unseeded=oracle_lines,
)
