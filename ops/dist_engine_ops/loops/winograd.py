"""The loops of `winograd_convolution`. Images are [batch, height, width, channels].

A block of patches is transformed into 16 planes, multiplied plane by plane and transformed back, all in the cache.
Inputs' planes are laid out as panels, with a row for each patch. Outputs' planes are plain matrices.

The argument `bfloat16` is True or None, since Numba compiles nothing for a branch that None rules out. With it, each
plane is rounded to pairs in its own place, just before it is multiplied.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.loops.bfloat16 import (
    as_operand,
    pair_columns_of_panels,
    pair_rows_in_place,
    pair_rows_of_panels,
    pairs_in,
)
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.products import (
    in_panels,
    multiply,
    pack,
    pack_transposed,
    panel_width,
    whole_panels,
    whole_vectors,
)
from dist_engine_ops.loops.vectors import filled, load, load_some, store, store_some

Corner = tuple[int, int, int]  # The image, row and column of a patch's first output.

PLANES, BLOCK = 16, 96
OUTSIDE = -(2**61)
SKEW = 16  # Between planes, which would otherwise all fall on the same sets of the cache.


@inlined
def input_transform(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return first - third, second + third, third - second, second - fourth


@inlined
def output_transform(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return first + second + third, second - third - fourth


@inlined
def gradient_transform(first: Any, second: Any) -> Any:
    """The transpose of `output_transform`."""
    return first, first + second, first - second, second * -1


@inlined
def patch_grid(outputs: Array) -> Pair:
    return (outputs.shape[1] + 1) // 2, (outputs.shape[2] + 1) // 2


@inlined
def corner(patch: int, grid: Pair) -> Corner:
    line, across = divmod(patch, grid[1])
    image, down = divmod(line, grid[0])
    return image, 2 * down, 2 * across


@inlined
def following(image: int, row: int, column: int, grid: Pair) -> Corner:
    """The next patch's corner, without `corner`'s slow divisions."""
    if column + 2 < 2 * grid[1]:
        return image, row, column + 2
    return (image, row + 2, 0) if row + 2 < 2 * grid[0] else (image + 1, 0, 0)


@inlined
def offsets(first: int, length: int, step: int) -> tuple[int, int, int, int]:
    """Of four rows or columns. Those beyond the image's edge are so negative that any sum with them is."""
    return (
        first * step if 0 <= first < length else OUTSIDE,
        (first + 1) * step if 0 <= first + 1 < length else OUTSIDE,
        (first + 2) * step if 0 <= first + 2 < length else OUTSIDE,
        (first + 3) * step if 0 <= first + 3 < length else OUTSIDE,
    )


@inlined
def patch_at(images: Array, image: int, row: int, column: int) -> Any:
    _, height, width, channels = images.shape
    start = after(pointer(images), image * height * width * channels)
    return start, offsets(row, height, width * channels), offsets(column, width, channels)


@inlined
def read(start: Pointer, offset: int, count: int) -> Any:
    return load_some(start, offset, count) if offset >= 0 else filled(start, 0)


@inlined
def write(values: Any, start: Pointer, offset: int, count: int) -> None:
    if offset >= 0:
        store_some(values, start, offset, count)


@inlined
def read_across(start: Pointer, row: int, columns: Any, count: int) -> Any:
    one, two = read(start, row + columns[0], count), read(start, row + columns[1], count)
    return input_transform(one, two, read(start, row + columns[2], count), read(start, row + columns[3], count))


@inlined
def store_down(values: Any, planes: Pointer, step: int, column: int) -> None:
    for row in range(4):
        store(values[row], planes, (4 * row + column) * step)


@inlined
def load_down(planes: Pointer, step: int, column: int) -> Any:
    start = after(planes, column * step)
    return output_transform(load(start, 0), load(start, 4 * step), load(start, 8 * step), load(start, 12 * step))


@inlined
def transform_patch(start: Pointer, rows: Any, columns: Any, count: int, planes: Pointer, step: int) -> None:
    one, two = read_across(start, rows[0], columns, count), read_across(start, rows[1], columns, count)
    three, four = read_across(start, rows[2], columns, count), read_across(start, rows[3], columns, count)
    store_down(input_transform(one[0], two[0], three[0], four[0]), planes, step, 0)
    store_down(input_transform(one[1], two[1], three[1], four[1]), planes, step, 1)
    store_down(input_transform(one[2], two[2], three[2], four[2]), planes, step, 2)
    store_down(input_transform(one[3], two[3], three[3], four[3]), planes, step, 3)


@subroutine
def transform_inputs(x: Array, padding: Pair, block: Any, planes: Pointer, step: int) -> None:
    (image, row, column), count, grid = block
    channels = x.shape[3]
    for patch in range(count):
        start, rows, columns = patch_at(x, image, row - padding[0], column - padding[1])
        for channel in range(0, channels, LANES):
            target = after(in_panels(planes, BLOCK, channel), patch * panel_width(planes))
            if channel + LANES <= channels:  # Apart, so that the usual case tests for no masks.
                transform_patch(after(start, channel), rows, columns, LANES, target, step)
            else:
                transform_patch(after(start, channel), rows, columns, channels - channel, target, step)
        image, row, column = following(image, row, column, grid)


@subroutine
def transform_outputs(planes: Pointer, step: int, block: Any, bias: Array, y: Array) -> None:
    (image, row, column), count, grid = block
    channels, width = y.shape[3], whole_panels(y.shape[3], planes)
    for patch in range(count):
        start, rows, columns = patch_at(y, image, row, column)
        for channel in range(0, channels, LANES):
            source, left = after(planes, patch * width + channel), channels - channel
            one, two = load_down(source, step, 0), load_down(source, step, 1)
            three, four = load_down(source, step, 2), load_down(source, step, 3)
            shift = load_some(pointer(bias), channel, left)
            for down in range(2):
                first, second = output_transform(one[down], two[down], three[down], four[down])
                write(first + shift, after(start, channel), rows[down] + columns[0], left)
                write(second + shift, after(start, channel), rows[down] + columns[1], left)
        image, row, column = following(image, row, column, grid)


@inlined
def read_gradients(start: Pointer, row: int, columns: Any, count: int) -> Any:
    return gradient_transform(read(start, row + columns[0], count), read(start, row + columns[1], count))


@subroutine
def transform_gradients(y: Array, block: Any, planes: Pointer, step: int) -> None:
    (image, row, column), count, grid = block
    channels, width = y.shape[3], whole_panels(y.shape[3], planes)
    for patch in range(count):
        start, rows, columns = patch_at(y, image, row, column)
        for channel in range(0, channels, LANES):
            upper = read_gradients(after(start, channel), rows[0], columns, channels - channel)
            lower = read_gradients(after(start, channel), rows[1], columns, channels - channel)
            target = after(planes, patch * width + channel)
            for across in range(4):
                store_down(gradient_transform(upper[across], lower[across]), target, step, across)
        image, row, column = following(image, row, column, grid)


@inlined
def plane_step(channels: int, rows: int, like: Array) -> Any:
    return whole_panels(channels, pointer(like)) * rows + SKEW


@loop
def convolve(x: Array, y: Array, filters: Array, transposed: bool, bias: Array, padding: Pair, bfloat16: Any) -> None:
    """`filters` is [16, inputs, outputs] or, if `transposed`, [16, outputs, inputs]."""
    inputs, outputs, grid, across = x.shape[3], y.shape[3], patch_grid(y), panel_width(pointer(x))
    x_step, y_step, filter_step = (
        plane_step(inputs, BLOCK, x),
        plane_step(outputs, BLOCK, x),
        plane_step(outputs, inputs, x),
    )
    scratch = np.empty(PLANES * (x_step + y_step + filter_step) + CACHE_LINE, x.dtype)
    x_planes = aligned(pointer(scratch))
    y_planes, panels = after(x_planes, PLANES * x_step), after(x_planes, PLANES * (x_step + y_step))
    for plane in range(PLANES):
        matrix, target = after(pointer(filters), plane * inputs * outputs), after(panels, plane * filter_step)
        if transposed:
            pack_transposed(matrix, inputs, inputs, outputs, target)
        else:
            pack(matrix, outputs, inputs, outputs, target)
        if bfloat16 is not None:
            pair_rows_of_panels(target, inputs, inputs, outputs)
    depth, per_panel = (inputs, across) if bfloat16 is None else (pairs_in(inputs), across // 2)
    width, patches = whole_panels(outputs, panels), len(x) * grid[0] * grid[1]
    rows, places, depths = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64), np.empty(inputs, np.int64)
    zeros = np.zeros(width, x.dtype)
    for channel in range(depth):
        depths[channel] = channel // per_panel * across * BLOCK + channel % per_panel
    for patch in range(BLOCK):
        rows[patch], places[patch] = patch * across, patch * width
    for first in range(0, patches, BLOCK):
        count = min(BLOCK, patches - first)
        block = corner(first, grid), count, grid
        transform_inputs(x, padding, block, x_planes, x_step)
        for plane in range(PLANES):
            x_plane = after(x_planes, plane * x_step)
            if bfloat16 is not None:
                pair_columns_of_panels(x_plane, BLOCK, count, inputs)
            multiply(
                (as_operand(x_plane, bfloat16), pointer(rows), count, pointer(depths), depth),
                (as_operand(after(panels, plane * filter_step), bfloat16), inputs, whole_vectors(outputs)),
                (after(y_planes, plane * y_step), pointer(places), pointer(zeros), False),
            )
        transform_outputs(y_planes, y_step, block, bias, y)
    release((scratch, rows, places, depths, zeros))


@loop
def correlate(x: Array, y: Array, padding: Pair, bfloat16: Any) -> Array:
    """The gradient of the transformed filters, [16, outputs, inputs]."""
    inputs, outputs, grid = x.shape[3], y.shape[3], patch_grid(y)
    x_step, y_step, patches = plane_step(inputs, BLOCK, x), plane_step(outputs, BLOCK, x), len(x) * grid[0] * grid[1]
    scratch = np.empty(PLANES * (x_step + y_step) + CACHE_LINE, x.dtype)
    x_planes = aligned(pointer(scratch))
    y_planes, result = after(x_planes, PLANES * x_step), np.empty((PLANES, outputs, inputs), x.dtype)
    rows, places, depths = np.empty(outputs, np.int64), np.empty(outputs, np.int64), np.empty(BLOCK, np.int64)
    zeros = np.zeros(inputs, x.dtype)
    for channel in range(outputs):
        rows[channel], places[channel] = channel, channel * inputs
    for patch in range(BLOCK):
        depths[patch] = patch * whole_panels(outputs, y_planes)
    for first in range(0, patches, BLOCK):
        count = min(BLOCK, patches - first)
        block = corner(first, grid), count, grid
        transform_inputs(x, padding, block, x_planes, x_step)
        transform_gradients(y, block, y_planes, y_step)
        depth = count if bfloat16 is None else pairs_in(count)
        for plane in range(PLANES):
            x_plane, y_plane = after(x_planes, plane * x_step), after(y_planes, plane * y_step)
            if bfloat16 is not None:
                pair_rows_of_panels(x_plane, BLOCK, count, inputs)
                pair_rows_in_place(y_plane, whole_panels(outputs, y_planes), count, outputs)
            multiply(
                (as_operand(y_plane, bfloat16), pointer(rows), outputs, pointer(depths), depth),
                (as_operand(x_plane, bfloat16), BLOCK, inputs),
                (after(pointer(result), plane * outputs * inputs), pointer(places), pointer(zeros), first > 0),
            )
    release((scratch, rows, places, depths, zeros))
    return result
