"""fp32 linear layers through oneDNN, for inference on a CPU."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def wide_products(device: torch.device) -> AbstractContextManager[object]:
    """torch gives fp32 products to MKL, which leaves an AMD processor's AVX-512 units unused."""
    has_units = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return OneDnnLinear() if has_units and torch.backends.mkldnn.is_available() else nullcontext()


class OneDnnLinear(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> object:
        if function is F.linear and args[0].dtype == torch.float32 and args[0].numel():
            return function(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return function(*args, **kwargs or {})
