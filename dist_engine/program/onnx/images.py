"""ONNX forms of convolution and pooling."""

import itertools
import math
from typing import Any

import numpy as np

from dist_engine.program.onnx.graph import INT, SINGLE, Graph, UntranslatableError, Value, translation
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.nn import patches
from dist_engine_ops.nn.average_pooling import Spans, adaptive_spans, window_spans
from dist_engine_ops.nn.sampling import weight_lines
from dist_engine_ops.nn.windows import Window


def geometry(window: Window) -> dict[str, Any]:
    befores, afters = zip(*window.padding, strict=True)
    return {
        "kernel_shape": window.size,
        "strides": window.stride,
        "pads": befores + afters,
        "dilations": window.dilation,
    }


def padded(graph: Graph, x: Value, window: Window, value: float) -> Value:
    befores, afters = zip(*window.padding, strict=True)
    return graph("Pad", x, [0, 0, *befores, 0, 0, *afters], value)


def image_size(x: Value) -> Shape:
    size = tuple(length for length in x.sizes()[2:] if not isinstance(length, Value))
    if len(size) < x.ndim - 2:
        raise UntranslatableError("the size of the images follows the input")
    return size


@translation
def conv2d(graph: Graph, x: Value, weight: Value, bias: Value | None = None, *, window: Window, groups: int) -> Value:
    return graph("Conv", x, weight, bias, group=groups, **geometry(window))


@translation
def conv2d_transpose(
    graph: Graph, y: Value, weight: Value, bias: Value | None = None, *, size: Shape, window: Window, groups: int
) -> Value:
    extra = [wanted - least for wanted, least in zip(size, window.least_input(image_size(y)), strict=True)]
    return graph("ConvTranspose", y, weight, bias, group=groups, output_padding=extra, **geometry(window))


@translation
def max_pool2d(graph: Graph, x: Value, *, window: Window) -> Value:
    if not window.has_narrow_padding():  # ONNX Runtime's pooling takes no other.
        x = padded(graph, x, window, -math.inf)
        window = window.unpadded()
    return graph("MaxPool", x, **geometry(window))


@translation
def winner_positions(graph: Graph, x: Value, *, window: Window) -> Value:
    """ONNX counts through the whole batch."""
    _, positions = graph.node("MaxPool", [x], [x.dtype, INT], **geometry(window))
    return graph("Mod", positions, math.prod(image_size(x)))


@translation
def checked_positions(graph: Graph, positions: Value, *, count: int) -> Value:
    return positions


@translation
def span_means(graph: Graph, x: Value, *, spans: Spans) -> Value:
    """Windows of uneven size, as a product with an averaging matrix for each axis."""
    last = x.ndim - 1
    for axis, (along, length) in enumerate(zip(spans, image_size(x), strict=True), start=2):
        places = np.arange(length)
        averaging = np.array([((start <= places) & (places < stop)) / count for start, stop, count in along], x.dtype)
        swap = [{axis: last, last: axis}.get(each, each) for each in range(last + 1)]
        x = graph("MatMul", x.transpose(swap), averaging.T).transpose(swap)
    return x


@translation
def avg_pool2d(graph: Graph, x: Value, *, window: Window, ceil_mode: bool, exclusive: bool) -> Value:
    if ceil_mode or not window.has_narrow_padding():  # Runtimes differ on the divisor of an overhanging window.
        return span_means(graph, x, spans=window_spans(image_size(x), window, ceil_mode, exclusive))
    return graph("AveragePool", x, count_include_pad=int(not exclusive), **geometry(window))


@translation
def adaptive_avg_pool2d(graph: Graph, x: Value, *, size: Shape) -> Value:
    if set(size) == {1}:
        return graph.reduce("Mean", x, tuple(range(2, x.ndim)), True)
    return span_means(graph, x, spans=adaptive_spans(image_size(x), size))


@translation
def unfold(graph: Graph, x: Value, *, window: Window) -> Value:
    size = [length + sum(sides) for length, sides in zip(image_size(x), window.padding, strict=True)]
    sources = patches.unfold(np.arange(math.prod(size)).reshape(1, 1, *size), window=window.unpadded())[0]
    flat = padded(graph, x, window, 0).reshape([x.size(0), x.size(1), math.prod(size)])
    return graph("Gather", flat, sources, axis=2).reshape([x.size(0), x.size(1) * len(sources), sources.shape[1]])


@translation
def fold(graph: Graph, x: Value, *, size: Shape, window: Window) -> Value:
    """ONNX Runtime has this operator in float32 only."""
    attributes = geometry(window)
    return graph("Col2Im", x.to(SINGLE), size, attributes.pop("kernel_shape"), **attributes)


@translation
def sample_points(graph: Graph, x: Value, *positions: Value, orders: Shape, margin: int, nearest: bool) -> Value:
    """ONNX's GridSample rounds the positions again, and so could pick another nearest pixel."""

    def neighbours(places: Value, axis: int) -> list[tuple[Value, Value]]:
        lower = graph("Round" if nearest else "Floor", places)
        known = graph.where(lower.equals(lower), lower, 0) + margin
        last = graph.value(x.size(2 + axis) - 1, known.dtype)
        return [
            (graph("Clip", known + step, 0, last).to(INT).unsqueeze(-1), (places - lower) * slope + constant)
            for step, (constant, slope) in enumerate(weight_lines(orders[axis], nearest)[: 2 - nearest])
        ]

    pixels, terms = x.transpose([0, *range(2, x.ndim), 1]), []
    for corner in itertools.product(*map(neighbours, positions, itertools.count())):
        indices, weights = zip(*corner, strict=True)
        seen = graph("GatherND", pixels, graph("Concat", *indices, axis=-1), batch_dims=1)
        terms.append(seen * math.prod(weights[1:], start=weights[0]).to(x.dtype).unsqueeze(-1))
    last_axis = positions[0].ndim
    return graph("Sum", *terms).transpose([0, last_axis, *range(1, last_axis)])
