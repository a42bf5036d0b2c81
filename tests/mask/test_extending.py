"""A researcher's own objective, weighting, regime and strategy, from YAML and with no patching."""

import pytest
import torch
from transformers import AutoModelForMaskedLM

from domain_mask import Classifier
from support import draws, predictions, read_json, weights, write_experiment

PLAIN = ["--model.strategy=random", "--data.batch_size=20"]


@pytest.mark.slow
def test_an_outside_objective_goes_from_yaml_to_a_reloaded_model(mask, models, tmp_path):
    length = {"class_path": "outside.Length", "init_args": {"unit": 50}}
    conditions = {"length": {"model.objectives": [length]}, "without": {}}
    sections = {"model": {"strategy": "random", "head_lr": 0.01}, "data": {"batch_size": 6}}
    file = write_experiment(tmp_path / "e.yaml", models["bert"], conditions, **sections)
    mask("sweep", file, "--output", tmp_path)
    run, other = (next(tmp_path.glob(f"*/{name}/seed-0")) for name in conditions)
    steps = read_json(run / "result.json")["history"]["steps"]
    assert steps["loss/Length"][-1][1] < steps["loss/Length"][0][1] / 2
    assert len(steps["cosine/Length"]) == len(steps["weight/Length"]) == 10
    assert "length: Length" in (tmp_path / "figures/task_weights.svg").read_text()

    own = weights(run).keys() - weights(other).keys()
    assert own == {"objectives.2.head.weight", "objectives.2.head.bias"}
    expected = predictions(run)
    assert expected != predictions(other)
    found = Classifier.load(run / "model")([row["text"] for row in expected])
    for prediction, row in zip(found, expected, strict=True):
        assert prediction.probabilities == pytest.approx(row["probabilities"], abs=1e-5)


def test_an_outside_weighting_sets_the_weights(mask, models, tmp_path):
    result = mask.fit(tmp_path, models["bert"], *PLAIN, "--model.weighting=outside.ByLoss")
    first = {name: series[0][1] for name, series in result["history"]["steps"].items()}
    total = first["loss/end task"] + first["loss/MLM task text"]
    assert first["weight/end task"] == pytest.approx(first["loss/end task"] / total, abs=1e-5)


def test_an_outside_regime_lists_its_stages(mask, models, tmp_path):
    flags = ["--model.regime=outside.AddedFirst", "--model.objectives=[outside.Length]"]
    steps = mask.fit(tmp_path, models["bert"], *PLAIN, *flags)["history"]["steps"]
    assert [step for step, _ in steps["loss/Length"]] == [1, 2, 3]
    assert [step for step, _ in steps["loss/end task"]] == [4, 5, 6]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--model.objectives=[outside.Length, outside.Length]", "the same name"),
        ("--model.objectives=[outside.Late]", "not a subclass"),
        ("--model.objectives=[length]", "not a class path"),
        ("--model.regime=outside.AddedFirst", "no stage may be empty"),
    ],
)
def test_a_mistake_in_them_gets_one_message(mask, models, tmp_path, flag, cause):
    start = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["bert"],
    ]
    assert cause in mask.refuses(*start, flag)


def test_a_strategy_sees_the_label_and_the_epoch(mask, models):
    _, data = mask.build(models["roberta"], "--model.strategy=outside.Curriculum")
    labels = {example.tokens.ids: example.tokens.label for example in data.examples["train"]}
    seen = set()
    for epoch in (0, 1):
        for text in draws(data, epoch * data.steps_per_epoch).masked("task text"):
            original = dict(zip(text.chosen, text.targets, strict=True))
            label = labels[tuple(original.get(i, token) for i, token in enumerate(text.ids))]
            seen |= {(epoch, label == "Uses", i - 1 >= (len(text) - 2) // 2) for i in text.chosen}
    assert seen == {(0, True, True), (0, False, False), (1, True, False), (1, False, True)}


@torch.no_grad()
def test_an_objective_can_have_every_tokens_state(mask, models):
    module, data = mask.build(models["roberta"], "--model.strategy=random")
    batch = data.collate(data.examples["train"][:5])
    plain = AutoModelForMaskedLM.from_pretrained(models["roberta"]).roberta
    expected = plain(batch.ids, attention_mask=batch.mask)[0]
    found = module.network.eval().token_states(batch)
    torch.testing.assert_close(found[batch.mask], expected[batch.mask], atol=1e-4, rtol=0)
