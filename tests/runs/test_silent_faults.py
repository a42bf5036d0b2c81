"""Faults that would otherwise give a wrong model, score or report with no warning."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from safetensors.torch import load_file, save_file

from rolemask_common.sweeps.experiment import Experiment
from rolemask_common.training.callbacks import Progress
from support import INPUTS, ROOT, read_json, weights, write_experiment, write_lines

TEXTS = INPUTS / "sentences.txt"
STORED = ROOT / "tests/stored/1"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "srl", tmp_path / "run")


def zero_some(path):
    content = bytearray(path.read_bytes())
    middle = len(content) * 2 // 3
    content[middle : middle + 400] = bytes(400)
    path.write_bytes(content)


def interrupt(shell, folder, backbone, monkeypatch):
    def strike(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise RuntimeError("struck")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="struck"):
        patch.setattr(Progress, "on_train_batch_end", strike)
        shell.fit(folder, backbone, "--trainer.max_epochs=2")
    return folder / "last.ckpt"


def test_under_slurm_a_stray_checkpoint_is_not_loaded(srl, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    srl.fit(tmp_path / "plain", models["llama"], "--seed_everything=2")
    shutil.copy(interrupt(srl, tmp_path / "cut", models["llama"], monkeypatch), "hpc_ckpt_1.ckpt")
    os.environ.update(SLURM_NTASKS="1", SLURM_JOB_NAME="mine", SLURM_JOB_ID="7")
    srl.fit(tmp_path / "slurm", models["llama"], "--seed_everything=2")
    torch.testing.assert_close(weights(tmp_path / "slurm"), weights(tmp_path / "plain"))


def test_a_moved_runs_config_scores_its_own_model(srl, models, tmp_path):
    own = srl.fit(tmp_path / "a", models["llama"], "--model.head_lr=0.1")["scores"]["test"]
    config = (tmp_path / "a").rename(tmp_path / "moved") / "config.yaml"
    other = srl.fit(tmp_path / "a", models["llama"], "--model.head_lr=1e-9")["scores"]["test"]
    assert json.loads(srl("test", "--config", config)) == own != other
    assert json.loads(srl("test", "--config", config, "--output", tmp_path / "a")) == other


def test_zeroed_bytes_are_noticed_in_a_shard_the_weights_and_a_checkpoint(
    srl, models, cache, tmp_path, monkeypatch
):
    srl.fit(tmp_path / "a", models["llama"])
    zero_some(next(cache.glob("states/*/*.safetensors")))
    srl.fit(tmp_path / "b", models["llama"])
    assert "is damaged" in srl.err
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"))

    file = tmp_path / "a/model/weights.safetensors"
    label = ["label", TEXTS, "--model", tmp_path / "a"]
    expected, stored = srl(*label), {name: t.clone() for name, t in load_file(file).items()}
    zero_some(file)
    assert "do not match its checksum" in srl.refuses(*label)
    save_file(stored, file)
    assert srl(*label) == expected

    checkpoint = interrupt(srl, tmp_path / "c", models["llama"], monkeypatch)
    zero_some(checkpoint)
    assert "damaged" in srl.refuses("test", "--data.corpus=sample", "--ckpt_path", checkpoint)


def test_an_emptied_fingerprint_or_a_cache_that_cannot_be_written_stops_nothing(
    srl, mask, models, cache, tmp_path
):
    srl.fit(tmp_path / "srl", models["llama"])
    mask.fit(tmp_path / "mask", models["bert"], "--model.regime=fine-tuning")

    def use():
        return srl("label", TEXTS, "--model", tmp_path / "srl"), mask(
            "classify", TEXTS, "--model", tmp_path / "mask"
        )

    expected = use()
    for memo in cache.glob("fingerprints/files/*"):
        memo.write_text("")
    assert use() == expected
    # Nobody can write under a file, not even root.
    os.environ["ROLEMASK_CACHE"] = str(TEXTS / "cache")
    assert use() == expected


def test_yaml_means_what_was_typed(mask, models, tmp_path):
    file = tmp_path / "e.yaml"
    text = f"""
sweep:
  seeds: 010
  baseline: 1.10
  conditions:
    1.10: {{model.lr: 1e-4}}
    1.1: {{model.lr: 2e-4, data.cache: yes}}
    no: {{model.lr: 3e-4}}
seed_everything: 010
model: {{backbone: {models["bert"]}, protect: [no]}}
data: {{corpus: sample, label_column: no, cache: no}}
"""
    file.write_text(text)
    experiment = Experiment(mask.cli.PROGRAM, file)
    conditions = experiment.conditions([], [])
    assert [condition.name for condition in conditions] == ["1.10", "1.1", "no"]
    assert (experiment.sweep["seeds"], experiment.baseline) == (10, "1.10")
    first, second, _ = (condition.configuration for condition in conditions)
    assert (first.seed, first.pipeline.model.protect) == (10, ["no"])
    assert (first.pipeline.data.label_column, first.pipeline.data.cache) == ("no", False)
    assert second.pipeline.data.cache is True
    assert mask.configure(models["bert"], "--seed_everything", "010").seed == 10
    file.write_text(text.replace("1.1:", "no:"))
    assert "line 8: broken YAML: no is given twice" in mask.refuses("sweep", file)
    file.write_text(text + "data.cache: true\n")
    assert "'data.cache' is given twice" in mask.refuses("sweep", file)


def test_a_closed_pipe_abandons_no_file(srl, run, tmp_path):
    read, write = os.pipe()
    os.close(read)
    process = srl.start("report", run, "--output", tmp_path / "out", stdout=write, stderr=write)
    os.close(write)
    assert process.wait(120) == 0
    assert {"report.html", "report.md", "results.csv"} <= set(os.listdir(tmp_path / "out"))


@pytest.mark.slow
def test_a_run_folder_may_bring_no_code(run, models):
    (run / "brought.py").write_text("raise SystemExit('code from the folder ran')")
    card = read_json(run / "model/rolemask.json")
    card["design"]["method"] = "brought.Method"
    (run / "model/rolemask.json").write_text(json.dumps(card))
    script = f"""
from srl_decoder.cli import main
for model in (".", "model"):
    assert main(["label", {str(TEXTS)!r}, "--model", model, "--backbone", {models["llama"]!r}]) == 2
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=run, capture_output=True, text=True)
    assert done.stderr.count("may run no code") == 2


def test_control_characters_reach_no_report_and_no_terminal(mask, models, tmp_path):
    odd = "\x1b[2J\x07\u202e"
    rows = [{"text": f"text {n} {odd}", "label": f"{n % 2}{odd}"} for n in range(30)]
    corpus = write_lines(tmp_path / f"a{odd}.jsonl", rows)
    mask.fit(tmp_path / f"run{odd}", models["bert"], f"--data.corpus={corpus}")
    said = mask.out + mask.err
    said += mask("report", tmp_path / f"run{odd}", "--output", tmp_path / "out") + mask.err
    said += mask("score", corpus, "--model", models["bert"], "--format=html")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not set("\x1b\x07\u202e") & set(said + "".join(path.read_text() for path in files))
    assert all(len(ElementTree.parse(p).getroot()) for p in files if p.suffix == ".svg")


def test_weights_follow_the_umask(mask, models, tmp_path):
    before = os.umask(0o027)
    try:
        mask.fit(tmp_path / "run", models["bert"], "--model.regime=fine-tuning")
        mask("export", tmp_path / "run", "--output", tmp_path / "exported")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.safetensors")] == [0o640] * 2


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--seed_everything=-1", "seed_everything must be from 0"),
        ("--trainer.check_val_every_n_epoch=0", "must be above 0"),
        ("--model.lr=.inf", "model.lr must be above 0 and finite"),
        ("--model.head_lr=.nan", "model.head_lr must be above 0"),
        ("--model.weight_decay=-0.1", "model.weight_decay must be 0 or more"),
        ("--model.regime={class_path: meta-tartan, init_args: {lr: -1}}", "lr must be 0 or more"),
    ],
)
def test_a_value_that_cannot_work_is_refused(mask, models, tmp_path, flag, cause):
    start = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["bert"],
    ]
    assert cause in mask.refuses(*start, flag)


def test_a_result_with_any_key_missing_gives_a_report_or_a_message(srl, run, monkeypatch):
    monkeypatch.setattr("rolemask_common.reporting.document.Figure.render", lambda *_: b"")
    whole, refused = (run / "result.json").read_text(), set()
    for outer, value in json.loads(whole).items():
        for inner in [None, *(list(value)[:4] if isinstance(value, dict) else [])]:
            result = json.loads(whole)
            del (result[outer] if inner else result)[inner or outer]
            (run / "result.json").write_text(json.dumps(result))
            if srl.status("report", run):
                assert "result.json" in srl.err
                refused.add(f"{outer}.{inner}")
    assert {"data.hash", "backbone.name", "scores.validation", "seed.None"} <= refused


def test_a_git_lfs_pointer_is_called_one(srl, run, models, tmp_path):
    backbone = shutil.copytree(models["llama"], tmp_path / "backbone")
    (backbone / "model.safetensors").unlink()
    (backbone / "pytorch_model.bin").write_text(POINTER)
    assert "Git LFS pointer" in srl.refuses("label", TEXTS, "--model", run, "--backbone", backbone)
    (run / "model/weights.safetensors").write_text(POINTER)
    assert "Git LFS pointer" in srl.refuses("label", TEXTS, "--model", run)


@pytest.mark.slow
def test_two_sweeps_share_one_folder(srl, models, tmp_path):
    conditions = {name: {"model.method": name} for name in ("base", "ps")}
    file = write_experiment(tmp_path / "e.yaml", models["llama"], conditions, seeds="0-1")
    sweeps = [srl.start("sweep", file, "--output", tmp_path / "out") for _ in range(2)]
    said = [sweep.communicate(timeout=240)[1] for sweep in sweeps]
    assert [sweep.returncode for sweep in sweeps] == [0, 0], said
    assert "".join(said).count("The model is in") == len(list(tmp_path.rglob("result.json"))) == 4
    assert not list(tmp_path.rglob("failure.json"))


@pytest.mark.parametrize(
    ("array", "shards", "expected"),
    [
        ([1, 2, 3, 4, 5], "", "1/5 2/5 3/5 4/5 5/5"),
        ([3], "", "3/5"),
        ([2, 4], "", "2/5 4/5"),
        ([0, 1, 2, 3, 4], "", "5/5 1/5 2/5 3/5 4/5"),
        ([7], "8", "7/8"),
        ([2, 7], "", ""),
    ],
)
def test_an_array_task_keeps_its_share_when_it_is_sent_again(tmp_path, array, shards, expected):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/program").write_text('#!/bin/sh\necho "$4"\n')
    (tmp_path / "bin/program").chmod(0o755)
    shares = []
    for task in array:
        values = {"ID": task, "MIN": array[0], "MAX": array[-1], "COUNT": len(array)}
        env = os.environ | {f"SLURM_ARRAY_TASK_{name}": str(v) for name, v in values.items()}
        command = ["bash", ROOT / "experiments/sweep.sbatch", "program", "experiment"]
        env |= {"VENV": str(tmp_path), "SHARDS": shards}
        shares += subprocess.run(command, env=env, capture_output=True, text=True).stdout.split()
    assert shares == expected.split()
