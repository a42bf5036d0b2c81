"""A paper's score beside ours, for a row that has the paper's data and settings."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from rolemask_common.reporting.results import Results, Row
from rolemask_common.reporting.run_result import RunResult


class Published(NamedTuple):
    figure: str
    """As it was printed, with any ± SD."""
    source: str


FindPublished = Callable[[RunResult], Published | None]


def has_settings(run: RunResult, allowed: Mapping[str, Sequence[object]]) -> bool:
    return all(run.settings.get(name) in values for name, values in allowed.items())


def cells_beside(results: Results, row: Row, find: FindPublished, digits: int) -> dict[str, str]:
    """By their headings. There are none where nothing that was published can be compared."""
    if results.split != "test" or not (published := find(row.first)):
        return {}
    theirs = float(published.figure.partition(" ")[0])
    difference = fmean(row.values(row.first.metric, "test")) - theirs
    return {"published": published.figure, "difference": f"{difference:+.{digits}f}"}


def credit(results: Results, find: FindPublished) -> str:
    conditions: dict[str, dict[str, None]] = {}
    for row in results.rows if results.split == "test" else []:
        if published := find(row.first):
            conditions.setdefault(published.source, {})[row.condition] = None
    sources = "; ".join(f"{', '.join(names)} by {source}" for source, names in conditions.items())
    return sources and f"Published: {sources}. The difference is ours less theirs."
