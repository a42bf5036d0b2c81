import json

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from rolemask_common.modeling import bf16
from rolemask_common.modeling.bf16 import WidenedProducts, quick_bf16_products
from rolemask_common.modeling.hardware import Runtime

SHAPES = {
    nn.functional.linear: [(5, 300), (7, 300), (7,)],
    torch.matmul: [(2, 5, 300), (300, 7)],
    torch.mm: [(5, 300), (300, 7)],
    torch.addmm: [(7,), (5, 300), (300, 7)],
    torch.bmm: [(2, 5, 300), (2, 300, 7)],
    torch.baddbmm: [(2, 5, 7), (2, 5, 300), (2, 300, 7)],
}


@pytest.mark.parametrize("product", SHAPES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_product_is_the_exact_one_rounded_once(product, dtype, mode):
    """Sums of these whole numbers are exact in fp32, and far too long for bf16."""
    torch.manual_seed(0)
    matrices = [torch.randint(-100, 100, shape) for shape in SHAPES[product]]
    with WidenedProducts(), mode():
        found = product(*(matrix.to(dtype) for matrix in matrices))
    torch.testing.assert_close(found, product(*matrices).to(dtype), rtol=0, atol=0)


def test_gradients_under_autocast_are_those_of_torchs_own_kernels():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8))
    states = torch.randn(3, 10, 32)

    def gradients():
        with torch.autocast("cpu", torch.bfloat16):
            loss = network(states).float().square().sum()
        return torch.autograd.grad(loss, list(network.parameters()))

    with WidenedProducts():
        found = gradients()
    for ours, torchs in zip(found, gradients(), strict=True):
        assert (ours - torchs).norm() < 2**-8 * torchs.norm()


@pytest.mark.parametrize(
    ("device", "precision", "has_kernels", "widens"),
    [
        ("cpu", "bf16-mixed", False, True),
        ("cpu", "bf16-mixed", True, False),
        ("cpu", "32-true", False, False),
        ("cuda", "bf16-mixed", False, False),
    ],
)
def test_only_a_cpu_without_kernels_widens(monkeypatch, device, precision, has_kernels, widens):
    monkeypatch.setattr(bf16, "_has_bf16_kernels", lambda: has_kernels)
    with quick_bf16_products(Runtime(torch.device(device), precision)):
        assert isinstance(_get_current_dispatch_mode(), WidenedProducts) == widens
        assert torch.backends.cuda.flash_sdp_enabled() != widens
    assert torch.backends.cuda.flash_sdp_enabled()


class ProductTypes(TorchDispatchMode):
    """The types in which products reach torch's kernels."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if any(word in function.__name__ for word in ("mm.", "matmul", "linear")):
            self.seen.add(args[0].dtype)
        return function(*args, **kwargs or {})


def test_no_command_is_left_with_the_plain_loops(monkeypatch, mask, models, tmp_path):
    monkeypatch.setattr(bf16, "_has_bf16_kernels", lambda: False)
    with ProductTypes() as products:
        result = mask.fit(tmp_path, models["roberta"], "--trainer.precision=bf16-mixed")
        scores = json.loads(mask("test", "--config", tmp_path / "config.yaml"))
    assert products.seen == {torch.float32}
    assert scores.items() <= result["scores"]["test"].items()
