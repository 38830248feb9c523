"""ONNX forms of reductions, orderings and products."""

import math
import string
from typing import Any

import numpy as np

from dist_engine.program.onnx.elementwise import isfinite, promoted
from dist_engine.program.onnx.graph import INT, TRANSLATIONS, Graph, Size, Translation, Value, numeric, translation
from dist_engine_ops.core.arrays import Shape


def reduction(kind: str) -> Translation:
    def translate(graph: Graph, x: Value, *, axes: Shape, keepdim: bool) -> Value:
        return graph.reduce(kind, x.to(numeric(x.dtype)), axes, keepdim)

    return translate


def position(kind: str) -> Translation:
    def translate(graph: Graph, x: Value, *, axis: int | None, keepdim: bool) -> Value:
        x = x.to(numeric(x.dtype))
        if axis is None or not x.ndim:
            return graph(kind, x.reshape([-1]), dtype=INT).reshape(graph.result.sizes())
        return graph(kind, x, axis=axis, keepdims=int(keepdim), dtype=INT)

    return translate


TRANSLATIONS.update(
    {f"reduce_{name}": reduction(name.title()) for name in ("sum", "max", "min")},
    argmax=position("ArgMax"),
    argmin=position("ArgMin"),
)


def count(x: Value, axes: Shape | None = None) -> Any:
    return math.prod(x.sizes() if axes is None else map(x.size, axes))


@translation
def reduce_mean(graph: Graph, x: Value, *, axes: Shape, keepdim: bool) -> Value:
    return graph.reduce("Mean", graph.numbers(x)[0], axes, keepdim)


@translation
def reduce_prod(graph: Graph, x: Value, *, axis: int, keepdim: bool) -> Value:
    return graph.reduce("Prod", x.to(numeric(x.dtype)), [axis], keepdim)


@translation
def reduce_any(graph: Graph, x: Value, *, axes: Shape, keepdim: bool) -> Value:
    return graph.reduce("Sum", x.to(bool).to(INT), axes, keepdim) > 0


@translation
def reduce_all(graph: Graph, x: Value, *, axes: Shape, keepdim: bool) -> Value:
    return ~reduce_any(graph, ~x.to(bool), axes=axes, keepdim=keepdim)


@translation
def equal_all(graph: Graph, x: Any, y: Any) -> Value:
    x, y = promoted(graph, x, y)
    if x.ndim != y.ndim or any(type(a) is type(b) is int and a != b for a, b in zip(x.shape, y.shape, strict=True)):
        return graph.value(False, bool)
    return reduce_all(graph, x.equals(y), axes=tuple(range(x.ndim)), keepdim=False)


@translation
def variance(graph: Graph, x: Value, *, axes: Shape, correction: float, keepdim: bool) -> Value:
    (x,) = graph.numbers(x)
    centred = x - graph.reduce("Mean", x, axes, True)
    freedom = graph.value(count(x, axes), x.dtype) - correction
    return graph.reduce("Sum", centred * centred, axes, keepdim) / graph("Max", freedom, 0)


@translation
def standard_deviation(graph: Graph, x: Value, *, axes: Shape, correction: float, keepdim: bool) -> Value:
    return graph("Sqrt", variance(graph, x, axes=axes, correction=correction, keepdim=keepdim))


@translation
def logsumexp(graph: Graph, x: Value, *, axes: Shape, keepdim: bool) -> Value:
    largest = graph.reduce("Max", x, axes, True)
    shift = graph.where(isfinite(graph, largest), largest, 0)
    result = graph("Log", graph.reduce("Sum", graph("Exp", x - shift), axes, True)) + shift
    return result if keepdim or not axes else graph("Squeeze", result, axes)


@translation
def vector_norm(graph: Graph, x: Value, *, order: float, axes: Shape, keepdim: bool) -> Value:
    return graph("Pow", graph.reduce("Sum", graph("Pow", abs(x), order), axes, keepdim), 1 / order)


@translation
def mean_loss(graph: Graph, items: Value) -> Value:
    return graph.reduce("Sum", items, tuple(range(items.ndim))) / graph(
        "Max", graph.value(count(items), items.dtype), 1
    )


@translation
def count_elements(graph: Graph, x: Value) -> Value:
    return graph("Size", x, dtype=INT)


@translation
def shape_of(graph: Graph, x: Value) -> Value:
    return graph("Shape", x, dtype=INT)


@translation
def cumsum(graph: Graph, x: Value, *, axis: int) -> Value:
    return graph("CumSum", *graph.numbers(x), np.array(axis))


@translation
def argsort(graph: Graph, x: Value, *, axis: int, descending: bool, count: "Size | None") -> Value:
    x, kept = x.to(numeric(x.dtype)), graph.vector([x.size(axis) if count is None else count])
    return graph.node("TopK", [x, kept], [x.dtype, INT], axis=axis, largest=int(descending))[1]


@translation
def unique(graph: Graph, x: Value, *, axis: int) -> list[Value]:
    x = x.to(numeric(x.dtype))
    return graph.node("Unique", [x], [x.dtype, INT, INT, INT], axis=axis)


@translation
def searchsorted(graph: Graph, bounds: Value, x: Value, *, right: bool) -> Value:
    """It counts the bounds that come before each value."""
    is_vector = bounds.ndim == 1
    bounds, x = promoted(graph, bounds, x)
    bounds, x = bounds if is_vector else bounds.unsqueeze(-2), x.unsqueeze(-1)
    return graph.reduce("Sum", (~(x < bounds if right else x <= bounds)).to(INT), [-1])


@translation
def matmul(graph: Graph, x: Value, y: Value) -> Value:
    return graph("MatMul", *graph.numbers(x, y))


@translation
def contract(graph: Graph, x: Value, y: Value, *, labels: tuple[str, str, str]) -> Value:
    letters = dict(zip(dict.fromkeys(map(ord, "".join(labels))), string.ascii_letters, strict=False))

    def broadcast(own: Value, own_labels: str, other: Value, other_labels: str) -> Value:
        sizes = [other.size(other_labels.index(label)) if label in other_labels else 1 for label in own_labels]
        return own.expand(sizes) if 1 in own.sizes() else own

    x, y = broadcast(x, labels[0], y, labels[1]), broadcast(y, labels[1], x, labels[0])
    return graph("Einsum", *graph.numbers(x, y), equation="{},{}->{}".format(*labels).translate(letters))
