"""bf16 matrix products at fp32's speed, on a CPU for which torch has only plain loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from rolemask_common.modeling.hardware import Runtime

# In inference mode, `linear` and `matmul` arrive whole. Otherwise they arrive as the other four.
_PRODUCTS = {
    getattr(torch.ops.aten, name).default
    for name in ("linear", "matmul", "mm", "addmm", "bmm", "baddbmm")
}


@contextmanager
def quick_bf16_products(runtime: Runtime) -> Iterator[None]:
    if runtime.device.type != "cpu" or runtime.dtype != torch.bfloat16 or _has_bf16_kernels():
        yield
        return
    # Fused attention would keep its own products in the plain loops.
    with WidenedProducts(), sdpa_kernel(SDPBackend.MATH):
        yield


def _has_bf16_kernels() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class WidenedProducts(TorchDispatchMode):
    """The arithmetic of bf16 units: exact products, summed in fp32, and rounded once."""

    def __torch_dispatch__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> object:
        if function in _PRODUCTS and all(matrix.dtype == torch.bfloat16 for matrix in args):
            return function(*(matrix.float() for matrix in args), **kwargs or {}).bfloat16()
        return function(*args, **kwargs or {})
