"""Average pooling over [batch, channels, height, width].

Fixed and adaptive windows both come down to spans: along each axis, a (start, stop, divisor) for each output position.
"""

from typing import TypeAlias

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import (
    Array,
    Pair,
    Shape,
    channels_first,
    channels_last,
    require_one_float_dtype,
    require_rank,
    require_shape,
)
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.windows import Window

Spans: TypeAlias = tuple[tuple[tuple[int, int, int], ...], ...]


def window_spans(image: Pair, window: Window, ceil_mode: bool, exclusive: bool) -> Spans:
    counts = (window.rounded_up(image) if ceil_mode else window).output_size(image)

    def span(axis: int, position: int) -> tuple[int, int, int]:
        (before, after) = window.padding[axis]
        length = image[axis]
        origin = position * window.stride[axis] - before
        end = min(origin + window.size[axis], length + after)
        start = max(origin, 0)
        stop = min(end, length)
        return start, stop, stop - start if exclusive else end - origin

    return tuple(tuple(span(axis, position) for position in range(counts[axis])) for axis in (0, 1))


def adaptive_spans(image: Pair, size: Pair) -> Spans:
    def span(position: int, length: int, count: int) -> tuple[int, int, int]:
        start = position * length // count
        stop = -(-(position + 1) * length // count)
        return start, stop, stop - start

    return tuple(tuple(span(position, image[axis], size[axis]) for position in range(size[axis])) for axis in (0, 1))


def require_spans(x: Array, spans: Spans, image: Pair) -> None:
    require_one_float_dtype(x)
    require_rank("the input", x, 4)
    for along, length in zip(spans, image, strict=True):
        if not along or not all(0 <= start < stop <= length for start, stop, _ in along):
            raise ValueError("there must be a window, and each must hold part of the image; use less padding")


@operator()
def span_means(x: Array, *, spans: Spans) -> Array:
    output = np.empty((*x.shape[:2], *map(len, spans)), x.dtype, like=x)
    for row, (top, bottom, height) in enumerate(spans[0]):
        for column, (left, right, width) in enumerate(spans[1]):
            output[:, :, row, column] = x[:, :, top:bottom, left:right].sum(axis=(2, 3)) / (height * width)
    return output


@span_means.check
def check_span_means(x: Array, *, spans: Spans) -> None:
    require_spans(x, spans, x.shape[2:])


@span_means.fast
def span_means_fast(x: Array, *, spans: Spans) -> Array:
    output = np.zeros((len(x), *map(len, spans), x.shape[1]), x.dtype)
    threads.by_rows(loops.pooling.span_means, (channels_last(x), output), *map(np.array, spans))
    return channels_first(output)


@span_means.gradient
def span_means_gradient(grad: Array, x_shape: Shape, spans: Spans) -> Array:
    return spread_means(grad, size=x_shape[2:], spans=spans)


@operator()
def spread_means(y: Array, *, size: Pair, spans: Spans) -> Array:
    """Images of `size` in which each value of `y` is shared out over its spans."""
    result = np.zeros((*y.shape[:2], *size), y.dtype, like=y)
    for row, (top, bottom, height) in enumerate(spans[0]):
        for column, (left, right, width) in enumerate(spans[1]):
            result[:, :, top:bottom, left:right] += y[:, :, row, column, None, None] / (height * width)
    return result


@spread_means.check
def check_spread_means(y: Array, *, size: Pair, spans: Spans) -> None:
    require_spans(y, spans, size)
    require_shape("y", y, (*y.shape[:2], *map(len, spans)))


@spread_means.fast
def spread_means_fast(y: Array, *, size: Pair, spans: Spans) -> Array:
    result = np.zeros((len(y), *size, y.shape[1]), y.dtype)
    threads.by_rows(loops.pooling.spread_means, (channels_last(y), result), *map(np.array, spans), work=result.size)
    return channels_first(result)


@spread_means.gradient
def spread_means_gradient(grad: Array, spans: Spans) -> Array:
    return span_means(grad, spans=spans)


@operator()
def avg_pool2d(x: Array, *, window: Window, ceil_mode: bool, exclusive: bool) -> Array:
    """If `exclusive`, padding does not count towards a window's divisor."""
    return span_means(x, spans=window_spans(x.shape[2:], window, ceil_mode, exclusive))


@avg_pool2d.gradient
def avg_pool2d_gradient(grad: Array, x_shape: Shape, window: Window, ceil_mode: bool, exclusive: bool) -> Array:
    return span_means_gradient(grad, x_shape, window_spans((x_shape[2], x_shape[3]), window, ceil_mode, exclusive))


@operator()
def adaptive_avg_pool2d(x: Array, *, size: Pair) -> Array:
    return span_means(x, spans=adaptive_spans(x.shape[2:], size))


@adaptive_avg_pool2d.gradient
def adaptive_avg_pool2d_gradient(grad: Array, x_shape: Shape, size: Pair) -> Array:
    return span_means_gradient(grad, x_shape, adaptive_spans((x_shape[2], x_shape[3]), size))
