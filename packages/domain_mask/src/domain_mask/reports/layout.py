"""The classifier's part of a report. It reads result files alone."""

from collections.abc import Sequence

from domain_mask.masks.heat import heat_pieces, legend
from domain_mask.methods.aang.space import AXES
from domain_mask.reports import classes, published
from domain_mask.reports.adaptation import adaptation_parts
from domain_mask.reports.baselines import baseline_lines
from rolemask_common.reporting.answers import Answers, Difference, Stored
from rolemask_common.reporting.curves import BANDS, by_step, line_figure
from rolemask_common.reporting.document import Figure, Part, Sentences, Table
from rolemask_common.reporting.published import cells_beside, credit
from rolemask_common.reporting.report import Column, Layout
from rolemask_common.reporting.results import Results, Row, spread
from rolemask_common.reporting.scores import class_scores
from rolemask_common.reporting.verdicts import Verdict

CURVES = (
    "loss",
    "loss/end task",
    "loss/MLM task text",
    "weight/end task",
    "validation/loss",
    "validation/f1",
    "validation/accuracy",
    "lr",
    "gradient_norm",
)
FINAL_SCORES = ("test/f1", "test/accuracy")


def columns(results: Results) -> list[Column]:
    found: list[Column] = [("f1", "macro-F1", 2, False), ("accuracy", "accuracy", 2, False)]
    scores = [row.first.scores[results.split] for row in results.rows]
    # A further test set is scored by the models alone, which do not know their training texts.
    if any(s.get("unseen_texts", s["texts"]) < s["texts"] for s in scores):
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
    found = adaptation_parts(results) + ([_task_weights(results, learned)] if learned else [])
    found += [*_axis_weights(results), *_by_class(results)]
    for row in results.rows:
        rate, texts = row.first.details["mask_rate"], row.first.details["sentences"]
        if len({p for text in texts for p in text["mask_probs"]}) > 1:
            coloured = [heat_pieces(t["text"], t["offsets"], t["mask_probs"], rate) for t in texts]
            found.append(Sentences(f"What {results.label(row)} masks", coloured, legend(rate)))
        if len({probability for *_, probability in row.first.details["words"]}) > 1:
            found.append(_words(results, row))
    return found


def _words(results: Results, row: Row) -> Table:
    rows = [
        [f"{rank:,}", word, f"{count:,}", f"{probability:.3f}"]
        for rank, word, count, probability in row.first.details["words"]
    ]
    text = (
        "The two ends of the ranking, by the mean over a word's tokens and occurrences. Words are "
        "in lower case, and those that occur under five times count only in a small corpus."
    )
    title = f"The words that {results.label(row)} masks most and least"
    header = ["rank", "word", "occurrences", "mask probability"]
    return Table(results.key("words", row), title, header, rows, text, 2, quotes_texts=True)


def _by_class(results: Results) -> list[Part]:
    found: list[Part] = []
    suspects = {}
    for row in results.rows:
        if runs := [run.details for run in row.runs.values() if run.details["confusion"]]:
            labels, cells = runs[0]["labels"], (c for run in runs for c in run["confusion"])
            confusion = classes.confusion_of(cells, len(labels))
            name = results.label(row) + (f", summed over {len(runs)} seeds" if runs[1:] else "")
            counts = classes.counts_by_class(confusion)
            table = classes.class_table(
                results.key("classes", row), f"By class: {name}", labels, counts
            )
            table.text = " ".join(classes.never_predicted(labels, counts))
            title = f"Confusions: {name}"
            found += [
                table,
                *classes.confusion_parts(results.key("confusions", row), title, labels, confusion),
            ]
            suspects[row.first.data["hash"]] = runs[0]["suspects"]
    for number, rows in enumerate(suspects.values()):
        found += classes.suspects_table(f"suspects_{number}", rows, "a TF-IDF classifier")
    return found


def _task_weights(results: Results, rows: list[Row]) -> Figure:
    lines = {}
    for row in rows:
        series = [name for name in row.first.history["steps"] if name.startswith("weight/")]
        # With two tasks, the second weight is one minus the first.
        for name in series if len(series) > 2 else series[:1]:
            lines[f"{results.label(row)}: {name.removeprefix('weight/')}"] = by_step(row, name)
    names = ("step", "task weight")
    return line_figure("task_weights", "Task weights over time", lines, names, BANDS)


def _axis_weights(results: Results) -> list[Figure]:
    """For each of AANG's axes, the softmax of its values' weights, where they moved."""
    found = []
    for axis in AXES:
        lines, prefix = {}, f"axis/{axis}/"
        for row in results.rows:
            for name, series in row.first.history["steps"].items():
                if name.startswith(prefix) and len({value for _, value in series}) > 1:
                    lines[f"{results.label(row)}: {name.removeprefix(prefix)}"] = by_step(row, name)
        if lines:
            title = f"AANG's weights over time: {axis}"
            found.append(line_figure(f"axis_{axis}", title, lines, ("step", "share"), BANDS))
    return found


def paper_table(results: Results, verdicts: list[Verdict]) -> Table:
    """Methods by data sets, each data set in its own metric."""
    headings = [
        f"{results.data_name(row)} ({'F1' if row.first.metric == 'f1' else 'acc.'})"
        for row in results.rows
    ]
    names = [results.method_name(row) for row in results.rows]
    data = list(dict.fromkeys(headings))
    lines: dict[str, dict[str, dict[str, str]]] = {name: {} for name in names}
    for row, heading, name in zip(results.rows, headings, names, strict=True):
        beside = cells_beside(results, row, published.published_score, 1)
        ours = spread(row.values(row.first.metric, results.split), 1)
        for line, cell in [(name, ours), *((f"{name}, {k}", v) for k, v in beside.items())]:
            lines[name].setdefault(line, {})[heading] = cell
    cells = {line: by_data for group in lines.values() for line, by_data in group.items()}
    body = [[line, *(by_data.get(name, "–") for name in data)] for line, by_data in cells.items()]
    marked = [verdict.row for verdict in verdicts if verdict.significant]
    bold = {
        (list(cells).index(name), 1 + data.index(heading))
        for row, heading, name in zip(results.rows, headings, names, strict=True)
        if any(row is other for other in marked)
    }
    for baseline in results.unseeded:
        hashes = (row.first.data["hash"] for row in results.rows)
        own = [h for h, of in zip(headings, hashes, strict=True) if of == baseline["hash"]]
        metric = results.rows[headings.index(own[0])].first.metric
        score = spread([baseline["scores"][results.split][metric]], 1)
        body.append([baseline["name"], *(score if name == own[0] else "–" for name in data)])
    models = ", ".join(dict.fromkeys(row.model for row in results.rows))
    counts = sorted({len(row.runs) for row in results.rows})
    text = f"Mean ± SD over {' or '.join(map(str, counts))} seeds. " if counts != [1] else ""
    text += "F1 is macro-F1."
    text += f" Bold differs significantly from {results.baseline_name}." if marked else ""
    text = f"{text} {credit(results, published.published_score)}".strip()
    title = f"{results.split.capitalize()} scores of {models}"
    return Table("masking", title, ["method", *data], body, text, 1, bold)


class LabelAnswers(Answers):
    def question(self, line: Stored) -> Stored:
        return {"text": line["text"]}

    def answer(self, line: Stored) -> str:
        return line["label"]

    def score(self, line: Stored, gold: str) -> float:
        return float(line["label"] == gold)

    def scores(self, lines: Sequence[Stored]) -> dict[str, float]:
        number = list({line[key]: 0 for line in lines for key in ("gold", "label")}).index
        return class_scores(*([number(line[key]) for line in lines] for key in ("gold", "label")))

    def show(self, title: str, differences: Sequence[Difference]) -> list[Part]:
        def cell(line: Stored) -> str:
            return f"{line['label']} {line['probabilities'][line['label']]:.2f}"

        rows = [
            [d.heading, d.a["text"], str(d.gold or "–"), cell(d.a), cell(d.b)] for d in differences
        ]
        text = "Each run's label stands with its probability."
        return [Table("differences", title, ["id", "text", "gold", "A", "B"], rows, text, 2)]


LAYOUT = Layout(
    columns,
    parts,
    {"results": published.TABLE},
    published.published_score,
    CURVES,
    FINAL_SCORES,
    LabelAnswers(),
    paper_table,
    baseline_lines,
)
