import pytest
import torch
from torch.nn import functional as F

from rolemask_common.modeling.onednn import OneDnnLinear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rows", [(), (0,), (5,), (3, 4)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_linear_layers_give_the_plain_product(dtype, rows, has_bias):
    torch.manual_seed(0)
    states, weight = torch.randn(*rows, 48, dtype=dtype)[..., ::2], torch.randn(7, 24, dtype=dtype)
    bias = torch.randn(7, dtype=dtype) if has_bias else None
    with OneDnnLinear():
        found = F.linear(states, weight, bias=bias)
    torch.testing.assert_close(found, states @ weight.T + (bias if has_bias else 0))
