"""`train`'s report: its tables and figures, around what was found."""

from collections.abc import Sequence
from functools import partial

from domain_mask.auto import outcome_report as said
from domain_mask.auto.findings import Findings
from domain_mask.auto.sampling import Round, history_tables
from domain_mask.auto.train_folder import DOUBTS
from domain_mask.linear.scoring import Metric
from domain_mask.reports import classes
from rolemask_common.basics.errors import show
from rolemask_common.reporting.document import Document, Part, Table, Text, plain_text
from rolemask_common.storage import ownership
from rolemask_common.storage.spreadsheets import write_csv

_MOST_SHOWN = 100


def write_report(findings: Findings, title: str, history: Sequence[Round]) -> dict[str, object]:
    """Write the report and the doubtful labels, print the main table, and give the scores."""
    folder = findings.finished.folder
    entries, outcome = _entries(findings), findings.test or findings.held_out
    weights = findings.saved.choice.blend.weights
    table = _candidates(entries, weights, findings.finished.metric, findings.held_out.is_chosen)
    model, search = findings.about_the_model(), findings.about_the_search()
    parts: list[Part] = [Text("What was found", model), *history_tables(history)]
    if findings.uncovered:
        parts.append(said.topics_table("Unlabelled texts that no label covers", findings.uncovered))
    parts += [table, Text("About the search", search)]
    parts += said.coverage_parts([findings.held_out, *filter(None, [findings.test])])
    ranked, likely_wrong = findings.suspects
    suspects = ranked[: min(likely_wrong, _MOST_SHOWN)]
    parts += classes.suspects_table("suspects", suspects, "the linear candidates")
    parts += said.class_parts(outcome)
    doubts = [_doubt(one, n < likely_wrong) for n, one in enumerate(ranked)]
    with ownership.publishing(folder, worksheets=[DOUBTS]) as scratch:
        Document(f"A classifier for {title}", parts).write(scratch)
        write_csv(scratch / DOUBTS, doubts)
    show(plain_text([table, *history_tables(history), Text("", model + search)]))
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
    summary = partial(said.scores_of, finished.metric)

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
    entries: list[dict[str, object]], weights: dict[str, float], metric: Metric, is_chosen: bool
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
    names = said.METRICS | ({"accuracy": "% right"} if is_chosen else {})
    header = ["candidate", names[metric], names[other], "rows", "seconds", "in the blend"]
    text = (
        "Each row of the data was scored by a model that had not seen its text. ± is a 95% "
        "interval from resampling those rows, or the exact one if none was wrong. The blend was "
        "chosen on the same rows, so its held-out score is a little high."
    )
    title = "Scores on held-out rows" + is_chosen * ", which suggest chose"
    return Table("candidates", title, header, rows, text)
