"""ONNX forms of the operators that rearrange a tensor, or make one from a shape."""

import math
from typing import Any

import numpy as np

from dist_engine.program.onnx.graph import INT, TRANSLATIONS, Graph, Size, Value, numeric, translation
from dist_engine_ops.core.arrays import Pair, Shape

FIRST = -(2**63)
LAST = 2**63 - 1


@translation
def clone(graph: Graph, x: Value) -> Value:
    return x


@translation
def reshape(graph: Graph, x: Value, *, shape: tuple[Size, ...], zeros_copy: bool) -> Value:
    """A recorded size is preferred to -1, which an empty batch leaves open."""

    def size(axis: int, given: Size) -> Size:
        if given == -1 and graph.result.shape and graph.result.shape[axis] is not None:
            return graph.result.size(axis)
        return x.size(axis) if zeros_copy and given == 0 and axis < x.ndim else given

    return x.reshape([size(axis, given) for axis, given in enumerate(shape)])


@translation
def flatten(graph: Graph, x: Value, *, start: int, stop: int) -> Value:
    sizes: list[Any] = x.sizes()
    return x.reshape([*sizes[:start], math.prod(sizes[start:stop]), *sizes[stop:]])


@translation
def split_axis(graph: Graph, x: Value, *, axis: int, parts: int) -> Value:
    sizes = x.sizes()
    return x.reshape([*sizes[:axis], parts, quotient(graph, sizes[axis], parts), *sizes[axis + 1 :]])


def quotient(graph: Graph, length: Size, parts: Size) -> Size:
    return length // parts if isinstance(length, int) and isinstance(parts, int) else graph("Div", length, parts)


@translation
def squeeze(graph: Graph, x: Value, *, axes: Shape) -> Value:
    dropped = [axis for axis in axes if x.size(axis) == 1]
    return graph("Squeeze", x, dropped) if dropped else x


@translation
def unsqueeze(graph: Graph, x: Value, *, axes: Shape) -> Value:
    return x.unsqueeze(*axes)


@translation
def transpose(graph: Graph, x: Value, *, order: Shape) -> Value:
    return x.transpose([axis % x.ndim for axis in order])


@translation
def expand(graph: Graph, x: Value, *, shape: tuple[Size, ...]) -> Value:
    return x.expand([1 if size == -1 else size for size in shape])


TRANSLATIONS["broadcast_to"] = expand


@translation
def expand_as(graph: Graph, x: Value, model: Value) -> Value:
    return x.expand(model.sizes())


@translation
def concat(graph: Graph, *parts: Value, axis: int) -> Value:
    return graph("Concat", *graph.numbers(*parts), axis=axis)


@translation
def split(graph: Graph, x: Value, *, sizes: tuple[Any, ...], axis: int) -> list[Value]:
    lengths = [x.size(axis) - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return graph.node("Split", [x, graph.vector(lengths)], [x.dtype] * len(sizes), axis=axis)


@translation
def split_evenly(graph: Graph, x: Value, *, count: int, axis: int) -> list[Value]:
    return split(graph, x, sizes=(quotient(graph, x.size(axis), count),) * count, axis=axis)


@translation
def unbind(graph: Graph, x: Value, *, count: int, axis: int) -> list[Value]:
    return [graph("Squeeze", part, [axis]) for part in split(graph, x, sizes=(1,) * count, axis=axis)]


@translation
def stack(graph: Graph, *parts: Value, axis: int) -> Value:
    return concat(graph, *(part.unsqueeze(axis) for part in parts), axis=axis)


@translation
def flip(graph: Graph, x: Value, *, axes: Shape) -> Value:
    return graph("Slice", x, [-1] * len(axes), [FIRST] * len(axes), axes, [-1] * len(axes)) if axes else x


@translation
def roll(graph: Graph, x: Value, *, shifts: tuple[Size, ...], axes: Shape | None) -> Value:
    rolled = x if axes is not None else x.reshape([-1])
    for shift, axis in np.broadcast(np.array(shifts, object), axes or 0):
        length = rolled.size(axis) if axes is None else x.size(axis)
        rolled = graph("Gather", rolled, graph("Mod", graph.range(length) - shift, length), axis=int(axis))
    return rolled.reshape(x.sizes())


def at_or_below(graph: Graph, x: Value, diagonal: Size = 0) -> Value:
    """A mask for the last two axes."""
    return graph.range(x.size(-1)) <= graph.range(x.size(-2)).unsqueeze(1) + diagonal


@translation
def triangle(graph: Graph, x: Value, *, diagonal: Size, lower: bool) -> Value:
    return graph.where(at_or_below(graph, x, diagonal) if lower else ~at_or_below(graph, x, diagonal - 1), x, 0)


TRANSLATIONS["causal_mask"] = at_or_below


@translation
def tile(graph: Graph, x: Value, *, repeats: Shape) -> Value:
    return graph("Tile", x, repeats) if repeats else x


def owners_of_rows(graph: Graph, ends: Value, rows: Size) -> Value:
    """For consecutive runs of rows that stop at `ends`, the run that each row is in."""
    ones = graph.full([ends.size(0)], 1, INT)
    stops = graph("ScatterElements", graph.full([rows + 1], 0, INT), ends, ones, reduction="add")
    return graph("Slice", graph("CumSum", stops, np.array(0)), [0], [rows])


@translation
def repeat_interleave(graph: Graph, x: Value, repeats: Any, *, axis: int) -> Value:
    counts = graph.value(repeats, INT).expand([x.size(axis)])
    owners = owners_of_rows(graph, graph("CumSum", counts, np.array(0)), graph.reduce("Sum", counts, [0]))
    return graph("Gather", x, owners, axis=axis)


@translation
def pad(graph: Graph, x: Value, *, widths: tuple[Pair, ...], mode: str, value: float) -> Value:
    x = x.to(numeric(x.dtype))
    sides = [width for side in zip(*widths, strict=True) for width in side]
    return graph("Pad", x, sides, value if mode == "constant" else None, mode=mode)


@translation
def filled_after(graph: Graph, x: Value, *, shape: "tuple[Size | None, ...]", value: float) -> Value:
    return graph.full([x.size(axis) if size is None else size for axis, size in enumerate(shape)], value, x.dtype)


@translation
def full_like(graph: Graph, x: Value, value: Any, *, dtype: str) -> Value:
    return graph.full(x.sizes(), value, numeric(graph.result.dtype) if dtype != "bool" else dtype)


@translation
def positions(graph: Graph, x: Value) -> Value:
    return graph.range(x.size(1))


@translation
def ramp(graph: Graph, *, shape: tuple[Any, ...], start: Any, step: Any, dtype: str) -> Value:
    steps = graph.range(math.prod(shape)).to("float64" if np.dtype(dtype).kind == "f" else INT)
    return graph("Add", steps * step, start).reshape(shape)
