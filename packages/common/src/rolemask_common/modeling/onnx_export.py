"""Writing a torch network as ONNX, with a transformer's matrices in 8-bit integers.

One scale for a whole tensor ruins a transformer's states, since a few of their channels are huge.
So each channel is first centred and scaled by its own statistics, and each token has its own scale.
"""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rolemask_common.basics.errors import ExportError, explain
from rolemask_common.modeling.vocabulary import Vocabulary

_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 63
"""With more, the sums of pairs would overflow 16 bits on a processor without VNNI."""
_ZERO = 128
_LARGE_TABLE = 2000
"""With fewer rows, an embedding is not worth shrinking."""


def to_onnx(owner: nn.Module, run: Callable[..., Tensor], example: Sequence[np.ndarray]) -> bytes:
    """`owner` has the weights that `run` uses. The first two axes of each input may vary."""

    class Traced(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.owner = owner

        def forward(self, *inputs: Tensor) -> Tensor:
            return run(*inputs)

    names, graph = [f"input{number}" for number in range(len(example))], io.BytesIO()
    axes = {
        name: {axis: f"{name}_{axis}" for axis in range(min(array.ndim, 2))}
        for name, array in zip(names, example, strict=True)
    }
    with torch.no_grad(), warnings.catch_warnings():
        # The tracer warns of every shape that it reads. An export is checked by running it.
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                Traced().eval(),
                tuple(map(torch.from_numpy, example)),
                graph,  # type: ignore[arg-type]
                input_names=names,
                dynamic_axes=axes,
                opset_version=20,
                dynamo=False,
            )
        except Exception as error:
            # A release of torch that has dropped this exporter may refuse in any way.
            cause = explain(error) or str(error).partition(". ")[0]
            raise ExportError(
                f"torch {torch.__version__} cannot write this network as ONNX: {cause}"
            ) from None
    return graph.getvalue()


def require_exporter() -> None:
    """Find out before any work whether torch still has the exporter that `to_onnx` uses."""
    try:
        to_onnx(nn.Identity(), torch.neg, [np.zeros(1, np.float32)])
    except ExportError as error:
        raise ExportError(f"{error}. Exporting works with torch 2.13") from None


def example_tokens(vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """Ids and their mask, with padding, so that no short cut for an unpadded batch is traced."""
    mask = np.arange(8) < [[8], [5]]
    return np.where(mask, vocabulary.ends[0], vocabulary.padding), mask


def _linear_maps(layers: nn.Module) -> dict[str, nn.Linear]:
    return {name: part for name, part in layers.named_modules() if isinstance(part, nn.Linear)}


def calibrate(layers: nn.Module, run: Callable[[], object]) -> dict[str, Tensor]:
    """For each linear map that `run` uses, its input channels' means and deviations [2, inputs]."""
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
        if linear in sums:
            mean, square = sums[linear][1:] / sums[linear][0]
            statistics[name] = torch.stack([mean, (square - mean**2).clamp_min(0).sqrt()]).half()
    return statistics


def quantise(layers: nn.Module, statistics: Mapping[str, Tensor]) -> None:
    """In place. The layers are then good only for `to_onnx`."""
    for name, part in list(layers.named_modules()):
        if isinstance(part, nn.Linear) and name in statistics:
            layers.set_submodule(name, _Int8Linear(part, *statistics[name].float()))
        elif type(part) is nn.Embedding and part.num_embeddings > _LARGE_TABLE:
            layers.set_submodule(name, _Int8Embedding(part.weight.detach()))


def _levels(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1).clamp_min(1e-8) / most
    return (rows / scales[:, None]).round().to(torch.int8), scales


class _Int8Embedding(nn.Module):
    levels: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        levels, scales = _levels(weight, _INPUT_LEVELS)
        self.register_buffer("levels", levels)
        self.register_buffer("scales", scales[:, None])

    def forward(self, ids: Tensor) -> Tensor:
        return self.levels[ids].float() * self.scales[ids]


class _Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        # Half of a channel's size moves into the weights, as in SmoothQuant (Xiao et al., 2023).
        sizes = (deviation.clamp_min(1e-3) / weight.square().mean(0).sqrt().clamp_min(1e-5)).sqrt()
        self.factor, self.shift = 1 / sizes, -mean / sizes
        self.bias = weight @ mean + (0 if linear.bias is None else linear.bias.detach())
        levels, scales = _levels(weight * sizes, _WEIGHT_LEVELS)
        self.levels, self.scales = levels.T.contiguous(), scales / _INPUT_LEVELS

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs * self.factor + self.shift
        reach = rows.abs().amax(-1, keepdim=True).clamp_min(1e-8)
        return _IntegerProduct.apply(rows / reach, self.levels, self.scales) * reach + self.bias


class _IntegerProduct(torch.autograd.Function):
    """Rows within ±1, times 8-bit `levels` whose columns have their `scales`."""

    @staticmethod
    def forward(_: Any, rows: Tensor, levels: Tensor, scales: Tensor) -> Tensor:
        return (rows * _INPUT_LEVELS).round() @ levels.float() * scales

    @staticmethod
    def symbolic(graph: Any, rows: Any, levels: Any, scales: Any) -> Any:
        step, one, zero = (
            graph.op("Constant", value_t=value)
            for value in (
                torch.tensor(1 / _INPUT_LEVELS),
                torch.tensor(1.0),
                torch.tensor(_ZERO, dtype=torch.uint8),
            )
        )
        rounded = graph.op("QuantizeLinear", rows, step, zero)
        product = graph.op(
            "com.microsoft::MatMulIntegerToFloat", rounded, levels, one, scales, zero
        )
        return product.setType(rows.type().with_sizes([None] * rows.type().dim()))
