"""Channels-last convolution without an im2col copy.

Element (pixel, tap) of the im2col matrix lies at `pixel_offset + tap_offset` in the padded images. So two short offset
tables describe the whole matrix, and one loop, `gathered_product`, multiplies by it or by its transpose. In
bfloat16 the same code runs on pairs: of channels, or of images where the sum is over pixels.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, Shape, channels_first, channels_last, dense
from dist_engine_ops.nn.windows import Padding, Window, interior
from dist_engine_ops.tensor.bfloat16 import summed_along


@lru_cache(maxsize=256)
def offsets(start: int, *axes: Pair) -> Array:
    """The flat offsets of a grid that begins at `start` and has a (count, step) for each axis."""
    table = np.array([start], np.int64)
    for count, step in axes:
        table = np.add.outer(table, np.arange(count) * step).reshape(-1)
    return table


def steps(shape: Shape) -> list[int]:
    """The distance in elements between neighbours along each axis of a dense array."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def pixel_offsets(shape: Shape, first: Sequence[int], counts: Sequence[int], stride: Sequence[int]) -> Array:
    """Of a grid of pixels in every image of a channels-last batch."""
    image, *space, _ = steps(shape)
    grid = zip(counts, map(mul, stride, space), strict=True)
    return offsets(sum(map(mul, first, space)), (shape[0], image), *grid)


@lru_cache(maxsize=256)
def padded_layout(shape: Shape, padding: Padding) -> tuple[Shape, tuple[slice, ...], list[tuple[slice, ...]]]:
    """The padded batch's shape, the index of the images in it, and that of each border."""
    size = tuple(length + sum(sides) for length, sides in zip(shape[1:-1], padding, strict=True))
    inside = interior(padding, size)
    borders = [
        (*[slice(None)] * axis, border)
        for axis, part in enumerate(inside, start=1)
        for border in (slice(part.start), slice(part.stop, None))
    ]
    return (shape[0], *size, shape[-1]), (slice(None), *inside), borders


def padded(images: Array, padding: Padding) -> Array:
    if not any(map(any, padding)):
        return images
    shape, inside, borders = padded_layout(images.shape, padding)
    result = np.empty(shape, images.dtype)
    result[inside] = images
    for border in borders:
        result[border] = 0
    return result


def transposed(matrix: Array) -> Array:
    """NumPy's transposing copy is several times slower, and with many channels and few pixels outlasts the product."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    loops.products.transpose(dense(matrix), result)
    return result


def multiply(
    images: Array, rows: Array, depths: Array, matrix: Array, bias: Array, result: Array, places: Array
) -> None:
    """`result.flat[places[i] + j] = bias[j] + sum(images.flat[rows[i] + depths[k]] * matrix[k, j] for k)`."""
    shared = images.reshape(-1), depths, dense(matrix), dense(bias), result.reshape(-1)
    work = len(rows) * (matrix.size // threads.PRODUCTS_PER_ELEMENT + len(bias))
    threads.by_rows(loops.products.gathered_product, (rows, places), *shared, work=work)


@lru_cache(maxsize=256)
def im2col_offsets(shape: Shape, window: Window, output_size: Shape) -> tuple[Array, Array]:
    taps = zip(window.size, map(mul, window.dilation, steps(shape)[1:-1]), strict=True)
    return pixel_offsets(shape, [0] * window.rank, output_size, window.stride), offsets(0, *taps, (shape[-1], 1))


def forward(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    images = padded(summed_along(channels_last(x), x.ndim - 1), window.padding)
    size = window.output_size(x.shape[2:])
    pixels, taps = im2col_offsets(images.shape, window, size)
    by_channel = transposed(weight.reshape(len(weight), -1)).reshape(weight.shape[1], -1, len(weight))
    matrix = summed_along(by_channel, 0).swapaxes(0, 1).reshape(len(taps), len(weight))
    result = np.empty((len(x), *size, len(weight)), x.dtype)
    bias = np.zeros(len(weight), x.dtype) if bias is None else bias
    multiply(images, pixels, taps, matrix, bias, result, offsets(0, (len(pixels), len(weight))))
    return channels_first(result)


def correlation(x: Array, y: Array, window: Window) -> Array:
    images = padded(summed_along(channels_last(x), 0), window.padding)
    pixels, taps = im2col_offsets(images.shape, window, y.shape[2:])
    outputs = y.shape[1]
    area = math.prod(window.size)
    places = offsets(0, (area, outputs), (x.shape[1], area * outputs))
    zeros = np.zeros(outputs, x.dtype)

    def sum_over(pixels: Array, matrix: Array) -> Array:
        result = np.empty(len(taps) * outputs, x.dtype)
        loops.products.gathered_product(taps, places, images.reshape(-1), pixels, matrix, zeros, result)
        return result

    divided = pixels, summed_along(channels_last(y), 0).reshape(len(pixels), outputs)
    total = threads.summed(sum_over, divided, work=y.size * len(taps) // threads.PRODUCTS_PER_ELEMENT)
    return transposed(total.reshape(len(taps), outputs)).reshape(outputs, x.shape[1], *window.size)


class StridePhase:
    """Along one axis, the input positions `first`, `first + stride`, ... and the taps that reach them."""

    def __init__(self, window: Window, axis: int, first: int, length: int) -> None:
        stride = window.stride[axis]
        dilation = window.dilation[axis]
        before = window.padding[axis][0]
        self.first = first
        self.count = len(range(first, length, stride))
        taps = [tap for tap in range(window.size[axis]) if (first + before - tap * dilation) % stride == 0]
        self.taps = np.array(taps, np.int64)
        # Through each tap, the phase's i-th position was read by output position i + shift.
        self.shifts = np.array([(first + before - tap * dilation) // stride for tap in taps], np.int64)


def margin(phases: list[StridePhase], output_length: int) -> Pair:
    """The padding that keeps every shifted position inside the output."""
    reach = [(int(shift), int(shift) + phase.count) for phase in phases for shift in phase.shifts]
    return max([0, *(-start for start, _ in reach)]), max([0, *(stop - output_length for _, stop in reach)])


def combinations(tables: Sequence[Array], steps: Sequence[int]) -> Array:
    """The flat offsets of a grid that has a table of positions and a step for each axis."""
    return reduce(np.add.outer, map(mul, tables, steps)).reshape(-1)


class PhaseProduct(NamedTuple):
    """The tables of the product for one phase on each axis."""

    pixels: Array
    taps: Array
    filters: Array  # The numbers of the window's taps.
    places: Array


@lru_cache(maxsize=256)
def phase_products(y_shape: Shape, x_shape: Shape, window: Window) -> tuple[Padding, list[PhaseProduct]]:
    """For channels-last shapes. The padding is what `y` needs."""
    by_axis = [
        [StridePhase(window, axis, first, length) for first in range(min(window.stride[axis], length))]
        for axis, length in enumerate(x_shape[1:-1])
    ]
    padding = tuple(map(margin, by_axis, y_shape[1:-1]))
    shape, _, _ = padded_layout(y_shape, padding)

    def tables(*phases: StridePhase) -> PhaseProduct:
        counts = [phase.count for phase in phases]
        return PhaseProduct(
            pixel_offsets(shape, [before for before, _ in padding], counts, [1] * window.rank),
            combinations([*(phase.shifts for phase in phases), np.arange(shape[-1])], steps(shape)[1:]),
            combinations([phase.taps for phase in phases], steps(window.size)),
            pixel_offsets(x_shape, [phase.first for phase in phases], counts, window.stride),
        )

    return padding, [tables(*phases) for phases in product(*by_axis)]


def transpose(y: Array, weight: Array, size: Shape, window: Window) -> Array:
    """One product for each phase of the stride, so that no zeros between output pixels are multiplied."""
    images = summed_along(channels_last(y), y.ndim - 1)
    channels = weight.shape[1]
    result = np.empty((len(y), *size, channels), y.dtype)
    padding, products = phase_products(images.shape, result.shape, window)
    images = padded(images, padding)
    by_tap = transposed(weight.reshape(len(weight) * channels, -1)).reshape(-1, len(weight), channels)
    by_tap = summed_along(by_tap, 1)
    zeros = np.zeros(channels, y.dtype)
    for pixels, taps, filters, places in products:
        multiply(images, pixels, taps, by_tap[filters].reshape(-1, channels), zeros, result, places)
    return channels_first(result)
