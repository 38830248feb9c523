"""Channels-last convolution without an im2col copy.

Element (pixel, tap) of the im2col matrix lies at `pixel_offset + tap_offset` in the padded images. So two short offset
tables describe the whole matrix, and one loop, `gathered_product`, multiplies by it or by its transpose. In
bfloat16 the same code runs on pairs: of channels, or of images where the sum is over pixels.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, channels_first, channels_last, dense
from dist_engine_ops.nn.windows import Padding, Window
from dist_engine_ops.tensor.bfloat16 import summed_along


@lru_cache(maxsize=256)
def offsets(start: int, *axes: Pair) -> Array:
    """The flat offsets of a grid that begins at `start` and has a (count, step) for each axis."""
    table = np.array([start], np.int64)
    for count, step in axes:
        table = np.add.outer(table, np.arange(count) * step).reshape(-1)
    return table


def steps(images: Array) -> tuple[int, int, int]:
    """The distance in elements between images, rows and pixels."""
    _, height, width, channels = images.shape
    return height * width * channels, width * channels, channels


def padded(images: Array, padding: Padding) -> Array:
    (top, bottom), (left, right) = padding
    if top + bottom + left + right == 0:
        return images
    batch, height, width, channels = images.shape
    result = np.empty((batch, top + height + bottom, left + width + right, channels), images.dtype)
    result[:, top : top + height, left : left + width] = images
    result[:, :top] = result[:, top + height :] = result[:, :, :left] = result[:, :, left + width :] = 0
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


def im2col_offsets(images: Array, window: Window, output_size: Pair) -> tuple[Array, Array]:
    image, row, pixel = steps(images)
    (height, width) = output_size
    (down, across) = window.stride
    pixels = offsets(0, (len(images), image), (height, down * row), (width, across * pixel))
    (height, width), (down, across) = window.size, window.dilation
    return pixels, offsets(0, (height, down * row), (width, across * pixel), (pixel, 1))


def forward(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    images = padded(summed_along(channels_last(x), 3), window.padding)
    size = window.output_size(x.shape[2:])
    pixels, taps = im2col_offsets(images, window, size)
    by_channel = transposed(weight.reshape(len(weight), -1)).reshape(weight.shape[1], -1, len(weight))
    matrix = summed_along(by_channel, 0).swapaxes(0, 1).reshape(len(taps), len(weight))
    result = np.empty((len(x), *size, len(weight)), x.dtype)
    bias = np.zeros(len(weight), x.dtype) if bias is None else bias
    multiply(images, pixels, taps, matrix, bias, result, offsets(0, (len(pixels), len(weight))))
    return channels_first(result)


def correlation(x: Array, y: Array, window: Window) -> Array:
    images = padded(summed_along(channels_last(x), 0), window.padding)
    pixels, taps = im2col_offsets(images, window, y.shape[2:])
    outputs = y.shape[1]
    area = window.size[0] * window.size[1]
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
        self.taps = [tap for tap in range(window.size[axis]) if (first + before - tap * dilation) % stride == 0]
        # Through each tap, the phase's i-th position was read by output position i + shift.
        self.shifts = np.array([(first + before - tap * dilation) // stride for tap in self.taps], np.int64)


def margin(phases: list[StridePhase], output_length: int) -> Pair:
    """The padding that keeps every shifted position inside the output."""
    reach = [(int(shift), int(shift) + phase.count) for phase in phases for shift in phase.shifts]
    return max([0, *(-start for start, _ in reach)]), max([0, *(stop - output_length for _, stop in reach)])


def transpose(y: Array, weight: Array, size: Pair, window: Window) -> Array:
    """One product for each phase of the stride, so that no zeros between output pixels are multiplied."""
    downs, acrosses = (
        [StridePhase(window, axis, first, size[axis]) for first in range(min(window.stride[axis], size[axis]))]
        for axis in (0, 1)
    )
    (top, _), (left, _) = padding = margin(downs, y.shape[2]), margin(acrosses, y.shape[3])
    images = padded(summed_along(channels_last(y), 3), padding)
    channels = weight.shape[1]
    result = np.empty((len(y), *size, channels), y.dtype)
    (image, row, pixel), (result_image, result_row, result_pixel) = steps(images), steps(result)
    by_tap = transposed(weight.reshape(len(weight) * channels, -1)).reshape(-1, len(weight), channels)
    by_tap = summed_along(by_tap, 1)
    for down, across in product(downs, acrosses):
        pixels = offsets(top * row + left * pixel, (len(y), image), (down.count, row), (across.count, pixel))
        taps = (down.shifts[:, None, None] * row + across.shifts[:, None] * pixel + np.arange(pixel)).reshape(-1)
        matrix = by_tap[[high * window.size[1] + wide for high in down.taps for wide in across.taps]]
        places = offsets(
            down.first * result_row + across.first * result_pixel,
            (len(y), result_image),
            (down.count, window.stride[0] * result_row),
            (across.count, window.stride[1] * result_pixel),
        )
        multiply(images, pixels, taps, matrix.reshape(-1, channels), np.zeros(channels, y.dtype), result, places)
    return channels_first(result)
