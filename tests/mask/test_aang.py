"""AANG, against steps written out plainly with transformers' own model."""

import copy
import json
import math
from collections import Counter
from statistics import fmean

import pytest
import torch
from lightning import Callback
from lightning.pytorch.plugins import DoublePrecision
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM

import tiny
from domain_mask.methods.aang.space import Choice
from domain_mask.methods.aang.weighting import share_out
from domain_mask.model import tartan
from domain_mask.model.batch import Example, text_batch
from rolemask_common.config.seeds import derive
from rolemask_common.modeling.collate import pad
from support import draws, read_json, scaled, train, weights, write_experiment

SMALL = ["--data.batch_size=6", "--data.mlm_batch_size=7", "--model.max_length=24"]
SMALL += ["--model.strategy=random", "--model.dropout=0"]
EXACT = [*SMALL, "--trainer.precision=64", "--model.clip=.inf"]


def aang(**arguments):
    return f"--model.regime={json.dumps({'class_path': 'aang', 'init_args': arguments})}"


def test_the_task_text_gives_24_objectives_and_domain_text_16_more(mask, models):
    for more, count in (([], 24), (["--data.unlabelled=[sample]"], 40)):
        module, _ = mask.build(models["roberta"], *SMALL, aang(), *more)
        assert len({one.name for one in module.stages[0].objectives[1:]}) == count
        assert len(module.network.parts().objectives) == 4


def test_the_budget_is_shared_by_attention_then_data_then_transform_and_rounded_up():
    a, b = Choice("task", "mask", "random", "token"), Choice("task", "mask", "random", "label")
    c, d = a._replace(transform="keep"), a._replace(attention="left-to-right")
    scores = dict.fromkeys([("data", "task"), ("transform", "keep"), ("attention", "random")], 0.0)
    scores |= {("attention", "left-to-right"): math.log(3), ("transform", "mask"): math.log(2)}
    assert share_out(10, [a, b, c, d], scores) == {a: 2, b: 2, c: 1, d: 8}


class Plain(Callback):
    """Works each step out again from the weights before it, and keeps ours beside that."""

    def __init__(self, backbone, data, scores):
        self.data, self.scores, self.sums, self.pairs = data, scores, Counter(), []
        self.model = AutoModelForMaskedLM.from_pretrained(backbone).double()

    def gradient(self, loss):
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([part.flatten() for part in found])

    def states(self, ids, sees=None):
        allowed = (ids != 1)[:, None, None, :] & (True if sees is None else sees)
        return self.model.roberta(ids, attention_mask=torch.where(allowed, 0.0, -1e30).double())[0]

    def classify(self, examples, head):
        first = self.states(pad([example.tokens.ids for example in examples], 1))[:, 0]
        logits = head.output(torch.tanh(head.dense(first)))
        return F.cross_entropy(logits, torch.tensor([example.label for example in examples]))

    def auxiliary(self, choice, batches, label_head):
        total = 0
        for batch in batches:
            ones = torch.ones(batch.ids.shape[1], batch.ids.shape[1], dtype=torch.bool)
            masks = {"left-to-right": ones.tril(), "right-to-left": ones.triu()}
            states = self.states(batch.ids, (masks | {"random": batch.sees}).get(choice.attention))
            if choice.output == "label":
                logits = label_head.output(label_head.dense(states[:, 0]).relu())
            else:
                rows = batch.wanted // batch.positions.shape[1]
                logits = self.model.lm_head(states)[rows, batch.positions.flatten()[batch.wanted]]
            total += F.cross_entropy(logits, batch.labels, reduction="sum")
        return total / batches.count

    def reference(self, step):
        torch.manual_seed(derive(0, "head", step.number))
        with DoublePrecision().forward_context():
            head, previous = tartan.Head(16, 6), math.inf
        optimizer = torch.optim.AdamW(head.parameters(), lr=0.01, weight_decay=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            loss = self.classify(step.sample("train", 32), head)
            loss.backward(inputs=list(head.parameters()))
            optimizer.step()
            if abs(previous - loss.item()) < 0.001:
                break
            previous = loss.item()
        return self.gradient(self.classify(step.sample("validation", 6), head))

    def on_train_batch_start(self, trainer, module, batches, *_):
        network, step, scores = module.network, draws(self.data, trainer.global_step), self.scores
        self.model.load_state_dict(network.encoder.mlm.state_dict())
        head = copy.deepcopy(network.head)
        labelling = [one.head for one in network.objectives[1:] if one.head is not None]
        label_head = copy.deepcopy(labelling[0]) if labelling else torch.nn.Identity()
        self.parameters = [*self.model.parameters(), *head.parameters(), *label_head.parameters()]
        size = sum(p.numel() for p in self.model.roberta.parameters())
        drawn = {
            one.choice: batches.named[f"loss/{one.name}"]
            for one in network.objectives[1:]
            if f"loss/{one.name}" in batches.named
        }
        v = self.reference(step)[:size]
        found = {k: self.gradient(self.auxiliary(k, b, label_head)) for k, b in drawn.items()}
        found["primary"] = self.gradient(self.classify(step.labelled(), head))
        for name, gradient in found.items():
            self.sums[name] += F.cosine_similarity(gradient[:size], v, 0).item()
            gradient[:size] *= min(1, 10 / gradient[:size].norm())
        together = sum(drawn[k].count * found[k][:size] for k in drawn)
        self.sums["auxiliary"] += F.cosine_similarity(together, v, 0).item()

        def softmax(values):
            return torch.tensor(values, dtype=torch.float64).softmax(0)

        p = softmax([scores["primary"], scores["auxiliary"]])
        q = softmax([scores[k] + scores["output", k.output] for k in drawn])
        sizes = share_out(7, list(drawn), scores)
        self.expected = p[0] * found["primary"]
        for k, share in zip(drawn, q, strict=True):
            assert drawn[k].texts == sizes[k]
            self.expected += p[1] * sizes[k] / 7 * share * found[k]
        if trainer.global_step % 3 == 2:
            for name, total in self.sums.items():
                scores[name] += (1.0 if isinstance(name, Choice) else 0.1) * total / 3
                for axis, value in name._asdict().items() if isinstance(name, Choice) else ():
                    scores[axis, value] += total / 3
            self.sums.clear()

    def on_before_optimizer_step(self, trainer, module, *_):
        ours = module.trained_parameters
        flat = [torch.zeros_like(p) if p.grad is None else p.grad for p in ours]
        self.pairs.append((torch.cat([part.flatten() for part in flat]), self.expected))


@pytest.mark.parametrize(
    "space",
    [
        {"transforms": ["bert"], "attentions": ["bidirectional"], "outputs": ["token"]},
        {"transforms": ["mask", "bert"], "drawn": 6},
    ],
    ids=["one objective", "several"],
)
def test_the_gradients_and_an_update_of_the_weights_equal_the_plain_ones(mask, tmp_path, space):
    backbone = tiny.make("roberta", tmp_path)
    module, data = mask.build(backbone, *EXACT, aang(primary_lr=0.1, lr=1.0, **space))
    plain = Plain(backbone, data, Counter())
    train(module, data, 4, plain, precision="64-true")
    assert len(plain.pairs) == 4
    for found, expected in plain.pairs:
        torch.testing.assert_close(found, expected, atol=1e-7, rtol=0)
    ours, scores = module.weightings[0], plain.scores
    names = ["primary", "auxiliary", *(one.choice for one in ours.auxiliaries), *ours.values]
    found = torch.cat([ours.sides, ours.own, ours.ingredients]).tolist()
    assert found == pytest.approx([scores[name] for name in names], abs=1e-9)
    assert all(ours.sides) and all(ours.ingredients)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_transform_treats_its_share_of_tokens_and_only_those_are_targets(mask, models, mixed):
    module, data = mask.build(
        models["roberta"], *SMALL, aang(mixed=mixed), "--data.batch_tokens=99999"
    )
    one = {o.choice.transform: o for o in module.stages[0].objectives[1::6]}
    # With this weight, an own treatment's odds are doubled.
    shares = {"mask": 16 / 18, "replace": 2 / 11, "keep": 2 / 11} if mixed else {}
    for transform, objective in one.items():
        batches = objective.drawn(draws(data), 1500, math.log(2) / 2)
        tokens = 1500 * fmean(len(example) - 2 for example in data.examples["train"])
        assert batches.count / tokens == pytest.approx(0.15 * shares.get(transform, 1), rel=0.1)
        shown = torch.cat([p.ids.gather(1, p.positions).flatten()[p.wanted] for p in batches])
        same = shown == torch.cat([part.labels for part in batches])
        found = [(shown == 4).double().mean(), same.double().mean()]
        expected = {"mask": [1, 0], "replace": [0, 0], "keep": [0, 1], "bert": [0.8, 0.1]}
        assert found == pytest.approx(expected[transform], abs=0.02)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("family", ["roberta", "deberta-v2", "modernbert"])
@torch.no_grad()
def test_a_one_way_objectives_states_do_not_depend_on_the_hidden_side(
    mask, tmp_path, family, packed
):
    module, data = mask.build(tiny.make(family, tmp_path), *SMALL, aang(outputs=["token"]))
    network = module.network.eval()
    tokens = [Example(0, network.tokenizer(text)) for text in ("We parse all of it.", "No more")]
    for objective in module.stages[0].objectives[2:4]:
        sees = max((p.sees for p in objective.drawn(draws(data), 99, 0.0)), key=len)
        batch = text_batch(tokens, 1, packed)
        batch.sees = sees[: batch.ids.shape[1], : batch.ids.shape[1]]
        before = network.token_states(batch)
        batch.ids[:, 3] = 4
        changed = (network.token_states(batch) != before).any(-1)[batch.mask]
        positions = batch.mask.nonzero()[:, 1]
        forwards = objective.choice.attention == "left-to-right"
        assert torch.equal(changed, positions >= 3 if forwards else positions <= 3)


def test_packing_and_loss_scaling_change_nothing(mask, models):
    runs = [
        mask.build(models["roberta"], *SMALL, aang(), f"--data.packing={p}") for p in (False, True)
    ]
    expected, found = train(*runs[0], 4), train(*runs[1], 4, plugins=scaled(2.0**16))
    for name in ("loss", "gradient_norm", "axis/transform/mask"):
        assert found[name] == pytest.approx(expected[name], abs=1e-4)


def test_static_weights_stay_and_own_heads_reload_and_the_report_plots_each_axis(
    mask, models, tmp_path
):
    flags = [*SMALL, "--trainer.max_steps=4"]
    static = mask.fit(tmp_path / "static", models["roberta"], *flags, "--model.regime=aang-static")
    assert {value for _, value in static["history"]["steps"]["axis/attention/random"]} == {0.25}
    more = [aang(share_heads=False, drawn=6), "--data.unlabelled=[sample]"]
    result = mask.fit(tmp_path / "own", models["roberta"], *flags, *more)
    assert len({n.split(".")[1] for n in weights(tmp_path / "own") if "objectives" in n}) == 40
    tested = json.loads(mask("test", "--config", tmp_path / "own" / "config.yaml"))
    assert tested["f1"] == result["scores"]["test"]["f1"]
    mask("report", tmp_path)
    figures = {path.stem for path in tmp_path.glob("figures/axis_*")}
    assert figures == {f"axis_{axis}" for axis in Choice._fields}


@pytest.mark.slow
def test_two_ranks_equal_one_process(mask, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["roberta"], {"only": {}})
    flags = [*EXACT, aang(lr=1.0), "--data.max_train=25", "--trainer.max_epochs=2"]
    runs = []
    for devices in ("1", "2"):
        mask("sweep", file, "--output", tmp_path / devices, *flags, "--trainer.devices", devices)
        runs.append(tmp_path / devices / "roberta/only/seed-0")
    torch.testing.assert_close(*map(weights, runs), atol=1e-7, rtol=0)
    first, second = (read_json(run / "result.json") for run in runs)
    assert (second["hardware"]["devices"], second["history"]) == (2, first["history"])
