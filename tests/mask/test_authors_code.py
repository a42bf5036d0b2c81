"""The options of overlays/authors-code.yaml."""

import json

import numpy as np
import pytest
import torch
from lightning import Callback

from domain_mask.cli import PROGRAM
from domain_mask.methods import strategies
from domain_mask.model import tartan
from domain_mask.model.tokens import Tokenizer, find_model
from rolemask_common.training.configuration import Configuration
from support import ROOT, train

OVERLAY = ["--config", ROOT / "experiments/overlays/authors-code.yaml"]
SMALL = ["--model.strategy=random", "--data.batch_size=6", "--data.mlm_batch_size=6"]


def test_plt_scores_as_the_authors_code_does(mask, models):
    strategy = mask.configure(models["roberta"], *OVERLAY).pipeline.strategy
    text = Tokenizer(find_model(models["roberta"]).vocabulary)("x y z w")
    strategy.fit([text], lambda *_: [-np.array([1.0, 1.0, 2.0, 12.0])])
    assert strategies.mask_probabilities(strategy, text, 0.5) == pytest.approx(
        [1 / 8, 1 / 8, 1 / 4, 1]
    )
    assert type(mask.configure("x", *OVERLAY, *SMALL).pipeline.strategy) is strategies.Strategy


def test_the_optimiser_and_the_head_are_the_authors(mask, models):
    module, _ = mask.build(models["roberta"], *OVERLAY, *SMALL)
    groups = {p: group for group in module.make_optimizer().param_groups for p in group["params"]}
    for name, parameter in module.network.named_parameters():
        group, head = groups[parameter], name.startswith("head.")
        plain = "bias" in name or "norm" in name.lower()
        assert group["weight_decay"] == (0 if plain else 0.1 if head else 0.01), name
        assert (group["betas"], group["eps"], group["lr"]) == (
            (0.9, 0.98),
            1e-6,
            1e-3 if head else 1e-4,
        )
    zeros = []
    module.network.head.output.register_forward_pre_hook(lambda _, x: zeros.append(x[0] == 0))
    module.network.head(torch.randn(500, 16))
    assert zeros[0].double().mean() == pytest.approx(0.1, abs=0.02)


def test_the_head_and_the_language_model_are_clipped_apart(mask, models):
    module, data = mask.build(models["roberta"], *OVERLAY, *SMALL, "--model.clip=0.001")
    norms = []

    class Norms(Callback):
        def on_before_optimizer_step(self, *_):
            for part in (module.network.encoder, module.network.head):
                norms.append(torch.cat([p.grad.flatten() for p in part.parameters()]).norm())

    train(module, data, 1, Norms())
    assert norms == pytest.approx([0.001, 0.001], rel=1e-3)


def test_cosines_are_averaged_over_batches_with_dropout_and_apply_from_the_next_step(
    mask, models, monkeypatch
):
    module, data = mask.build(models["roberta"], *OVERLAY, *SMALL)
    cosines, seen = tartan.cosines, []

    def watched(*gradients):
        seen.append((cosines(*gradients), module.network.training))
        return seen[-1][0]

    monkeypatch.setattr(tartan, "cosines", watched)
    history = train(module, data, 2)
    assert [training for _, training in seen] == [True] * 4
    assert not torch.equal(seen[0][0], seen[1][0])
    mean = (seen[0][0] + seen[1][0]) / 2
    assert history["cosine/end task"][0] == pytest.approx(float(mean[0]), abs=1e-6)
    second = float((0.01 * mean).softmax(0)[0])
    assert history["weight/end task"] == pytest.approx([0.5, second], abs=1e-6)


@pytest.mark.parametrize(("later", "best", "epochs"), [(False, 1, 3), (True, 4, 4)])
def test_which_of_two_equal_scores_wins(mask, models, tmp_path, later, best, epochs):
    flags = ["--model.regime=fine-tuning", "--model.lr=1e-12", "--model.head_lr=1e-12"]
    flags += ["--trainer.max_epochs=4", "--model.patience=2", f"--model.later_wins_ties={later}"]
    result = mask.fit(tmp_path, models["bert"], *flags)
    assert (result["best_epoch"], result["epochs"]) == (best, epochs)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--model.head_betas=[0.9]", "two numbers"),
        ("--model.validation_steps=0", "above 0"),
        ("--model.regime={class_path: meta-tartan, init_args: {batches: []}}", "above 0"),
        ("--trainer.check_val_every_n_epoch=2", "cannot be combined"),
    ],
)
def test_a_value_that_cannot_work_is_refused(mask, models, tmp_path, flag, cause):
    start = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["bert"],
    ]
    assert cause in mask.refuses(*start, *OVERLAY, flag)


def test_a_later_regime_replaces_the_overlays_whole(tmp_path):
    regime = {"class_path": "meta-tartan", "init_args": {"delayed": False}}
    file = tmp_path / "later.yaml"
    file.write_text(json.dumps({"model": {"regime": regime}}))
    for later in (["--model.regime", json.dumps(regime)], [f"--config={file}"]):
        configuration = Configuration(PROGRAM, "fit", [*map(str, OVERLAY), *later])
        assert configuration.pipeline.model.regime == regime
