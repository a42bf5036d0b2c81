"""Each stage's own schedule, optimiser state and validation; and checkpoints between them."""

import json
import shutil
import signal
import time
from types import SimpleNamespace

import pytest
import torch
from lightning import Callback

from rolemask_common.training import callbacks
from rolemask_common.training.metrics import ClassScores
from support import read_json, train, weights

TAPT = json.dumps({"class_path": "tapt", "init_args": {"epochs": 2}})


def test_after_pretraining_the_schedule_and_the_optimiser_start_again(mask, models):
    flags = ["--model.regime", TAPT, "--model.strategy=random", "--data.batch_size=30"]
    flags += ["--model.warmup=0.5", "--model.lr=0.006", "--trainer.max_epochs=3"]
    module, data = mask.build(models["bert"], *flags)
    rates, counts = [], []

    class Watch(Callback):
        def on_train_batch_end(self, trainer, *_):
            (optimizer,) = trainer.optimizers
            rates.append(optimizer.param_groups[0]["lr"])
            counts.append(int(optimizer.state[module.trained_parameters[0]]["step"]))

    history = train(module, data, 10, Watch())
    assert rates == pytest.approx(
        [0.002, 0.004, 0.006, 0.003, *[0.0015, 0.003, 0.0045, 0.006, 0.004, 0.002]]
    )
    assert history["lr"] == pytest.approx(rates)
    assert counts == [1, 2, 3, 4, 1, 2, 3, 4, 5, 6]


def test_lightnings_own_monitor_finds_the_rates(srl, models, tmp_path):
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": str(tmp_path / "log")}}
    flags = [f"--trainer.logger={json.dumps(logger)}", "--trainer.callbacks+=LearningRateMonitor"]
    srl.fit(tmp_path / "run", models["llama"], *flags)
    header = next(tmp_path.rglob("metrics.csv")).read_text().splitlines()[0]
    assert "lr-AdamW/crf_lr" in header


# An epoch has 3 steps.
TWO_STAGES = ["--model.strategy=random", "--data.batch_size=4", "--data.max_train=12"]
TWO_STAGES += ["--trainer.max_epochs=9", "--model.patience=2", "--model.lr=0.01"]
TWO_STAGES += ["--model.second_stage_epochs=4", "--model.second_stage_patience=2"]


@pytest.fixture
def script(monkeypatch):
    """Validation scores by step, in place of the real ones; and the weights at each step's ends."""
    seen = SimpleNamespace(scores={}, validated=[], before={}, after={}, step=0)

    def snapshot(trainer):
        return trainer.lightning_module.network.head.output.weight.detach().clone()

    def start(self, trainer, *_):
        seen.before[trainer.global_step + 1] = snapshot(trainer)

    def end(self, trainer, *_):
        seen.step, seen.after[trainer.global_step] = trainer.global_step, snapshot(trainer)

    def score(self):
        seen.validated.append(seen.step)
        return {"f1": seen.scores.get(seen.step, 0.0)}

    monkeypatch.setattr(callbacks.Progress, "on_train_batch_start", start)
    monkeypatch.setattr(callbacks.Progress, "on_train_batch_end", end)
    monkeypatch.setattr(ClassScores, "compute", score)
    return seen


@pytest.mark.parametrize(("second", "kept", "last"), [(40, 2, 15), (60, 12, 18)])
def test_the_second_stage_starts_from_the_best_weights_and_is_kept_if_it_is_better(
    mask, models, tmp_path, script, second, kept, last
):
    script.scores = {2: 50, 8: 45, 12: second}
    flags = [*TWO_STAGES, "--model.validation_steps=2", "--model.patience=3"]
    steps = mask.fit(tmp_path, models["bert"], *flags)["history"]["steps"]
    # Patience runs out at step 8, and the epoch runs to its end at step 9.
    assert script.validated[:-2] == [2, 4, 6, 8, 9, *range(12, last + 1, 3)]
    assert torch.equal(script.before[10], script.after[2])
    assert steps["loss/MLM task text"][-1][0] == 9
    assert {rate for name in ("lr", "head_lr") for _, rate in steps[name][9:]} == {5e-6}
    assert torch.equal(weights(tmp_path)["head.output.weight"], script.after[kept])


@pytest.mark.parametrize("more", [[], ["--data.packing=true", "--data.workers=1"]])
@pytest.mark.slow
def test_a_run_of_two_stages_resumes_exactly_from_every_checkpoint(
    mask, models, tmp_path, script, monkeypatch, more
):
    script.scores = {4: 50, 15: 60}
    write = callbacks.Checkpoints.on_train_epoch_end

    def write_and_keep(self, trainer, module):
        write(self, trainer, module)
        shutil.copy(self.path, tmp_path / f"{trainer.current_epoch + 1}.ckpt")

    flags = [*TWO_STAGES, "--model.validation_steps=4", *more]
    with monkeypatch.context() as patch:
        patch.setattr(callbacks.Checkpoints, "on_train_epoch_end", write_and_keep)
        expected = mask.fit(tmp_path / "whole", models["bert"], *flags)
    assert (expected["best_epoch"], expected["epochs"]) == (5, 7)
    for epoch in (4, 5) if more else (1, 2, 3, 4, 5, 7):
        run = tmp_path / f"from-{epoch}"
        found = mask.fit(run, models["bert"], *flags, "--ckpt_path", tmp_path / f"{epoch}.ckpt")
        assert found["history"] == expected["history"], epoch
        torch.testing.assert_close(weights(run), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_checkpoints_go_by_elapsed_time(srl, models, tmp_path, monkeypatch):
    clock, written = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(callbacks, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def take_a_minute(self, trainer, *_):
        clock.now += 60
        if trainer.current_epoch == 5:
            raise KeyboardInterrupt

    flags = ["--trainer.max_epochs=7", "--data.max_train=4", "--model.options=[bilstm]"]
    expected = srl.fit(tmp_path / "whole", models["llama"], *flags)
    with monkeypatch.context() as patch:
        patch.setattr(callbacks.Progress, "on_train_batch_end", take_a_minute)
        patch.setattr(
            callbacks.Progress,
            "on_save_checkpoint",
            lambda self, trainer, *_: written.append(trainer.current_epoch + 1),
        )
        start = ["fit", "--config", tmp_path / "whole/config.yaml", "--output", tmp_path / "cut"]
        assert srl.status(*start, "--checkpoint_minutes=1.5") == 130
    assert written == [2, 4]
    srl(*start)
    assert "after step 4" in srl.err
    assert read_json(tmp_path / "cut/result.json")["history"] == expected["history"]
    torch.testing.assert_close(
        weights(tmp_path / "cut"), weights(tmp_path / "whole"), atol=0, rtol=0
    )


@pytest.mark.slow
def test_a_run_that_is_killed_inside_an_epoch_resumes_from_there(mask, models, tmp_path):
    flags = ["--trainer.max_epochs=1", "--data.batch_size=1", "--model.strategy=random"]
    expected = mask.fit(tmp_path / "whole", models["bert"], *flags)
    steps = len(expected["history"]["steps"]["loss"])
    start = ["fit", "--config", tmp_path / "whole/config.yaml", "--output", tmp_path / "cut"]
    checkpoint = tmp_path / "cut/last.ckpt"

    def step_written():
        return torch.load(checkpoint)["global_step"] if checkpoint.exists() else 0

    with mask.start(*start, "--checkpoint_minutes=0") as process:
        while process.poll() is None and step_written() < 3:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert 3 <= (step := step_written()) < steps
    mask(*start)
    assert f"after step {step}\n" in mask.err
    assert read_json(tmp_path / "cut/result.json")["history"] == expected["history"]
    torch.testing.assert_close(
        weights(tmp_path / "cut"), weights(tmp_path / "whole"), atol=0, rtol=0
    )
