"""Mistakes in options and folders, faults in a run, and what a stored file may not do."""

import json
import os
import resource
import shutil
import signal

import pytest
import torch

from rolemask_common.training.callbacks import Progress
from support import INPUTS, read_json, write_experiment


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model.lrr=1"], "model.lrr"),
        (["--model.method=sp"], "base, eos, la, ps, ps-attn"),
        (["--model.method=no.such.Class"], "PYTHONPATH"),
        (["--model.method=os.system"], "not a subclass"),
        (['--model.options=[{"class_path": "bilstm", "init_args": {"sise": 3}}]'], "sise"),
        (["--model.backbone=./no such/folder"], "no such folder"),
        (["--model.dictionary=nowhere"], "dictionary"),
        (["--data.batch_size=0"], "data.batch_size must be above 0"),
        (["--data.corpus=missing.jsonl"], "missing.jsonl: No such file"),
        (["--config=missing.yaml"], "missing.yaml: No such file"),
        (["--trainer.devices=9999"], "9999 devices"),
        (["--trainer.accelerator=gpu"], "torch sees 0"),
        (["--trainer.accumulate_grad_batches=2"], "data.batch_size"),
        (["--model.method=outside.NotANumber"], "the loss is not finite at step 1"),
    ],
)
def test_a_mistake_in_fit_gets_one_message(srl, models, tmp_path, arguments, cause):
    start = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["llama"],
    ]
    assert cause in srl.refuses(*start, *arguments)
    assert not (tmp_path / "result.json").exists()


def test_a_misspelt_key_or_option_is_found_with_its_line(mask, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["bert"], {"a": {"model.stratgy": "plt"}})
    assert "e.yaml, line 5" in mask.refuses("sweep", file)
    text = file.read_text().replace("stratgy", "strategy")
    for old, new, line in (
        ("max_epochs", "epocs", 7),
        ("seeds", "seed", 2),
        ("corpus:", "corpus: [", 11),
    ):
        file.write_text(text.replace(old, new))
        assert f"e.yaml, line {line}" in mask.refuses("sweep", file)
    assert "--variantt" in mask.refuses("score", "-", "--model=x", "--variantt=original")
    assert "mask-acl-arc" in mask.refuses("sweep", "mask-acl")
    assert "srl-decoder" in mask.refuses("sweep", "srl-table1/sample")


def test_a_folder_that_keep_model_would_destroy_is_refused_before_any_run(mask, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["bert"], {"a": {}})
    message = mask.refuses("sweep", file, "--output", tmp_path / "out", "--keep-model", tmp_path)
    assert "not a model folder" in message
    assert list(tmp_path.iterdir()) == [file]


def test_a_model_of_the_wrong_kind(mask, models):
    message = mask.refuses("score", INPUTS / "sentences.txt", "--model", models["llama"])
    assert "a llama model" in message
    assert "bert, roberta, xlm-roberta" in message


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_needed(srl, models, tmp_path):
    huge = shutil.copytree(
        models["llama"], tmp_path / "huge", ignore=lambda *_: ["model.safetensors"]
    )
    sizes = {"hidden_size": 2**16, "intermediate_size": 2**18, "num_hidden_layers": 200}
    (huge / "config.json").write_text(json.dumps(read_json(huge / "config.json") | sizes))
    file = write_experiment(tmp_path / "e.yaml", str(huge), {"ps": {}})
    assert "GB of memory" in srl.refuses("sweep", file, "--output", tmp_path / "out")


def test_a_model_folder_is_checked_and_runs_no_code(srl, mask, models, tmp_path, monkeypatch):
    srl.fit(tmp_path, models["llama"])
    model = tmp_path / "model"
    card = read_json(model / "rolemask.json")
    label = ["label", INPUTS / "sentences.txt", "--model", model]
    assert "belongs to srl-decoder" in mask.refuses("classify", *label[1:])
    assert "not a model folder" in srl.refuses(*label[:-1], models["llama"])

    (model / "brought.py").write_text("raise SystemExit('code from the folder ran')")
    monkeypatch.syspath_prepend(model)
    for changes, cause in (
        ({"format_version": 99}, "newer than this release"),
        ({"design": card["design"] | {"method": "brought.Method"}}, "may run no code"),
        ({"design": card["design"] | {"roles": ["one"]}}, "does not fit"),
        ({"design": {}}, "damaged"),
    ):
        (model / "rolemask.json").write_text(json.dumps(card | changes))
        assert cause in srl.refuses(*label)
    (model / "rolemask.json").write_text(json.dumps(card))
    (model / "weights.safetensors").write_bytes((model / "weights.safetensors").read_bytes()[:-9])
    assert "damaged" in srl.refuses(*label)


def test_a_checkpoint_is_never_unpickled(srl, tmp_path):
    class Touch:
        def __reduce__(self):
            return (os.mkdir, (str(tmp_path / "ran"),))

    torch.save({"state_dict": Touch()}, tmp_path / "a.ckpt")
    assert "more than weights" in srl.refuses(
        "test", "--data.corpus=sample", "--ckpt_path", tmp_path / "a.ckpt"
    )
    assert not (tmp_path / "ran").exists()


def test_a_backbones_own_code_is_not_trusted(mask, models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "remote")
    (folder / "own.py").write_text("raise SystemExit('remote code ran')")
    config = read_json(folder / "config.json") | {
        "auto_map": {"AutoConfig": "own.C", "AutoModelForMaskedLM": "own.M"}
    }
    (folder / "config.json").write_text(json.dumps(config))
    assert len(mask.lines("score", INPUTS / "reviews.csv", "--model", folder)) == 5


@pytest.mark.parametrize("fault", ["Ctrl-C", "SIGTERM", "full disk"])
def test_a_fault_in_the_second_epoch_leaves_the_first_and_no_result(
    srl, models, tmp_path, monkeypatch, fault
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # A shell starts a background job with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def strike(self, trainer, *_):
        if trainer.current_epoch == 1 and fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        elif trainer.current_epoch == 1:
            signal.raise_signal(signal.SIGINT if fault == "Ctrl-C" else signal.SIGTERM)

    command = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["llama"],
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "on_train_batch_end", strike)
        try:
            status = srl.status(*command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGINT, signal.default_int_handler)
    assert status == {"Ctrl-C": 130, "SIGTERM": 143, "full disk": 2}[fault]
    assert not (tmp_path / "result.json").exists()
    assert not list(tmp_path.glob(".*.partial"))
    srl(*command)
    assert "after step 3" in srl.err
    assert read_json(tmp_path / "result.json")["epochs"] == 3


def test_a_closed_pipe_ends_a_command_quietly(srl):
    read, write = os.pipe()
    os.close(read)
    process = srl.start("convert", "sample", stdout=write)
    os.close(write)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)


def test_an_endless_line_is_refused_under_a_memory_cap(mask):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)

    with open("/dev/zero") as endless:
        process = mask.start("convert", "-", stdin=endless, preexec_fn=cap)
        assert "standard input, line 1: longer than" in process.communicate(timeout=60)[1]
    assert process.returncode == 2
