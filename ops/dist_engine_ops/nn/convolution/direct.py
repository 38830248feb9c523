"""Channels-last convolution without an im2col copy.

Element (pixel, tap) of the im2col matrix lies at `pixel_offset + tap_offset` in the padded images. So two short offset
tables describe the whole matrix, and one loop, `gathered_product`, multiplies by it or by its transpose. In
bfloat16 the same code runs on pairs: of channels, or of images where the sum is over pixels.

The tables describe the first group, and the other groups lie further along the channels.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, Shape, channels_first
from dist_engine_ops.nn.windows import Padding, Window, interior
from dist_engine_ops.tensor.bfloat16 import summed_along
from dist_engine_ops.tensor.layouts import channels_last, contiguous

CHUNK_SIZE = 2**17  # In elements.
CHUNK_PER_WEIGHT = 8  # The weight is read again for each chunk, so a large one needs larger chunks.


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


def padded_chunks(images: Array, padding: Padding, weight_size: int) -> Iterator[tuple[slice, Array]]:
    """A few samples at a time in one buffer, which stays in the cache. Threads need the whole batch to divide."""
    if not any(map(any, padding)):
        yield slice(None), images
        return
    shape, inside, borders = padded_layout(images.shape, padding)
    count = max(CHUNK_SIZE, CHUNK_PER_WEIGHT * weight_size) // math.prod(shape[1:]) or 1
    count = len(images) if count >= len(images) or threads.count() > 1 else count
    buffer = np.empty((count, *shape[1:]), images.dtype)
    for border in borders:
        buffer[border] = 0
    for first in range(0, len(images), count):
        chunk = buffer[: len(images) - first]
        chunk[inside] = images[first : first + count]
        yield slice(first, first + count), chunk


def operand(x: Array, axis: int, groups: int) -> Array:
    """Grouped convolutions are not rounded, as a pair could straddle two groups."""
    return summed_along(x, axis) if groups == 1 else x


class Tables(NamedTuple):
    """Offsets: of the im2col matrix's rows and columns in the images, and of the product's rows in the result."""

    pixels: Array
    taps: Array
    places: Array


def multiply(images: Array, tables: Tables, matrix: Array, bias: Array, result: Array, groups: int) -> None:
    layout = len(bias) // groups, images.shape[-1] // groups
    shared = images.reshape(-1), tables.taps, matrix, bias, result.reshape(-1), layout
    work = len(tables.pixels) * (matrix.size // threads.PRODUCTS_PER_ELEMENT + len(bias))
    threads.by_rows(loops.products.gathered_product, (tables.pixels, tables.places), *shared, work=work)


@lru_cache(maxsize=256)
def im2col_tables(shape: Shape, window: Window, outputs: int, groups: int) -> Tables:
    """`shape` is that of the padded images."""
    pixels = pixel_offsets(shape, [0] * window.rank, window.unpadded().output_size(shape[1:-1]), window.stride)
    taps = zip(window.size, map(mul, window.dilation, steps(shape)[1:-1]), strict=True)
    return Tables(pixels, offsets(0, *taps, (shape[-1] // groups, 1)), offsets(0, (len(pixels), outputs)))


def forward(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    outputs = len(weight)
    by_tap = contiguous(weight.reshape(*weight.shape[:2], -1).T)
    matrix = operand(by_tap, 1, groups).reshape(-1, outputs)
    result = np.empty((len(x), *window.output_size(x.shape[2:]), outputs), x.dtype)
    for samples, images in padded_chunks(operand(channels_last(x), x.ndim - 1, groups), window.padding, weight.size):
        multiply(images, im2col_tables(images.shape, window, outputs, groups), matrix, bias, result[samples], groups)
    return channels_first(result)


def correlation(x: Array, y: Array, window: Window, groups: int) -> Array:
    inputs, outputs, area = x.shape[1] // groups, y.shape[1], math.prod(window.size)
    places = offsets(0, (area * inputs, outputs))
    layout = outputs // groups, inputs
    zeros = np.zeros(outputs, x.dtype)

    def sum_over(pixels: Array, matrix: Array, images: Array, taps: Array) -> Array:
        result = np.empty(len(taps) * outputs, x.dtype)
        loops.products.gathered_product(taps, places, images.reshape(-1), pixels, matrix, zeros, result, layout)
        return result

    x_images, y_images = (operand(channels_last(each), 0, groups) for each in (x, y))
    total: Array = 0
    for samples, images in padded_chunks(x_images, window.padding, len(places) * outputs):
        pixels, taps, _ = im2col_tables(images.shape, window, outputs, groups)
        matrix = y_images[samples].reshape(len(pixels), outputs)
        work = matrix.size * len(taps) // threads.PRODUCTS_PER_ELEMENT
        part = threads.summed(sum_over, (pixels, matrix), images, taps, work=work)
        total = total + part if samples.start else part
    return contiguous(total.reshape(area, inputs, outputs).T).reshape(outputs, inputs, *window.size)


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


@lru_cache(maxsize=256)
def phases_of(size: Shape, window: Window) -> tuple[Padding, list[tuple[StridePhase, ...]], list[Array]]:
    """For input images of `size`: the padding that the output needs, the phases, and the numbers of each one's taps."""
    by_axis = [
        [StridePhase(window, axis, first, length) for first in range(min(window.stride[axis], length))]
        for axis, length in enumerate(size)
    ]
    phases = list(product(*by_axis))
    taps = [combinations([along.taps for along in phase], steps(window.size)) for phase in phases]
    return tuple(map(margin, by_axis, window.output_size(size))), phases, taps


@lru_cache(maxsize=256)
def phase_tables(y_shape: Shape, x_shape: Shape, window: Window, groups: int) -> list[Tables]:
    """For channels-last shapes, with `y` padded."""
    padding, phases, _ = phases_of(x_shape[1:-1], window)

    def tables(phase: Sequence[StridePhase]) -> Tables:
        counts = [along.count for along in phase]
        return Tables(
            pixel_offsets(y_shape, [before for before, _ in padding], counts, [1] * window.rank),
            combinations([*(along.shifts for along in phase), np.arange(y_shape[-1] // groups)], steps(y_shape)[1:]),
            pixel_offsets(x_shape, [along.first for along in phase], counts, window.stride),
        )

    return [tables(phase) for phase in phases]


def transpose(y: Array, weight: Array, bias: Array, size: Shape, window: Window, groups: int) -> Array:
    """One product for each phase of the stride, so that no zeros between output pixels are multiplied."""
    channels = weight.shape[1] * groups
    padding, _, phase_taps = phases_of(size, window)
    by_group = contiguous(weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(3, 1, 0, 2))
    by_tap = operand(by_group.reshape(len(by_group), -1, channels), 1, groups)
    matrices = [by_tap.take(taps, 0).reshape(-1, channels) for taps in phase_taps]
    result = np.empty((len(y), *size, channels), y.dtype)
    for samples, images in padded_chunks(operand(channels_last(y), y.ndim - 1, groups), padding, weight.size):
        part = result[samples]
        for tables, matrix in zip(phase_tables(images.shape, part.shape, window, groups), matrices, strict=True):
            multiply(images, tables, matrix, bias, part, groups)
    return channels_first(result)
