"""Channels-last convolution without an im2col copy.

Element (pixel, tap) of the im2col matrix lies at `pixel_offset + tap_offset` in the padded images. So two short offset
tables describe the whole matrix, and one loop, `gathered_product`, multiplies by it or by its transpose.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.arrays import Array, Pair, channels_first, channels_last, dense
from dist_engine_ops.windows import Padding, Window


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


def padded(x: Array, padding: Padding) -> Array:
    images = channels_last(x)
    (top, bottom), (left, right) = padding
    if top + bottom + left + right == 0:
        return images
    batch, height, width, channels = images.shape
    result = np.empty((batch, top + height + bottom, left + width + right, channels), x.dtype)
    result[:, top : top + height, left : left + width] = images
    result[:, :top] = result[:, top + height :] = result[:, :, :left] = result[:, :, left + width :] = 0
    return result


def whole_vectors(columns: int, like: Array) -> int:
    lanes: int = loops.vectors.VECTOR_BYTES // like.itemsize
    return -(-columns // lanes) * lanes


def widened(matrix: Array) -> Array:
    """`matrix` with zero columns added to fill whole vectors."""
    missing = whole_vectors(matrix.shape[1], matrix) - matrix.shape[1]
    return dense(np.pad(matrix, ((0, 0), (0, missing))) if missing else matrix)


def multiply(images: Array, rows: Array, depths: Array, matrix: Array, bias: Array | None = None) -> Array:
    """`result[i] = bias + sum(images.flat[rows[i] + depths[k]] * matrix[k] for k)`."""
    wide = widened(matrix)
    initial = np.zeros(wide.shape[1], wide.dtype) if bias is None else widened(bias[None])[0]
    result = np.empty((len(rows), wide.shape[1]), wide.dtype)
    places = offsets(0, (len(rows), wide.shape[1]))
    loops.convolution.gathered_product(images.reshape(-1), rows, depths, wide, initial, result.reshape(-1), places)
    return dense(result[:, : matrix.shape[1]])


def im2col_offsets(images: Array, window: Window, output_size: Pair) -> tuple[Array, Array]:
    image, row, pixel = steps(images)
    (height, width), (down, across) = output_size, window.stride
    pixels = offsets(0, (len(images), image), (height, down * row), (width, across * pixel))
    (height, width), (down, across) = window.size, window.dilation
    return pixels, offsets(0, (height, down * row), (width, across * pixel), (pixel, 1))


def forward(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    images, size = padded(x, window.padding), window.output_size(x.shape[2:])
    pixels, taps = im2col_offsets(images, window, size)
    matrix = weight.transpose(2, 3, 1, 0).reshape(len(taps), len(weight))
    return channels_first(multiply(images, pixels, taps, matrix, bias).reshape(len(x), *size, len(weight)))


def correlation(x: Array, y: Array, window: Window) -> Array:
    images = padded(x, window.padding)
    pixels, taps = im2col_offsets(images, window, y.shape[2:])
    result = multiply(images, taps, pixels, channels_last(y).reshape(len(pixels), y.shape[1]))
    return result.reshape(*window.size, x.shape[1], y.shape[1]).transpose(3, 2, 0, 1)


class Phase:
    """Along one axis, the input positions `first`, `first + stride`, ... and the taps that reach them."""

    def __init__(self, window: Window, axis: int, first: int, length: int) -> None:
        stride, dilation, before = window.stride[axis], window.dilation[axis], window.padding[axis][0]
        self.first, self.count = first, len(range(first, length, stride))
        self.taps = [tap for tap in range(window.size[axis]) if (first + before - tap * dilation) % stride == 0]
        # Through each tap, the phase's i-th position was read by output position i + shift.
        self.shifts = np.array([(first + before - tap * dilation) // stride for tap in self.taps], np.int64)


def margin(phases: list[Phase], output_length: int) -> Pair:
    """The padding that keeps every shifted position inside the output."""
    reach = [(int(shift), int(shift) + phase.count) for phase in phases for shift in phase.shifts]
    return max([0, *(-start for start, _ in reach)]), max([0, *(stop - output_length for _, stop in reach)])


def transpose(y: Array, weight: Array, size: Pair, window: Window) -> Array:
    """One product for each phase of the stride, so that no zeros between output pixels are multiplied."""
    downs, acrosses = (
        [Phase(window, axis, first, size[axis]) for first in range(min(window.stride[axis], size[axis]))]
        for axis in (0, 1)
    )
    (top, _), (left, _) = padding = margin(downs, y.shape[2]), margin(acrosses, y.shape[3])
    images, channels = padded(y, padding), weight.shape[1]
    result = np.empty((len(y), *size, whole_vectors(channels, y)), y.dtype)
    (image, row, pixel), (result_image, result_row, result_pixel) = steps(images), steps(result)
    for down, across in product(downs, acrosses):
        pixels = offsets(top * row + left * pixel, (len(y), image), (down.count, row), (across.count, pixel))
        taps = (down.shifts[:, None, None] * row + across.shifts[:, None] * pixel + np.arange(pixel)).reshape(-1)
        matrix = widened(weight.transpose(2, 3, 0, 1)[down.taps][:, across.taps].reshape(len(taps), channels))
        places = offsets(
            down.first * result_row + across.first * result_pixel,
            (len(y), result_image),
            (down.count, window.stride[0] * result_row),
            (across.count, window.stride[1] * result_pixel),
        )
        zeros = np.zeros(matrix.shape[1], y.dtype)
        loops.convolution.gathered_product(images.reshape(-1), pixels, taps, matrix, zeros, result.reshape(-1), places)
    return channels_first(dense(result[..., :channels]))
