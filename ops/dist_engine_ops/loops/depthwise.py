"""Convolution whose groups are so narrow that a vector holds several. Images are flat, and channels-last.

A line is the pixels along the last axis. Lines are of one kind if the same taps reach them, and so are columns. A tile
is four lines of one kind, so that one weight serves four sums. Its row in `tiles` holds their offsets in the source and
in the target, their kind, and how many of the four are not repeats. A row of `columns` is an offset in a source line,
and a kind. The two kinds add up to an index in `bounds`, which gives a range of `taps`. A tap is an offset in the
source and one in the weights, which are [taps, inputs of a group, outputs or more].

`picks` has, for each input of a group, the lane of the source that each lane of the target takes. It is None if groups
have one channel. `sizes` are the source's and the target's channels, and how many of each a vector holds.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release, row_of
from dist_engine_ops.loops.prefetching import Stream, advanced, stream_of
from dist_engine_ops.loops.vectors import load, load_some, multiply_add, permuted, store_some

KIND, HEIGHT = 8, 9  # In a tile's row.
COLUMNS_SUMMED = 128  # In the data's own precision, before that sum is widened.


@inlined
def read_lines(start: Pointer, offsets: Any, count: int) -> Any:
    one, two = load_some(start, offsets[0], count), load_some(start, offsets[1], count)
    return one, two, load_some(start, offsets[2], count), load_some(start, offsets[3], count)


@inlined
def picked(lines: Any, picks: Array | None, member: int) -> Any:
    if picks is None:
        return lines
    lanes = load(row_of(picks, member), 0)
    return permuted(lines[0], lanes), permuted(lines[1], lanes), permuted(lines[2], lanes), permuted(lines[3], lanes)


@inlined
def group_inputs(picks: Array | None) -> int:
    if picks is None:
        return 1
    return len(picks)


@inlined
def tile_at(tiles: Array, number: int) -> Any:
    """As a tuple, or every store would make the loop read it again."""
    row = row_of(tiles, number)
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9]


@inlined
def reach_of(tables: Any, tile: Any, column: int) -> tuple[int, int, int]:
    """The column's offset in the source, and its range of taps."""
    columns, bounds = pointer(tables[0]), pointer(tables[1])
    kind = tile[KIND] + columns[2 * column + 1]
    return columns[2 * column], bounds[kind], bounds[kind + 1]


@inlined
def next_tile(images: Array, tile: Any, y: Array, tables: Any, sizes: Any) -> Stream:
    """The loops take one vector of a line's channels at a time, which the processor does not foresee."""
    share, steps = 4 * len(tables[0]) * sizes[1] / y.size, len(tables[0]) * len(range(0, sizes[1], sizes[3]))
    return stream_of(images, tile[4] / y.size + 1.5 * share, share, steps)


@loop
def convolve(
    tiles: Array, x: Array, y: Array, tables: Any, sizes: Any, picks: Any, weights: Array, bias: Array
) -> None:
    width, taps, (inputs, outputs, input_step, output_step) = len(tables[0]), pointer(tables[2]), sizes
    for number in range(len(tiles)):
        tile, first_input = tile_at(tiles, number), 0
        x_stream, y_stream = next_tile(x, tile, y, tables, sizes), next_tile(y, tile, y, tables, sizes)
        for first_output in range(0, outputs, output_step):
            read, written = min(input_step, inputs - first_input), min(output_step, outputs - first_output)
            shift = load_some(pointer(bias), first_output, written)
            for column in range(width):
                x_stream, y_stream = advanced(x_stream), advanced(y_stream)
                offset, first, stop = reach_of(tables, tile, column)
                source = after(pointer(x), offset + first_input)
                one = two = three = four = shift
                for member in range(group_inputs(picks)):
                    factors = after(pointer(weights), member * weights.shape[2] + first_output)
                    for tap in range(first, stop):
                        seen = picked(read_lines(after(source, taps[2 * tap]), tile, read), picks, member)
                        factor = load_some(factors, taps[2 * tap + 1], written)
                        one, two = multiply_add(seen[0], factor, one), multiply_add(seen[1], factor, two)
                        three, four = multiply_add(seen[2], factor, three), multiply_add(seen[3], factor, four)
                target = after(pointer(y), column * outputs + first_output)
                store_some(one, target, tile[4], written)
                store_some(two, target, tile[5], written)
                store_some(three, target, tile[6], written)
                store_some(four, target, tile[7], written)
            first_input += input_step


@inlined
def sum_of_products(first: Any, second: Any, count: int) -> Any:
    total = first[0] * second[0]
    if count > 1:
        total = multiply_add(first[1], second[1], total)
    if count > 2:
        total = multiply_add(first[2], second[2], total)
    if count > 3:
        total = multiply_add(first[3], second[3], total)
    return total


@loop
def correlate(tiles: Array, x: Array, y: Array, tables: Any, sizes: Any, picks: Any, shape: Any) -> Array:
    """The weights' gradient, in float64 and of their `shape`."""
    width, taps, (inputs, outputs, input_step, output_step) = len(tables[0]), pointer(tables[2]), sizes
    totals = np.zeros(shape)
    scratch = np.zeros(totals.size + CACHE_LINE, x.dtype)
    recent, summed = aligned(pointer(scratch)), 0
    for number in range(len(tiles)):
        tile = tile_at(tiles, number)
        x_stream, y_stream = next_tile(x, tile, y, tables, sizes), next_tile(y, tile, y, tables, sizes)
        for leftmost in range(0, width, COLUMNS_SUMMED):
            first_input, beyond = 0, min(leftmost + COLUMNS_SUMMED, width)
            for first_output in range(0, outputs, output_step):
                read, written = min(input_step, inputs - first_input), min(output_step, outputs - first_output)
                for column in range(leftmost, beyond):
                    x_stream, y_stream = advanced(x_stream), advanced(y_stream)
                    offset, first, stop = reach_of(tables, tile, column)
                    source = after(pointer(x), offset + first_input)
                    grads = read_lines(after(pointer(y), column * outputs + first_output), tile[4:8], written)
                    for member in range(group_inputs(picks)):
                        sums = after(recent, member * shape[2] + first_output)
                        for tap in range(first, stop):
                            seen = picked(read_lines(after(source, taps[2 * tap]), tile, read), picks, member)
                            total = load_some(sums, taps[2 * tap + 1], written) + sum_of_products(
                                seen, grads, tile[HEIGHT]
                            )
                            store_some(total, sums, taps[2 * tap + 1], written)
                first_input += input_step
            summed += beyond - leftmost
            if summed >= COLUMNS_SUMMED or number == len(tiles) - 1:
                summed = 0
                for index in range(totals.size):
                    pointer(totals)[index] += recent[index]
                    recent[index] = 0
    release(scratch)
    return totals
