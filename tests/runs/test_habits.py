"""Each of Lightning's habits works, or is refused by name before training."""

import json
from importlib.metadata import version

import pytest
import torch

from support import read_lines


def callback(name, **arguments):
    spec = {"class_path": f"lightning.pytorch.callbacks.{name}", "init_args": arguments}
    return f"--trainer.callbacks={json.dumps([spec])}"


def test_dotted_init_args_change_one_argument(srl):
    def model(*flags):
        return srl.configure("x", *flags).pipeline.model

    last = {"class_path": "ps", "init_args": {"token": "last"}}
    assert model("--model.method.init_args.token", "last").method == last
    assert model("--model.method.init_args.token=last", "--model.method=la").method == "la"
    assert model("--model.method.class_path=la").method == "la"
    flags = ["--model.options.init_args.size=8", "--model.options.init_args.dropout=1e-1"]
    found = model("--model.options=[words, bilstm]", *flags).options
    assert (found[0], found[1]["init_args"]["size"]) == ("words", 8)
    assert "tokn" in srl.refuses("fit", "--model.method.init_args.tokn=last")
    assert "names no class" in srl.refuses("fit", "--model.lr.init_args.a=1")


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--optimizer=SGD", "optimizer"),
        ("--lr_scheduler.class_path=StepLR", "lr_scheduler"),
        ("--trainer.limit_test_batches=1", "trainer.limit_test_batches"),
        (callback("WeightAveraging"), "WeightAveraging"),
        (callback("EMAWeightAveraging"), "EMAWeightAveraging"),
        (callback("StochasticWeightAveraging", swa_lrs=0.1), "StochasticWeightAveraging"),
        (callback("LearningRateFinder"), "LearningRateFinder"),
        (callback("EarlyStopping", monitor="val_loss"), "EarlyStopping"),
    ],
)
def test_what_cannot_work_is_refused_by_name(mask, tmp_path, flag, name):
    assert f"{name} cannot" in mask.refuses("fit", "--output", tmp_path / "run", flag)
    assert not (tmp_path / "run").exists()


def test_an_optimiser_in_a_file_is_refused_too(srl, tmp_path):
    (tmp_path / "c.yaml").write_text("optimizer: {class_path: torch.optim.SGD}\n")
    assert "optimizer cannot" in srl.refuses("fit", "--config", tmp_path / "c.yaml")


def test_early_stopping_follows_the_validation_loss(mask, models, tmp_path):
    stopping = callback("EarlyStopping", monitor="validation/loss", min_delta=9, patience=1)
    flags = ["--model.regime=fine-tuning", "--trainer.max_epochs=5", "--model.max_length=8"]
    result = mask.fit(tmp_path / "run", models["bert"], *flags, stopping)
    assert result["epochs"] == 2
    rows = read_lines(tmp_path / "run" / "validation-predictions.jsonl")
    loss = -torch.tensor([row["probabilities"][row["gold"]] for row in rows]).log().mean()
    best = result["history"]["epochs"][result["best_epoch"] - 1]
    assert best["loss"] == pytest.approx(float(loss), abs=1e-4)
    staged = ["--model.backbone", models["bert"], "--data.corpus=sample", "--model.regime=tapt"]
    staged += ["--model.strategy=random", "--output", tmp_path / "tapt"]
    assert "several stages" in mask.refuses("fit", *staged, stopping)


def test_version_and_help(srl, capsys):
    for arguments in (["--version"], ["fit", "--help"]):
        with pytest.raises(SystemExit, match="0"):
            srl.cli.main(arguments)
    out = capsys.readouterr().out
    assert out.startswith(f"srl-decoder (rolemask {version('rolemask')})\n")
    assert out.index("--model.method") < out.index("--data.corpus") < out.index("--trainer.")
