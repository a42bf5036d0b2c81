"""The repo's own rules."""

import ast
import subprocess
import sys

import pytest

from domain_mask.cli import PROGRAM as MASK
from rolemask_common.sweeps.experiment import Experiment
from rolemask_common.training.configuration import Cli, read_yaml
from srl_decoder.cli import PROGRAM as SRL
from support import INPUTS, ROOT

PACKAGES = {"rolemask_common", "srl_decoder", "domain_mask"}
EXPERIMENTS = [p for p in sorted(ROOT.glob("experiments/*/*.yaml")) if p.parent.name != "overlays"]


def test_the_two_programs_import_the_common_package_and_never_each_other():
    paths = list(ROOT.glob("packages/*/src/**/*.py"))
    assert {path.relative_to(ROOT).parts[3] for path in paths} == PACKAGES
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        used = {name.split(".")[0] for name in names} & PACKAGES
        assert used <= {path.relative_to(ROOT).parts[3], "rolemask_common"}, path


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_yaml_builds_its_objects_without_a_download(path, monkeypatch):
    monkeypatch.setattr("rolemask_common.modeling.pretrained.snapshot_download", None)
    program = SRL if path.parent.name.startswith("srl") else MASK
    experiment = Experiment(program, path)
    conditions = experiment.conditions([], [])
    assert {condition.name for condition in conditions} == set(
        read_yaml(path)["sweep"]["conditions"]
    )
    for condition in conditions:
        assert isinstance(condition.cli.model, program.module_class)
    assert conditions[0].cli.make_trainer([], logger=False).max_epochs > 0
    assert {p.stem for p in path.parent.iterdir()} == {"paper", "cpu", "sample"}


def test_the_overlay_goes_over_the_published_settings_and_a_flag_over_both():
    files = [
        ROOT / "experiments" / n for n in ("mask-acl-arc/paper.yaml", "overlays/finish-warmup.yaml")
    ]
    cli = Cli(MASK, "fit", ["--model.patience=9", *(f"--config={file}" for file in files)])
    assert (cli.model.stop_in_warmup, cli.model.patience, cli.model.lr) == (False, 9, 1e-4)
    assert (cli.datamodule.batch_size, cli.config.trainer.max_epochs) == (64, 150)


def test_light_commands_do_not_import_torch(tmp_path):
    gold, stored = str(INPUTS / "score-gold.jsonl"), ROOT / "tests/stored/1"
    script = f"""
import sys
from domain_mask.cli import main as mask
from srl_decoder.cli import main as srl
assert srl(["convert", {gold!r}]) == srl(["evaluate", {gold!r}, {gold!r}]) == 0
assert srl(["report", {str(stored / "srl")!r}, "--output", {str(tmp_path)!r}]) == 0
assert mask(["report", {str(stored / "mask")!r}, "--output", {str(tmp_path)!r}]) == 0
assert not {{"torch", "transformers", "lightning"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
