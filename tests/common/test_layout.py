"""The repo's own rules."""

import ast
import graphlib
import subprocess
import sys

import pytest

from domain_mask.cli import PROGRAM as MASK
from rolemask_common.storage.config_files import read_config
from rolemask_common.sweeps.experiment import Experiment
from rolemask_common.training.configuration import Configuration
from srl_decoder.cli import PROGRAM as SRL
from support import INPUTS, ROOT

PACKAGES = {"rolemask_common", "srl_decoder", "domain_mask"}
EXPERIMENTS = [p for p in sorted(ROOT.glob("experiments/*/*.yaml")) if p.parent.name != "overlays"]


def imports():
    """For each of our modules, the others that it names in any import, late or for types."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts[3:]).removesuffix(".__init__"): path
        for path in ROOT.glob("packages/*/src/**/*.py")
    }
    found = {}
    for module, path in paths.items():
        found[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in paths else node.module for name in names}
            elif isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
    return {module: used & paths.keys() for module, used in found.items()}


def test_the_two_programs_import_the_common_package_and_never_each_other():
    graph = imports()
    assert {module.split(".")[0] for module in graph} == PACKAGES
    for module, used in graph.items():
        assert {name.split(".")[0] for name in used} <= {module.split(".")[0], "rolemask_common"}


def test_imports_run_one_way():
    graph = imports()
    # This raises, and names the modules, if there is a cycle.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_every_yaml_builds_its_objects_without_a_download(path, monkeypatch):
    monkeypatch.setattr("rolemask_common.modeling.hub.snapshot_download", None)
    program = SRL if path.parent.name.startswith("srl") else MASK
    experiment = Experiment(program, path)
    conditions = experiment.conditions([], [])
    assert {condition.name for condition in conditions} == set(
        read_config(path)[0]["sweep"]["conditions"]
    )
    for condition in conditions:
        assert isinstance(condition.configuration.pipeline, program.pipeline())
    assert conditions[0].configuration.make_trainer([], logger=False).max_epochs > 0
    assert {p.stem for p in path.parent.iterdir()} == {"paper", "cpu", "sample"}


def test_the_overlay_goes_over_the_published_settings_and_a_flag_over_both():
    files = [
        ROOT / "experiments" / n for n in ("mask-acl-arc/paper.yaml", "overlays/finish-warmup.yaml")
    ]
    found = Configuration(MASK, "fit", ["--model.patience=9", *(f"--config={f}" for f in files)])
    model, data = found.pipeline.model, found.pipeline.data
    assert (model.stop_in_warmup, model.patience, model.lr) == (False, 9, 1e-4)
    assert (data.batch_size, found.config.trainer.max_epochs) == (64, 150)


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


def test_using_a_model_imports_no_training_stack(models):
    stored = ROOT / "tests/stored/1"
    script = f"""
import sys
from domain_mask import Classifier, Scorer
from srl_decoder import Labeller
assert Labeller.load({str(stored / "srl")!r}, backbone={models["llama"]!r})(["猫が走る。"])[0]
assert Classifier.load({str(stored / "mask")!r}, backbone={models["roberta"]!r})(["A text."])
loaded = {{"lightning", "torchmetrics", "wandb", "datasets"}} & set(sys.modules)
assert not loaded, loaded
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
