"""The operations that torch's exporter lacks, as ONNX functions that a graph can call.

No token's result depends on another row of its batch. That is not so in ONNX Runtime's own
DynamicQuantizeMatMul and DynamicQuantizeLSTM, which find one scale for all rows.
"""

from typing import Any

import torch
from torch import Tensor

INPUT_LEVELS = 127

_DOMAIN = "rolemask"
_OPERATORS = '"" : 20, "com.microsoft" : 1'
_HEADER = f'<domain: "{_DOMAIN}", opset_import: [{_OPERATORS}]>'
_ZERO = "zero = Constant <value = uint8 {128}> ()"
_STEP = f"step = Constant <value = float {{{1 / INPUT_LEVELS}}}> ()"

_ROUND = f"""
Round (inputs) => (levels, steps) {{
    {_ZERO}
    {_STEP}
    least = Constant <value = float {{1e-8}}> ()
    columns = Constant <value = int64[1] {{1}}> ()
    rows = Flatten <axis = -1> (inputs)
    highest = ReduceMax (rows, columns)
    lowest = ReduceMin (rows, columns)
    deepest = Neg (lowest)
    reach = Max (highest, deepest, least)
    steps = Mul (reach, step)
    row_steps = Squeeze (steps, columns)
    count = Shape (row_steps)
    zeros = Expand (zero, count)
    levels = QuantizeLinear <axis = 0> (rows, row_steps, zeros)
}}"""

_MULTIPLY = f"""
Multiply (levels, steps, weights, scales) => (product) {{
    {_ZERO}
    product = com.microsoft.MatMulIntegerToFloat (levels, weights, steps, scales, zero)
}}"""

# An output is within ±1, so it needs no scale of its own. One step's gates fit in the CPU's cache,
# so the product with the input is quicker here than before the loop.
_RECUR = f"""
Recur (levels, steps, start, weights, scales, own_weights, own_scales, bias) => (outputs) {{
    {_ZERO}
    {_STEP}
    last_output, last_cell, outputs = Scan <num_scan_inputs = 2, body = one_step (
        float[B, H] output, float[B, H] cell, uint8[B, W] token, float[B, 1] token_step
    ) => (float[B, H] next_output, float[B, H] next_cell, float[B, H] given) {{
        read = com.microsoft.MatMulIntegerToFloat (token, weights, token_step, scales, zero)
        rounded = QuantizeLinear (output, step, zero)
        recalled = com.microsoft.MatMulIntegerToFloat (
            rounded, own_weights, step, own_scales, zero, "", bias
        )
        gates = Add (read, recalled)
        i, f, g, o = Split <axis = 1, num_outputs = 4> (gates)
        input_gate = Sigmoid (i)
        forget_gate = Sigmoid (f)
        offered = Tanh (g)
        output_gate = Sigmoid (o)
        kept = Mul (forget_gate, cell)
        added = Mul (input_gate, offered)
        next_cell = Add (kept, added)
        squashed = Tanh (next_cell)
        next_output = Mul (output_gate, squashed)
        given = Identity (next_output)
    }}> (start, start, levels, steps)
}}"""

_ATTEND = """
Attend <heads> (queries, keys, values, lengths) => (context) {
    own_queries = SplitToSequence <axis = 1> (queries, lengths)
    own_keys = SplitToSequence <axis = 1> (keys, lengths)
    own_values = SplitToSequence <axis = 1> (values, lengths)
    contexts = SequenceMap <body = one_text (
        float[1, L, H] query, float[1, L, H] key, float[1, L, H] value
    ) => (float[1, L, H] found) {
        found = com.microsoft.MultiHeadAttention <num_heads: int = @heads> (query, key, value)
    }> (own_queries, own_keys, own_values)
    context = ConcatFromSequence <axis = 1> (contexts)
}"""


def with_definitions(graph: bytes) -> bytes:
    """The graph, with the functions that it may call."""
    import onnx.parser

    texts = _ROUND, _MULTIPLY, _RECUR, _ATTEND
    functions = [onnx.parser.parse_function(_HEADER + text) for text in texts]
    # Protocol buffers merge when they are joined, so the weights need not be read again.
    return graph + onnx.ModelProto(functions=functions).SerializeToString()


def _call(
    graph: Any,
    name: str,
    inputs: tuple[Any, ...],
    *outputs: tuple[torch.dtype, int],
    **attributes: int,
) -> Any:
    """Each of the `outputs` has this type, and this many axes."""
    results = graph.op(f"{_DOMAIN}::{name}", *inputs, outputs=len(outputs), **attributes)
    for result, (kind, axes) in zip(results if outputs[1:] else [results], outputs, strict=True):
        result.setType(inputs[0].type().with_dtype(kind).with_sizes([None] * axes))
    return results


# The exporter writes `symbolic`. It runs `forward` only to go on tracing with the right shapes.
class Round(torch.autograd.Function):
    """[…, width] → each token's 8-bit `levels` [tokens, width], and their `steps` [tokens, 1]."""

    @staticmethod
    def forward(_: Any, inputs: Tensor) -> tuple[Tensor, Tensor]:
        rows = inputs.flatten(0, -2)
        return torch.zeros_like(rows, dtype=torch.uint8), torch.zeros_like(rows[:, :1])

    @staticmethod
    def symbolic(graph: Any, inputs: Any) -> Any:
        return _call(graph, "Round", (inputs,), (torch.uint8, 2), (torch.float32, 2))


class Multiply(torch.autograd.Function):
    """What `Round` gave, times 8-bit `weights` [width, outputs] whose columns have `scales`."""

    @staticmethod
    def forward(_: Any, levels: Tensor, steps: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
        return steps * scales

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return _call(graph, "Multiply", inputs, (torch.float32, 2))


class Recur(torch.autograd.Function):
    """An LSTM, over `levels` and `steps` [length, batch, …], from a `start` [batch, size]."""

    @staticmethod
    def forward(_: Any, levels: Tensor, steps: Tensor, start: Tensor, *weights: Tensor) -> Tensor:
        return steps * start

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return _call(graph, "Recur", inputs, (torch.float32, 3))


class Attend(torch.autograd.Function):
    """Attention within each text, where texts of these `lengths` lie in one row [1, tokens, H]."""

    @staticmethod
    def forward(_: Any, heads: int, queries: Tensor, *keys_values_lengths: Tensor) -> Tensor:
        return torch.zeros_like(queries)

    @staticmethod
    def symbolic(graph: Any, heads: int, *inputs: Any) -> Any:
        return _call(graph, "Attend", inputs, (torch.float32, 3), heads_i=heads)
