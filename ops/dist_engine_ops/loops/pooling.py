"""Max pooling over volumes, [batch, depth, height, width, channels]. An image is a volume one plane deep.

`geometry` has the window's size, stride and leading padding for each spatial axis. For images its first is None, so
that their loops are compiled without that axis.
"""

from typing import TypeAlias

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import Pointer, after, pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import choose, converted, filled, load_some, store_some

Axis: TypeAlias = tuple[int, int, int]
Geometry: TypeAlias = tuple[Axis | None, Axis, Axis]


@inlined
def span(position: int, axis: Axis | None, length: int) -> tuple[int, int, int]:
    """Where a window begins along one axis, and the part of it that lies inside the volume."""
    if axis is None:
        return 0, 0, 1
    size, stride, padding = axis
    origin = position * stride - padding
    return origin, max(origin, 0), min(origin + size, length)


@inlined
def pixel(volumes: Array, sample: int, plane: int, row: int, column: int) -> Pointer:
    _, depth, height, width, channels = volumes.shape
    return after(pointer(volumes), (((sample * depth + plane) * height + row) * width + column) * channels)


@inlined
def number_in(box: Pair, plane: int, row: int, column: int) -> int:
    """Of a position in a window or a volume of this height and width."""
    return (plane * box[0] + row) * box[1] + column


@loop
def max_pool(x: Array, output: Array, winners: Array, geometry: Geometry, absolute: bool) -> None:
    """The winners are numbered within their windows or, if `absolute`, within their volumes."""
    box = x.shape[2:4] if absolute else (geometry[1][0], geometry[2][0])
    for sample, plane, row in np.ndindex(output.shape[:3]):
        plane_origin, first_plane, plane_stop = span(plane, geometry[0], x.shape[1])
        row_origin, first_row, row_stop = span(row, geometry[1], x.shape[2])
        for column in range(output.shape[3]):
            column_origin, first_column, column_stop = span(column, geometry[2], x.shape[3])
            origin = 0 if absolute else number_in(box, plane_origin, row_origin, column_origin)
            for channel in range(0, x.shape[4], LANES):
                count, best = x.shape[4] - channel, filled(pointer(x), -np.inf)
                winner = filled(pointer(x), number_in(box, first_plane, first_row, first_column) - origin)
                for seen_plane in range(first_plane, plane_stop):
                    for seen_row in range(first_row, row_stop):
                        for seen_column in range(first_column, column_stop):
                            seen = load_some(pixel(x, sample, seen_plane, seen_row, seen_column), channel, count)
                            tap = number_in(box, seen_plane, seen_row, seen_column) - origin
                            holds = (seen <= best) | (best != best)  # The first NaN wins and then stays.
                            best, winner = choose(holds, best, seen), choose(holds, winner, tap)
                store_some(best, pixel(output, sample, plane, row, column), channel, count)
                place = pixel(winners, sample, plane, row, column)
                store_some(converted(winner, place), place, channel, count)


@subroutine
def clear(start: Pointer, count: int) -> None:
    for index in range(count):
        start[index] = 0


@inlined
def add_where_won(values: Pointer, winners: Pointer, tap: int, seen: Pointer, channels: int) -> None:
    for channel in range(0, channels, LANES):
        count = channels - channel
        won = converted(load_some(winners, channel, count), seen) == tap
        share = choose(won, load_some(values, channel, count), 0)
        store_some(load_some(seen, channel, count) + share, seen, channel, count)


@loop
def max_unpool(y: Array, winners: Array, result: Array, geometry: Geometry) -> None:
    box = geometry[1][0], geometry[2][0]
    for sample, plane, row in np.ndindex(y.shape[:3]):
        if plane == 0 and row == 0:  # Sample by sample, so that it is still in the cache.
            clear(pixel(result, sample, 0, 0, 0), result.size // len(result))
        plane_origin, first_plane, plane_stop = span(plane, geometry[0], result.shape[1])
        row_origin, first_row, row_stop = span(row, geometry[1], result.shape[2])
        for column in range(y.shape[3]):
            column_origin, first_column, column_stop = span(column, geometry[2], result.shape[3])
            origin = number_in(box, plane_origin, row_origin, column_origin)
            values, taps = pixel(y, sample, plane, row, column), pixel(winners, sample, plane, row, column)
            for seen_plane in range(first_plane, plane_stop):
                for seen_row in range(first_row, row_stop):
                    for seen_column in range(first_column, column_stop):
                        seen = pixel(result, sample, seen_plane, seen_row, seen_column)
                        tap = number_in(box, seen_plane, seen_row, seen_column) - origin
                        add_where_won(values, taps, tap, seen, y.shape[4])
