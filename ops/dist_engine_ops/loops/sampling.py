"""Sampling channels-last images, [batch, pixels, channels], at `positions`, [batch, axes, points].

`values` are [batch, points, channels]. `axes` has a row for each spatial axis: its length, and the two neighbours'
weights as lines in the position's fraction, each a constant and a slope. `rule` is (margin, whether only the nearest
pixel counts). Points go in blocks, so that their corners are found a vector at a time.
"""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import Pointer, after, pointer, release, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import filled, load_some, multiply_add, store_some, sum_of_lanes

Rule = tuple[int, bool]

BLOCK = 128
FEW_CHANNELS = 6  # They are faster one by one than in a masked vector.
SAMPLE, SPREAD, DOT = range(3)


@subroutine
def find_corners(start: Pointer, step: int, count: int, axes: Array, rule: Rule, pixels: Array, weights: Array) -> None:
    """Of `count` points, whose positions along each next axis lie a step further. Both results are [corners, BLOCK]."""
    margin, nearest = rule
    for corner in range(len(pixels)):
        pixel, weight = row_of(pixels, corner), row_of(weights, corner)
        for point in range(count):
            pixel[point], weight[point] = 0, 1
        for axis in range(len(axes)):
            side, places, length = corner >> axis & 1, after(start, axis * step), axes[axis, 0]
            constant, slope = axes[axis, 1 + 2 * side], axes[axis, 2 + 2 * side]
            for point in range(count):
                lower = np.rint(places[point]) if nearest else np.floor(places[point])
                index = lower + (margin + side)
                index = index if index > 0 else 0.0  # NaN too.
                pixel[point] = pixel[point] * int(length) + np.int32(index if index < length else length - 1)
                weight[point] *= constant + slope * (places[point] - lower)


@subroutine
def visit(
    image: Pointer, values: Pointer, pixel: Pointer, weight: Pointer, count: int, channels: int, action: int
) -> None:
    """One corner of each point. DOT adds to the weight the product of the point's values with the pixel."""
    if channels <= FEW_CHANNELS:
        for channel in range(channels):
            for point in range(count):
                seen, own = after(image, pixel[point] * channels + channel), after(values, point * channels + channel)
                if action == SAMPLE:
                    own[0] += seen[0] * weight[point]
                elif action == SPREAD:
                    seen[0] += own[0] * weight[point]
                else:
                    weight[point] += own[0] * seen[0]
        return
    for point in range(count):
        seen, own = after(image, pixel[point] * channels), after(values, point * channels)
        source, target = (seen, own) if action == SAMPLE else (own, seen)
        factor, total = filled(own, weight[point]), filled(own, 0)
        for channel in range(0, channels, LANES):
            one, other = load_some(source, channel, channels - channel), load_some(target, channel, channels - channel)
            if action == DOT:
                total = multiply_add(one, other, total)
            else:
                store_some(multiply_add(one, factor, other), target, channel, channels - channel)
        if action == DOT:
            weight[point] += sum_of_lanes(total)


@inlined
def entry(array: Array, sample: int, row: int, column: int) -> Pointer:
    return after(pointer(array), (sample * array.shape[1] + row) * array.shape[2] + column)


@loop
def transfer(images: Array, values: Array, positions: Array, axes: Array, rule: Rule, action: int) -> None:
    """SAMPLE adds to the values, and SPREAD to the images."""
    (_, points, channels), shape = values.shape, (1 if rule[1] else 1 << len(axes), BLOCK)
    pixels, weights = np.empty(shape, np.int64), np.empty(shape, images.dtype)
    for sample in range(len(images)):
        for first in range(0, points, BLOCK):
            count, image, own = min(BLOCK, points - first), entry(images, sample, 0, 0), entry(values, sample, first, 0)
            find_corners(entry(positions, sample, 0, first), points, count, axes, rule, pixels, weights)
            for corner in range(len(pixels)):
                visit(image, own, row_of(pixels, corner), row_of(weights, corner), count, channels, action)
    release((pixels, weights))


@loop
def add_slopes(images: Array, values: Array, positions: Array, slopes: Array, axes: Array, rule: Rule) -> None:
    """The positions' gradient from the values'. `axes` are those of the derivative along each axis."""
    (_, points, channels), shape = values.shape, (1 if rule[1] else 1 << len(axes), BLOCK)
    pixels, weights, dots = np.empty(shape, np.int64), np.empty(shape, images.dtype), np.empty(shape, images.dtype)
    for sample in range(len(images)):
        for first in range(0, points, BLOCK):
            count, image, own = min(BLOCK, points - first), entry(images, sample, 0, 0), entry(values, sample, first, 0)
            for axis in range(len(axes)):
                find_corners(entry(positions, sample, 0, first), points, count, axes[axis], rule, pixels, weights)
                total = entry(slopes, sample, axis, first)
                for corner in range(len(pixels)):
                    weight, dot = row_of(weights, corner), row_of(dots, corner)
                    if axis == 0:
                        for point in range(count):
                            dot[point] = 0
                        visit(image, own, row_of(pixels, corner), dot, count, channels, DOT)
                    for point in range(count):
                        total[point] += weight[point] * dot[point]
    release((pixels, weights, dots))
