"""Every benchmark runs at a tiny size, and its two sides agree. No time is looked at."""

import importlib
import json
from contextlib import nullcontext

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks import __main__ as bench
from benchmarks import race, score, start, tfidf
from benchmarks.gpu_check import __main__ as gpu_check
from domain_mask.corpus.readers import SAMPLES, read_labelled
from rolemask_common.modeling.packing import Packing
from support import ROOT


def plain_scores(settings):
    """Each token's log-probability from transformers alone, one pass for each token."""
    tokenizer = AutoTokenizer.from_pretrained(settings["encoder"])
    model = AutoModelForMaskedLM.from_pretrained(settings["encoder"])

    @torch.no_grad()
    def score_text(text):
        encoding = tokenizer(text, return_tensors="pt")
        ids, words = encoding.input_ids[0], torch.tensor([-1, *encoding.word_ids()[1:-1], -1])
        places = torch.arange(len(ids))
        own = places[1:-1]
        hidden = (words == words[own, None]) & (places >= own[:, None])
        logits = model(torch.where(hidden, tokenizer.mask_token_id, ids)).logits[own - 1, own]
        return logits.log_softmax(1)[own - 1, ids[own]].tolist()

    return lambda n: [value for text in settings["sentences"][n] for value in score_text(text)]


class HereSide:
    """A side in this process, which saves its imports. minicons is not installed for tests."""

    def __init__(self, name, settings, python=None):
        module, function = name.split(".")
        side = getattr(importlib.import_module(f"benchmarks.{module}"), function)
        self.work = (plain_scores if function == "minicons" else side)(settings)
        self.seconds, self.values, self.last = [], [], {"peak": 0}

    def run(self, number):
        self.seconds.append(1.0)
        self.values.append(self.work(number))
        return self.values[-1]


@pytest.fixture
def rows(models, capsys, monkeypatch):
    def run(*names):
        monkeypatch.chdir(ROOT)
        tiny = ["--decoder", models["llama"], "--encoder", models["roberta"], "--sample-data"]
        bench.main([*names, "--json", *tiny])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize("name", bench.NAMES)
@pytest.mark.slow
def test_a_benchmark_runs_to_its_end(rows, srl, models, tmp_path, monkeypatch, name):
    monkeypatch.setattr(race.Side, "start", lambda *given: nullcontext(HereSide(*given)))
    monkeypatch.setattr(score, "minicons_python", str)
    monkeypatch.setattr("benchmarks.crf._REPEATS", 1)
    monkeypatch.setattr("benchmarks.classify._CLASSES", 3)
    monkeypatch.setattr("benchmarks.classify._SIZES", (10, 100))
    monkeypatch.setattr("benchmarks.start._ROUNDS", 1)
    monkeypatch.setattr("benchmarks.start._ginza", lambda: ["cat"])
    # Each process takes seconds to start, so a command runs in one of its settings.
    sides = start._sides
    monkeypatch.setattr(start, "_sides", lambda s: {tuple(x.command): x for x in sides(s)}.values())
    if name in ("labeller", "start"):
        srl.fit(tmp_path, models["llama"])
    found = rows(name, "--labeller", str(tmp_path))
    assert found
    assert all(row["name"].startswith(name.removesuffix("s")) for row in found)


@pytest.mark.slow
def test_sides_race_in_processes_of_their_own(rows):
    (row,) = rows("crf-decode")
    assert min(row["peak_mb"]) > 0


def test_the_tfidf_baseline_learns_its_training_set(monkeypatch, capsys):
    monkeypatch.setattr(tfidf, "read_public", lambda *_: read_labelled(SAMPLES / "citations.jsonl"))
    monkeypatch.setattr("sys.argv", ["tfidf"])
    tfidf.main()
    assert capsys.readouterr().out.splitlines()[-1].endswith("100.0000,100.0000")


def test_the_gpu_check_runs_on_a_cpu_and_says_so(capsys):
    assert gpu_check.main(["--only", "muon", "authors-code", "speed"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("No GPU was found")
    assert out.count("  ok\n") == out.count(" ms plain") == 2


def test_the_gpu_check_fails_when_the_packed_path_is_wrong(capsys, monkeypatch):
    monkeypatch.setattr(
        Packing, "unpack", lambda self, rows: rows.flatten(0, 1).flip(0)[self.slots]
    )
    assert gpu_check.main(["--only", "srl base"]) == 1
    assert "FAILED: srl base" in capsys.readouterr().out


@pytest.mark.gpu
def test_the_gpu_check_passes_on_a_gpu():
    assert gpu_check.main(["--only", "srl", "mask"]) == 0
