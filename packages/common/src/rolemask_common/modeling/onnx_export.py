"""Writing a torch network as ONNX, with its large matrices in 8-bit integers.

One scale for a whole tensor ruins a transformer's states, since a few of their channels are huge.
So each channel is first centred and scaled by its own statistics, and each token has its own scale.
"""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rolemask_common.basics.errors import ExportError, explain
from rolemask_common.modeling.onnx_functions import (
    INPUT_LEVELS,
    Attend,
    Multiply,
    Recur,
    Round,
    with_definitions,
)
from rolemask_common.modeling.vocabulary import Vocabulary

_WEIGHT_LEVELS = 63
"""With more, the sums of pairs would overflow 16 bits on a processor without VNNI."""
_LARGE_TABLE = 2000
"""With fewer rows, an embedding is not worth shrinking."""


def to_onnx(
    owner: nn.Module,
    run: Callable[..., Tensor],
    example: Sequence[np.ndarray],
    output: str = "output",
) -> bytes:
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
                output_names=[output],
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
    return with_definitions(graph.getvalue())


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


def without_padding(bert_layers: Iterable[Any], hidden: Tensor, mask: Tensor) -> Tensor:
    """[batch, length, H] → the real tokens' states [tokens, H]. It is good only for `to_onnx`."""
    hidden, lengths = hidden[mask][None], mask.sum(1)
    for layer in bert_layers:
        own = layer.attention.self
        read = own.query(hidden), own.key(hidden), own.value(hidden)
        context = Attend.apply(own.num_attention_heads, *read, lengths)
        hidden = layer.attention.output(context, hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden[0]


class SumsInOrder(TorchFunctionMode):
    """Within it, `tensor.sum(axis)` is traced as the end of a running sum.

    ONNX Runtime's own sum adds in an order that depends on the padding and the batch's size, and
    rounding to 8 bits would magnify its last digits.
    """

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is Tensor.sum and arguments[0].is_floating_point():
            return _sum_in_order(*arguments, **options or {})
        return function(*arguments, **options or {})


def _sum_in_order(values: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    total = values.cumsum(dim).select(dim, -1)
    return total.unsqueeze(dim) if keepdim else total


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
    # Maps with the same statistics read the same input, as a query, a key and a value do.
    readers = defaultdict[bytes, dict[str, nn.Linear]](dict)
    for name, part in list(layers.named_modules()):
        if isinstance(part, nn.Linear) and name in statistics:
            readers[statistics[name].numpy().tobytes()][name] = part
        elif isinstance(part, nn.LSTM):
            layers.set_submodule(name, _Int8LSTM(part))
        elif type(part) is nn.Embedding and part.num_embeddings > _LARGE_TABLE:
            layers.set_submodule(name, _Int8Embedding(part.weight.detach()))
    for maps in readers.values():
        weights = torch.cat([linear.weight.detach().float() for linear in maps.values()])
        rounding = _Rounding(weights, *statistics[next(iter(maps))].float())
        for name, linear in maps.items():
            layers.set_submodule(name, _Int8Linear(linear, rounding))


def _levels(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1).clamp_min(1e-8) / most
    return (rows / scales[:, None]).round().to(torch.int8), scales


class _Int8Embedding(nn.Module):
    levels: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        levels, scales = _levels(weight, INPUT_LEVELS)
        self.register_buffer("levels", levels)
        self.register_buffer("scales", scales[:, None])

    def forward(self, ids: Tensor) -> Tensor:
        return self.levels[ids].float() * self.scales[ids]


def _in_8_bits(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] → levels [inputs, outputs], and each output's scale."""
    levels, scales = _levels(weight.detach().float(), _WEIGHT_LEVELS)
    return levels.T.contiguous(), scales


class _Rounding:
    """Brings an input to 8 bits, once for all the maps that read it."""

    def __init__(self, weight: Tensor, mean: Tensor, deviation: Tensor) -> None:
        # Half of a channel's size moves into the weights, as in SmoothQuant (Xiao et al., 2023).
        reading = weight.square().mean(0).sqrt().clamp_min(1e-5)
        self.mean, self.sizes = mean, (deviation.clamp_min(1e-3) / reading).sqrt()
        self._factor, self._shift = 1 / self.sizes, -mean / self.sizes
        self._last: tuple[Tensor, tuple[Tensor, Tensor]] | None = None

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if not self._last or self._last[0] is not inputs:
            self._last = inputs, Round.apply(inputs * self._factor + self._shift)
        return self._last[1]


class _Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, rounding: _Rounding) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        self.rounding, self.weights = rounding, _in_8_bits(weight * rounding.sizes)
        self.bias = weight @ rounding.mean + (0 if linear.bias is None else linear.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        rows = Multiply.apply(*self.rounding(inputs), *self.weights) + self.bias
        return rows.view(*inputs.shape[:-1], len(self.bias))


class _Int8LSTM(nn.Module):
    """One layer, in one direction. Its input's channels must be of like size, as after a norm."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        assert lstm.batch_first and not lstm.bidirectional
        ((weight, own_weight, bias, own_bias),) = lstm.all_weights
        self.size = lstm.hidden_size
        self.weights = *_in_8_bits(weight), *_in_8_bits(own_weight), (bias + own_bias).detach()

    def forward(self, inputs: Tensor) -> tuple[Tensor, None]:
        batch, length, _ = inputs.shape
        by_time = (own.view(batch, length, -1).transpose(0, 1) for own in Round.apply(inputs))
        start = inputs.new_zeros(batch, self.size)
        return Recur.apply(*by_time, start, *self.weights).transpose(0, 1), None
