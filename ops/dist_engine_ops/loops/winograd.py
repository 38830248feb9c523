"""The loops of Winograd's convolution. Images are [count, height, width, channels], and a volume is a run of them.

A block of patches is transformed into 16 planes, multiplied plane by plane and transformed back, all in the cache.
A plane is a matrix with a row for each patch. `Planes` are (start, step between planes, step between rows).

A row of `blocks` is a range of `runs`, and their number of patches. A run is patches side by side. Its row holds the
first one's number in the block, how many they are, and the image, row and column of the first output. Then come the
input images that the window covers, or -1 for padding. Their channels lie side by side in the planes.

The argument `bfloat16` is True or None, since Numba compiles nothing for a branch that None rules out. With it, each
plane is rounded to pairs in its own place, just before it is multiplied.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.loops.bfloat16 import as_operand, pair_columns, pair_rows_in_place, pair_rows_of_panels, pairs_in
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release, row_of
from dist_engine_ops.loops.prefetching import Stream, advanced, stream_of
from dist_engine_ops.loops.processor import LANES, TILE_ROWS
from dist_engine_ops.loops.products import in_panels, panel_width, whole_panels, whole_vectors
from dist_engine_ops.loops.tiles import multiply_tile
from dist_engine_ops.loops.vectors import filled, load, load_some, store, store_some

Planes = tuple[Pointer, int, int]
Streams = tuple[Stream, Stream]

PLANES = 16
PLACE, COUNT, IMAGE, ROW, COLUMN, SOURCES = range(6)  # In a run's row.
OUTSIDE = -(2**60)
SKEW = 16  # Between planes and between rows, which would otherwise all fall on the same sets of the cache.


@inlined
def input_transform(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return first - third, second + third, third - second, second - fourth


@inlined
def filter_transform(first: Any, second: Any, third: Any) -> Any:
    return first, (first + third + second) * 0.5, (first + third - second) * 0.5, third


@inlined
def output_transform(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return first + second + third, second - third - fourth


@inlined
def gradient_transform(first: Any, second: Any) -> Any:
    """The transpose of `output_transform`."""
    return first, first + second, first - second, second * -1


@inlined
def offset_of(position: int, length: int, step: int) -> int:
    """Of a row or a column. One beyond the image's edge is so negative that any sum with it is."""
    return position * step if 0 <= position < length else OUTSIDE


@inlined
def two_rows(images: Array, image: int, row: int) -> Pair:
    _, height, width, channels = images.shape
    start, step = offset_of(image, len(images), height * width * channels), width * channels
    return start + offset_of(row, height, step), start + offset_of(row + 1, height, step)


@inlined
def two_columns(images: Array, column: int) -> Pair:
    _, _, width, channels = images.shape
    return offset_of(column, width, channels), offset_of(column + 1, width, channels)


@inlined
def read(start: Pointer, offset: int, count: int) -> Any:
    return load_some(start, offset, count) if offset >= 0 else filled(start, 0)


@inlined
def write(values: Any, start: Pointer, offset: int, count: int) -> None:
    if offset >= 0:
        store_some(values, start, offset, count)


@inlined
def read_down(start: Pointer, rows: Any, column: int, count: int) -> Any:
    one, two = read(start, rows[0] + column, count), read(start, rows[1] + column, count)
    return input_transform(one, two, read(start, rows[2] + column, count), read(start, rows[3] + column, count))


@inlined
def store_across(values: Any, planes: Pointer, step: int, row: int) -> None:
    for column in range(4):
        store(values[column], planes, (4 * row + column) * step)


@inlined
def load_across(planes: Pointer, step: int, row: int) -> Any:
    start = after(planes, 4 * row * step)
    return output_transform(load(start, 0), load(start, step), load(start, 2 * step), load(start, 3 * step))


@subroutine
def transform_inputs(x: Array, run: Pointer, images: int, padding: Pair, planes: Planes) -> None:
    """A patch shares two columns with the one before it."""
    channels, (first_plane, step, row_step) = x.shape[3], planes
    top, left = run[ROW] - padding[0], run[COLUMN] - padding[1]
    for image in range(images):
        rows = two_rows(x, run[SOURCES + image], top) + two_rows(x, run[SOURCES + image], top + 2)
        for channel in range(0, channels, LANES):
            start, count, columns = after(pointer(x), channel), channels - channel, two_columns(x, left)
            one, two = read_down(start, rows, columns[0], count), read_down(start, rows, columns[1], count)
            for patch in range(run[COUNT]):
                columns = two_columns(x, left + 2 * patch + 2)
                three, four = read_down(start, rows, columns[0], count), read_down(start, rows, columns[1], count)
                target = after(first_plane, (run[PLACE] + patch) * row_step + image * channels + channel)
                store_across(input_transform(one[0], two[0], three[0], four[0]), target, step, 0)
                store_across(input_transform(one[1], two[1], three[1], four[1]), target, step, 1)
                store_across(input_transform(one[2], two[2], three[2], four[2]), target, step, 2)
                store_across(input_transform(one[3], two[3], three[3], four[3]), target, step, 3)
                one, two = three, four


@subroutine
def transform_outputs(planes: Planes, run: Pointer, bias: Pointer, y: Array) -> None:
    channels, (first_plane, step, row_step), rows = y.shape[3], planes, two_rows(y, run[IMAGE], run[ROW])
    for channel in range(0, channels, LANES):
        start, count = after(pointer(y), channel), channels - channel
        shift = load_some(bias, channel, count)
        for patch in range(run[COUNT]):
            source = after(first_plane, (run[PLACE] + patch) * row_step + channel)
            one, two = load_across(source, step, 0), load_across(source, step, 1)
            three, four = load_across(source, step, 2), load_across(source, step, 3)
            columns = two_columns(y, run[COLUMN] + 2 * patch)
            for across in range(2):
                upper, lower = output_transform(one[across], two[across], three[across], four[across])
                write(upper + shift, start, rows[0] + columns[across], count)
                write(lower + shift, start, rows[1] + columns[across], count)


@inlined
def read_gradients(start: Pointer, rows: Pair, column: int, count: int) -> Any:
    return gradient_transform(read(start, rows[0] + column, count), read(start, rows[1] + column, count))


@subroutine
def transform_gradients(y: Array, run: Pointer, planes: Planes) -> None:
    channels, (first_plane, step, row_step), rows = y.shape[3], planes, two_rows(y, run[IMAGE], run[ROW])
    for channel in range(0, channels, LANES):
        start, count = after(pointer(y), channel), channels - channel
        for patch in range(run[COUNT]):
            columns = two_columns(y, run[COLUMN] + 2 * patch)
            one, two = read_gradients(start, rows, columns[0], count), read_gradients(start, rows, columns[1], count)
            target = after(first_plane, (run[PLACE] + patch) * row_step + channel)
            for down in range(4):
                store_across(gradient_transform(one[down], two[down]), target, step, down)


@subroutine
def transform_filters(first_tap: Pointer, steps: Pair, count: int, planes: Pointer, step: int) -> None:
    """A vector of `count` filters. `steps` are those between filters and between taps."""
    for tap in range(9):
        store(filled(planes, 0), planes, tap * step)
        for lane in range(count):
            planes[tap * step + lane] = first_tap[lane * steps[0] + tap * steps[1]]
    one = filter_transform(load(planes, 0), load(planes, 3 * step), load(planes, 6 * step))
    two = filter_transform(load(planes, step), load(planes, 4 * step), load(planes, 7 * step))
    three = filter_transform(load(planes, 2 * step), load(planes, 5 * step), load(planes, 8 * step))
    for row in range(4):
        store_across(filter_transform(one[row], two[row], three[row]), planes, step, row)


@inlined
def plane_steps(rows: int, channels: int, parts: int) -> Pair:
    """A plane has room for whole tiles, and a row for the whole vectors of the last of its `parts`."""
    overhangs = parts > 1 and channels % (parts * LANES) > 0
    row_step = whole_vectors(channels) + (SKEW if overhangs or channels % (4 * SKEW) == 0 else 0)
    return (rows + -rows % TILE_ROWS) * row_step + SKEW, row_step


@inlined
def new_planes(count: int, rows: int, parts: int, inputs: int, outputs: int, spare: int, like: Array) -> Any:
    """The array that holds them, and the inputs' and the outputs' planes. Planes of `spare` elements follow those."""
    (x_step, x_row), (y_step, y_row) = plane_steps(rows, inputs, parts), plane_steps(rows, outputs, 1)
    scratch = np.empty(count * (x_step + y_step + spare) + CACHE_LINE, like.dtype)
    start = aligned(pointer(scratch))
    return scratch, (start, x_step, x_row), (after(start, count * x_step), y_step, y_row)


@inlined
def plane_of(planes: Planes, number: int) -> Pointer:
    return after(planes[0], number * planes[1])


@inlined
def next_block(x: Array, y: Array, first: int, stop: int, runs: Array, planes: int, height: int, width: int) -> Streams:
    """To fetch in a block's products. Blocks pass through the images at an even pace, and a window reaches ahead."""
    start, share = (stop + 2) / len(runs), (stop - first) / len(runs)
    tiles = planes * len(range(0, height, TILE_ROWS)) * len(range(0, width, panel_width(pointer(x))))
    return stream_of(x, start, share, tiles), stream_of(y, start, share, tiles)


@inlined
def multiply_plane(
    x: Planes, panels: Planes, y: Planes, plane: int, sizes: Any, streams: Streams, bfloat16: Any
) -> Streams:
    """`sizes` are the height, depth and width. The last field of `panels` is their own depth."""
    height, depth, width = sizes
    for column in range(0, width, panel_width(x[0])):
        panel = as_operand(after(plane_of(panels, plane), column * panels[2]), bfloat16)
        for row in range(0, height, TILE_ROWS):
            streams = advanced(streams[0]), advanced(streams[1])
            multiply_tile(
                (as_operand(after(plane_of(x, plane), row * x[2]), bfloat16), x[2], TILE_ROWS, 1, depth),
                (panel, whole_vectors(width) - column),
                (after(plane_of(y, plane), row * y[2] + column), y[2], None, False),
            )
    return streams


@inlined
def correlate_plane(
    y: Planes, x: Planes, result: Array, plane: int, sizes: Any, streams: Streams, bfloat16: Any
) -> Streams:
    """Add the transpose of y's plane times x's to the result's."""
    (height, depth, width), step = sizes, result.shape[2]
    for column in range(0, width, panel_width(x[0])):
        for row in range(0, height, TILE_ROWS):
            streams = advanced(streams[0]), advanced(streams[1])
            multiply_tile(
                (as_operand(after(plane_of(y, plane), row), bfloat16), 1, height - row, y[2], depth),
                (as_operand(after(plane_of(x, plane), column), bfloat16), width - column, x[2]),
                (after(pointer(result), (plane * height + row) * step + column), step, None, True),
            )
    return streams


@loop
def convolve(
    blocks: Array, runs: Array, x: Array, y: Array, padding: Pair, bfloat16: Any, filters: Any, bias: Array
) -> None:
    """`filters` is the flat weight, its first tap's offset, and its steps between outputs, inputs and taps."""
    images, outputs = runs.shape[1] - SOURCES, y.shape[3]
    inputs = images * x.shape[3]
    filter_step = whole_panels(outputs, pointer(x)) * inputs + SKEW
    scratch, x_planes, y_planes = new_planes(PLANES, blocks[0, 2], images, inputs, outputs, filter_step, x)
    panels = plane_of(y_planes, PLANES), filter_step, inputs
    weight, origin, output_step, input_step, tap_step = filters
    for output in range(0, outputs, LANES):
        target, lanes = in_panels(panels[0], inputs, output), min(LANES, outputs - output)
        for image in range(images):
            for channel in range(x.shape[3]):
                offset = origin + output * output_step + channel * input_step + 9 * image * tap_step
                transform_filters(after(pointer(weight), offset), (output_step, tap_step), lanes, target, filter_step)
                target = after(target, panel_width(target))
    if bfloat16 is not None:
        for plane in range(PLANES):
            pair_rows_of_panels(plane_of(panels, plane), inputs, inputs, outputs)
    depth = inputs if bfloat16 is None else pairs_in(inputs)
    for block in range(len(blocks)):
        first, stop, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for run in range(first, stop):
            transform_inputs(x, row_of(runs, run), images, padding, x_planes)
        streams = next_block(x, y, first, stop, runs, PLANES, count, outputs)
        for plane in range(PLANES):
            if bfloat16 is not None:
                x_plane = plane_of(x_planes, plane)
                pair_columns(x_plane, x_planes[2], count, inputs, as_operand(x_plane, True), x_planes[2])
            streams = multiply_plane(x_planes, panels, y_planes, plane, (count, depth, outputs), streams, bfloat16)
        for run in range(first, stop):
            transform_outputs(y_planes, row_of(runs, run), pointer(bias), y)
    release(scratch)


@loop
def correlate(blocks: Array, runs: Array, x: Array, y: Array, padding: Pair, bfloat16: Any) -> Array:
    """The gradient of the transformed filters, [16, outputs, inputs]."""
    images, outputs = runs.shape[1] - SOURCES, y.shape[3]
    inputs = images * x.shape[3]
    scratch, x_planes, y_planes = new_planes(PLANES, blocks[0, 2], images, inputs, outputs, 0, x)
    result = np.zeros((PLANES, outputs, inputs), x.dtype)
    for block in range(len(blocks)):
        first, stop, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for run in range(first, stop):
            transform_inputs(x, row_of(runs, run), images, padding, x_planes)
            transform_gradients(y, row_of(runs, run), y_planes)
        depth = count if bfloat16 is None else pairs_in(count)
        streams = next_block(x, y, first, stop, runs, PLANES, outputs, inputs)
        for plane in range(PLANES):
            if bfloat16 is not None:
                pair_rows_in_place(plane_of(x_planes, plane), x_planes[2], count, inputs)
                pair_rows_in_place(plane_of(y_planes, plane), y_planes[2], count, outputs)
            streams = correlate_plane(y_planes, x_planes, result, plane, (outputs, depth, inputs), streams, bfloat16)
    release(scratch)
    return result
