"""A researcher edits code and runs again."""

import csv
import json
import os
import shutil
import sys
import zipfile
from importlib.metadata import version
from types import ModuleType

import pytest

from rolemask_common.provenance import code, sources
from rolemask_common.provenance.hashes import hash_for
from rolemask_common.provenance.sources import Source
from srl_decoder import Labeller, UserError
from support import ROOT, TESTS, read_json, write_experiment, write_lines

IDEAS = {
    "srl": """
from pathlib import Path
from lab_helper import SIGN
from srl_decoder import Method

class Idea(Method):
    def __init__(self, gain: float = 1.0):
        super().__init__()
        self.gain = gain

    def build(self, hidden):
        self.scale = float(Path(__file__).with_name("scale.txt").read_text())
        return hidden

    def features(self, hidden, batch):
        return +hidden * SIGN * self.gain * self.scale
""",
    "mask": """
from pathlib import Path
import numpy as np
from lab_helper import SIGN
from domain_mask import Strategy

class Idea(Strategy):
    def __init__(self, gain: float = 1.0):
        self.gain = gain

    def fit(self, texts, log_probs):
        self.scale = float(Path(__file__).with_name("scale.txt").read_text())

    def scores(self, text):
        return np.exp(+np.linspace(0, 1, len(text.words)) * SIGN * self.gain * self.scale)
""",
}
SAVES_MEANWHILE = """
import os
from pathlib import Path
from lightning import Callback

class Saves(Callback):
    def on_train_end(self, *_):
        os.system(os.environ["MEANWHILE"])
"""
PROGRAMS = {"srl": ("llama", "model.method"), "mask": ("bert", "model.strategy")}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    folder = tmp_path / "lab"
    folder.mkdir()
    (folder / "lab_helper.py").write_text("SIGN = 1\n")
    (folder / "scale.txt").write_text("1.0")
    (folder / "lab_saves.py").write_text(SAVES_MEANWHILE)
    monkeypatch.syspath_prepend(folder)
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def versions_by_row(folder):
    found = {}
    for row in csv.DictReader((folder / "results.csv").open(encoding="utf-8-sig")):
        found.setdefault(row["condition"], []).append(row["code_hash"])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_researchers_day(request, program, models, lab, tmp_path):
    shell, (family, option) = request.getfixturevalue(program), PROGRAMS[program]
    idea, out = lab / "lab_idea.py", tmp_path / "out"
    idea.write_text(IDEAS[program])
    own = {option: "lab_idea.Idea", "grid": {"model.head_lr": [0.1, 0.05]}}
    plain = {option: "base" if program == "srl" else "random"}
    file = write_experiment(
        tmp_path / "e.yaml", models[family], {"plain": plain, "idea": own}, data={"max_train": 12}
    )
    sweep = ["sweep", file, "--output", out]
    shell(*sweep)
    run = out / family / "idea/seed-0"
    old = shutil.copytree(run / "model", tmp_path / "old")
    assert "SIGN = 1" in (run / "plug-ins.txt").read_text()
    assert not list(out.rglob("*.py"))

    idea.write_text(
        f'"""Ideas."""\nimport math\n{IDEAS[program]}  # Done.\nclass Next:\n    x = 1\n'
    )
    shell(*sweep)
    assert "2 of 2 runs are finished already" in shell.err

    for place, before, after, cause in [
        (idea, "= 1.0", "= 2.0", "gain was 1.0 and is 2.0"),
        (lab / "lab_helper.py", "1", "2", "the code of lab_idea.Idea has changed"),
        (lab / "scale.txt", "1", "3", "the file scale.txt has changed"),
        (idea, "+", "-", "the code of lab_idea.Idea has changed"),
    ]:
        was = place.read_text()
        edit(place, before, after)
        for seeds in ("0", "0-1", "1"):
            assert cause in shell.refuses(*sweep, "--seeds", seeds)
        assert cause in shell.refuses("fit", "--config", run / "config.yaml")
        if program == "srl":
            with pytest.raises(UserError, match="since this model was trained"):
                Labeller.load(old)
        place.write_text(was)
    if program == "srl":
        assert Labeller.load(old)(["犬が走る。"])[0]

    # One seed is replaced, and the other condition stays in the report.
    edit(idea, "+", "-")
    shell(*sweep, "--only", "idea", "--rerun", "idea", "--seeds", "1")
    assert "idea/seed-0 is left out" in shell.err
    assert [len(own) for own in versions_by_row(out).values()] == [1, 1]
    assert "not two seeds of the same" in shell.refuses("report", out)
    assert "idea/seed-0" in shell.refuses(*sweep, "--seeds", "0-1")

    shell(*sweep, "--only", "idea", "--seeds", "0-1", "--same-code")
    shell("report", out)
    assert len(versions_by_row(out)["idea"]) == 2
    assert "On the user's word" in (out / "report.md").read_text()
    shell("test", "--config", run / "config.yaml")

    tuned = tmp_path / "tuned"
    tune = ["tune", file, "--output", tuned, "--only", "idea"]
    shell(*tune)
    before = versions_by_row(tuned / "tuning")
    edit(idea, "-", "+")
    assert "--rerun idea " in shell.refuses(*tune)
    shell(*tune, "--rerun", "idea")
    after = {version for own in versions_by_row(tuned / "tuning").values() for version in own}
    assert len(before) == 2
    assert after == set(versions_by_row(tuned)["idea"])
    assert not after & {version for own in before.values() for version in own}


@pytest.mark.slow
def test_a_sweep_runs_the_code_that_it_started_with(srl, models, lab, tmp_path):
    (lab / "lab_idea.py").write_text(IDEAS["srl"])
    ours = tmp_path / "rolemask"
    for package in ("common/src/rolemask_common", "srl_decoder/src/srl_decoder"):
        unneeded = shutil.ignore_patterns("shipped", "__pycache__")
        shutil.copytree(ROOT / "packages" / package, ours / package.split("/")[-1], ignore=unneeded)
    trainer = {"callbacks": [{"class_path": "lab_saves.Saves"}]}
    conditions = {"idea": {"model.method": "lab_idea.Idea"}}
    file = write_experiment(
        tmp_path / "e.yaml", models["llama"], conditions, "0-1", trainer=trainer
    )
    broken = [lab / "lab_helper.py", ours / "srl_decoder/model/crf.py"]
    meanwhile = "; ".join(f"echo 'raise SystemExit(9)' >> {path}" for path in broken)
    environment = os.environ | {"PYTHONPATH": f"{ours}:{lab}", "MEANWHILE": meanwhile}
    srl.process("sweep", file, "--output", tmp_path / "out", env=environment)
    assert all("SystemExit" in path.read_text() for path in broken)
    first, second = versions_by_row(tmp_path / "out")["idea"]
    assert first == second


@pytest.mark.slow
def test_a_run_that_read_a_file_after_its_edit_is_left_out(srl, models, lab, tmp_path):
    (lab / "lab_idea.py").write_text(IDEAS["srl"])
    os.environ["MEANWHILE"] = f"echo 2 > {lab / 'scale.txt'}"
    trainer = {"callbacks": [{"class_path": "lab_saves.Saves"}]}
    conditions = {"idea": {"model.method": "lab_idea.Idea"}}
    file = write_experiment(
        tmp_path / "e.yaml", models["llama"], conditions, "0-1", trainer=trainer
    )
    assert srl.status("sweep", file, "--output", tmp_path / "out") == 1
    assert "seed-1 is left out" in srl.err and "scale.txt" in srl.err
    assert len(versions_by_row(tmp_path / "out")["idea"]) == 1


def test_another_rolemask_keeps_finished_runs_and_adds_no_seed_unasked(srl, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}}, data={"max_train": 8})
    sweep = ["sweep", file, "--output", tmp_path / "out"]
    srl(*sweep)
    path = tmp_path / "out/llama/a/seed-0/result.json"
    stored = read_json(path)
    assert stored["command"].startswith("srl-decoder sweep ") and stored["date"][:2] == "20"
    stored["code"]["rolemask"], stored["versions"]["commit"] = "0" * 32, "abc1234+changed"
    path.write_text(json.dumps(stored))
    srl(*sweep)
    assert "commit abc1234, with uncommitted changes" in (tmp_path / "out/report.md").read_text()
    assert "--same-code" in srl.refuses(*sweep, "--seeds=0-1")
    assert "seeds 0–1" in srl(*sweep, "--seeds=0-1", "--same-code")
    assert "seeds 0–1" in srl("report", tmp_path / "out")


def test_a_new_torch_adds_no_seed_unasked(srl, models, tmp_path, monkeypatch):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}}, data={"max_train": 8})
    sweep = ["sweep", file, "--output", tmp_path / "out"]
    srl(*sweep)
    monkeypatch.setattr(code, "version", lambda n: "9.0+cpu" if n == "torch" else version(n))
    message = srl.refuses(*sweep, "--seeds=0-1")
    assert "was made by torch 2." in message and "(this is 9.0)" in message


@pytest.mark.parametrize(
    ("module", "old", "new", "counts"),
    [
        ("rolemask_common.cli.commands", "runs at once", "runs together", False),
        ("rolemask_common.training.configuration", "The run folder.", "A folder.", False),
        ("rolemask_common.training.runs", "The model is in", "Find it in", False),
        ("rolemask_common.training.task", "Lower the learning rate", "Lower the rate", False),
        ("rolemask_common.training.settings", "makes its own splits", "splits", False),
        ("rolemask_common.reporting.report", "Each seed's score", "Seeds", False),
        ("domain_mask.inference.classifier", "class Prediction", "class Answer", False),
        ("rolemask_common.reporting.scores", "100", "99", True),
        ("rolemask_common.config.seeds", "[:15]", "[:14]", True),
        ("domain_mask.model.tartan", "range(10)", "range(9)", True),
        (
            "domain_mask.training.settings",
            "mask_rate: float = 0.15",
            "mask_rate: float = 0.2",
            True,
        ),
    ],
)
def test_only_what_can_change_a_result_makes_another_rolemask(
    monkeypatch, module, old, new, counts
):
    def hash_now():
        code.hash_of_own.cache_clear()
        return code.Start.of("domain-mask").code["rolemask"]

    before, modules = hash_now(), sources.of_package(module.partition(".")[0])
    text = modules[module].text.decode()
    text = text.replace(old, new)
    assert text.encode() != modules[module].text
    with monkeypatch.context() as patch:
        patch.setitem(modules, module, modules[module]._replace(text=text.encode()))
        after = hash_now()
    code.hash_of_own.cache_clear()
    assert (after != before) == counts


NOTEBOOK = """
from srl_decoder import Method
GAIN = 2.0
def scaled(hidden, by=1):
    return hidden * by * GAIN
class Idea(Method):
    "Words."
    def features(self, hidden, batch):
        return +scaled(hidden)
"""


@pytest.mark.parametrize("place", ["notebook", "zip"])
def test_an_edit_is_noticed_where_a_plug_in_has_no_file(srl, models, tmp_path, monkeypatch, place):
    name, archive = f"lab_in_{place}", tmp_path / "lab.zip"

    def define(text):
        if place == "zip":
            with zipfile.ZipFile(archive, "w") as file:
                file.writestr(f"{name}.py", text)
            monkeypatch.syspath_prepend(archive)
        else:
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
            exec(text, vars(sys.modules[name]))

    define(NOTEBOOK)
    run = tmp_path / "run"
    srl.fit(run, models["llama"], f"--model.method={name}.Idea", "--data.max_train=8")
    for old, new in [("+scaled", "-scaled"), ("2.0", "3.0"), ("by=1", "by=2"), ("* by", "/ by")]:
        define(NOTEBOOK.replace(old, new))
        assert "Idea has changed" in srl.refuses("fit", "--config", run / "config.yaml")
    define("\n\n" + NOTEBOOK.replace("Words.", "Others."))
    assert Labeller.load(run)(["犬が走る。"])[0]


@pytest.mark.parametrize(("program", "name"), [("srl", "sweep"), ("mask", "compare")])
def test_the_code_of_an_earlier_releases_sweep_is_unknown(request, tmp_path, program, name):
    request.getfixturevalue(program)("report", TESTS / "stored/1" / name, "--output", tmp_path)
    assert "the code is unknown" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("return 1", "return 2", True),
        ("LIMIT = 3", "LIMIT = 4", True),
        ("sin as wave", "cos as wave", True),
        ("class Base:", "class Base(int):", True),
        ("return 5", "return 6", True),
        ("return 7", "return 8", False),
        ("import os", "import sys", False),
        ("Words.", "Other words.", False),
        ("LIMIT = 3", "LIMIT = (\n  0x3  # three\n)", False),
    ],
)
def test_what_counts_as_an_edit(old, new, counts):
    text = """
import os
from math import sin as wave
LIMIT = 3
def helper(): return 1
def by_name(): return 5
def unused(): return 7
class Base: pass
class Idea(Base):
    'Words.'
    def f(self, module): return wave(helper()) + getattr(module, "by_name")()
"""
    before, after = (
        hash_for("Idea", {"m": Source(ROOT, one.encode())})
        for one in (text, text.replace(old, new))
    )
    assert (before != after) == counts


def test_a_runs_configuration_works_from_any_folder_and_knows_its_data(
    mask, models, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(models["bert"], "bert")
    rows = [{"text": f"text {n}", "label": "ab"[n % 2]} for n in range(40)]
    write_lines(tmp_path / "rows.jsonl", rows)
    (tmp_path / "terms.txt").write_text("text")
    strategy = "--model.strategy={class_path: knowledge, init_args: {terms: terms.txt}}"
    flags = ["--data.corpus=rows.jsonl", "--data.unlabelled=[terms.txt]", "--run_test=false"]
    result = mask.fit(tmp_path / "run", "bert", strategy, *flags)
    config = tmp_path / "run/config.yaml"
    assert f"revision: {result['backbone']['revision']}" in config.read_text().replace("'", "")

    monkeypatch.chdir(tmp_path / "bert")
    scores = json.loads(mask("test", "--config", config))
    assert read_json(tmp_path / "run/result.json")["scores"]["test"] == scores
    mask(
        "fit",
        "--config",
        config,
        "--output",
        tmp_path / "other",
        "--model.backbone",
        models["roberta"],
    )

    write_lines(
        tmp_path / "rows.jsonl", [*rows, *({"text": f"{n}", "label": "a"} for n in range(9))]
    )
    for command in ("test", "validate", "predict"):
        assert "its data has changed" in mask.refuses(command, "--config", config)
    assert json.loads(mask("test", "--config", config, "--data.test", tmp_path / "rows.jsonl"))
    (tmp_path / "bert/vocab.txt").write_text("[PAD]")
    assert "model.revision" in mask.refuses("fit", "--config", config, "--output", tmp_path / "new")


def test_a_sweep_of_one_condition_reports_the_others_too(srl, models, tmp_path):
    conditions = {name: {"model.method": name} for name in ("base", "eos", "ps")}
    file = write_experiment(tmp_path / "e.yaml", models["llama"], conditions, data={"max_train": 8})
    sweep = ["sweep", file, "--output", tmp_path / "out", "--only"]
    srl(*sweep, "eos", "--run_test=false")
    srl(*sweep, "ps")
    assert "test scores" in srl(*sweep, "base")
    assert list(versions_by_row(tmp_path / "out")) == ["base", "ps"]
    assert "eos/seed-0 is left out, since it has not been tested" in srl.err
