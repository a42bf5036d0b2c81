"""Figures of what changes over a run, and over the amount of training data."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from matplotlib.axes import Axes

from rolemask_common.reporting.document import Figure
from rolemask_common.reporting.results import Results, Row

Points = Iterable[Sequence[float]]
Lines = dict[str, list[Points]]
"""For each line's name, each run's pairs of x and y."""

BANDS = "A line is the mean over the seeds that were still training, and its band their range."
_MOST_POINTS = 100
_STYLES = ("-", "--", ":", "-.")


def line_figure(key: str, title: str, lines: Lines, names: tuple[str, str], text: str) -> Figure:
    """`names` are those of the two axes."""

    def draw(axes: Axes) -> None:
        for number, (name, runs) in enumerate(lines.items()):
            by_x = defaultdict(list)
            for x, y in (point for points in runs for point in points):
                by_x[x].append(y)
            xs, colour = sorted(by_x), f"C{number % 10}"
            mean, low, high = ([f(by_x[x]) for x in xs] for f in (fmean, min, max))
            style, marker = _STYLES[number // 10 % 4], "." if len(xs) < 20 else ""
            axes.plot(xs, mean, linestyle=style, marker=marker, color=colour, label=name)
            axes.fill_between(xs, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel=names[0], ylabel=names[1])
        # Given by hand, since matplotlib would leave out a name that starts with _.
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        axes.legend(axes.get_lines(), list(lines), frameon=False, **place)

    return Figure(key, title, draw, text, max(3.0, 0.6 + 0.2 * len(lines)))


def by_step(row: Row, name: str) -> list[Points]:
    """Each seed's logged values, as means over stretches of steps if they are many."""
    runs = [run.history["steps"].get(name, []) for run in row.runs.values()]
    last = max((series[-1][0] for series in runs if series), default=1)
    width, found = math.ceil(last / _MOST_POINTS), []
    for series in runs:
        stretches = defaultdict(list)
        for step, value in series:
            stretches[width * math.ceil(step / width)].append(value)
        found.append([(step, fmean(values)) for step, values in stretches.items()])
    return list(found)


def training_curves(results: Results) -> list[Figure]:
    """Rows with another limit on their epochs get figures of their own."""
    by_limit = defaultdict(list)
    for row in results.rows:
        by_limit[row.first.settings.get("trainer.max_epochs")].append(row)
    if len(by_limit) == 1:
        return _curves(results, results.rows)
    return [
        replace(
            one, key=f"{one.key}_of_{limit}_epochs", title=f"{one.title}, of at most {limit} epochs"
        )
        for limit, rows in by_limit.items()
        for one in _curves(results, rows)
    ]


def _curves(results: Results, rows: list[Row]) -> list[Figure]:
    def validation(name: str | None) -> Lines:
        return {
            results.label(row): [
                [(s["epoch"], s[key]) for s in run.history["epochs"] if key in s]
                for run in row.runs.values()
            ]
            for row in rows
            for key in [name or row.first.metric]
        }

    losses = {results.label(row): by_step(row, "loss") for row in rows}
    wanted = [
        ("training_loss", "Training loss", losses, ("step", "loss")),
        ("validation_loss", "Validation loss", validation("loss"), ("epoch", "loss")),
        ("validation_score", "Validation score", validation(None), ("epoch", metrics(results))),
    ]
    return [
        line_figure(key, title, lines, names, BANDS)
        for key, title, lines, names in wanted
        if any(points for runs in lines.values() for points in runs)
    ]


def metrics(results: Results) -> str:
    return " or ".join(dict.fromkeys(row.first.metric.capitalize() for row in results.rows))


def learning_curves(results: Results) -> list[Figure]:
    """A line joins the rows that have one name or, if each size has its own name, one method."""
    names = [(row.corpus, results.method_name(row)) for row in results.rows]
    joined: dict[object, list[Row]] = defaultdict(list)
    for name, row in zip(names, results.rows, strict=True):
        joined[name if names.count(name) > 1 else (row.corpus, row.method)].append(row)
    several = len({row.corpus for row in results.rows}) > 1
    lines: Lines = {}
    for rows in joined.values():
        by_size = defaultdict(list)
        for row in rows:
            by_size[row.first.settings.get("data.max_train")].append(row)
        if len(by_size) > 1:
            title = " / ".join(dict.fromkeys(map(results.method_name, rows)))
            lines[f"{rows[0].corpus} {title}" if several else title] = [
                [(fmean(r.first.data["sizes"]["train"] for r in folds), score)]
                for folds in by_size.values()
                for row in folds
                for score in row.values(row.first.metric, results.split)
            ]
    if not lines:
        return []
    axes = ("training examples", f"{results.split} {metrics(results)}")
    text = "A line is the mean over seeds, and its band their range."
    return [line_figure("learning_curves", "Learning curves", lines, axes, text)]
