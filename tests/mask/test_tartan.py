import copy
import json
from itertools import pairwise

import pytest
import torch
from lightning import Callback
from lightning.pytorch.plugins import DoublePrecision, MixedPrecision
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM

from domain_mask.corpus.readers import SAMPLES, read_labelled
from domain_mask.model import tartan
from rolemask_common.config.seeds import derive
from rolemask_common.training.callbacks import History
from support import draws, scaled, train, weights, write_lines

ALWAYS = {"lr", "head_lr", "gradient_norm", "tokens"}
SMALL = ["--data.batch_size=6", "--data.meta_batch_size=4", "--data.batch_tokens=100"]
SMALL += ["--model.strategy=random", "--model.dropout=0"]


def padded(rows, value):
    return torch.tensor([[*row, *[value] * (max(map(len, rows)) - len(row))] for row in rows])


def test_a_step_equals_the_plain_step_of_the_method(mask, models):
    module, data = mask.build(
        models["roberta"],
        *SMALL,
        "--trainer.precision=64",
        "--model.clip=0.5",
        "--model.warmup=0",
        "--data.unlabelled=[sample]",
    )
    model = AutoModelForMaskedLM.from_pretrained(models["roberta"]).double()
    head = copy.deepcopy(module.network.head).double()
    shared, everything = list(model.roberta.parameters()), [*model.parameters(), *head.parameters()]

    def classify(examples, head):
        ids = padded([example.tokens.ids for example in examples], 1)
        first = model.roberta(ids, attention_mask=ids != 1)[0][:, 0]
        logits = head.output(torch.tanh(head.dense(first)))
        return F.cross_entropy(logits, torch.tensor([example.label for example in examples]))

    def mlm(texts):
        ids = padded([text.ids for text in texts], 1)
        labels = torch.full_like(ids, -100)
        for row, text in zip(labels, texts, strict=True):
            row[text.chosen] = torch.tensor(text.targets, dtype=torch.long)
        return F.cross_entropy(model(ids, attention_mask=ids != 1).logits.transpose(1, 2), labels)

    def gradient(loss):
        return torch.cat(
            [g.flatten() for g in torch.autograd.grad(loss, shared, retain_graph=True)]
        )

    losses = [classify(data.global_batch(0, 0), head)]
    losses += [mlm(draws(data).masked(corpus)) for corpus in ("task text", "sample")]
    fitting, other = draws(data).validation_pair()
    assert not {e.tokens.text for e in fitting} & {e.tokens.text for e in other}
    torch.manual_seed(derive(0, "head", 0))
    with DoublePrecision().forward_context():
        fresh, previous = tartan.Head(16, 6), float("inf")
    optimizer = torch.optim.AdamW(fresh.parameters(), lr=1e-3, weight_decay=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        loss = classify(fitting, fresh)
        loss.backward(inputs=list(fresh.parameters()))
        optimizer.step()
        if abs(previous - loss.item()) < 1e-3:
            break
        previous = loss.item()
    g_val = gradient(classify(other, fresh))
    logits = 0.01 * torch.stack([F.cosine_similarity(gradient(loss), g_val, 0) for loss in losses])
    (logits.softmax(0) * torch.stack(losses)).sum().backward()
    assert torch.nn.utils.clip_grad_norm_(everything, 0.5) > 0.5
    expected = [p.grad.clone() for p in everything]
    torch.optim.AdamW(model.parameters(), lr=1e-4, betas=(0.9, 0.98), weight_decay=0.01).step()
    torch.optim.AdamW(head.parameters(), lr=1e-3, weight_decay=0.1).step()

    ours = [*module.network.encoder.mlm.parameters(), *module.network.head.parameters()]
    seen = []

    class Gradients(Callback):
        def on_before_optimizer_step(self, *_):
            seen.extend(p.grad.clone() for p in ours)

    train(module, data, 1, Gradients(), precision="64-true")
    torch.testing.assert_close(module.weightings[0].logits, logits, atol=1e-10, rtol=0)
    # Adam's first step shows little more than each gradient's sign, so check those too.
    torch.testing.assert_close(seen, expected, atol=1e-10, rtol=0)
    torch.testing.assert_close(ours, everything, atol=1e-9, rtol=0)


def test_a_task_that_helps_gains_weight_and_one_that_harms_loses_it(mask, models, tmp_path):
    rows = [
        {"text": f"{word} {word} {i}", "label": word} for word in ("yes", "no") for i in range(40)
    ]
    file = write_lines(tmp_path / "easy.jsonl", rows)
    arguments = ["--data.corpus", file, "--model.lr=1e-3", "--model.head_lr=0.03"]
    arguments += ["--data.batch_size=16", "--data.batch_tokens=1000", "--trainer.max_epochs=10"]
    arguments += ["--model.regime=fine-tuning", "--model.weighting=meta-tartan"]
    arguments += ["--model.objectives=[outside.Helps, outside.Harms]"]
    history = train(*mask.build(models["roberta"], *SMALL, *arguments), 40)
    assert history["weight/Helps"][-1] > 1 / 3 + 0.005
    assert history["weight/Harms"][-1] < 1 / 3 - 0.01


def test_loss_scaling_changes_neither_the_cosines_nor_the_step(mask, models):
    plain, under_scaler = (mask.build(models["roberta"], *SMALL) for _ in range(2))
    expected, found = train(*plain, 3), train(*under_scaler, 3, plugins=scaled(2.0**16))
    for name in ("cosine/end task", "cosine/MLM task text", "loss"):
        assert found[name] == pytest.approx(expected[name], abs=1e-5)
    torch.testing.assert_close(
        under_scaler[0].state_dict(), plain[0].state_dict(), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("where", ["in real fp16", "in the validation gradient alone"])
def test_a_step_that_overflows_is_skipped_and_leaves_the_task_weights(mask, models, where):
    module, data = mask.build(models["roberta"], *SMALL)
    if where == "in real fp16":
        plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=2.0**30))
    else:
        weighting = module.weightings[0]
        plugin, gradient = scaled(2.0**30), weighting._validation_gradients
        weighting._validation_gradients = lambda given: (g * 1e38 for g in gradient(given))
    before = copy.deepcopy(module.state_dict())
    train(module, data, 1, plugins=plugin)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert plugin.scaler.get_scale() == 2.0**29


def test_a_weighting_that_multiplies_gradients_loses_no_fp16_step(mask, models):
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=1024.0))
    built = mask.build(models["roberta"], *SMALL, "--model.weighting=outside.Projecting")
    assert "skipped" not in train(*built, 3, plugins=plugin)
    assert plugin.scaler.get_scale() == 1024


def test_skipped_steps_are_counted_and_many_are_warned_of(mask, models):
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=2.0**30))
    history = History()
    history.steps = {
        name: list(enumerate(values))
        for name, values in train(*mask.build(models["roberta"], *SMALL), 3, plugins=plugin).items()
    }
    assert history.skipped_steps == 3 and plugin.scaler.get_scale() == 2.0**27
    assert history.skipping_notes()[0].startswith("3 of 3 steps overflowed")


def test_real_fp16_trains_with_nearly_the_same_cosines(mask, models):
    expected = train(*mask.build(models["roberta"], *SMALL), 2)
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256.0))
    found = train(*mask.build(models["roberta"], *SMALL), 2, plugins=plugin)
    assert found["cosine/end task"] == pytest.approx(expected["cosine/end task"], abs=0.02)


def test_dropout_is_on_in_training_and_off_in_frozen_layers(mask, models):
    module, _ = mask.build(models["roberta"], "--model.strategy=random", "--model.trained_layers=2")
    assert [layer.output.dropout.training for layer in module.network.encoder.layers] == [
        False,
        True,
        True,
    ]


def steps_of(result, name):
    return [step for step, _ in result["history"]["steps"].get(name, [])]


@pytest.mark.parametrize(("regime", "corpus"), [("tapt", "task text"), ("dapt", "sample")])
def test_tapt_and_dapt_run_mlm_first_and_the_end_task_after(mask, models, tmp_path, regime, corpus):
    spec = json.dumps({"class_path": regime, "init_args": {"epochs": 1}})
    result = mask.fit(
        tmp_path,
        models["bert"],
        "--model.regime",
        spec,
        "--model.strategy=random",
        "--data.unlabelled=[sample]",
        "--data.batch_size=20",
    )
    assert steps_of(result, f"loss/MLM {corpus}") == [1, 2, 3]
    assert steps_of(result, "loss/end task") == [4, 5, 6]
    assert len(result["history"]["steps"].keys() - ALWAYS) == 3
    assert result["best_epoch"] == 2


def test_plain_fine_tuning_leaves_the_mlm_head_and_mt_tartan_keeps_equal_weights(
    mask, models, tmp_path
):
    original = AutoModelForMaskedLM.from_pretrained(models["roberta"]).lm_head.dense.weight
    name, results = "encoder.mlm.lm_head.dense.weight", {}
    for regime in ("fine-tuning", "mt-tartan"):
        arguments = [
            f"--model.regime={regime}",
            "--data.unlabelled=[sample]",
            "--data.batch_size=20",
        ]
        results[regime] = mask.fit(
            tmp_path / regime, models["roberta"], "--model.strategy=random", *arguments
        )
        assert torch.equal(weights(tmp_path / regime)[name], original) == (regime == "fine-tuning")
    assert results["fine-tuning"]["history"]["steps"].keys() - ALWAYS == {"loss", "loss/end task"}
    series = [s for name, s in results["mt-tartan"]["history"]["steps"].items() if "weight" in name]
    assert [weight for steps in series for _, weight in steps] == pytest.approx(
        [1 / 3] * 9, abs=1e-6
    )


def test_lora_trains_no_matrix_of_the_encoder_itself(mask, models, tmp_path):
    mask.fit(tmp_path, models["roberta"], "--model.strategy=random", "--model.lora_rank=2")
    encoder = {n: t for n, t in weights(tmp_path).items() if n.startswith("encoder.mlm.roberta")}
    assert len(encoder) == 3 * 6 * 2
    assert all("lora_" in name and tensor.any() for name, tensor in encoder.items())


def test_cached_frozen_layers_give_the_same_weights(mask, models, tmp_path):
    for cache in ("true", "false"):
        arguments = [
            *SMALL,
            "--model.trained_layers=1",
            "--trainer.precision=64",
            "--trainer.max_steps=3",
        ]
        mask.fit(tmp_path / cache, models["roberta"], *arguments, f"--data.cache={cache}")
    assert not any(
        "layer.1." in name or "embeddings" in name for name in weights(tmp_path / "true")
    )
    torch.testing.assert_close(
        weights(tmp_path / "true"), weights(tmp_path / "false"), atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("stop_in_warmup", [True, False])
def test_early_stopping_keeps_the_best_epoch(mask, models, tmp_path, stop_in_warmup):
    # Validation labels that contradict training, so that the score stops rising.
    examples = read_labelled(SAMPLES / "citations.jsonl")[:24]
    shifted = [{"text": a.text, "label": b.label} for a, b in pairwise(examples)]
    file = write_lines(tmp_path / "wrong.jsonl", shifted)
    arguments = [
        "--model.regime=fine-tuning",
        "--trainer.max_epochs=20",
        "--model.patience=2",
        "--model.warmup=0.7",
        "--model.head_lr=0.05",
    ]
    result = mask.fit(
        tmp_path / "run",
        models["roberta"],
        *arguments,
        "--data.validation",
        file,
        f"--model.stop_in_warmup={stop_in_warmup}",
    )
    scores = [epoch["f1"] for epoch in result["history"]["epochs"]]
    assert result["scores"]["validation"]["f1"] == max(scores)
    assert result["best_epoch"] == scores.index(max(scores)) + 1
    assert len(scores) == max(result["best_epoch"] + 2, 0 if stop_in_warmup else 14)
    assert any("warm-up" in note for note in result["notes"]) == stop_in_warmup


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ([("good", 1), ("bad", 0)], False),
        ([("good", 1), ("good", 1)], False),
        ([("good", 1), ("good", 0)], True),
    ],
)
def test_a_model_that_gives_one_label_where_there_are_two_is_pointed_out(
    mask, models, tmp_path, test, said
):
    pairs = [("good", 1), ("bad", 0)]
    flags = ["--model.regime=fine-tuning", "--model.dropout=0", "--model.lr=3e-3"]
    flags += ["--model.head_lr=0.02", "--data.batch_size=4"]
    for name, part in {"train": pairs * 60, "validation": pairs, "test": test}.items():
        rows = [{"text": text, "label": label} for text, label in part]
        flags.append(f"--data.{name}={write_lines(tmp_path / name, rows)}")
    result = mask.fit(tmp_path / "run", models["bert"], *flags)
    assert result["scores"]["validation"]["accuracy"] == 100
    assert any("one label" in note for note in result["notes"]) == said


@pytest.mark.parametrize("spread", [1.0, 0.01])
def test_the_fresh_head_is_the_one_at_which_a_plain_loop_stops(spread):
    torch.manual_seed(1)
    features, labels = spread * torch.randn(8, 16), torch.arange(8) % 2
    torch.manual_seed(5)
    plain, losses = tartan.Head(16, 2), [float("inf")]
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-3, weight_decay=0.1)
    while len(losses) < 3 or (len(losses) <= 10 and abs(losses[-1] - losses[-2]) >= 1e-3):
        optimizer.zero_grad()
        (loss := F.cross_entropy(plain(features), labels)).backward()
        optimizer.step()
        losses.append(loss.item())
    assert (len(losses) == 11) == (spread == 1)
    found = tartan.fresh_head(features, labels, 2, 5)
    torch.testing.assert_close(found.state_dict(), plain.state_dict(), atol=1e-6, rtol=0)
