"""`train`'s report: its tables and figures, around what was found."""

import numpy as np
from matplotlib.axes import Axes

from domain_mask.auto.findings import CONFIDENCES, METRICS, Findings
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.train_folder import DOUBTS
from domain_mask.linear.scoring import FEW_ROWS, Metric, least_accuracy, margin, resampled, score
from domain_mask.reports import classes
from rolemask_common.basics.errors import show
from rolemask_common.reporting.document import Document, Figure, Part, Table, Text, markdown_table
from rolemask_common.storage import ownership
from rolemask_common.storage.spreadsheets import write_csv

_MOST_SHOWN = 100
_LEAST_DRAWN = 10


def write_report(findings: Findings, title: str) -> dict[str, object]:
    """Write the report and the doubtful labels, print the main table, and give the scores."""
    pool, folder = findings.finished.pool, findings.finished.folder
    entries, outcome = _entries(findings), findings.test or findings.held_out
    weights = findings.saved.choice.blend.weights
    table = _candidates(entries, weights, findings.finished.metric)
    model, search = findings.about_the_model(), findings.about_the_search()
    parts: list[Part] = [Text("What was found", model), table, Text("About the search", search)]
    parts += _coverage([findings.held_out, *filter(None, [findings.test])])
    (ranked, likely_wrong), where = findings.suspects, outcome.where
    suspects = ranked[: min(likely_wrong, _MOST_SHOWN)]
    parts += classes.suspects_table("suspects", suspects, "the linear candidates")
    if not pool.multi_label:
        heading = f"Confusions, on {where}"
        parts += classes.confusion_parts("confusion", heading, outcome.labels, outcome.confusion)
    parts.append(
        classes.class_table("classes", f"By class, on {where}", outcome.labels, outcome.counts)
    )
    doubts = [_doubt(one, n < likely_wrong) for n, one in enumerate(ranked)]
    with ownership.publishing(folder, worksheets=[DOUBTS]) as scratch:
        Document(f"A classifier for {title}", parts).write(scratch)
        write_csv(scratch / DOUBTS, doubts)
    show("\n".join([table.title, "", markdown_table(table, escape=False), "", *model, *search]))
    return {
        "scores": entries,
        "weights": weights,
        "notes": search + model,
        "suspects": [{k: v for k, v in one.items() if k != "text"} for one in suspects],
        "footprint": findings.footprint._asdict(),
    }


def _doubt(suspect: classes.Suspect, likely_wrong: bool) -> dict[str, object]:
    cells = dict(zip(classes.SUSPECT_HEADER, suspect.values(), strict=True))
    return cells | {"likely wrong": str(likely_wrong).lower()}


def _entries(findings: Findings) -> list[dict[str, object]]:
    finished, held_out, entries = findings.finished, findings.held_out, []

    def summary(name: str, gold: np.ndarray, chosen: np.ndarray) -> dict[str, object]:
        right, noise = (gold == chosen).all(1), margin(resampled(gold, chosen, finished.metric))
        return {
            "name": name,
            "rows": len(gold),
            "f1": round(score(gold, chosen, "f1"), 2),
            "accuracy": round(score(gold, chosen, "accuracy"), 2),
            "margin": round(100 - least_accuracy(right) if right.all() else noise, 2),
        }

    for name, candidate in finished.done.items():
        alone = finished.combination(name)
        entry = summary(name, finished.pool.gold[alone.rows], alone.chosen)
        entries.append(entry | {"seconds": round(candidate.seconds, 1)})
    entries.append(summary("the blend", held_out.gold, held_out.chosen))
    if test := findings.test:
        entries.append(summary("the blend, on the test split", test.gold, test.chosen))
        if (unseen := ~test.among(finished.pool.items)).any() and not unseen.all():
            name = "the blend, on unseen test texts"
            entries.append(summary(name, test.gold[unseen], test.chosen[unseen]))
    return entries


def _candidates(
    entries: list[dict[str, object]], weights: dict[str, float], metric: Metric
) -> Table:
    other = "accuracy" if metric == "f1" else "f1"
    rows = [
        [
            str(entry["name"]),
            f"{entry[metric]:.1f} ± {entry['margin']:.1f}",
            f"{entry[other]:.1f}",
            f"{entry['rows']:,}",
            f"{entry['seconds']:.0f}" if "seconds" in entry else "",
            "yes" if entry["name"] in weights else "",
        ]
        for entry in entries
    ]
    header = ["candidate", METRICS[metric], METRICS[other], "rows", "seconds", "in the blend"]
    text = (
        "Each row of the data was scored by a model that had not seen its text. ± is a 95% "
        "interval from resampling those rows, or the exact one if none was wrong. The blend was "
        "chosen on the same rows, so its held-out score is a little high."
    )
    return Table("candidates", "Scores on held-out rows", header, rows, text)


def _coverage(outcomes: list[Outcome]) -> list[Part]:
    rules: dict[str, float | None] = {"every text": None, "familiar texts": 0}
    rules |= {f"familiar, and confidence ≥ {least}": least for least in CONFIDENCES[1:]}
    header, rows = ["answer"], [[rule] for rule in rules]
    for outcome in outcomes:
        header += [f"coverage on {outcome.where}", "accuracy"]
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
        axes.set(xlabel="coverage, %", ylabel="accuracy, %", xlim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)

    text = (
        "Coverage is the percentage of texts that a rule answers, and accuracy the percentage of "
        "those answers that are right. Both hold for texts like yours: one on another subject has "
        "no right answer, and not every such text is marked unfamiliar."
    )
    if len(outcomes[0].items) < FEW_ROWS:
        text += " The held-out rows are few, so new texts may well get a far lower accuracy."
    caption = "Familiar texts are answered from the most confident to the least."
    return [
        Table("answers", "How much to answer automatically", header, rows, text),
        Figure("coverage", "Accuracy against coverage", draw, caption),
    ]
