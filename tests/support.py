"""Running the two programs as a user does, and building their parts as fit does."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import torch
import yaml
from lightning import Trainer
from lightning.pytorch.plugins import MixedPrecision
from safetensors.torch import load_file

from domain_mask.methods.draws import Step
from rolemask_common.training.callbacks import History
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.data import Position
from rolemask_common.training.pipeline import assemble

TESTS = Path(__file__).parent
INPUTS = TESTS / "inputs"
ROOT = TESTS.parent


class Shell:
    def __init__(self, package, capsys):
        self.package, self.capsys = package, capsys
        self.cli = importlib.import_module(f"{package}.cli")

    def status(self, *arguments):
        self.capsys.readouterr()
        status = self.cli.main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return status

    def __call__(self, *arguments):
        assert self.status(*arguments) == 0, self.err
        return self.out

    def lines(self, *arguments):
        return [json.loads(line) for line in self(*arguments).splitlines()]

    def refuses(self, *arguments):
        """The one message of a command that must end as a user's mistake does."""
        assert self.status(*arguments) == 2, self.err
        assert "Traceback" not in self.err
        return self.err.splitlines()[-1]

    def fit(self, folder, backbone, *arguments):
        start = ["--model.backbone", backbone, "--data.corpus=sample", "--trainer.max_epochs=1"]
        self("fit", "--output", folder, *start, *arguments)
        return read_json(folder / "result.json")

    def start(self, *arguments, launcher=(), **options):
        command = [sys.executable, *launcher, "-m", self.package, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, **pipes | options)

    def process(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def configure(self, backbone, *arguments):
        start = ["--model.backbone", backbone, "--data.corpus=sample"]
        return Configuration(self.cli.PROGRAM, "fit", [str(a) for a in (*start, *arguments)])

    def build(self, backbone, *arguments):
        """The module and the data, ready to give batches, with no trainer."""
        configuration, self.notes = self.configure(backbone, *arguments), []
        pipeline, epochs = configuration.pipeline, configuration.config.trainer.max_epochs
        made = assemble(
            pipeline, pipeline.read(), 0, configuration.runtime, epochs, self.notes.extend
        )
        return made.task, made.data


def train(module, data, steps, *callbacks, **options):
    """Each logged name's values, from a plain Trainer."""
    history = History()
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    options = {"accelerator": "cpu", "limit_val_batches": 0, **quiet, **options}
    Trainer(max_steps=steps, callbacks=[history, *callbacks], **options).fit(module, data)
    return {name: [value for _, value in series] for name, series in history.steps.items()}


def draws(data, number=0):
    """What a step of the first stage draws its texts from."""
    return Step(data, Position(0, *divmod(number, data.steps_per_epoch)))


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out


def with_tests_on_path(**more):
    """An environment in which the outside plug-ins of tests/outside.py can be imported."""
    paths = [str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), **more}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def predictions(run):
    """A run's test predictions as predict prints them, without the gold answers."""
    rows = read_lines(run / "test-predictions.jsonl")
    dropped = {"gold"} if "arguments" in rows[0] else {"gold", "id"}
    return [{key: value for key, value in row.items() if key not in dropped} for row in rows]


def write_lines(path, values):
    text = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)
    path.write_text(text, encoding="utf-8")
    return path


def weights(run):
    return load_file(run / "model" / "weights.safetensors")


def write_experiment(path, backbone, conditions, seeds="0", **sections):
    config = {
        "sweep": {"seeds": seeds, "conditions": conditions},
        "trainer": {"max_epochs": 1} | sections.get("trainer", {}),
        "model": {"backbone": backbone} | sections.get("model", {}),
        "data": {"corpus": "sample"} | sections.get("data", {}),
    }
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def scaled(scale):
    """A real gradient scaler. The arithmetic stays fp32, so results can be compared closely."""

    class ScalerOnly(MixedPrecision):
        def autocast_context_manager(self):
            return torch.autocast("cpu", enabled=False)

    return ScalerOnly("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=scale))


def use_hub(monkeypatch, url, cache):
    """Point the hub's client, here and in child processes, at a test's own server."""
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
