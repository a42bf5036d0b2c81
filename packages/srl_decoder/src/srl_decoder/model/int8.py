"""The frozen layers' matrix products in 8-bit integers, on an x86 processor.

One scale for a whole tensor ruins a transformer's states, since a few of their channels are huge.
So each channel is first centred and scaled by its own statistics, and each token has its own scale.
"""

import platform
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 63
"""With more, the sums of pairs would overflow 16 bits on a processor without VNNI."""
_ZERO = 128


def is_available(device: torch.device) -> bool:
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and x86 and hasattr(torch.ops.onednn, "qlinear_pointwise")


def _linear_maps(layers: nn.Module) -> dict[str, nn.Linear]:
    return {name: part for name, part in layers.named_modules() if isinstance(part, nn.Linear)}


def calibrate(layers: nn.Module, run: Callable[[], object]) -> dict[str, Tensor]:
    """For each linear map, its input channels' means and deviations [2, inputs] during `run`."""
    sums: dict[nn.Module, Tensor] = {}

    def watch(linear: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].flatten(0, -2).double()
        moments = torch.stack([torch.ones_like(rows).sum(0), rows.sum(0), rows.square().sum(0)])
        sums[linear] = sums.get(linear, 0) + moments

    maps = _linear_maps(layers)
    hooks = [linear.register_forward_pre_hook(watch) for linear in maps.values()]
    run()
    for hook in hooks:
        hook.remove()
    statistics = {}
    for name, linear in maps.items():
        mean, square = sums[linear][1:] / sums[linear][0]
        statistics[name] = torch.stack([mean, (square - mean**2).clamp_min(0).sqrt()]).half()
    return statistics


def quantise(layers: nn.Module, statistics: Mapping[str, Tensor]) -> None:
    for name, linear in _linear_maps(layers).items():
        layers.set_submodule(name, Int8Linear(linear, *statistics[name].float()))


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        # Half of a channel's size moves into the weights, as in SmoothQuant (Xiao et al., 2023).
        sizes = (deviation.clamp_min(1e-3) / weight.square().mean(0).sqrt().clamp_min(1e-5)).sqrt()
        self.factor, self.shift = 1 / sizes, -mean / sizes
        self.bias = weight @ mean + (0 if linear.bias is None else linear.bias.detach())
        weight = weight * sizes
        self.scales = weight.abs().amax(1).clamp_min(1e-8) / _WEIGHT_LEVELS
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self.scales[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = torch.addcmul(self.shift, inputs.flatten(0, -2), self.factor)
        reach = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scale = reach.clamp_min(1e-8) / _INPUT_LEVELS
        levels = rows.mul_(1 / scale).add_(_ZERO + 0.5).to(torch.uint8)
        weights = (self.packed, self.scales, self.zeros, None)
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO, *weights, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, outputs, scale, out=outputs).view(*inputs.shape[:-1], -1)
