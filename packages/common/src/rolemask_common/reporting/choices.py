"""Tables of what a sweep varied besides its conditions: a grid's settings, and folds."""

import json
from collections import defaultdict
from statistics import fmean

from rolemask_common.reporting.document import Table
from rolemask_common.reporting.results import Results, Row, spread


def as_cell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def grid_table(results: Results) -> list[Table]:
    if not (trials := results.trials):
        return []
    options = list(dict.fromkeys(option for trial in trials for option in trial["point"]))
    rows = [
        [
            trial["group"],
            trial["condition"],
            *(as_cell(trial["point"].get(option, "–")) for option in options),
            f"{trial['failed']} failed" if trial["failed"] else spread(trial["scores"]),
            str(len(trial["scores"]) + trial["failed"]),
            "picked" if trial["picked"] else "",
        ]
        for trial in trials
    ]
    text = (
        "Each condition got the setting with the best mean on validation data, and no other "
        "setting was tested. A dash marks an option that was not tuned for that condition."
    )
    header = ["model", "condition", *options, "validation score", "seeds", "choice"]
    return [Table("grid", "The grid", header, rows, text, 2 + len(options))]


def folds_table(results: Results) -> list[Table]:
    def mean(row: Row) -> float:
        return fmean(row.values(row.first.metric, results.split))

    folded = defaultdict(list)
    for row in results.rows:
        if row.first.settings.get("data.folds"):
            data = results.data_name(row).rpartition(" fold ")[0]
            folded[data, results.method_name(row)].append(row)
    rows = []
    for names, folds in folded.items():
        pairs = [(row, results.baseline_of(row)) for row in folds]
        gains = [mean(row) - mean(base) for row, base in pairs if base and base is not row]
        wins = f"{sum(gain > 0 for gain in gains)} of {len(gains)}"
        count = f"{len(folds)} of {folds[0].first.settings['data.folds']}"
        against = [f"{fmean(gains):+.2f}", wins] if gains else ["", ""]
        rows.append([*names, count, spread(list(map(mean, folds))), *against])
    text = (
        "Mean ± SD over the folds, each of which is a mean over seeds. Folds share most of their "
        "training data, so no significance test is made over them."
    )
    header = ["data", "condition", "folds", f"{results.split} score", "difference", "wins"]
    return [Table("folds", "Cross-validation", header, rows, text, 2)] if rows else []
