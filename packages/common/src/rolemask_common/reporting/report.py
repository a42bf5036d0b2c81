"""A sweep's report, made from its result files alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from matplotlib.axes import Axes

from rolemask_common.basics.errors import note, show
from rolemask_common.config.seeds import format_seeds
from rolemask_common.reporting.about import about_text, code_text, cost_table, settings_table
from rolemask_common.reporting.answers import Answers
from rolemask_common.reporting.choices import as_cell, folds_table, grid_table
from rolemask_common.reporting.curves import learning_curves, metrics, training_curves
from rolemask_common.reporting.document import (
    DOCUMENT_FILES,
    Document,
    Figure,
    Part,
    Table,
    Text,
    latex_table,
    markdown_table,
)
from rolemask_common.reporting.numbers import as_key
from rolemask_common.reporting.published import FindPublished, cells_beside, credit
from rolemask_common.reporting.results import SWEEP_FILE, Baseline, Results, Row, spread
from rolemask_common.reporting.subsets import tables_by
from rolemask_common.reporting.verdicts import (
    Verdict,
    caveats,
    judge,
    sentence,
    significance_table,
)
from rolemask_common.storage import ownership
from rolemask_common.storage.files import StrPath, digest, write_text
from rolemask_common.storage.migration import has_unstamped_report
from rolemask_common.storage.spreadsheets import write_csv

REPORT_STAMP = "rolemask-report.json"
"""It shows that a report is ours, in a folder that is no sweep's."""

Column = tuple[str, str, int, bool]
"""A score's name, heading and decimals, and whether its difference from the baseline follows."""


@dataclass(frozen=True)
class Layout:
    """A program's own part of the report and of the W&B workspace."""

    columns: Callable[[Results], list[Column]]
    parts: Callable[[Results], list[Part]]
    """What follows the tables that both programs have."""
    published: Mapping[str, Table]
    published_score: FindPublished
    curves: Sequence[str]
    final_scores: Sequence[str]
    answers: Answers
    paper_table: Callable[[Results, list[Verdict]], Table] | None = None
    """For table.tex, in place of the main table."""
    unseeded: Callable[[Results], list[Baseline]] = lambda _: []


def claim_report(folder: Path, program: str, reads: Iterable[StrPath] = ()) -> None:
    stamped = any(ownership.is_stamped(folder / n, program) for n in (SWEEP_FILE, REPORT_STAMP))
    names = [*DOCUMENT_FILES, "results.csv", "table.tex", REPORT_STAMP]
    ownership.claim(folder, names, stamped or has_unstamped_report(folder), reads)


def write_report(
    layout: Layout, results: Results, folder: Path, shows: bool = True, by: Sequence[str] = ()
) -> Document:
    """Write the four report files and, if it `shows`, print the main tables.

    `by` names keys of the user's own, each of whose values gets a score.
    """
    document = Document(results.title)
    if missing := _missing(results):
        document.parts.append(Text("Runs that are not in the tables", missing))
    further, latex = results.further_tests, ""
    if results.rows:
        results = replace(results, unseeded=layout.unseeded(results))
        verdicts = judge(results)
        scores = _scores(layout, results, verdicts)
        for name, other in further.items():
            scores += _scores(layout, other, judge(other), name)
        tests = [results, *further.values()]
        scores += [table for key in by for table in tables_by(key, tests, layout.answers)]
        document.parts += [*scores, *grid_table(results), _seed_figure(results)]
        document.parts += [*learning_curves(results), *training_curves(results)]
        if results.split == "test":
            document.parts += layout.parts(results)
        document.parts += [layout.published[k] for k in results.published if k in layout.published]
        document.parts += [cost_table(results), settings_table(results)]
        document.parts += [code_text(results), about_text(results)]
        paper = layout.paper_table or partial(_paper_table, layout)
        latex = latex_table(paper(results, verdicts))
        if shows:
            show("\n\n".join(filter(None, map(_for_a_terminal, scores))))
    with ownership.publishing(folder) as scratch:
        document.write(scratch)
        write_csv(scratch / "results.csv", _csv_rows(results))
        if latex:
            write_text(scratch / "table.tex", latex)
    if results.failed or results.pending:
        note(f"Not in the table: {len(results.failed)} failed, {len(results.pending)} unfinished")
    for line in _left_out(results):
        note(line)
    note(f"The report is in {folder / 'report.html'} and {folder / 'report.md'}")
    return document


def _scores(
    layout: Layout, results: Results, verdicts: list[Verdict], test: str = ""
) -> list[Part]:
    """The main table and its comparisons. `test` is the name of a further test set."""
    find: FindPublished = (lambda _: None) if test else layout.published_score
    main = _main_table(results, verdicts, layout.columns(results), find)
    parts: list[Text | Table] = [main, *folds_table(results)]
    if sentences := [*(sentence(results, one) for one in verdicts), *caveats(results, verdicts)]:
        parts.append(Text("In words", sentences))
    if verdicts:
        parts.append(significance_table(results, verdicts))
    for part in parts if test else []:
        part.title += "" if part is main else f", on {test}"
        if isinstance(part, Table):
            part.key += f"_{as_key(test)}"
    return list(parts)


def _for_a_terminal(part: Part) -> str:
    if isinstance(part, Table) and part.key.startswith(("results", "by_")):
        return f"{part.title}\n\n{markdown_table(part, escape=False)}"
    return "\n".join(part.lines) if isinstance(part, Text) else ""


def _missing(results: Results) -> list[str]:
    failed = [f"{name} failed: {error}" for name, error in results.failed.items()]
    pending = [f"Not finished: {', '.join(results.pending)}"] if results.pending else []
    return [*failed, *pending, *_left_out(results)]


def _left_out(results: Results) -> list[str]:
    return [f"{name} is left out, since {reason}." for name, reason in results.left_out.items()]


def _main_table(
    results: Results, verdicts: list[Verdict], columns: list[Column], find: FindPublished
) -> Table:
    rows, split = results.rows, results.split
    data = list(dict.fromkeys(row.first.data["title"] for row in rows))
    seeds = sorted({seed for row in rows for seed in row.runs})
    marked = [verdict.row for verdict in verdicts if verdict.significant]
    uneven = any(len(row.runs) < len(seeds) for row in rows)
    credits = credit(results, find)

    def cells(row: Row) -> dict[str, str]:
        found = {"data": row.first.data["title"]} if len(data) > 1 else {}
        found |= {"model": row.model, "condition": row.condition}
        if uneven:
            found["seeds"] = str(len(row.runs))
        baseline = results.baseline_of(row)
        for name, heading, digits, compared in columns:
            mark = "†" if name == row.first.metric and any(row is r for r in marked) else ""
            found[heading] = spread(row.values(name, split), digits) + mark
            if compared and verdicts:
                found[f"Δ{heading}"] = _difference(row, baseline, name, split)
        if credits:
            found |= cells_beside(results, row, find, 2) or {"published": "", "difference": ""}
        return found

    table = [cells(row) for row in rows]
    for line in results.unseeded:
        own = {
            "data": line["data"],
            "model": line["model"],
            "condition": line["name"],
        }
        for name, heading, digits, _ in columns:
            own[heading] = spread(
                [v for n, v in line["scores"][split].items() if n == name], digits
            )
        table.append({heading: own.get(heading, "") for heading in table[0]})
    models = ", ".join(dict.fromkeys(row.model for row in rows))
    corpora = dict.fromkeys(row.corpus for row in rows) if len(data) > 1 else data
    title = f"{models} on {'; '.join(corpora)}, {format_seeds(seeds)}: {split} scores"
    text = ["Mean ± SD over seeds."] if len(seeds) > 1 else []
    if verdicts and any(column[3] for column in columns):
        text.append(f"Δ is the mean difference from {results.baseline_name}, paired by seed.")
    if marked:
        text.append(f"† differs significantly from {results.baseline_name}.")
    text += [credits] if credits else []
    body = [list(found.values()) for found in table]
    return Table("results", title, list(table[0]), body, " ".join(text), 2 + (len(data) > 1))


def _paper_table(layout: Layout, results: Results, verdicts: list[Verdict]) -> Table:
    """The main table, with one short column for a row's name, and the best of each block bold."""
    main, rows = (
        _main_table(results, verdicts, layout.columns(results), layout.published_score),
        results.rows,
    )
    figures = [cells[main.labels :] for cells in main.rows]
    header = main.header[main.labels :]
    # Only the first score keeps its difference, so that the table fits a page.
    differences = [n for n, heading in enumerate(header) if heading.startswith("Δ")]
    kept = [n for n in range(len(header)) if n not in differences[1:]]
    body = [[results.label(row), *(figures[i][n] for n in kept)] for i, row in enumerate(rows)]
    column = 2 if header[0] == "seeds" else 1
    bold = {(i, column) for i, row in enumerate(rows) if _is_best(results, row)}
    text = f"{main.text} The best is in bold."
    return Table("results", main.title, ["method", *(header[n] for n in kept)], body, text, 1, bold)


def _is_best(results: Results, row: Row) -> bool:
    """Among several rows with the same backbone and data."""
    block = [other for other in results.rows if other.block == row.block]
    mean = [fmean(one.values(one.first.metric, results.split)) for one in (row, *block)]
    return len(block) > 1 and mean[0] == max(mean)


def _difference(row: Row, baseline: Row | None, name: str, split: str) -> str:
    if baseline is None or baseline is row:
        return ""
    pairs = [
        [side.runs[seed].scores[split].get(name) for side in (row, baseline)]
        for seed in row.runs.keys() & baseline.runs.keys()
    ]
    differences = [own - base for own, base in pairs if own is not None and base is not None]
    return f"{fmean(differences):+.2f}" if differences else ""


def _seed_figure(results: Results) -> Figure:
    rows = results.rows

    def draw(axes: Axes) -> None:
        for line, row in enumerate(rows):
            values = row.values(row.first.metric, results.split)
            # Spread out, so that equal scores do not hide each other.
            heights = [line + 0.4 * ((i + 0.5) / len(values) - 0.5) for i in range(len(values))]
            axes.plot(values, heights, "o", color="#3b6fb6", alpha=0.7, markersize=4)
            axes.plot([fmean(values)] * 2, [line - 0.35, line + 0.35], color="#1d2430")
        axes.set_yticks(range(len(rows)), [results.label(row) for row in rows])
        axes.set_xlabel(f"{results.split} {metrics(results)}")
        axes.invert_yaxis()

    text = "A dot is one seed, and the bar is the mean."
    return Figure("seeds", "Each seed's score", draw, text, 0.9 + 0.35 * len(rows))


def _csv_rows(results: Results) -> list[dict[str, object]]:
    values: dict[str, set[str]] = {}
    for name, value in (item for row in results.rows for item in row.first.settings.items()):
        values.setdefault(name, set()).add(as_cell(value))
    varied = [name for name, found in values.items() if "." in name and len(found) > 1]
    return [
        {
            "model": row.model,
            "data": run.data["title"],
            "condition": row.condition,
            "seed": seed,
            **{
                name if split == "test" else f"{split}_{name}": round(value, 4)
                for split in sorted(run.scores)
                for name, value in run.scores[split].items()
            },
            **{
                f"{test}_{name}": round(value, 4)
                for test in run.folder.also_tested()
                for name, value in run.on(test).scores["test"].items()
            },
            "best_epoch": run.best_epoch,
            "epochs": run.epochs,
            "seconds": run.seconds,
            "skipped_steps": "" if run.skipped_steps is None else run.skipped_steps,
            **{f"pretraining_{name}": value for name, value in (run.pretraining or {}).items()},
            "trained_in": run.hardware["precision"],
            "commit": run.versions.get("commit", "unknown"),
            "code_hash": digest(run.code)[:8] if run.code else "unknown",
            "date": run.date,
            "trained_parameters": run.trained_parameters,
            "tokens": run.tokens,
            **{name: as_cell(run.settings[name]) for name in varied if name in run.settings},
        }
        for row in results.rows
        for seed, run in sorted(row.runs.items())
    ]
