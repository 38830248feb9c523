"""Average pooling over [batch, channels, *space].

Fixed and adaptive windows both come down to spans: along each axis, a (start, stop, divisor) for each output position.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.taps import TapRanges
from dist_engine_ops.nn.windows import Window, trailing

AxisSpans: TypeAlias = tuple[tuple[int, int, int], ...]
Spans: TypeAlias = tuple[AxisSpans, ...]

CACHED = 32  # An entry for a long signal takes megabytes, and its length may change with every batch.


@lru_cache(maxsize=CACHED)
def window_spans(image: Shape, window: Window, ceil_mode: bool, exclusive: bool) -> Spans:
    counts = (window.rounded_up(image) if ceil_mode else window).output_size(image)

    def span(axis: int, position: int) -> tuple[int, int, int]:
        (before, after) = window.padding[axis]
        length = image[axis]
        origin = position * window.stride[axis] - before
        end = min(origin + window.size[axis], length + after)
        start = max(origin, 0)
        stop = min(end, length)
        return start, stop, stop - start if exclusive else end - origin

    return tuple(tuple(span(axis, position) for position in range(counts[axis])) for axis in range(len(image)))


@lru_cache(maxsize=CACHED)
def adaptive_spans(image: Shape, size: Shape) -> Spans:
    def span(position: int, length: int, count: int) -> tuple[int, int, int]:
        start = position * length // count
        stop = -(-(position + 1) * length // count)
        return start, stop, stop - start

    return tuple(
        tuple(span(position, image[axis], size[axis]) for position in range(size[axis])) for axis in range(len(image))
    )


@lru_cache(maxsize=CACHED)
def taps_of(spans: AxisSpans, length: int) -> tuple[TapRanges, TapRanges]:
    """Those that average over the spans, and those that share values out over them."""
    if not spans or not all(0 <= start < stop <= length for start, stop, _ in spans):
        raise ValueError("there must be a window, and each must hold part of the image; use less padding")
    starts, stops, divisors = np.array(spans).T.copy()
    if (np.diff(starts) < 0).any() or (np.diff(stops) < 0).any():
        raise ValueError("the spans must be in order")
    pixels, ones = np.arange(length), np.ones(length)
    reaching = stops.searchsorted(pixels, "right"), starts.searchsorted(pixels, "right")
    return TapRanges(starts, stops, pixels, ones, 1 / divisors), TapRanges(
        *reaching, np.arange(len(spans)), 1 / divisors, ones
    )


def require_spans(x: Array, spans: Spans, image: Shape) -> None:
    require_one_float_dtype(x)
    require_rank("the input", x, len(spans) + 2)
    for along, length in zip(spans, image, strict=True):
        taps_of(along, length)


def boxes(spans: Spans) -> Iterator[tuple[Shape, list[slice], int]]:
    """For each output position, the part of the image that it averages and its divisor."""
    for position in np.ndindex(*map(len, spans)):
        starts, stops, divisors = zip(*(along[at] for along, at in zip(spans, position, strict=True)), strict=True)
        yield position, list(map(slice, starts, stops)), math.prod(divisors)


@operator()
def span_means(x: Array, *, spans: Spans) -> Array:
    output = np.empty((*x.shape[:2], *map(len, spans)), x.dtype, like=x)
    for position, box, divisor in boxes(spans):
        output[trailing(*position)] = x[trailing(*box)].sum(axis=tuple(range(2, x.ndim))) / divisor
    return output


@span_means.check
def check_span_means(x: Array, *, spans: Spans) -> None:
    require_spans(x, spans, x.shape[2:])


@span_means.fast
def span_means_fast(x: Array, *, spans: Spans) -> Array:
    """The last axis has the shortest runs in memory, so it is averaged once the images are small."""
    for axis, along in enumerate(spans, start=2):
        x = taps_of(along, x.shape[axis])[0].apply(x, axis)
    return x


@span_means.gradient
def span_means_gradient(grad: Array, x_shape: Shape, spans: Spans) -> Array:
    return spread_means(grad, size=x_shape[2:], spans=spans)


@operator()
def spread_means(y: Array, *, size: Shape, spans: Spans) -> Array:
    """Images of `size` in which each value of `y` is shared out over its spans."""
    result = np.zeros((*y.shape[:2], *size), y.dtype, like=y)
    for position, box, divisor in boxes(spans):
        result[trailing(*box)] += y[trailing(*position, *[None] * len(spans))] / divisor
    return result


@spread_means.check
def check_spread_means(y: Array, *, size: Shape, spans: Spans) -> None:
    require_spans(y, spans, size)
    require_shape("y", y, (*y.shape[:2], *map(len, spans)))


@spread_means.fast
def spread_means_fast(y: Array, *, size: Shape, spans: Spans) -> Array:
    for axis in reversed(range(len(spans))):
        y = taps_of(spans[axis], size[axis])[1].apply(y, axis + 2)
    return y


@spread_means.gradient
def spread_means_gradient(grad: Array, spans: Spans) -> Array:
    return span_means(grad, spans=spans)


@operator()
def avg_pool2d(x: Array, *, window: Window, ceil_mode: bool, exclusive: bool) -> Array:
    """If `exclusive`, padding does not count towards a window's divisor."""
    return span_means(x, spans=window_spans(x.shape[2:], window, ceil_mode, exclusive))


@avg_pool2d.gradient
def avg_pool2d_gradient(grad: Array, x_shape: Shape, window: Window, ceil_mode: bool, exclusive: bool) -> Array:
    return span_means_gradient(grad, x_shape, window_spans(x_shape[2:], window, ceil_mode, exclusive))


@operator()
def adaptive_avg_pool2d(x: Array, *, size: Shape) -> Array:
    return span_means(x, spans=adaptive_spans(x.shape[2:], size))


@adaptive_avg_pool2d.gradient
def adaptive_avg_pool2d_gradient(grad: Array, x_shape: Shape, size: Shape) -> Array:
    return span_means_gradient(grad, x_shape, adaptive_spans(x_shape[2:], size))
