"""Each stage's own schedule and optimiser state."""

import json

import pytest
from lightning import Callback

from support import train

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
