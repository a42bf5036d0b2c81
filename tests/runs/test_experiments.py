"""Experiment files, the scale that is chosen, and the estimate of a sweep's disk."""

import re
import shutil

import pytest
import torch

import tiny
from rolemask_common.basics.errors import UserError
from rolemask_common.config.files import read_config
from rolemask_common.modeling import hardware
from rolemask_common.sweeps.experiment import find
from support import ROOT, write_experiment


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text)
    return folder / f"{name}.yaml"


def test_sections_merge_by_name_and_values_are_replaced_whole(tmp_path):
    file = write(
        tmp_path,
        a="model: {lr: 1, options: [x, y], method: {class_path: ps, init_args: {token: last}}}\n"
        "sweep: {seeds: 3, conditions: {one: {model.lr: 5}, two: {model.lr: 6}}}",
        b="model: {lr: 2, clip: 2}",
        c="extends: [a.yaml, b.yaml]\nmodel: {clip: 3, options: [z], method: {class_path: la}}\n"
        "sweep: {conditions: {three: {extends: b.yaml, model: {lr: 7}}, one: {model.clip: 8}}}",
    )
    config, _ = read_config(file)
    assert config["model"] == {"lr": 2, "clip": 3, "options": ["z"], "method": {"class_path": "la"}}
    assert config["sweep"]["seeds"] == 3
    assert list(config["sweep"]["conditions"].items()) == [
        ("one", {"model.clip": 8}),
        ("two", {"model.lr": 6}),
        ("three", {"model.lr": 7, "model.clip": 2}),
    ]


def test_a_shipped_experiment_can_be_extended_or_copied_anywhere(tmp_path):
    shipped = ROOT / "experiments/srl-beyond/cpu.yaml"
    own = write(tmp_path, own="extends: srl-beyond/cpu.yaml")
    copy = shutil.copy(shipped, tmp_path)
    assert read_config(own)[0] == read_config(copy)[0] == read_config(shipped)[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a": "extends: b.yaml", "b": "\nextends: a.yaml"}, r"a.yaml, line 1: .* leads back"),
        ({"a": "\nextends: gone.yaml"}, r"a.yaml, line 2: .* gone.yaml"),
        ({"a": "extends: {b: 1}"}, "a file's name"),
        ({"a": "{}", "b": f"extends: [{'a.yaml, ' * 200}]"}, "more than 100 files"),
    ],
)
def test_a_mistake_in_extends_is_named(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read_config(write(tmp_path, **files))


def test_a_misspelt_option_is_found_in_the_file_that_has_it(srl, tmp_path):
    file = write(tmp_path, a="data: {corpus: sample}\nmodel:\n  lrr: 1", b="extends: a.yaml")
    assert "a.yaml, line 3" in srl.refuses("fit", "--config", file)


@pytest.mark.parametrize(
    ("device", "gigabytes", "scales"),
    [
        ("cpu", 500, "cpu cpu"),
        ("cuda", 8, "cpu cpu"),
        ("cuda", 16, "paper cpu"),
        ("cuda", 32, "paper paper"),
    ],
)
def test_the_scale_is_the_largest_that_the_machine_can_hold(monkeypatch, device, gigabytes, scales):
    monkeypatch.setattr(hardware, "pick_device", lambda: torch.device(device))
    monkeypatch.setattr(hardware, "memory", lambda _: gigabytes * 10**9)
    assert [find(name, None).stem for name in ("mask-scierc", "srl-table1")] == scales.split()
    assert find("mask-scierc", "sample").stem == "sample"


LABELLER = read_config(ROOT / "experiments/srl-labeller/sample.yaml")[0]["model"]["options"]


@pytest.mark.parametrize(
    ("program", "family", "model"),
    [
        ("srl", "llama", {}),
        ("srl", "gpt_neox", {"options": LABELLER}),
        ("mask", "roberta", {"strategy": "random", "trained_layers": 2}),
        ("mask", "bert", {"strategy": "random", "trained_layers": 2, "lora_rank": 8}),
    ],
)
def test_the_disk_estimate_is_what_a_run_writes(request, cache, tmp_path, program, family, model):
    shell = request.getfixturevalue(program)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 5}
    backbone = str(tiny.make(family, tmp_path / "backbone", **sizes))
    sections = {"model": model, "data": {"max_train": 12}, "trainer": {"max_steps": 1}}
    file = write_experiment(tmp_path / "e.yaml", backbone, {"a": {}}, **sections)
    listing = shell("sweep", file, "--output", tmp_path / "sweep", "--dry-run")
    weights, _, states = (1e6 * float(size) for size in re.findall(r"([\d.]+) MB", listing))
    shell("fit", "--config", file, "--output", tmp_path / "run")
    written = (tmp_path / "run/model/weights.safetensors").stat().st_size
    assert weights == pytest.approx(written, rel=0.06)
    cached = sum(path.stat().st_size for path in cache.glob("states/*/*.safetensors"))
    assert states == pytest.approx(cached, rel=0.03, abs=60_000)
