"""What `train` says about its candidates and its blend."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from domain_mask.auto.candidates import Candidate
from domain_mask.auto.combining import Combination
from domain_mask.auto.finetuning import Tuning
from domain_mask.auto.search import Search
from domain_mask.linear.pool import label_conflicts
from domain_mask.linear.scoring import margin, resampled, score
from domain_mask.linear.suspects import find_suspects
from domain_mask.reports import classes
from rolemask_common.errors import note, show
from rolemask_common.reporting.document import Document, Part, Table, Text, markdown_table
from rolemask_common.reporting.scores import Counts

Outcome = tuple[np.ndarray, np.ndarray]
"""True and chosen labels, as tables [rows, labels]."""

_METRICS = {"f1": "macro-F1", "accuracy": "accuracy"}


def write_report(
    search: Search, title: str, test: Outcome | None, unseen: np.ndarray
) -> dict[str, object]:
    """Write report.html and report.md, print the main table, and give the scores.

    `unseen` is true for each test row whose text was not learned from.
    """
    pool, blend = search.pool, search.combination()
    cheap = search.combination(*(name for name, one in search.done.items() if not one.is_tuned))
    entries = [_entry(search, one.name, one) for one in search.done.values()]
    entries.append(_summary(search, "the blend", (pool.gold[blend.rows], blend.chosen)))
    if test:
        entries.append(_summary(search, "the blend, on the test split", test))
        if unseen.any() and not unseen.all():
            outcome = test[0][unseen], test[1][unseen]
            entries.append(_summary(search, "the blend, on unseen test texts", outcome))
    table = _candidates(search, entries, blend)
    gold, chosen = test or (pool.gold[blend.rows], blend.chosen)
    where = "the test split" if test else "held-out rows"
    sums = zip((gold & chosen).sum(0), chosen.sum(0), gold.sum(0), strict=True)
    counts = [Counts(*map(int, own)) for own in sums]
    lines = [
        _adaptation(search),
        *classes.never_predicted(pool.labels, counts),
        *_notes(search),
    ]
    if not unseen.all():
        lines.append(
            f"{(~unseen).sum():,} of {len(unseen):,} test texts were also learned from, which "
            "flatters the test split's score."
        )
    parts: list[Part] = [table, Text("In words", lines)]
    parts.append(classes.class_table("classes", f"By class, on {where}", pool.labels, counts))
    if not pool.multi_label:
        confusion = (sparse.csr_array(gold, dtype=int).T @ sparse.csr_array(chosen)).toarray()
        parts += classes.confusion_parts(
            "confusion", f"Confusions, on {where}", pool.labels, confusion
        )
    suspects = find_suspects(pool, cheap.rows, cheap.probabilities)
    parts += classes.suspects_table("suspects", suspects, "the blend's linear members")
    document = Document(f"A classifier for {title}", parts)
    document.write(search.folder)
    show("\n".join([table.title, "", markdown_table(table, escape=False), "", *lines]))
    note(f"The model is in {search.folder / 'model'}, beside report.html")
    return {"scores": entries, "weights": blend.weights, "notes": lines, "suspects": suspects}


def _entry(search: Search, name: str, candidate: Candidate) -> dict[str, object]:
    alone = search.combination(name)
    outcome = search.pool.gold[alone.rows], alone.chosen
    return _summary(search, name, outcome) | {"seconds": round(candidate.seconds, 1)}


def _summary(search: Search, name: str, outcome: Outcome) -> dict[str, object]:
    return {
        "name": name,
        "rows": len(outcome[0]),
        "f1": round(score(*outcome, "f1"), 2),
        "accuracy": round(score(*outcome, "accuracy"), 2),
        "margin": round(margin(resampled(*outcome, search.metric)), 2),
    }


def _candidates(search: Search, entries: list[dict[str, object]], blend: Combination) -> Table:
    metric, other = search.metric, "accuracy" if search.metric == "f1" else "f1"
    rows = [
        [
            str(entry["name"]),
            f"{entry[metric]:.1f} ± {entry['margin']:.1f}",
            f"{entry[other]:.1f}",
            f"{entry['rows']:,}",
            f"{entry['seconds']:.0f}" if "seconds" in entry else "",
            "yes" if entry["name"] in blend.weights else "",
        ]
        for entry in entries
    ]
    header = ["candidate", _METRICS[metric], _METRICS[other], "rows", "seconds", "in the blend"]
    text = (
        "Each row of the data was scored by a model that had not seen its text. ± is a 95% "
        "interval from resampling those rows. The blend was chosen on the same rows, so its "
        "held-out score is a little high."
    )
    return Table("candidates", "Scores on held-out rows", header, rows, text)


def _adaptation(search: Search) -> str:
    """The last META-TARTAN candidate against plain fine-tuning with its settings, on their rows."""
    tuned = [(Tuning(**one.about["recipe"]), one) for one in search.done.values() if one.is_tuned]
    if not (adapted := [(recipe, one) for recipe, one in tuned if recipe.adapted]):
        return "Domain adaptation was not tried, so this run cannot say whether it helps."
    recipe, candidate = adapted[-1]
    pair = candidate, search.done[replace(recipe, adapted=False).name]
    rows = np.intersect1d(pair[0].rows, pair[1].rows)
    sides = (search.combination(one.name) for one in pair)
    outcomes = [(search.pool.gold[rows], s.chosen[np.searchsorted(s.rows, rows)]) for s in sides]
    gain = score(*outcomes[0], search.metric) - score(*outcomes[1], search.metric)
    noise = margin(resampled(*outcomes[0], search.metric) - resampled(*outcomes[1], search.metric))
    verdict = (
        "made no clear difference" if abs(gain) <= noise else "helped" if gain > 0 else "did harm"
    )
    return (
        f"Domain adaptation {verdict}: {gain:+.1f} ± {noise:.1f} {_METRICS[search.metric]} against "
        f"plain fine-tuning, on {len(rows):,} held-out rows with one seed."
    )


def _notes(search: Search) -> list[str]:
    pool = search.pool
    lines = [f"Left out: {name}, since {why}." for name, why in search.left_out.items()]
    if any("needs about" in why or "time ran out" in why for why in search.left_out.values()):
        lines.append("To go on, type the command again with more --minutes.")
    lines += label_conflicts(pool.rows)
    unscored = pool.gold[pool.folds >= 0].sum(0) == 0
    if unscored.any():
        names = ", ".join(label for label, own in zip(pool.labels, unscored, strict=True) if own)
        lines.append(
            f"These classes have too few texts to hold one out, and have no score: {names}."
        )
    return lines
