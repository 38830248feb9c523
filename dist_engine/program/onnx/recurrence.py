"""The ONNX form of a recurrent layer. Its steps are unrolled, as ONNX's own layers have no projection or mask."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from dist_engine.program.onnx.graph import Graph, UntranslatableError, Value, translation
from dist_engine.program.onnx.layers import linear
from dist_engine_ops.loops.cells import GATES, KINDS, step


def parts(graph: Graph, x: Value, count: int, axis: int) -> list[Value]:
    return graph.node("Split", [x], [x.dtype] * count, axis=axis, num_outputs=count)


@translation
def recurrence(
    graph: Graph, x: Value, hidden: Value, cell: Value, *others: Any, kind: str, reverse: bool
) -> list[Value]:
    weight_ih, weight_hh, bias_ih, bias_hh, weight_ho, mask = others
    if not isinstance(length := x.size(1), int):
        raise UntranslatableError("the number of steps follows the batch size")
    functions = SimpleNamespace(**{name: partial(graph, name.title()) for name in ("sigmoid", "tanh", "relu")})
    from_inputs = parts(graph, linear(graph, x, weight_ih.transpose([1, 0]), bias_ih), length, 1)
    masks = None if mask is None else parts(graph, mask, length, 1)
    hidden, cell, recurrent = hidden.unsqueeze(1), cell.unsqueeze(1), weight_hh.transpose([1, 0])
    outputs = {}
    for time in range(length)[:: -1 if reverse else 1]:
        sums = from_inputs[time], linear(graph, hidden, recurrent, bias_hh)
        from_input, from_hidden = (parts(graph, each, GATES[KINDS[kind]], 2) for each in sums)
        new_hidden, new_cell, _ = step(functions, KINDS[kind], from_input, from_hidden, cell)
        new_hidden = new_hidden if weight_ho is None else linear(graph, new_hidden, weight_ho)
        hidden = outputs[time] = new_hidden if masks is None else graph.where(masks[time], new_hidden, hidden)
        cell = new_cell if masks is None else graph.where(masks[time], new_cell, cell)
    output = graph("Concat", *(outputs[time] for time in range(length)), axis=1)
    states = [graph("Squeeze", state, [1]) for state in (hidden, cell)]
    return [output if mask is None else graph.where(mask, output, 0), *states]
