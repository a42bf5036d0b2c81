"""The parts of a report that look at classes and at single rows."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np
from matplotlib.axes import Axes

from rolemask_common.reporting.document import Figure, Part, Table
from rolemask_common.reporting.scores import Counts

MOST_SUSPECTS = 20
SUSPECT_HEADER = ("row", "text", "label", "likelier label", "its probability")

_MOST_COLUMNS = 14
_MOST_DRAWN = 30
_LONGEST_NAME = 36
_MOST_CONFUSIONS = 15
_LONGEST_TEXT = 300


class Suspect(TypedDict):
    """A training row whose label a model that never saw the row disbelieves."""

    origin: str
    text: str
    label: str
    likelier: str
    probability: float


def confusion_of(cells: Iterable[Sequence[int]], classes: int) -> np.ndarray:
    """The sum of (true class, predicted class, texts) triples."""
    confusion = np.zeros((classes, classes), dtype=int)
    for true, predicted, texts in cells:
        confusion[true, predicted] += texts
    return confusion


def counts_by_class(confusion: np.ndarray) -> list[Counts]:
    """`confusion` is [true class, predicted class]."""
    sums = zip(confusion.diagonal(), confusion.sum(0), confusion.sum(1), strict=True)
    return [Counts(*map(int, own)) for own in sums]


def never_predicted(labels: Sequence[str], counts: Sequence[Counts]) -> list[str]:
    missed = [label for label, c in zip(labels, counts, strict=True) if c.gold and not c.predicted]
    if not missed:
        return []
    return [
        f"Warning: {len(missed)} of {len(labels)} classes are never predicted: "
        f"{', '.join(missed)}. They may need more examples, or class weights."
    ]


def class_table(key: str, title: str, labels: Sequence[str], counts: Sequence[Counts]) -> Table:
    rows = [
        [
            label,
            f"{c.gold:,}",
            f"{c.predicted:,}",
            *(f"{v:.1f}" if c.gold else "–" for v in (c.precision, c.recall, c.f1)),
        ]
        for label, c in zip(labels, counts, strict=True)
    ]
    return Table(key, title, ["class", "true", "predicted", "precision", "recall", "F1"], rows)


def commonest_errors(confusion: np.ndarray) -> list[tuple[int, int, int]]:
    """Each mistake's true class, predicted class and number of texts."""
    cells = [(a, b, int(confusion[a, b])) for a, b in np.argwhere(confusion).tolist() if a != b]
    return sorted(cells, key=lambda cell: -cell[2])


def confusion_parts(
    key: str, title: str, labels: Sequence[str], confusion: np.ndarray
) -> list[Part]:
    text = "A row is a true class, and a column is a predicted one."
    if len(labels) <= _MOST_COLUMNS:
        rows = [[label, *map(str, row)] for label, row in zip(labels, confusion, strict=True)]
        return [Table(key, title, ["true class", *labels], rows, text)]

    errors = commonest_errors(confusion)
    # Classes that are taken for each other stand side by side.
    confused = [label for error in errors for label in error[:2]]
    shown = list(dict.fromkeys([*confused, *range(len(labels))]))[:_MOST_DRAWN]

    def draw(axes: Axes) -> None:
        counts = confusion[np.ix_(shown, shown)]
        shares = counts / confusion[shown].sum(1, keepdims=True).clip(1)
        axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
        names = [shortened(labels[label], _LONGEST_NAME) for label in shown]
        axes.set_xticks(range(len(shown)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(shown)), names, fontsize=7)
        axes.set(xlabel="predicted class", ylabel="true class")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=6)

    rows = [[labels[a], labels[b], str(texts)] for a, b, texts in errors[:_MOST_CONFUSIONS]]
    if len(shown) < len(labels):
        text += f" These are the {len(shown)} of {len(labels)} classes with the commonest mistakes."
    commonest = Table(
        f"{key}_pairs", "The commonest confusions", ["true", "predicted", "texts"], rows
    )
    commonest.labels = 2
    return [Figure(key, title, draw, text, 7.5), commonest]


def suspects_table(key: str, suspects: Sequence[Suspect], judge: str) -> list[Part]:
    rows = [
        [s["origin"], shortened(s["text"]), s["label"], s["likelier"], f"{s['probability']:.2f}"]
        for s in suspects
    ]
    text = f"Each was judged by {judge}, trained without that row. Read them before you change any."
    title = "Training rows whose labels are most likely wrong"
    return (
        [Table(key, title, list(SUSPECT_HEADER), rows, text, 4, quotes_texts=True)] if rows else []
    )


def shortened(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else text[:longest] + "…"
