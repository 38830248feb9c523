"""Per-channel loops for BatchNorm and GroupNorm, over channels-last memory.

The images are equal parts, each with its own statistics: one for BatchNorm, and one a sample for GroupNorm. A vector
with a number for each channel is a row of [parts, channels]. The loops walk along runs of whole pixels, so that they
fill their vectors however few channels there are.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release, row_of
from dist_engine_ops.loops.prefetching import prefetch
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import converted, filled, load, load_some, multiply_add, store, store_some

RUNS_SUMMED = 16  # In the data's own precision, before that sum is widened.
LONG_RUN = 16 * LANES  # Beside it, starting a run and masking its last vector cost little.
AHEAD = 2048  # In elements.
CENTRE, SLOPE, SHIFT, SCALE = range(4)  # The coefficients of `affine`.


@inlined
def run_length(channels: int, least: int) -> tuple[int, int]:
    """And the room that a run takes, with a vector to spare."""
    length = channels
    while length < least or (length % LANES and channels < LONG_RUN):
        length *= 2
    return length, length + -length % LANES + LANES


@subroutine
def repeat(vector: Pointer, channels: int, run: Pointer, length: int) -> None:
    for start in range(0, length, channels):
        for channel in range(0, channels, LANES):
            store(load_some(vector, channel, channels - channel), run, start + channel)


@inlined
def add_widened(vector: Any, sums: Pointer, index: int, count: int) -> None:
    store_some(load(sums, index) + converted(vector, sums), sums, index, count)


@loop
def centred_sums(x: Array, y: Array, x_centres: Array, y_centres: Array) -> Array:
    """The float64 sums of centred `x` and of its product with centred `y`, as [parts, 2, channels]."""
    parts, channels = x_centres.shape
    size, (length, room) = x.size // parts, run_length(channels, LANES)
    centres, sums, result = np.zeros(2 * room, x.dtype), np.zeros(2 * room), np.zeros((parts, 2, channels))
    for part in range(parts):
        repeat(row_of(x_centres, part), channels, pointer(centres), length)
        repeat(row_of(y_centres, part), channels, after(pointer(centres), room), length)
        first, stop = part * size, (part + 1) * size
        while first < stop:
            step = length if first + length <= stop else channels  # The last pixels may fill no run.
            beyond = min(first + RUNS_SUMMED * step, stop - step + 1)
            ahead = beyond + AHEAD
            for index in range(0, step, LANES):
                x_centre, y_centre = load(pointer(centres), index), load(pointer(centres), room + index)
                total = product = filled(pointer(x), 0)
                start = first
                while start < beyond:
                    centred = load_some(pointer(x), start + index, step - index) - x_centre
                    prefetch(pointer(x), ahead)
                    prefetch(pointer(y), ahead)
                    ahead += LANES
                    total += centred
                    product = multiply_add(
                        centred, load_some(pointer(y), start + index, step - index) - y_centre, product
                    )
                    start += step
                add_widened(total, pointer(sums), index, step - index)
                add_widened(product, pointer(sums), room + index, step - index)
            first = start
        for row in range(2):
            for channel in range(channels):
                whole, place = 0.0, row * room + channel
                while place < row * room + length:
                    whole += pointer(sums)[place]
                    place += channels
                pointer(result)[(2 * part + row) * channels + channel] = whole
        for index in range(2 * room):
            pointer(sums)[index] = 0
    release((centres, sums))
    return result


@loop
def affine(output: Array, x: Array, grad: Array, coefficients: Array) -> None:
    """`(x - centre) * slope + shift + grad * scale`. `coefficients` is [parts, 4, channels], or 3 for no `grad`."""
    parts, count, channels = coefficients.shape
    size, (length, room) = x.size // parts, run_length(channels, LONG_RUN)
    scratch = np.zeros(count * room + CACHE_LINE, x.dtype)
    runs = aligned(pointer(scratch))
    for part in range(parts):
        for row in range(count):
            repeat(
                after(pointer(coefficients), (part * count + row) * channels), channels, after(runs, row * room), length
            )
        start, stop = part * size, (part + 1) * size
        while start < stop:
            index, span = 0, min(length, stop - start)
            while index < span:
                place, lanes = start + index, span - index
                result = load(runs, SHIFT * room + index)
                if count > SCALE:
                    result = multiply_add(
                        load_some(pointer(grad), place, lanes), load(runs, SCALE * room + index), result
                    )
                centred = load_some(pointer(x), place, lanes) - load(runs, CENTRE * room + index)
                store_some(
                    multiply_add(centred, load(runs, SLOPE * room + index), result), pointer(output), place, lanes
                )
                index += LANES
            start += length
    release(scratch)


@loop
def statistics(sums: Array, centres: Array, sizes: tuple[int, int], weight: Array, bias: Array, epsilon: float) -> Any:
    """Each channel's group's mean and variance, and the coefficients that normalise by them.

    `sizes` are the pixels in a part and the channels in a group.
    """
    (parts, channels), (pixels, members) = centres.shape, sizes
    means, variances = np.empty((parts, channels), centres.dtype), np.empty((parts, channels), centres.dtype)
    coefficients, share = np.empty((parts, 3, channels), centres.dtype), 1 / (pixels * members)
    for part in range(parts):
        for first in range(0, channels, members):
            mean = squares = 0.0
            for channel in range(first, first + members):
                mean += (sums[part, 0, channel] + pixels * np.float64(centres[part, channel])) * share
            for channel in range(first, first + members):
                offset = centres[part, channel] - mean
                squares += sums[part, 1, channel] + offset * (2 * sums[part, 0, channel] + pixels * offset)
            variance = 0.0 if squares < 0 else squares * share
            inverse = 1 / np.sqrt(variance + epsilon)
            for channel in range(first, first + members):
                means[part, channel] = coefficients[part, CENTRE, channel] = mean
                variances[part, channel] = variance
                coefficients[part, SLOPE, channel] = weight[channel] * inverse
                coefficients[part, SHIFT, channel] = bias[channel]
    return coefficients, means, variances


@loop
def gradients(
    sums: Array, means: Array, variances: Array, sizes: tuple[int, int], weight: Array, epsilon: float
) -> Any:
    """The coefficients that give the input's gradient, and the float64 gradients of the weight and the bias."""
    (parts, channels), (pixels, members) = means.shape, sizes
    coefficients, totals = np.empty((parts, 4, channels), means.dtype), np.zeros((2, channels))
    for part in range(parts):
        for first in range(0, channels, members):
            inverse = 1 / np.sqrt(variances[part, first] + epsilon)
            total = product = 0.0
            for channel in range(first, first + members):
                total += weight[channel] * sums[part, 0, channel]
                product += weight[channel] * sums[part, 1, channel]
            factor = -inverse / (pixels * members)
            for channel in range(first, first + members):
                coefficients[part, CENTRE, channel] = means[part, channel]
                coefficients[part, SLOPE, channel] = factor * product * inverse * inverse
                coefficients[part, SHIFT, channel] = factor * total
                coefficients[part, SCALE, channel] = weight[channel] * inverse
                totals[0, channel] += sums[part, 1, channel] * inverse
                totals[1, channel] += sums[part, 0, channel]
    return coefficients, totals
