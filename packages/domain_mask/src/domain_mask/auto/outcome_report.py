"""What a report says of a model on rows whose labels are known, for `train` and `evaluate`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from domain_mask.auto.outcomes import Outcome
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.scoring import FEW_ROWS, Metric, accuracy_interval, margin, resampled, score
from domain_mask.linear.topics import Topic
from domain_mask.reports import classes
from rolemask_common.reporting.document import Figure, Part, Table
from rolemask_common.storage.files import short_origin

METRICS = {"f1": "macro-F1", "accuracy": "accuracy"}
CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The thresholds that the report tries."""

_RELIABLE = 95
_LEAST_ANSWERS = 100
"""Even if all of fewer are right, that hardly shows `_RELIABLE`."""
_WEAKEST = 3
_LEAST_DRAWN = 10


def scores_of(metric: Metric, name: str, gold: np.ndarray, chosen: np.ndarray) -> dict[str, object]:
    """`margin` is half the 95% interval of `metric`."""
    right, noise = (gold == chosen).all(1), margin(resampled(gold, chosen, metric))
    return {
        "name": name,
        "rows": len(gold),
        "f1": round(score(gold, chosen, "f1"), 2),
        "accuracy": round(score(gold, chosen, "accuracy"), 2),
        "margin": round(100 - accuracy_interval(right)[0] if right.all() else noise, 2),
    }


def share_right(outcome: Outcome) -> Iterator[str]:
    count, rows = outcome.right.sum(), len(outcome.items)
    share = f"{count} of {rows}" if rows < FEW_ROWS else f"{count / rows:.0%} of the"
    right = f"On {outcome.where}, {share} texts get"
    if outcome.multi_label:
        given, true = outcome.chosen.sum(1).mean(), outcome.gold.sum(1).mean()
        yield f"{right} exactly their labels. A text gets {given:.2f} labels, and has {true:.2f}."
    else:
        always = outcome.gold.mean(0).max()
        yield f"{right} the right label. Always giving the commonest gets {always:.0%}."
    if outcome.is_chosen:
        yield "Since suggest chose these rows, that is not the accuracy on new texts."
    elif rows < FEW_ROWS:
        least, _ = accuracy_interval(outcome.right)
        yield (
            f"So few rows show little: the accuracy may be {least:.0f}% "
            "on texts like them, and far lower on texts that are worded otherwise."
        )


def weak_spots(outcome: Outcome) -> Iterator[str]:
    labels = outcome.labels
    marks = [(c.f1, name) for name, c in zip(labels, outcome.counts, strict=True) if c.gold]
    weakest = [pair for pair in sorted(marks)[: min(_WEAKEST, len(marks) // 2)] if pair[0] < 100]
    if weakest:
        yield f"Weakest by F1: {', '.join(f'{name} ({f1:.0f})' for f1, name in weakest)}."
    if not outcome.multi_label:
        for true, predicted, texts in classes.commonest_errors(outcome.confusion)[:1]:
            yield (
                f"The commonest mistake is to take {labels[true]} for {labels[predicted]}: "
                f"{texts:,} of its {outcome.gold[:, true].sum():,} texts."
            )
    yield from classes.never_predicted(labels, outcome.counts)


def answers_given(outcome: Outcome) -> Iterator[str]:
    """By the model's own threshold, or else by the lowest that would be reliable."""
    if outcome.review is not None:
        right = outcome.right[~outcome.review]
        answers = f", and {right.sum():,} of {len(right):,} answers are right" if len(right) else ""
        yield f"On {outcome.where}, {outcome.review.mean():.0%} are marked for review{answers}."
    elif not outcome.is_chosen:
        marked = f"On {outcome.where}, {outcome.unfamiliar.mean():.0%} are marked unfamiliar. "
        yield marked + _reliable_share(outcome)


def _reliable_share(outcome: Outcome) -> str:
    for least in CONFIDENCES:
        share, accuracy = outcome.answered(least)
        if accuracy >= _RELIABLE and share * len(outcome.items) >= 100 * _LEAST_ANSWERS:
            rule = f" when their confidence is {least} or more" if least else ""
            return (
                f"Answering the others{rule} covers {share:.0f}% of the texts, and "
                f"{'over 99' if accuracy > 99 else round(accuracy)}% of those answers are right."
            )
    if len(outcome.items) < _LEAST_ANSWERS:
        return "The rows are too few to show which answers can be relied on."
    return f"No threshold on confidence is shown to make {_RELIABLE}% of answers right."


def topics_table(title: str, topics: Sequence[Topic], names: Sequence[str] = ()) -> Table:
    """With `names`, each topic is a class."""
    rows = [[", ".join(t.words), "".join(t.examples[:1]), f"{t.share:.1%}"] for t in topics]
    rows = [[*names[number : number + 1], *row] for number, row in enumerate(rows)]
    header = [*["class"] * bool(names), "telling words", "example", "of the texts"]
    return Table("topics", title, header, rows, labels=len(header) - 1, quotes_texts=True)


def class_parts(outcome: Outcome, key: str = "confusion") -> list[Part]:
    where, labels = outcome.where, outcome.labels
    table = classes.class_table("classes", f"By class, on {where}", labels, outcome.counts)
    if outcome.multi_label:
        return [table]
    heading = f"Confusions, on {where}"
    return [*classes.confusion_parts(key, heading, labels, outcome.confusion), table]


def unknown_classes(test: Sequence[Labelled], labels: Sequence[str]) -> list[str]:
    """A note on the test rows whose class no training row has, if there are any."""
    unknown = {label for row in test for label in row.labels} - set(labels)
    if not (rows := [row for row in test if unknown.intersection(row.labels)]):
        return []
    count = "1 test row has" if len(rows) == 1 else f"{len(rows):,} test rows have"
    return [
        f"{count} a class that no training row has: {', '.join(sorted(unknown))}. Such a row "
        f"counts as an error. The first: {short_origin(rows[0].origin)}."
    ]


def coverage_parts(outcomes: list[Outcome]) -> list[Part]:
    rules: dict[str, float | None] = {"every text": None, "familiar texts": 0}
    rules |= {f"familiar, and confidence ≥ {least}": least for least in CONFIDENCES[1:]}
    header, rows = ["answer"], [[rule] for rule in rules]
    for outcome in outcomes:
        header += [f"coverage on {outcome.where}", "% right" if outcome.is_chosen else "accuracy"]
        for row, (share, accuracy) in zip(rows, map(outcome.answered, rules.values()), strict=True):
            row += [f"{share:.1f}", f"{accuracy:.1f}" if share else "–"]

    def draw(axes: Axes) -> None:
        for outcome in outcomes:
            surest = np.argsort(-outcome.confidence, kind="stable")
            right = outcome.right[surest[~outcome.unfamiliar[surest]]]
            answered = np.arange(1, len(right) + 1)
            curve = 100 * answered / len(surest), 100 * right.cumsum() / answered
            # The accuracy of a few answers jumps about.
            first = min(max(_LEAST_DRAWN, len(right) // 20), len(right) // 2)
            axes.plot(*(values[first:] for values in curve), label=outcome.where)
        axes.set(xlabel="coverage, %", ylabel="right answers, %", xlim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)

    text = (
        "Coverage is the percentage of texts that a rule answers, and accuracy the percentage of "
        "those answers that are right. Both hold for texts like yours: one on another subject has "
        "no right answer, and not every such text is marked unfamiliar."
    )
    if outcomes[0].is_chosen:
        text += " Chosen rows are not like yours, and their figures are only a rough guide."
    elif len(outcomes[0].items) < FEW_ROWS:
        text += " The rows are few, so new texts may well get a far lower accuracy."
    caption = "Familiar texts are answered from the most confident to the least."
    return [
        Table("answers", "How much to answer automatically", header, rows, text),
        Figure("coverage", "Accuracy against coverage", draw, caption),
    ]
