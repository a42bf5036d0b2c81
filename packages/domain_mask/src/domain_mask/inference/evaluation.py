"""Stored models' scores on labelled rows, and whether two of them differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from domain_mask.auto import outcome_report as said
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.stored_blend import PROGRAM
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.inference.classifier import Classifier
from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.scoring import accuracy_interval
from domain_mask.reports.classes import shortened
from rolemask_common.reporting.document import DOCUMENT_FILES, Document, Part, Table, Text
from rolemask_common.reporting.significance import ALPHA
from rolemask_common.storage import ownership
from rolemask_common.storage.formats import write_stamped

_SCORES, _MOST_SHOWN = "evaluation.json", 20


def evaluated(
    models: Mapping[str, Classifier], rows: Sequence[Labelled], folder: Path | None
) -> tuple[dict[str, Any], list[Part]]:
    """The scores, and a summary for people. The whole report is written in `folder`."""
    if folder:
        is_ours = ownership.is_stamped(folder / _SCORES, PROGRAM)
        ownership.claim(folder, [_SCORES, *DOCUMENT_FILES], is_ours)
    outcomes, scores = zip(*(_scored(*model, rows) for model in models.items()), strict=True)
    results: dict[str, Any] = {"models": list(scores)}
    cells = ["{name}", "{accuracy:.1f}", "{low:.1f} to {high:.1f}", "{f1:.1f}"]
    header = ["model", "% right", "95% interval", "macro-F1"]
    table = [[cell.format(**one) for cell in cells] for one in scores]
    parts: list[Part] = [Table("scores", f"Scores on {len(rows):,} rows", header, table)]
    parts += [Text(f"What was found of {one['name']}", one["notes"]) for one in scores]
    if len(models) == 2:
        found = results["difference"] = _difference(list(models), *outcomes)
        parts.append(Text("Do they differ?", [found["verdict"]]))
        table = [[shortened(t["text"], 70), t["label"], *t["answers"]] for t in found["texts"]]
        title = f"They differ on {len(table):,} texts, such as these"
        header = ["text", "label", *models]
        parts += [Table("differences", title, header, table[:_MOST_SHOWN], labels=4)] * bool(table)
    if folder:
        named = [
            replace(o, where=f"{o.where} ({n})") for n, o in zip(models, outcomes, strict=True)
        ]
        by_class = (said.class_parts(one, f"confusion-{n}") for n, one in enumerate(named, 1))
        whole = [*parts, *said.coverage_parts(named), *(part for own in by_class for part in own)]
        folder.mkdir(parents=True, exist_ok=True)
        with ownership.publishing(folder) as scratch:
            Document(f"Scores of {' and '.join(models)}", whole).write(scratch)
            write_stamped(scratch / _SCORES, PROGRAM, results)
    return results, parts


def _scored(name: str, model: Classifier, rows: Sequence[Labelled]) -> tuple[Outcome, Any]:
    rows, items = unify_labels(rows, model.labels, allow_unknown=True), [row.item for row in rows]
    found, _ = model.judge(items)
    outcome = Outcome.of("these rows", rows, model.labels, found, model.multi_label)
    notes = [*said.share_right(outcome), *said.unknown_classes(rows, model.labels)]
    if seen := np.isin(text_hashes(items), model.learned).sum():
        notes.append(f"It learned from {seen:,} of these texts, which flatters its score.")
    notes += [*said.weak_spots(outcome), *said.answers_given(outcome)]
    scores = said.scores_of("accuracy", name, outcome.gold, outcome.chosen)
    scores["low"], scores["high"] = (round(end, 2) for end in accuracy_interval(outcome.right))
    if outcome.review is not None:
        right = outcome.right[~outcome.review]
        scores |= {"answered": len(right), "answered_right": int(right.sum())}
    counts = zip(outcome.labels, outcome.counts, strict=True)
    return outcome, scores | {"classes": {x: c._asdict() for x, c in counts}, "notes": notes}


def _difference(names: list[str], first: Outcome, second: Outcome) -> dict[str, Any]:
    """`p` is from McNemar's exact test. The texts that just one gets right come first."""
    wins = [int((a.right & ~b.right).sum()) for a, b in ((first, second), (second, first))]
    p = float(binomtest(wins[0], sum(wins)).pvalue) if any(wins) else 1.0
    better = f"{names[wins[1] > wins[0]]} is better by more than chance"
    verdict = (
        f"{better if p <= ALPHA else 'The difference may well be chance'} (p = {p:.2g}). "
        f"Only {names[0]} is right on {wins[0]:,} texts, and only {names[1]} on {wins[1]:,}."
    )
    texts = []
    for row in np.argsort(first.right == second.right, kind="stable"):
        label, *answers = (
            ", ".join(sorted(one.labels[n] for n in np.flatnonzero(table[row])))
            for one, table in ((first, first.gold), (first, first.chosen), (second, second.chosen))
        )
        if answers[0] != answers[1]:
            texts.append({"text": first.items[row].joined, "label": label, "answers": answers})
    return {"p": p, "only_right": wins, "verdict": verdict, "texts": texts}
