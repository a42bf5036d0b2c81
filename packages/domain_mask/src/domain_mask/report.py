"""The classifier's part of a report. It reads result files alone."""

from collections import defaultdict
from statistics import fmean

from matplotlib.axes import Axes

from domain_mask import class_report
from domain_mask.masks.heat import heat_pieces, legend
from rolemask_common.reporting.document import Figure, Part, Sentences, Table
from rolemask_common.reporting.report import Column, Layout
from rolemask_common.reporting.results import Results, Row

CURVES = (
    "loss",
    "loss/end task",
    "loss/MLM task text",
    "weight/end task",
    "validation/f1",
    "validation/accuracy",
)
FINAL_SCORES = ("test/f1", "test/accuracy")

PUBLISHED = {
    "results": Table(
        "published",
        "As published by Kimura, Komamizu and Hatano",
        ["masking", "ChemProt, accuracy", "SciERC, F1", "ACL-ARC, F1"],
        [
            ["random", "84.0 ± 0.8", "81.8 ± 0.9", "70.3 ± 2.2"],
            ["PLT", "84.1 ± 0.6", "81.5 ± 0.9", "73.3 ± 2.9†"],
        ],
        "These are the paper's figures, times 100, and not from these runs: roberta-base with all "
        "layers trained, mean ± SD over 10 seeds. † is significant, by an unnamed test.",
    )
}


def columns(results: Results) -> list[Column]:
    found: list[Column] = [("f1", "macro-F1", 2, False), ("accuracy", "accuracy", 2, False)]
    scores = [row.first.scores[results.split] for row in results.rows]
    if any(s["unseen_texts"] < s["texts"] for s in scores):
        counts = {f"{s['unseen_texts']:.0f} " for s in scores}
        on = f"on {counts.pop() if len(counts) == 1 else ''}unseen texts"
        found += [
            ("unseen_f1", f"macro-F1 {on}", 2, False),
            ("unseen_accuracy", f"accuracy {on}", 2, False),
        ]
    return found


def parts(results: Results) -> list[Part]:
    learned = [
        row
        for row in results.rows
        if any(n.startswith("cosine/") for n in row.first.history["steps"])
    ]
    found: list[Part] = [_task_weights(results, learned)] if learned else []
    found += _by_class(results)
    for row in results.rows:
        rate, texts = row.first.details["mask_rate"], row.first.details["sentences"]
        if len({p for text in texts for p in text["mask_probs"]}) > 1:
            coloured = [heat_pieces(t["text"], t["offsets"], t["mask_probs"], rate) for t in texts]
            found.append(Sentences(f"What {results.label(row)} masks", coloured, legend(rate)))
    return found


def _by_class(results: Results) -> list[Part]:
    found: list[Part] = []
    suspects = {}
    for number, row in enumerate(results.rows):
        # A run of an earlier release has no confusions.
        if runs := [run.details for run in row.runs.values() if "confusion" in run.details]:
            labels, confusion = runs[0]["labels"], class_report.confusion_of(runs)
            name = results.label(row) + (f", summed over {len(runs)} seeds" if runs[1:] else "")
            counts = class_report.counts_by_class(confusion)
            table = class_report.class_table(
                f"classes_{number}", f"By class: {name}", labels, counts
            )
            table.text = " ".join(class_report.never_predicted(labels, counts))
            title = f"Confusions: {name}"
            found += [
                table,
                *class_report.confusion_parts(f"confusion_{number}", title, labels, confusion),
            ]
            suspects[row.first.data["hash"]] = runs[0]["suspects"]
    for number, rows in enumerate(suspects.values()):
        found += class_report.suspects_table(f"suspects_{number}", rows, "a TF-IDF classifier")
    return found


def _task_weights(results: Results, rows: list[Row]) -> Figure:
    def draw(axes: Axes) -> None:
        for number, row in enumerate(rows):
            series = [name for name in row.first.history["steps"] if name.startswith("weight/")]
            # With two tasks, the second weight is one minus the first.
            for kind, name in enumerate(series if len(series) > 2 else series[:1]):
                by_step = defaultdict(list)
                for run in row.runs.values():
                    for step, weight in run.history["steps"][name]:
                        by_step[step].append(weight)
                steps, colour = sorted(by_step), f"C{number}"
                mean, low, high = ([f(by_step[s]) for s in steps] for f in (fmean, min, max))
                label = f"{results.label(row)}: {name.removeprefix('weight/')}"
                axes.plot(steps, mean, ["-", "--", ":", "-."][kind % 4], color=colour, label=label)
                axes.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("step")
        axes.set_ylabel("task weight")
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    text = "A line is the mean over the seeds that were still training, and its band their range."
    return Figure("task_weights", "Task weights over time", draw, text)


LAYOUT = Layout(columns, parts, PUBLISHED, CURVES, FINAL_SCORES)
