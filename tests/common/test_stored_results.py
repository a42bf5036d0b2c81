"""The tables of docs/results.md say what the stored result files say."""

import csv
import re
from collections import defaultdict
from statistics import mean, stdev

import pytest

from rolemask_common.reporting import significance
from support import ROOT, read_json

DOCS = ROOT / "docs"
_, *_PARTS = re.split(r"\[stored\]\((.+?)\)", (DOCS / "results.md").read_text(encoding="utf-8"))
TEXT_AFTER = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
COLUMNS = {"F1": "f1", "P": "precision", "R": "recall", "All-O": "all_o", "accuracy": "accuracy"}
COLUMNS |= {"validation F1": "validation_f1", "unseen F1": "unseen_f1"}
COLUMNS |= {"minutes taken": "minutes", "95% margin": "margin", "held-out F1": "held_out_f1"}
COLUMNS |= {"tuned TF-IDF": "tuned_tfidf_f1", "best frozen encoder": "best_encoder_f1"}
COLUMNS |= {"marked unfamiliar": "unfamiliar", "answered": "answered", "in the report": "reported"}
COLUMNS |= {"answers right": "answers_right", "found": "found", "false alarm": "false_alarm"}
COLUMNS |= {"seconds": "seconds", "MB": "mb"}


def printed(name):
    """The rows of the tables of scores that follow the link to a stored file."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", TEXT_AFTER[name].partition("\n## ")[0], re.MULTILINE):
        header, _, *rows = (
            [cell.strip("` ") for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        if COLUMNS.keys() & set(header):
            found += [dict(zip(header, row, strict=True)) for row in rows]
    return found


def stored(name):
    """For each row of a table, its runs."""
    if name.endswith(".json"):
        raw = read_json(DOCS / name)
        found = {key.removeprefix("predicate_"): raw[key] for key in raw if "predicate_" in key}
        return [[raw], [found]] if found else [[raw]]
    rows = defaultdict(list)
    for run in csv.DictReader((DOCS / name).read_text(encoding="utf-8").splitlines()):
        # The doses are shown in a figure.
        if "-at-" not in run.get("condition", ""):
            rows[run.get("model"), run.get("data"), run.get("condition")].append(run)
    return list(rows.values())


def test_every_stored_file_has_a_table():
    files = {f"results/{path.name}" for path in DOCS.glob("results/*")}
    assert set(TEXT_AFTER) == files - {"results/bench.jsonl"}


@pytest.mark.parametrize("name", TEXT_AFTER)
def test_a_table_has_the_means_and_deviations_of_its_stored_runs(name):
    for row, runs in zip(printed(name), stored(name), strict=True):
        assert row.get("condition") == runs[0].get("condition")
        assert row.get("model", "") in runs[0].get("model", "")
        assert row.get("corpus", "") in runs[0].get("data", "")
        for heading in filter(row.get, COLUMNS):
            values = [float(run[COLUMNS[heading]]) for run in runs]
            expected = [mean(values), stdev(values)] if len(runs) > 1 else values
            figures = [float(figure) for figure in row[heading].split("±")]
            assert figures == pytest.approx(expected, abs=0.0051), (row, heading)


def test_the_printed_p_values_are_those_of_the_stored_seeds():
    name = "results/srl-table1.csv"
    baseline, *others = ([float(run["f1"]) for run in runs] for runs in stored(name))
    expected = significance.holm([significance.compare(baseline, f1).sign_flip_p for f1 in others])
    figures = [float(row["Holm p"]) for row in printed(name)[1:]]
    assert figures == pytest.approx(expected, abs=0.00051)
