"""The loops of Winograd's method along one axis. They are those of `winograd`, with lines for images and four planes.

Lines are [count, length, channels]. A patch is two outputs, a dilation apart, and `firsts` holds the first one's
position for each patch of a line. A row of `pieces` is the number of an input line in a run, the first tap's
distance from the output, and 3 or 2 taps. `line` is (firsts, pieces, how many of those have 3 taps, dilation).
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import Pointer, after, pointer, release, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.products import pack, whole_panels
from dist_engine_ops.loops.vectors import load, load_some, store
from dist_engine_ops.loops.winograd import (
    COLUMN,
    COUNT,
    IMAGE,
    PLACE,
    SOURCES,
    Planes,
    correlate_plane,
    gradient_transform,
    input_transform,
    multiply_plane,
    new_planes,
    next_block,
    offset_of,
    output_transform,
    plane_of,
    read,
    store_across,
    write,
)

PLANES = 4


@inlined
def place_of(lines: Array, start: int, position: int) -> int:
    return start + offset_of(position, lines.shape[1], lines.shape[2])


@inlined
def start_of(lines: Array, number: int) -> int:
    return offset_of(number, len(lines), lines.shape[1] * lines.shape[2])


@inlined
def depth_of(plane: int, line: Any, channels: int) -> Any:
    """A piece of two taps has no part in the third plane."""
    return (line[2] if plane == 2 else len(line[1])) * channels


@subroutine
def transform_inputs(x: Array, run: Pointer, line: Any, planes: Planes) -> None:
    channels, (first_plane, step, row_step), (firsts, pieces, _, dilation) = x.shape[2], planes, line
    for piece in range(len(pieces)):
        start, shift, taps = start_of(x, run[SOURCES + pieces[piece, 0]]), pieces[piece, 1], pieces[piece, 2]
        for channel in range(0, channels, LANES):
            source, count = after(pointer(x), channel), channels - channel
            for patch in range(run[COUNT]):
                position = pointer(firsts)[run[COLUMN] // 2 + patch] + shift
                one = read(source, place_of(x, start, position), count)
                two = read(source, place_of(x, start, position + dilation), count)
                three = read(source, place_of(x, start, position + 2 * dilation), count)
                target = after(first_plane, (run[PLACE] + patch) * row_step + piece * channels + channel)
                if taps == 3:
                    four = read(source, place_of(x, start, position + 3 * dilation), count)
                    store_across(input_transform(one, two, three, four), target, step, 0)
                else:
                    store(one - two, target, 0)
                    store(two, target, step)
                    store(two - three, target, 3 * step)


@inlined
def transform_outputs(planes: Planes, run: Pointer, line: Any, bias: Pointer, y: Array) -> None:
    channels, (first_plane, step, row_step), start = y.shape[2], planes, start_of(y, run[IMAGE])
    for channel in range(0, channels, LANES):
        target, count = after(pointer(y), channel), channels - channel
        shift = load_some(bias, channel, count)
        for patch in range(run[COUNT]):
            source = after(first_plane, (run[PLACE] + patch) * row_step + channel)
            sums = output_transform(load(source, 0), load(source, step), load(source, 2 * step), load(source, 3 * step))
            position = pointer(line[0])[run[COLUMN] // 2 + patch]
            write(sums[0] + shift, target, place_of(y, start, position), count)
            write(sums[1] + shift, target, place_of(y, start, position + line[3]), count)


@inlined
def transform_gradients(y: Array, run: Pointer, line: Any, planes: Planes) -> None:
    channels, (first_plane, step, row_step), start = y.shape[2], planes, start_of(y, run[IMAGE])
    for channel in range(0, channels, LANES):
        source, count = after(pointer(y), channel), channels - channel
        for patch in range(run[COUNT]):
            position = pointer(line[0])[run[COLUMN] // 2 + patch]
            one = read(source, place_of(y, start, position), count)
            two = read(source, place_of(y, start, position + line[3]), count)
            store_across(
                gradient_transform(one, two), after(first_plane, (run[PLACE] + patch) * row_step + channel), step, 0
            )


@loop
def convolve(blocks: Array, runs: Array, x: Array, y: Array, line: Any, filters: Array, bias: Array) -> None:
    """`filters` is [4, pieces * inputs, outputs]."""
    _, inputs, outputs = filters.shape
    filter_step = whole_panels(outputs, pointer(x)) * inputs
    scratch, x_planes, y_planes = new_planes(PLANES, blocks[0, 2], len(line[1]), inputs, outputs, filter_step, x)
    panels = plane_of(y_planes, PLANES), filter_step, inputs
    for plane in range(PLANES):
        pack(after(pointer(filters), plane * inputs * outputs), outputs, inputs, outputs, plane_of(panels, plane))
    for block in range(len(blocks)):
        first, stop, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for run in range(first, stop):
            transform_inputs(x, row_of(runs, run), line, x_planes)
        streams = next_block(x, y, first, stop, runs, PLANES, count, outputs)
        for plane in range(PLANES):
            sizes = count, depth_of(plane, line, x.shape[2]), outputs
            streams = multiply_plane(x_planes, panels, y_planes, plane, sizes, streams, None)
        for run in range(first, stop):
            transform_outputs(y_planes, row_of(runs, run), line, pointer(bias), y)
    release(scratch)


@loop
def correlate(blocks: Array, runs: Array, x: Array, y: Array, line: Any) -> Array:
    """The gradient of the transformed filters, [4, outputs, pieces * inputs]."""
    inputs, outputs = len(line[1]) * x.shape[2], y.shape[2]
    scratch, x_planes, y_planes = new_planes(PLANES, blocks[0, 2], len(line[1]), inputs, outputs, 0, x)
    result = np.zeros((PLANES, outputs, inputs), x.dtype)
    for block in range(len(blocks)):
        first, stop, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for run in range(first, stop):
            transform_inputs(x, row_of(runs, run), line, x_planes)
            transform_gradients(y, row_of(runs, run), line, y_planes)
        streams = next_block(x, y, first, stop, runs, PLANES, outputs, inputs)
        for plane in range(PLANES):
            sizes = outputs, count, depth_of(plane, line, x.shape[2])
            streams = correlate_plane(y_planes, x_planes, result, plane, sizes, streams, None)
    release(scratch)
    return result
