"""How long a sweep says that it will take."""

from itertools import count, product
from types import SimpleNamespace

import pytest

from rolemask_common.sweeps import timing
from rolemask_common.sweeps.forecast import Estimate, Forecast
from rolemask_common.training.schedule import Period, Timetable
from support import write_experiment


def test_a_sweep_says_how_long_it_will_take(srl, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}}, data={"batch_size": 8})
    srl("sweep", file, "--output", tmp_path)
    assert "the whole sweep takes about" in srl.err


def test_the_forecast_follows_each_conditions_pace_and_then_its_real_time(capsys):
    forecast = Forecast(["slow", "quick"] * 10, at_once=2)
    forecast.paced("slow", Estimate(900, 3600, 36000))
    forecast.paced("quick", Estimate(180, 720, 7200))
    forecast.paced("slow", Estimate(925, 3700, 37000))
    forecast.finished("slow", 240)
    forecast.finished("quick", 1200)
    said = [line.partition("about ")[2] for line in capsys.readouterr().err.splitlines()]
    middle = "if each run stops at its first chance. Each further epoch of them all adds"
    assert said == [
        f"10.0 hours {middle} 2.5 hours, up to 100.0 hours.",
        f"6.0 hours {middle} 1.5 hours, up to 60.0 hours.",
        f"80 minutes {middle} 15 minutes, up to 10.3 hours.",
        "2.0 hours.",
    ]


def test_the_shortest_run_is_one_that_never_gains():
    for patience, every, share, limit in product((None, 1, 3), (None, 4), (0, 0.5), (-1, 11)):
        timetable = Timetable([Period(None, patience, every)], max_epochs=10)
        last, interval = 30 if limit < 0 else limit, every or 3
        validations = enumerate(range(interval, last, interval))
        stops = [s for waited, s in validations if waited >= (patience or 99) and s >= share * last]
        assert timetable.possible_steps(3, limit, share) == range([*stops, last][0], last + 1)


@pytest.mark.parametrize(
    ("program", "family", "condition", "epochs"),
    [
        ("srl", "llama", {}, "50"),
        ("mask", "bert", {"model.patience": 2}, "3 to 50"),
        ("mask", "bert", {"model.warmup": 0.2, "model.stop_in_warmup": False}, "10 to 50"),
        (
            "mask",
            "bert",
            {"model.regime": {"class_path": "dapt", "init_args": {"steps": 10**6}}}
            | {"data.unlabelled": ["sample"]},
            "4 to 50",
        ),
    ],
)
def test_a_dry_run_times_a_few_steps(
    request, models, tmp_path, monkeypatch, program, family, condition, epochs
):
    monkeypatch.setattr(timing, "time", SimpleNamespace(monotonic=count(0, 600).__next__))
    sections = {"trainer": {"max_epochs": 50}, "data": {"max_train": 12, "batch_size": 4}}
    file = write_experiment(tmp_path / "e.yaml", models[family], {"a": condition}, **sections)
    shell = request.getfixturevalue(program)
    records = len(
        shell.configure(models[family], "--data.max_train=12").pipeline.read().splits["train"]
    )
    out = shell("sweep", file, "--output", tmp_path / "out", "--dry-run", "--time-steps")
    assert f"an epoch takes {10 * -(-records // 4)} minutes, and a run has {epochs}\n" in out
    assert "the whole sweep takes about" in out
    assert not (tmp_path / "out").exists()
