"""DAPT with steps of its own, a linear head on frozen states, and draws of a few labels."""

import re
import shutil
from collections import Counter

import pytest
import torch
from lightning import Callback
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

import tiny
from domain_mask import Classifier
from domain_mask.training import pretraining
from rolemask_common.training.callbacks import Checkpoints
from support import read_json, read_lines, weights, write_experiment

PROBE = {"trained_layers": 0, "pooling": "mean", "head": "linear", "strategy": "random"}
DATA = {"labels_per_class": 2, "unlabelled": ["sample"], "batch_size": 4}
FLAGS = [
    *(f"--model.{name}={value}" for name, value in PROBE.items()),
    *(f"--data.{name}={value}" for name, value in DATA.items()),
]


def dapt(**arguments):
    return f"--model.regime={ {'class_path': 'dapt', 'init_args': arguments} }"


def adapted(run):
    return AutoModelForMaskedLM.from_pretrained(run / "model/adapted").state_dict()


def alike(first, second, tolerance=0.0):
    return all(torch.allclose(first[name], second[name], 0, tolerance) for name in first)


def test_draws_share_a_pretraining_whose_steps_are_its_own(mask, models, cache, tmp_path):
    runs = [tmp_path / str(seed) for seed in range(3)]
    start = [models["bert"], *FLAGS, dapt(steps=5, seeds=2)]
    first = mask.fit(runs[0], *start)
    (record,) = cache.glob("pretrainings/*/finished.json")
    assert [step for step, _ in read_json(record)["steps"]["loss"]] == [1, 2, 3, 4, 5]
    assert first["epochs"] == 1 and "loss/MLM sample" not in first["history"]["steps"]

    mask.fit(runs[1], *start, "--seed_everything=1")
    third = mask.fit(runs[2], *start, "--seed_everything=2", "--data.labels_per_class=3")
    assert third["pretraining"] == first["pretraining"] | {"seed": 0, "steps": 5}
    assert third["backbone"]["name"] == models["bert"]
    assert len(list(cache.glob("pretrainings/*"))) == 2
    assert alike(adapted(runs[0]), adapted(runs[2]))
    assert not alike(adapted(runs[0]), adapted(runs[1]))


@pytest.mark.parametrize(
    "change", ["--model.mask_rate=0.3", "--data.mlm_batch_size=2", "--model.strategy=whole-word"]
)
def test_other_mlm_settings_get_another_pretraining(mask, models, cache, tmp_path, change):
    start = [models["roberta"], *FLAGS, dapt(steps=2)]
    mask.fit(tmp_path / "a", *start)
    mask.fit(tmp_path / "b", *start, change)
    assert not alike(adapted(tmp_path / "a"), adapted(tmp_path / "b"))


def test_an_edited_strategy_gets_another_pretraining(mask, models, cache, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file, source = tmp_path / "edited.py", "from domain_mask import Strategy\nclass Own(Strategy):"
    start = [models["roberta"], *FLAGS, dapt(steps=1), "--model.strategy=edited.Own"]
    for number, (body, count) in enumerate([("x = 1", 1), ("x=1  # the same", 1), ("x = 2", 2)]):
        file.write_text(f"{source}\n    {body}\n")
        mask.fit(tmp_path / str(number), *start)
        assert len(list(cache.glob("pretrainings/*"))) == count


def test_an_interrupted_pretraining_resumes_to_the_same_weights(
    mask, models, cache, tmp_path, monkeypatch
):
    class Interrupt(Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == 3:
                raise OSError(5, "interrupted")

    monkeypatch.setattr(pretraining, "_EPOCH_STEPS", 2)
    monkeypatch.setattr(pretraining, "Checkpoints", lambda path: Checkpoints(path, seconds=0))
    start = [models["roberta"], *FLAGS, dapt(steps=5)]
    mask.fit(tmp_path / "whole", *start)
    (record,) = cache.glob("pretrainings/*/finished.json")
    history = read_json(record)["steps"]
    shutil.rmtree(cache)
    with monkeypatch.context() as patch:
        patch.setattr(pretraining, "Progress", lambda _: Interrupt())
        with pytest.raises(AssertionError, match="interrupted"):
            mask.fit(tmp_path / "cut", *start)
    assert list(cache.glob("pretrainings/*/last.ckpt"))
    mask.fit(tmp_path / "cut", *start)
    assert read_json(record)["steps"] == history
    assert alike(adapted(tmp_path / "whole"), adapted(tmp_path / "cut"))


@pytest.mark.parametrize("family", ["roberta", "distilbert", "modernbert"])
def test_the_head_is_linear_in_the_mean_states_of_the_exported_encoder(
    mask, cache, tmp_path, family
):
    backbone = tiny.make(family, tmp_path / "backbone")
    regime = dapt(steps=4, lr=0.01, keep=[2], use=2)
    mask.fit(tmp_path / "run", backbone, *FLAGS, regime, "--data.packing=true")
    run = (tmp_path / "run").rename(tmp_path / "moved")
    shutil.rmtree(cache)
    mask("export", run, "--encoder", "--output", tmp_path / "encoder")
    assert "--encoder" in mask.refuses("export", run, "--output", tmp_path / "classifier")

    encoder = AutoModel.from_pretrained(tmp_path / "encoder")
    tokenizer, head = AutoTokenizer.from_pretrained(tmp_path / "encoder"), weights(run)
    assert set(head) == {"head.output.weight", "head.output.bias"}
    stored = read_lines(run / "test-predictions.jsonl")
    for row, found in zip(stored, Classifier.load(run)([r["text"] for r in stored]), strict=True):
        ids = tokenizer(row["text"], return_tensors="pt")["input_ids"]
        mean = encoder(ids).last_hidden_state[0].mean(0)
        expected = (head["head.output.weight"] @ mean + head["head.output.bias"]).softmax(0)
        for probabilities in (row["probabilities"], found.probabilities):
            assert list(probabilities.values()) == pytest.approx(expected.tolist(), abs=1e-5)


def test_the_mlm_loss_is_that_of_score_on_the_test_texts(mask, models, cache, tmp_path):
    backbone, run = models["roberta"], tmp_path / "run"
    result = mask.fit(run, backbone, *FLAGS, dapt(steps=3, lr=0.01), "--data.mlm_test_texts=99")
    texts = ["score", run / "test-predictions.jsonl", "--spacing=7", "--model"]
    before, after = (
        [-p for line in mask.lines(*texts, model) for p in line["log_probs"]]
        for model in (backbone, run / "model/adapted")
    )
    worst = [loss for _, loss in sorted(zip(before, after, strict=True))[-(len(after) // 10) :]]
    scores = result["scores"]["test"]
    assert scores["mlm_loss"] == pytest.approx(sum(after) / len(after), abs=1e-3)
    assert scores["mlm_loss_worst"] == pytest.approx(sum(worst) / len(worst), abs=1e-3)


def test_each_seed_draws_its_own_labels_and_as_many_again_for_validation(mask, models, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("text,label\n" + "".join(f"text {n},{n % 3}\n" for n in range(60)))

    def read(seed, count=2):
        flags = [f"--data.corpus={file}", f"--data.labels_per_class={count}"]
        return mask.configure(
            models["roberta"], *flags, f"--seed_everything={seed}"
        ).pipeline.read()

    first, second = read(0), read(1)
    assert Counter(e.label for e in first.splits["train"]) == dict.fromkeys("012", 2)
    assert first.splits["train"] == read(0).splits["train"] != second.splits["train"]
    assert first.splits["test"] == second.splits["test"]
    assert first.summary == second.summary != read(0, 3).summary


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--data.labels_per_class=500"], "needs 500 different texts"),
        (["--model.trained_layers=0"], "MLM has nothing to train"),
        ([dapt(steps=5, use=3)], "use is one of them"),
        ([dapt(steps=5, epochs=3)], "not both"),
        ([dapt(seeds=3)], "need steps"),
    ],
)
def test_settings_that_cannot_work_are_refused(mask, models, tmp_path, flags, cause):
    start = ["--model.backbone", models["roberta"], "--data.corpus=sample", "--output", tmp_path]
    assert cause in mask.refuses("fit", *start, *flags)


def test_a_sweep_gives_the_gain_by_dose_and_each_condition_its_own_seeds(
    mask, models, cache, tmp_path
):
    conditions = {
        "none": {"model.regime": "fine-tuning"},
        "half": {"model.regime.init_args.use": 1, "against": []},
        "whole": {"against": ["none", "half"]},
    }
    regime = {"class_path": "dapt", "init_args": {"steps": 2, "keep": [1], "seeds": 1}}
    sections = {"model": PROBE | {"regime": regime}, "data": DATA | {"mlm_test_texts": 3}}
    base = write_experiment(tmp_path / "a.yaml", models["roberta"], conditions, "0-1", **sections)
    file = tmp_path / "e.yaml"
    file.write_text(f"extends: {base}\nsweep: {{seeds_of: {{half: 1}}}}")
    out = mask("sweep", file, "--output", tmp_path / "sweep")
    assert re.findall(r"^(\w+) is .* (none|half)\b", out, re.M) == [
        ("whole", "none"),
        ("whole", "half"),
    ]
    assert [path.name for path in tmp_path.glob("sweep/*/half/*")] == ["seed-1"]
    report = (tmp_path / "sweep/report.md").read_text()
    assert "figures/dose.svg" in report and re.search(r"\| whole +\| +1 \| +\d", report)
    assert len(list(cache.glob("pretrainings/*"))) == 1
    mask("sweep", file, "--output", tmp_path / "sweep")
    assert "5 of 5 runs are finished already" in mask.err


def test_pretraining_within_a_run_validates_no_untrained_head(mask, models, tmp_path):
    regime = "--model.regime={class_path: tapt, init_args: {epochs: 2}}"
    result = mask.fit(tmp_path, models["roberta"], regime, "--model.strategy=random")
    assert [scores["epoch"] for scores in result["history"]["epochs"]] == [3]


@pytest.mark.slow
def test_two_ranks_and_two_jobs_pretrain_once_as_one_process_does(mask, models, cache, tmp_path):
    regime = {"class_path": "dapt", "init_args": {"steps": 3, "seeds": 1}}
    model = PROBE | {"regime": regime, "dropout": 0.0}
    sections = {"model": model, "data": DATA, "trainer": {"precision": "64-true"}}
    file = write_experiment(tmp_path / "e.yaml", models["roberta"], {"a": {}}, "0-1", **sections)
    mask("sweep", file, "--output", tmp_path / "two", "--trainer.devices=2", "--jobs=2")
    assert len(list(cache.glob("pretrainings/*"))) == 1
    shutil.rmtree(cache)
    mask("fit", "--config", file, "--output", tmp_path / "one")
    assert alike(adapted(tmp_path / "one"), adapted(tmp_path / "two/roberta/a/seed-1"), 1e-9)
