"""Pooling over volumes, [batch, depth, height, width, channels]. An image is a volume one plane deep.

`geometry` has the window's size, stride and leading padding for each spatial axis. For images its first is None, as
`planes` is, so that their loops are compiled without that axis.
"""

from typing import Any, TypeAlias

import numpy as np

from dist_engine_ops.core.arrays import Array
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
def tap_number(plane: int, row: int, column: int, geometry: Geometry) -> int:
    """Of a position within the window."""
    return (plane * geometry[1][0] + row) * geometry[2][0] + column


@loop
def max_pool(x: Array, output: Array, winners: Array, geometry: Geometry) -> None:
    for sample, plane, row in np.ndindex(output.shape[:3]):
        plane_origin, first_plane, plane_stop = span(plane, geometry[0], x.shape[1])
        row_origin, first_row, row_stop = span(row, geometry[1], x.shape[2])
        for column in range(output.shape[3]):
            column_origin, first_column, column_stop = span(column, geometry[2], x.shape[3])
            origin = tap_number(plane_origin, row_origin, column_origin, geometry)
            for channel in range(0, x.shape[4], LANES):
                count, best = x.shape[4] - channel, filled(pointer(x), -np.inf)
                winner = filled(pointer(x), tap_number(first_plane, first_row, first_column, geometry) - origin)
                for seen_plane in range(first_plane, plane_stop):
                    for seen_row in range(first_row, row_stop):
                        for seen_column in range(first_column, column_stop):
                            seen = load_some(pixel(x, sample, seen_plane, seen_row, seen_column), channel, count)
                            tap = tap_number(seen_plane, seen_row, seen_column, geometry) - origin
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
    for sample, plane, row in np.ndindex(y.shape[:3]):
        if plane == 0 and row == 0:  # Sample by sample, so that it is still in the cache.
            clear(pixel(result, sample, 0, 0, 0), result.size // len(result))
        plane_origin, first_plane, plane_stop = span(plane, geometry[0], result.shape[1])
        row_origin, first_row, row_stop = span(row, geometry[1], result.shape[2])
        for column in range(y.shape[3]):
            column_origin, first_column, column_stop = span(column, geometry[2], result.shape[3])
            origin = tap_number(plane_origin, row_origin, column_origin, geometry)
            values, taps = pixel(y, sample, plane, row, column), pixel(winners, sample, plane, row, column)
            for seen_plane in range(first_plane, plane_stop):
                for seen_row in range(first_row, row_stop):
                    for seen_column in range(first_column, column_stop):
                        seen = pixel(result, sample, seen_plane, seen_row, seen_column)
                        tap = tap_number(seen_plane, seen_row, seen_column, geometry) - origin
                        add_where_won(values, taps, tap, seen, y.shape[4])


@inlined
def plane_span(planes: Array | None, plane: int) -> Any:
    if planes is None:
        return 0, 1, 1
    return planes[plane, 0], planes[plane, 1], planes[plane, 2]


@loop
def span_means(x: Array, output: Array, planes: Array | None, rows: Array, columns: Array) -> None:
    for sample, plane, row, column in np.ndindex(output.shape[:4]):
        first_plane, plane_stop, depth = plane_span(planes, plane)
        total = output[sample, plane, row, column]
        count = x.dtype.type(depth * rows[row, 2] * columns[column, 2])
        for seen_plane in range(first_plane, plane_stop):
            for seen_row in range(rows[row, 0], rows[row, 1]):
                for seen_column in range(columns[column, 0], columns[column, 1]):
                    seen = x[sample, seen_plane, seen_row, seen_column]
                    for channel in range(len(seen)):
                        total[channel] += seen[channel]
        for channel in range(len(total)):
            total[channel] /= count


@loop
def spread_means(y: Array, result: Array, planes: Array | None, rows: Array, columns: Array) -> None:
    for sample, plane, row, column in np.ndindex(y.shape[:4]):
        first_plane, plane_stop, depth = plane_span(planes, plane)
        values = y[sample, plane, row, column]
        share = y.dtype.type(1 / (depth * rows[row, 2] * columns[column, 2]))
        for seen_plane in range(first_plane, plane_stop):
            for seen_row in range(rows[row, 0], rows[row, 1]):
                for seen_column in range(columns[column, 0], columns[column, 1]):
                    seen = result[sample, seen_plane, seen_row, seen_column]
                    for channel in range(len(seen)):
                        seen[channel] += values[channel] * share
