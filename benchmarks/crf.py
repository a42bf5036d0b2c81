"""The CRF alone: 63 tags, a batch of 32, and length 48."""

from collections.abc import Callable
from functools import partial

import torch
import torchcrf

from srl_decoder.model.crf import CRF

_REPEATS = 30


def _side(ours: bool, decoding: bool, settings: dict[str, str]) -> Callable[[int], list[float]]:
    torch.manual_seed(0)
    # Plain names forbid nothing, so that the two can be compared. The cost is the same.
    crf = CRF([f"t{i}" for i in range(63)]) if ours else torchcrf.CRF(63, batch_first=True)
    device = settings["device"]
    emissions = torch.randn(32, 48, 63).to(device).requires_grad_()
    tags = torch.randint(63, (32, 48)).to(device)
    mask = torch.ones(32, 48, dtype=torch.bool).to(device)
    crf.to(device)

    @torch.no_grad()
    def decode(_: int) -> list[float]:
        paths = [crf.decode(emissions, mask) for _ in range(_REPEATS)][-1]
        return [tag for path in paths for tag in path]

    def loss(_: int) -> list[float]:
        for _ in range(_REPEATS):
            value = crf(emissions, tags, mask)
            gradients = torch.autograd.grad(value, [emissions, *crf.parameters()])
        return [value.item(), *gradients[0][0, 0].tolist(), *gradients[-1][0].tolist()]

    run = decode if decoding else loss
    run(0)
    return run


loss, plain_loss = partial(_side, True, False), partial(_side, False, False)
decode, plain_decode = partial(_side, True, True), partial(_side, False, True)
