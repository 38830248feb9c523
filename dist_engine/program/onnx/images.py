"""ONNX forms of convolution and pooling."""

import math
from typing import Any

import numpy as np

from dist_engine.program.onnx.graph import Graph, UntranslatableError, Value, translation
from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.nn.average_pooling import Spans, adaptive_spans, window_spans
from dist_engine_ops.nn.windows import Window


def geometry(window: Window) -> dict[str, Any]:
    (top, bottom), (left, right) = window.padding
    pads = [top, left, bottom, right]
    return {"kernel_shape": window.size, "strides": window.stride, "pads": pads, "dilations": window.dilation}


def has_narrow_padding(window: Window) -> bool:
    """ONNX Runtime's pooling takes no other."""
    return all(max(sides) < size for sides, size in zip(window.padding, window.size, strict=True))


def image_size(x: Value) -> Pair:
    height, width = x.size(2), x.size(3)
    if isinstance(height, Value) or isinstance(width, Value):
        raise UntranslatableError("the size of the images follows the input")
    return height, width


@translation
def conv2d(graph: Graph, x: Value, weight: Value, bias: Value | None = None, *, window: Window, groups: int) -> Value:
    return graph("Conv", x, weight, bias, group=groups, **geometry(window))


@translation
def conv2d_transpose(graph: Graph, y: Value, weight: Value, *, size: Pair, window: Window, groups: int) -> Value:
    extra = [wanted - least for wanted, least in zip(size, window.least_input(image_size(y)), strict=True)]
    return graph("ConvTranspose", y, weight, group=groups, output_padding=extra, **geometry(window))


@translation
def max_pool2d(graph: Graph, x: Value, *, window: Window) -> Value:
    if not has_narrow_padding(window):
        pads = geometry(window)["pads"]
        x = graph("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]], -math.inf)
        window = window._replace(padding=((0, 0), (0, 0)))
    return graph("MaxPool", x, **geometry(window))


@translation
def span_means(graph: Graph, x: Value, *, spans: Spans) -> Value:
    """Windows of uneven size, as a product with one averaging matrix on each side."""

    def averaging(axis: int) -> Array:
        places = np.arange(image_size(x)[axis])
        return np.array([((start <= places) & (places < stop)) / count for start, stop, count in spans[axis]], x.dtype)

    return graph("MatMul", graph("MatMul", averaging(0), x), averaging(1).T)


@translation
def avg_pool2d(graph: Graph, x: Value, *, window: Window, ceil_mode: bool, exclusive: bool) -> Value:
    if ceil_mode or not has_narrow_padding(window):  # Runtimes differ on the divisor of an overhanging window.
        return span_means(graph, x, spans=window_spans(image_size(x), window, ceil_mode, exclusive))
    return graph("AveragePool", x, count_include_pad=int(not exclusive), **geometry(window))


@translation
def adaptive_avg_pool2d(graph: Graph, x: Value, *, size: Pair) -> Value:
    if size == (1, 1):
        return graph.reduce("Mean", x, (2, 3), True)
    return span_means(graph, x, spans=adaptive_spans(image_size(x), size))
