"""The repo's own rules."""

import ast
import functools
import graphlib
import json
import re
import subprocess
import sys

import pytest

from domain_mask.cli import PROGRAM as MASK
from rolemask_common.config.files import read_config
from rolemask_common.sweeps.experiment import Experiment
from rolemask_common.training.configuration import Configuration
from srl_decoder.cli import PROGRAM as SRL
from support import INPUTS, ROOT, TESTS

FOLDERS = {
    "rolemask_common": "basics storage config provenance modeling reporting training sweeps cli",
    "srl_decoder": "corpus japanese features propbank events model reports inference training",
    "domain_mask": "corpus model masks methods reports linear training auto inference",
}
"""From the bottom up."""
EXPERIMENTS = [p for p in sorted(ROOT.glob("experiments/*/*.yaml")) if p.parent.name != "overlays"]


@functools.cache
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
    assert {module.split(".")[0] for module in graph} == set(FOLDERS)
    for module, used in graph.items():
        assert {name.split(".")[0] for name in used} <= {module.split(".")[0], "rolemask_common"}


def test_imports_run_one_way():
    graph = imports()
    # This raises, and names the modules, if there is a cycle.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("package", FOLDERS)
def test_no_folder_imports_one_above_it(package):
    folders = FOLDERS[package].split()
    (source,) = ROOT.glob(f"packages/*/src/{package}")
    assert set(folders) == {path.parent.name for path in source.glob("*/__init__.py")}

    entrances = {path.stem for path in source.glob("*.py")} - {"__init__"}
    assert entrances <= ({"__main__", "cli", "from_python"} - set(folders))

    def height(module):
        own, folder, *_ = [*module.split("."), None]
        if own != package:
            return None
        return folders.index(folder) if folder in folders else len(folders)

    for module, used in imports().items():
        above = [
            n
            for n in used
            if None not in (height(n), height(module)) and height(n) > height(module)
        ]
        assert not above, f"{module} imports {above}"


@pytest.mark.parametrize("package", FOLDERS)
def test_a_class_name_means_one_thing_in_a_package(package):
    trees = (ast.parse(p.read_bytes()) for p in ROOT.glob(f"packages/*/src/{package}/**/*.py"))
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert not {name for name in names if name[0] != "_" and names.count(name) > 1}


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
    assert not Configuration(MASK, "fit", [f"--config={files[0]}"]).pipeline.model.stop_in_warmup


def test_only_the_japanese_folder_and_the_corpus_readers_hold_japanese_words():
    """Docstrings may quote some, and an export has three sample texts and a range of characters."""
    word, holding = re.compile("[ぁ-ヿ一-鿿]"), {}
    for path in ROOT.glob("packages/*/src/**/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        texts = [s for s in strings if isinstance(s, str) and not re.fullmatch(r".*。|\[.*\]", s)]
        if path.parent.name not in ("japanese", "corpus") and any(map(word.search, texts)):
            holding[path.name] = list(filter(word.search, texts))
    assert not holding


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


def test_labelling_and_classifying_need_no_torch():
    done = subprocess.run([sys.executable, TESTS / "without_torch.py"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    (own, propbank), labels = json.loads(done.stdout)
    assert own == [["猫が", "SBJ"], ["魚を", "OB1"]]
    assert propbank == [["猫が", "Arg0"], ["魚を", "Arg1"]]
    assert labels == ["word", "e", "u"]
