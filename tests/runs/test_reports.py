"""Reports from result files alone."""

import csv
import json
import os
import shutil
from statistics import mean

import pytest
from scipy.stats import ttest_rel

from rolemask_common.reporting.document import Table, latex_table
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.migration import FORMAT_VERSION
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.configuration import Configuration
from support import ROOT, TESTS, read_json

STORED = TESTS / "stored" / "1"
ACL_ARC = "5d76e92c02b957f9612a5da8bbc03071"
A = [70.1, 68.8, 72.4, 69.5, 73.1, 67.2, 71.0, 69.9, 71.6, 69.0]
B = [73.5, 70.2, 71.9, 74.1, 76.0, 69.8, 70.7, 75.2, 72.9, 73.3]


def invent(folder, program, conditions, first_seed=0, **changes):
    """Run folders like the stored one, with other scores."""
    for condition, scores in conditions.items():
        for seed, score in enumerate(scores, first_seed):
            run = folder / str(abs(hash(condition))) / f"seed-{seed}"
            shutil.copytree(STORED / program, run, ignore=lambda *_: ["model"])
            result = (
                read_json(run / "result.json") | {"condition": condition, "seed": seed} | changes
            )
            result["scores"]["test"]["f1"] = score
            result["history"]["epochs"] = [{"epoch": n, "f1": 50.0} for n in (1, 2)]
            (run / "result.json").write_text(json.dumps(result))
    return folder


def test_the_report_gives_the_statistics_and_keeps_published_figures_apart(mask, tmp_path):
    invent(tmp_path, "mask", {"random": A, "plt": B})
    about = {"format_version": 1, "program": "domain-mask", "title": "T", "runs": ["gone/seed-0"]}
    (tmp_path / "sweep.json").write_text(
        json.dumps(about | {"baseline": "random", "published": "results"})
    )
    out = mask("report", tmp_path)
    assert "seeds 0–9" in out
    assert "72.76 ± 2.09†" in out
    assert "plt is 2.50 points above random, which is more than seed noise" in out
    text = (tmp_path / "report.md").read_text()
    for expected in (
        "+1.07 to +3.93",
        "8 of 10",
        "0.0078",
        "0.0103",
        "test-set noise",
        "As published",
        "Not finished: gone/seed-0",
        "Task weights",
    ):
        assert expected in text
    assert "73.3" not in out
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 4
    with (tmp_path / "results.csv").open() as file:
        assert [float(r["f1"]) for r in csv.DictReader(file) if r["condition"] == "plt"] == B


def test_too_few_seeds_are_not_called_not_significant(srl, tmp_path):
    higher = [score + 5 + seed for seed, score in enumerate(A)]
    invent(tmp_path / "six", "srl", {"base": A[:6], "ps": higher[:6], "la": A[:6]})
    assert "6 seeds are too few" in srl("report", tmp_path / "six", "--baseline=base")
    assert "not significant" not in (tmp_path / "six" / "report.md").read_text()
    invent(
        tmp_path / "more", "srl", {"base": A[6:7], "ps": higher[6:7], "la": A[6:7]}, first_seed=6
    )
    out = srl("report", tmp_path / "six", tmp_path / "more", "--baseline=base")
    assert (
        "ps is 8.00 points above base, which is more than seed noise (corrected p = 0.0312)" in out
    )
    assert "la is level with base" in out
    text = (tmp_path / "six" / "report.md").read_text()
    assert all(
        part in text for part in ("not significant", "Figure 4", "F1 by role", "F1 by distance")
    )


def edit(folder, condition, change):
    for path in folder.rglob("result.json"):
        if (result := read_json(path))["condition"] == condition:
            change(result)
            path.write_text(json.dumps(result))


def as_in_the_masking_paper(folder, mask, *flags):
    for condition, regime in [("random", None), ("plt", None), ("fine-tuning", "fine-tuning")]:
        method = f"--model.regime={regime}" if regime else f"--model.strategy={condition}"
        paper = ROOT / "experiments/mask-acl-arc/paper.yaml"
        settings = Configuration(
            mask.cli.PROGRAM, "fit", [f"--config={paper}", method, *flags]
        ).settings()

        def change(result, settings=settings):
            result.update(vars(RunResult.read(RunFolder(STORED / "mask", "domain-mask"))) | result)
            del result["folder"]
            result.update(format_version=FORMAT_VERSION, settings=settings)
            result["details"] |= {"confusion": [], "words": []}
            result["backbone"]["name"] = "FacebookAI/roberta-base"
            result["data"]["hash"] = ACL_ARC
            steps = result["history"]["steps"].items()
            result["history"]["steps"] = {
                n: v for n, v in steps if "MLM" not in n or "task text" in n
            }

        edit(folder, condition, change)


def test_runs_with_the_papers_settings_stand_beside_its_figures(mask, tmp_path):
    invent(tmp_path, "mask", {"random": A, "plt": B, "fine-tuning": A[::-1]})
    as_in_the_masking_paper(tmp_path, mask)
    out = " ".join(mask("report", tmp_path, "--baseline=random").split())
    for figure, scores in [("70.3 ± 2.2", A), ("73.3 ± 2.9", B), ("63.0 ± 5.8", A)]:
        assert f"| {figure} | {mean(scores) - float(figure[:4]):+.2f} |" in out
    table = (tmp_path / "table.tex").read_text()
    assert r"plt & \textbf{72.8 $\pm$ 2.1} \\" in table and table.count("textbf") == 1
    assert r"plt, published & 73.3 $\pm$ 2.9 \\" in table and "plt, difference & -0.5" in table
    assert "fine-tuning by Gururangan" in table

    as_in_the_masking_paper(tmp_path, mask, "--model.trained_layers=2")
    assert "published" not in mask("report", tmp_path) + (tmp_path / "table.tex").read_text()


def test_the_papers_data_is_known_by_its_hash(mask, models):
    if "ROLEMASK_DATA" not in os.environ:
        pytest.skip("there is no mirror of the corpora")
    corpus = mask.configure(models["bert"], "--data.corpus=acl-arc").pipeline.read()
    assert corpus.summary["hash"] == ACL_ARC


def test_table_1_has_the_published_figure_only_on_npcmj_pt(srl, tmp_path):
    def as_in_the_paper(result):
        result["backbone"]["name"] = "cyberagent/calm2-7b"
        result["settings"] |= {"model.options": [], "data.split_by": "record"}

    edit(invent(tmp_path, "srl", {"ps": A}), "ps", as_in_the_paper)
    assert "published" not in srl("report", tmp_path)
    sizes = {"train": 43_301, "validation": 5_413, "test": 5_413}
    edit(tmp_path, "ps", lambda result: result["data"].update(sizes=sizes))
    assert "| 51.20 | +19.06 |" in " ".join(srl("report", tmp_path).split())
    assert "51.20 & +19.06" in (tmp_path / "table.tex").read_text()


def test_a_condition_that_was_still_rising_gets_no_verdict_against_it(mask, tmp_path):
    def rise(result):
        result["history"]["epochs"][-1]["f1"] += 1

    invent(tmp_path, "mask", {"random": A, "plt": B})
    edit(tmp_path, "plt", rise)
    assert "more than seed noise" in mask("report", tmp_path, "--baseline=random")
    edit(tmp_path, "random", rise)
    for baseline in ("random", "plt"):
        out = mask("report", tmp_path, f"--baseline={baseline}")
        assert "random was still rising, so there is no verdict" in out
        assert "Raise trainer.max_epochs" in out and "†" not in out


def test_runs_of_different_precision_are_warned_of(srl, tmp_path):
    invent(tmp_path, "srl", {"base": A[:2], "ps": B[:2]})
    assert "precision" not in srl("report", tmp_path)
    edit(tmp_path, "ps", lambda result: result["hardware"].update(precision="16-mixed"))
    out = srl("report", tmp_path, "--baseline=base")
    assert "differ in precision (base: 32-true; ps: 16-mixed)" in out


def test_an_interval_is_over_pretrainings_where_seeds_share_them(mask, tmp_path):
    def pretrained(result):
        result.update(format_version=2, skipped_steps=0)
        result["pretraining"] = {"seed": result["seed"] % 3, "steps": 9}
        result["settings"]["data.mlm_test_texts"] = None

    invent(tmp_path, "mask", {"random": A, "plt": B})
    for condition in ("random", "plt"):
        edit(tmp_path, condition, pretrained)
    out = mask("report", tmp_path, "--baseline=random")
    assert "wins on 8 of 10 seeds, but 3 pretrainings are too few" in out
    means = [[mean(side[first::3]) for first in range(3)] for side in (B, A)]
    low, high = ttest_rel(*means).confidence_interval()
    assert f"{low:+.2f} to {high:+.2f}" in (tmp_path / "report.md").read_text()


def test_runs_with_other_settings_are_never_averaged(srl, tmp_path):
    invent(tmp_path / "a", "srl", {"ps": A[:1]})
    invent(tmp_path / "b", "srl", {"ps": B[:1]}, first_seed=1, settings={"model.lr": 9})
    assert f"ps ({tmp_path / 'b'})" in srl("report", tmp_path / "a", tmp_path / "b")
    assert "not two seeds of the same settings" in srl.refuses("report", tmp_path)


def test_users_text_stays_text(mask, tmp_path):
    name = "=<script>|\\input{x}_%$\x1b[2J"
    assert "\x1b" not in mask("report", invent(tmp_path, "mask", {name: A[:2], "b": B[:2]}))
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert "<script>" not in (tmp_path / "report.md").read_text()
    assert r"\textbackslash{}input\{x\}\_\%\$" in (tmp_path / "table.tex").read_text()
    with (tmp_path / "results.csv").open() as file:
        inert = "'" + name.replace("\x1b", r"\x1b")
        assert inert in [row["condition"] for row in csv.DictReader(file)]
    assert r"{[}a{]} & b \& c \\" in latex_table(Table("", "", ["[a]", "b & c"], []))
