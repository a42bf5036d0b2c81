"""Stored predictions, diff, the kinds of mistake, and a run's own splits."""

import json
import shutil
import subprocess
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus import evaluation
from srl_decoder.corpus.mistakes import cost, mistakes
from srl_decoder.corpus.records import Argument, Record, Span
from support import TESTS, read_json, read_lines, write_lines

STORED = TESTS / "stored" / "1"


def record(*arguments):
    return Record("x" * 20, Span(19, 20), tuple(Argument(*argument) for argument in arguments))


def test_each_kind_of_mistake_and_its_cost():
    gold = record((0, 2, "A"), (2, 4, "B"), (4, 7, "C"), (8, 9, "D"))
    predicted = record((0, 2, "A"), (2, 4, "A"), (4, 5, "B"), (5, 7, "C"))
    assert sorted(mistakes(gold, predicted), key=lambda one: one.kind) == [
        ("missed", "D", None),
        ("spurious", None, "B"),
        ("wrong boundary", "C", "C"),
        ("wrong role", "B", "A"),
    ]
    total = evaluation.count(gold, predicted)
    mended = {
        "missed": record(*[(a.start, a.end, a.role) for a in predicted.arguments], (8, 9, "D")),
        "spurious": record((0, 2, "A"), (2, 4, "A"), (5, 7, "C")),
        "wrong role": record((0, 2, "A"), (2, 4, "B"), (4, 5, "B"), (5, 7, "C")),
    }
    for kind, better in mended.items():
        assert cost(total, kind, 1) == pytest.approx(evaluation.count(gold, better).f1 - total.f1)


@st.composite
def records(draw):
    ends = sorted(draw(st.sets(st.integers(0, 8))))
    roles = st.sampled_from(["A", "B", None])
    spans = [(start, end, draw(roles)) for start, end in pairwise(ends)]
    return record(*(span for span in spans if span[2]))


@given(records(), records())
def test_every_wrong_span_is_in_exactly_one_mistake(gold, predicted):
    found, total = list(mistakes(gold, predicted)), evaluation.count(gold, predicted)
    sides = [sum(bool(one[side]) for one in found) + total.correct for side in (2, 1)]
    assert Counts(total.correct, *sides) == total


def test_a_labellers_run_keeps_its_gold_splits_and_mistakes(srl, models, tmp_path):
    flags = ["--data.split_by=record", "--data.split_seed=3", "--model.head_lr=0.1"]
    result = srl.fit(tmp_path / "a", models["llama"], *flags, "--data.max_train=20")
    for split in ("validation", "test"):
        gold = srl.lines("convert", tmp_path / "a", "--split", split)
        path = tmp_path / "a" / f"{split}-predictions.jsonl"
        assert [row["gold"]["arguments"] for row in read_lines(path)] == [
            row["arguments"] for row in gold
        ]
        assert len({row["id"] for row in read_lines(path)}) == len(gold)
        scores = srl("evaluate", write_lines(tmp_path / "gold.jsonl", gold), path, "--json")
        assert json.loads(scores)["f1"] == result["scores"][split]["f1"]
    assert "--split" in srl.refuses("convert", tmp_path / "a")
    srl("report", tmp_path)
    text = (tmp_path / "report.md").read_text()
    for title in ("error costs", "Role confusions", "Training loss", "Validation loss"):
        assert title in text

    shutil.copytree(tmp_path / "a", tmp_path / "b")
    rows = read_lines(tmp_path / "a" / "validation-predictions.jsonl")
    wrong = next(row for row in rows if row["arguments"] != row["gold"]["arguments"])
    before, wrong["arguments"] = wrong["arguments"], wrong["gold"]["arguments"]
    write_lines(tmp_path / "b" / "validation-predictions.jsonl", reversed(rows))
    (found,) = srl.lines("diff", tmp_path / "a", tmp_path / "b")
    assert (found["id"], found["a"]["arguments"], found["better"]) == (wrong["id"], before, "b")
    assert "B is better" in srl("diff", tmp_path / "a", tmp_path / "b", "--format=html")


def test_a_classifiers_diff_names_the_rows_and_keeps_text_as_text(mask, models, tmp_path):
    rows = [{"text": f"<script>{i}", "label": "ab"[i % 2]} for i in range(40)]
    file = write_lines(tmp_path / "own.jsonl", rows)
    for label in "ab":
        flags = [f"--model.class_weights={{{label}: 99}}", "--model.regime=fine-tuning"]
        mask.fit(
            tmp_path / label, models["bert"], "--data.corpus", file, *flags, "--model.head_lr=0.3"
        )
    found = mask.lines("diff", tmp_path / "a", tmp_path / "b")
    assert [{"text": row["text"], "label": row["gold"]} for row in found] == mask.lines(
        "convert", tmp_path / "a", "--split=validation"
    )
    assert mask("convert", file, "--split=test") == mask("convert", tmp_path / "a", "--split=test")
    for row in found:
        assert rows[int(row["id"].removeprefix("own.jsonl, line ")) - 1]["text"] == row["text"]
        assert (row["a"], row["b"], row["better"]) == ("a", "b", row["gold"])
    assert "<script>" not in mask("diff", tmp_path / "a", tmp_path / "b", "--format=html")
    assert "gold answers differ" not in mask.err
    stored = tmp_path / "b" / "validation-predictions.jsonl"
    write_lines(stored, [line | {"gold": "c"} for line in read_lines(stored)])
    assert mask.lines("diff", tmp_path / "a", tmp_path / "b") == found
    assert f"gold answers differ on {len(found)} examples. A's are used" in mask.err
    write_lines(file, rows[1:])
    assert "data has changed" in mask.refuses("convert", tmp_path / "a", "--split=test")


def test_diff_opens_runs_of_the_first_release_and_refuses_what_is_no_run(srl, mask, tmp_path):
    for shell, name in ((srl, "srl"), (mask, "mask")):
        assert shell("diff", STORED / name, STORED / name) == ""
        assert "differ on 0 of" in shell.err
    assert "not a finished run" in srl.refuses("diff", STORED / "srl", tmp_path)
    assert "belongs to domain-mask" in srl.refuses("diff", STORED / "srl", STORED / "mask")
    twice = [STORED / "srl"] * 2
    assert "no validation predictions" in srl.refuses("diff", *twice, "--split=validation")


def paper_runs(folder, program, blocks, conditions):
    """Ten seeds for each condition in each block, with scores as wide as real ones."""
    for number, (block, change) in enumerate(blocks.items()):
        for place, condition in enumerate(conditions):
            for seed in range(10):
                run = folder / block / condition / str(seed)
                shutil.copytree(STORED / program, run, ignore=lambda *_: ["model", "last.ckpt"])
                result = read_json(run / "result.json") | {"condition": condition, "seed": seed}
                change(result)
                for name in result["scores"]["test"]:
                    size = 1000 if name == "all_o" else 1
                    result["scores"]["test"][name] = size + 40 + 4 * seed + 10 * (place == number)
                (run / "result.json").write_text(json.dumps(result))
    return [folder / block for block in blocks]


@pytest.fixture
def tables(srl, mask, tmp_path):
    def data(name, metric):
        own = {"title": f"{name} (4,169 training texts)", "hash": name}
        return lambda result: result.update(metric=metric, data=result["data"] | own)

    sets = {"ChemProt": "accuracy", "SciERC": "f1", "ACL-ARC": "f1"}
    blocks = {name: data(name, metric) for name, metric in sets.items()}
    folders = paper_runs(tmp_path, "mask", blocks, ["random", "plt", "plt-protected"])
    mask("report", *folders, "--baseline=random", "--output", tmp_path / "mask")
    models = {m: lambda result, m=m: result.update(group=m) for m in ("open-calm-7b", "calm2-7b")}
    folders = paper_runs(tmp_path, "srl", models, ["base", "ps-attn"])
    srl("report", *folders, "--output", tmp_path / "srl")
    return {name: (tmp_path / name / "table.tex").read_text() for name in ("mask", "srl")}


ACL_PAGE = r"""
\documentclass[11pt,twocolumn]{article}
\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}
\usepackage{times,booktabs}
\begin{document} See \ref{tab:masking} and \ref{tab:results}. TABLES \end{document}
"""


@pytest.mark.slow
def test_the_tables_for_a_paper_fit_an_acl_page(tables, tmp_path):
    assert r"method & ChemProt (acc.) & SciERC (F1) & ACL-ARC (F1) \\" in tables["mask"]
    bold = [rf"\textbf{{{score} $\pm$ 12.1}}" for score in ("59.0", "69.0")]
    assert rf"plt & {bold[0]} & {bold[1]} & 59.0 $\pm$ 12.1 \\" in tables["mask"]
    assert tables["srl"].count(r"\textbf") == 2
    if not shutil.which("pdflatex"):
        pytest.skip("the tables are right, but there is no pdflatex to measure them")
    (tmp_path / "page.tex").write_text(ACL_PAGE.replace("TABLES", "".join(tables.values())))
    command = ["pdflatex", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
