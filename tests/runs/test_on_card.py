"""The GPU's path, on a stand-in card that enforces CUDA's rules and cannot reach the hub."""

import os
import subprocess
import sys

import pytest
import yaml

from support import ROOT, TESTS, read_json

pytestmark = pytest.mark.slow

PRECISIONS = {"v100": "16-mixed", "a100": "bf16-mixed"}
MISTAKES = """
import pytest, torch
from transformers import AutoModel
from rolemask_common.modeling.pretrained import resolve

card, host = torch.ones(2, 2, device="cuda"), torch.ones(2, 2)
for mistake in [
    lambda: card + host,
    lambda: torch.cat([card, host]),
    card.numpy,
    lambda: torch.nn.Linear(2, 2)(card),
    lambda: host[card.long()],
    lambda: torch.nn.functional.embedding(host.long(), card),
    lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    lambda: torch.zeros(()).add_(card.sum()),
    card.pin_memory,
    host[:1].expand(2, 2).pin_memory,
]:
    pytest.raises((RuntimeError, TypeError), mistake)
with torch.autocast("cuda", torch.float16):
    assert ((card @ card).dtype, (card @ card).sum().dtype) == (torch.float16, torch.float32)
assert (card * torch.tensor(2.0))[torch.tensor([0])].is_cuda and card.cpu().is_cpu
assert host.to_sparse().to_dense().is_cpu
assert not torch.backends.mkldnn.is_available() or host.to_mkldnn().to_dense().is_cpu

model = resolve(BACKBONE).model(AutoModel, "pooler.").to("cuda").train().eval()
assert not model.use_kernels
with pytest.raises(RuntimeError, match="same device"):
    model(torch.tensor([[0, 7, 2]]))
"""


def on_card(card, *arguments, cards=1):
    environment = os.environ | {"STANDIN": card, "STANDIN_CARDS": str(cards)}
    environment |= {"PYTHONPATH": str(ROOT)}
    for name in ("CUDA_VISIBLE_DEVICES", "USE_HUB_KERNELS"):
        environment.pop(name, None)
    command = [sys.executable, TESTS / "on_card.py", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "deprecated" not in done.stderr
    return done.stdout


def test_the_stand_in_catches_a_tensor_left_on_the_cpu(models, tmp_path):
    script = tmp_path / "mistakes.py"
    script.write_text(MISTAKES.replace("BACKBONE", repr(models["roberta"])))
    assert int(on_card("v100", "python", script).split()[0]) > 0


@pytest.mark.parametrize("card", PRECISIONS)
def test_gpu_check_passes(card):
    out = on_card(card, "gpu-check")
    assert f"On stand-in {card}" in out and "All passed on the GPU" in out


DAPT = {"class_path": "dapt", "init_args": {"steps": 2}}
FEW = {"data": {"labels_per_class": 2, "unlabelled": ["sample"]}, "model": {"regime": DAPT}}
SWEEPS = {
    "srl-table1": ("srl-decoder", "gpt_neox", "ps-attn", {"data": {"max_train": 12}}),
    "mask-acl-arc": ("domain-mask", "roberta", "plt", {"data": {"max_train": 12}}),
    "mask-few-labels": ("domain-mask", "roberta", "plt-2", FEW),
}


@pytest.mark.parametrize(
    ("experiment", "card"),
    [
        *((name, card) for name in ("srl-table1", "mask-acl-arc") for card in PRECISIONS),
        ("mask-few-labels", "v100"),
    ],
)
def test_a_two_rank_sweep_of_the_paper_scale(models, cache, tmp_path, experiment, card):
    program, family, condition, sections = SWEEPS[experiment]
    file = tmp_path / "e.yaml"
    file.write_text(yaml.safe_dump({"extends": f"{experiment}/paper.yaml", **sections}))
    flags = [f"--model.backbone={models[family]}", "--data.corpus=sample", "--seeds=0"]
    flags += ["--trainer.max_epochs=2", "--trainer.devices=2", "--only", condition]
    on_card(card, program, "sweep", file, "--output", tmp_path / "sweep", *flags, cards=2)
    (result,) = map(read_json, tmp_path.rglob("result.json"))
    machine = result["hardware"]
    assert (machine["device"], machine["devices"]) == (f"stand-in {card}", 2)
    assert machine["precision"] == PRECISIONS[card] and "test" in result["scores"]
