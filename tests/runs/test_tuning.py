"""Grids, testing a run later, folds and learning curves."""

import csv
import json
import shutil

import pytest
import yaml

from rolemask_common.sweeps import sweep
from rolemask_common.sweeps.experiment import Experiment
from rolemask_common.sweeps.grid import points
from support import read_json, write_experiment, write_lines

QUICK = ["--data.max_train=8", "--data.max_eval=4"]


def with_sweep(file, **more):
    config = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(config | {"sweep": config["sweep"] | more}, sort_keys=False))
    return file


@pytest.fixture
def misleading(models, tmp_path):
    """Class weights make a model say one label. Validation wants a, and the test wants b."""
    data = {"batch_size": 8}
    for split, labels in (("train", "ab" * 40), ("validation", "aaab"), ("test", "abbb")):
        rows = [{"text": f"the same {split}", "label": label} for label in labels]
        data[split] = str(write_lines(tmp_path / f"{split}.jsonl", rows))
    model = {"regime": "fine-tuning", "strategy": "random", "head_lr": 0.03, "metric": "accuracy"}
    file = write_experiment(
        tmp_path / "e.yaml", models["roberta"], {"only": {}}, "0-1", model=model, data=data
    )
    return with_sweep(file, grid={"model.class_weights": [{"b": 99}, {"a": 99}]}, grid_seeds=0)


@pytest.mark.slow
def test_tune_picks_on_validation_data_and_goes_on_when_interrupted(mask, misleading, tmp_path):
    output, launch = tmp_path / "out", sweep.launch

    def interrupted(program, started, jobs, *more):
        launch(program, started, jobs[:1], *more)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep, "launch", interrupted)
        assert mask.status("tune", misleading, "--output", output) == 130
    (loser,) = output.rglob("result.json")
    written = loser.stat().st_mtime_ns
    mask("tune", misleading, "--output", output)
    assert loser.stat().st_mtime_ns == written
    trials = read_json(output / "tuning.json")["trials"]
    assert [(t["scores"], t["picked"]) for t in trials] == [([25.0], False), ([75.0], True)]
    tried = [read_json(path) for path in output.glob("tuning/*/*/*/result.json")]
    assert [list(result["scores"]) for result in tried] == [["validation"]] * 2

    finals = [read_json(output / f"roberta/only/seed-{seed}/result.json") for seed in (0, 1)]
    assert [result["scores"]["test"]["accuracy"] for result in finals] == [25.0, 25.0]
    assert finals[0]["seconds"] in [result["seconds"] for result in tried]
    assert json.loads(mask("test", "--config", loser.parent / "config.yaml"))["accuracy"] == 75.0

    assert "seeds 0–1: test scores" in mask("report", output)
    assert "picked" in (output / "report.md").read_text()
    with (output / "tuning" / "results.csv").open() as file:
        assert [row["model.class_weights"] for row in csv.DictReader(file)] == [
            '{"b": 99.0}',
            '{"a": 99.0}',
        ]


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({}, "needs sweep.grid"),
        ({"lr": [1]}, "no dotted option"),
        ({"model.lr": 0.1}, "a list of values"),
        ({"model.rate": [1, 2]}, "no option 'model.rate'"),
        ({"model.lr": list(range(1, 41)), "model.clip": list(range(1, 41))}, "1,000 comb"),
        ({"data.split_seed": [0, 1]}, "changes the validation split"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(srl, models, tmp_path, grid, cause):
    file = with_sweep(write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}}), grid=grid)
    assert cause in srl.refuses("tune", file, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_conditions_own_option_is_not_tuned(srl, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}, "b": {"model.lr": 0.5}})
    with_sweep(file, grid={"model.lr": [0.1, 0.2]})
    listed = [line.split()[-1] for line in srl("tune", file, "--dry-run").splitlines()[:3]]
    assert listed == [f"llama/{name}/seed-0" for name in ("a+lr=0.1", "a+lr=0.2", "b")]


@pytest.mark.parametrize(
    ("in_file", "flags", "point", "rate"),
    [
        ({}, [], {}, 0.5),
        ({"lr": 0.1}, [], {}, 0.1),
        ({}, ["--model.lr=0.2"], {}, 0.2),
        ({}, [], {"model.lr": 0.3}, 0.3),
    ],
)
def test_a_tuned_value_gives_way_to_any_other(srl, models, tmp_path, in_file, flags, point, rate):
    conditions = {"a": {"tuned": {"model.lr": 0.5, "model.head_lr": 0.7}}}
    file = write_experiment(tmp_path / "e.yaml", models["llama"], conditions, model=in_file)
    experiment = Experiment(srl.cli.PROGRAM, with_sweep(file, grid={"model.lr": [0.3, 0.4]}))
    assert len(points(experiment, "a", [])) == 2
    (condition,) = experiment.conditions(flags, [])
    if point:
        condition = experiment.varied(condition, "a+point", point, flags)
    settings = condition.configuration.pipeline.model
    assert (settings.lr, settings.head_lr) == (rate, 0.7)


@pytest.mark.parametrize(("program", "family"), [("srl", "llama"), ("mask", "bert")])
def test_a_run_that_is_tested_later_equals_one_tested_at_once(
    request, models, tmp_path, program, family
):
    shell, flags = request.getfixturevalue(program), [*QUICK, "--model.head_lr=0.1"]
    once, later = tmp_path / "once", tmp_path / "later"
    expected = shell.fit(once, models[family], *flags)
    untested = shell.fit(later, models[family], *flags, "--run_test=false")
    assert "test" not in untested["scores"]
    shell("test", "--config", later / "config.yaml", "--data.max_eval=3")
    assert "not recorded" in shell.err
    assert read_json(later / "result.json") == untested
    written = (later / "model" / "weights.safetensors").stat().st_mtime_ns
    assert (
        json.loads(shell("test", "--config", later / "config.yaml")) == expected["scores"]["test"]
    )
    assert (later / "model" / "weights.safetensors").stat().st_mtime_ns == written
    found = read_json(later / "result.json")
    own = {name: untested[name] for name in ("seconds", "condition", "command", "date")}
    assert found == expected | own
    for name in ("counts.json", "test-predictions.jsonl", "validation-predictions.jsonl"):
        assert (later / name).read_text() == (once / name).read_text()


@pytest.mark.parametrize(
    ("program", "flags"), [("srl", []), ("srl", ["--data.split_by=record"]), ("mask", [])]
)
def test_each_example_is_tested_in_one_fold(request, program, flags):
    def splits(*more):
        corpus = request.getfixturevalue(program).configure("x", *flags, *more).pipeline.read()
        return {n: [json.dumps(corpus.as_json(e)) for e in s] for n, s in corpus.splits.items()}

    whole = splits()
    everything = sorted(item for part in whole.values() for item in part)
    folds = [splits("--data.folds=4", f"--data.fold={fold}") for fold in range(4)]
    assert sorted(item for fold in folds for item in fold["test"]) == everything
    for fold, following in zip(folds, [*folds[1:], folds[0]], strict=True):
        assert sorted(item for part in fold.values() for item in part) == everything
        assert fold["validation"] == following["test"]
    assert splits("--data.split_seed=1")["test"] != whole["test"]


def test_sizes_and_folds_cross_the_conditions(srl, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}})
    listed = srl("sweep", with_sweep(file, sizes=[5, 10], folds=3), "--dry-run").splitlines()
    names = [f"llama+size-{size}+fold-{fold}/a/seed-0" for size in (5, 10) for fold in range(3)]
    assert [line.split()[-1] for line in listed[:-1]] == names


def test_each_size_is_compared_with_the_baseline_at_that_size(srl, models, tmp_path):
    for size in (4, 8):
        for method in ("base", "ps"):
            flags = [f"--data.max_train={size}", "--data.max_eval=3", f"--model.method={method}"]
            srl.fit(tmp_path / f"{method}-{size}", models["llama"], *flags)
    out = srl("report", tmp_path, "--baseline=base-4")
    assert out.count("seed noise") == 2
    assert "base-8, but" in out
    assert (tmp_path / "figures" / "learning_curves.svg").exists()
    shutil.rmtree(tmp_path / "base-8")
    assert "ps-8 is not compared" in srl("report", tmp_path, "--baseline=base-4")


def test_the_report_gives_the_mean_over_folds(mask, models, tmp_path):
    flags, scores = ["--data.folds=3", "--model.regime=fine-tuning", "--model.max_length=8"], []
    for fold in range(3):
        run = tmp_path / str(fold) / "plain"
        result = mask.fit(run, models["bert"], *flags, f"--data.fold={fold}")
        scores.append(result["scores"]["test"]["f1"])
    out = mask("report", *(tmp_path / str(fold) for fold in range(3)), "--output", tmp_path)
    assert out.splitlines()[0].endswith(" on the model-labelled sample, seed 0: test scores")
    assert "By class: fold 1 " in (tmp_path / "report.md").read_text()
    table = (tmp_path / "report.md").read_text().partition("## Cross-validation")[2]
    assert f"{sum(scores) / 3:.2f} ±" in table.partition("##")[0]
