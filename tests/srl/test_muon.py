"""Muon beside AdamW, against torch's own two optimisers."""

import copy

import pytest
import torch
from torch import nn

from srl_decoder.training.muon import MOMENTUM, MuonAdamW
from support import weights

RATES = {"lr": 0.05, "weight_decay": 0.3}


def start():
    torch.manual_seed(0)
    return [nn.Parameter(torch.randn(shape)) for shape in ((24, 8), (8, 16), (5,))]


def ours(parameters):
    return MuonAdamW(
        [{"params": parameters[:2], "muon": True, **RATES}, {"params": parameters[2:], **RATES}]
    )


def give_gradients(parameters, step, scale=1.0):
    random = torch.Generator().manual_seed(step)
    for parameter in parameters:
        parameter.grad = scale * torch.randn(parameter.shape, generator=random)


def test_steps_equal_those_of_torchs_muon_and_adamw():
    own, peer = start(), start()
    muon = torch.optim.Muon(peer[:2], momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw", **RATES)
    optimizers = [ours(own), muon, torch.optim.AdamW(peer[2:], **RATES)]
    for step in range(5):
        give_gradients(own, step)
        give_gradients(peer, step)
        for optimizer in optimizers:
            optimizer.step()
    for before, found, expected in zip(start(), own, peer, strict=True):
        # torch's Muon rounds to bf16.
        assert (found - expected).norm() < 0.02 * (expected - before).norm()


def test_a_loss_scale_a_skipped_overflow_and_a_reload_change_nothing():
    plain, scaled = start(), start()
    optimizer = ours(plain)
    for step in (0, 2):
        give_gradients(plain, step)
        optimizer.step()

    scaler, state = torch.amp.GradScaler("cpu"), None
    scaler.scale(torch.ones(()))
    for step in range(3):
        optimizer = ours(scaled)
        if state:
            optimizer.load_state_dict(state)
        give_gradients(scaled, step, scaler.get_scale())
        if step == 1:
            scaled[2].grad[0] = torch.inf
        scaler.step(optimizer)
        scaler.update()
        state = copy.deepcopy(optimizer.state_dict())
    torch.testing.assert_close(scaled, plain)


def test_muon_lr_moves_the_bilstms_matrices_and_nothing_else(srl, models, tmp_path):
    """The head starts at zero, so the second step is the first to reach the BiLSTM."""
    flags = ["--model.options=[bilstm]", "--trainer.max_steps=2", "--model.weight_decay=0"]
    for rate in ("0.01", "0.02"):
        srl.fit(tmp_path / rate, models["llama"], *flags, f"--model.muon_lr={rate}")
    slow, fast = weights(tmp_path / "0.01"), weights(tmp_path / "0.02")
    moved = {name for name in slow if not torch.equal(slow[name], fast[name])}
    assert moved == {name for name in slow if ".weight_" in name}
    assert len(moved) == 4


@pytest.mark.parametrize(("rate", "cause"), [("0.01", "bilstm option"), ("0", "above 0")])
def test_a_muon_lr_that_would_do_nothing_is_refused(srl, rate, cause):
    assert cause in srl.refuses("fit", f"--model.muon_lr={rate}")
