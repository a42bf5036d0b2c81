"""The rows that were picked at random, and the score on them from round to round."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from domain_mask.corpus.cells import AT_RANDOM, UNSURE
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.scoring import accuracy_interval
from rolemask_common.reporting.document import Table

Round = dict[str, Any]
"""`labels` and `at_random` count rows. If those are enough, it has `accuracy`, `low` and `high`."""

_LEAST_SAMPLE, _BY_CHANCE = 10, 1e-4


def with_sample(rows: list[Labelled], unlabelled: Sequence[Item]) -> list[Labelled]:
    """`suggest` takes its random texts in the order of their hashes.

    So the rows that come before every unlabelled text are a sample of all texts, even if they were
    picked otherwise, or have lost their column.
    """
    hashes = text_hashes([row.item for row in rows])
    if not len(others := np.setdiff1d(text_hashes(unlabelled), hashes)):
        return rows
    first, share = hashes < others[0], len(set(hashes)) / (len(set(hashes)) + len(others))
    if not any(row.picked for row in rows) and share ** len(set(hashes[first])) < _BY_CHANCE:
        rows = [replace(row, picked=UNSURE) for row in rows]
    both = zip(rows, first, strict=True)
    return [replace(row, picked=AT_RANDOM) if row.picked and early else row for row, early in both]


def scored_round(labels: int, right: np.ndarray) -> Round:
    counts = {"labels": labels, "at_random": len(right)}
    if len(right) < _LEAST_SAMPLE:
        return counts
    figures = np.round([100 * right.mean(), *accuracy_interval(right)], 2).tolist()
    return counts | dict(zip(("accuracy", "low", "high"), figures, strict=True))


def in_words(one: Round) -> str:
    if "accuracy" not in one:
        return "There is no accuracy yet. The next round of suggest adds random rows to score on."
    return (
        "The accuracy is between {low:.0f}% and {high:.0f}% (a 95% interval): {accuracy:.0f}% of "
        "the {at_random:,} rows picked at random are right. More such rows would narrow it."
    ).format(**one)


def history_tables(rounds: Sequence[Round]) -> list[Table]:
    cells = ["{labels:,}", "{at_random:,}", "{accuracy:.0f}%", "{low:.0f}% to {high:.0f}%"]
    rows = [[cell.format(**one) for cell in cells] for one in rounds if "accuracy" in one]
    header = ["labels", "picked at random", "right", "95% interval of the accuracy"]
    text = "Each random row was scored by a model that had not seen it."
    return [Table("history", "Is it getting better?", header, rows, text, 0)] if rows else []
