"""Pooling over [batch, height, width, channels]. `geometry` is the window, the stride and the leading padding."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop
from dist_engine_ops.loops.pointers import Pointer, after, pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import choose, converted, filled, load_some, store_some


@inlined
def span(position: int, size: int, stride: int, padding: int, length: int) -> tuple[int, int, int]:
    """Where a window begins along one axis, and the part of it that lies inside the image."""
    origin = position * stride - padding
    return origin, max(origin, 0), min(origin + size, length)


@inlined
def pixel(images: Array, image: int, row: int, column: int) -> Pointer:
    _, height, width, channels = images.shape
    return after(pointer(images), ((image * height + row) * width + column) * channels)


@loop
def max_pool(x: Array, output: Array, winners: Array, geometry: tuple[int, ...]) -> None:
    height, width, down, across, top, left = geometry
    for image, row, column in np.ndindex(output.shape[:3]):
        row_origin, first_row, row_stop = span(row, height, down, top, x.shape[1])
        column_origin, first_column, column_stop = span(column, width, across, left, x.shape[2])
        for channel in range(0, x.shape[3], LANES):
            count, best = x.shape[3] - channel, filled(pointer(x), -np.inf)
            winner = filled(pointer(x), (first_row - row_origin) * width + first_column - column_origin)
            for seen_row in range(first_row, row_stop):
                for seen_column in range(first_column, column_stop):
                    seen = load_some(pixel(x, image, seen_row, seen_column), channel, count)
                    tap = (seen_row - row_origin) * width + seen_column - column_origin
                    holds = (seen <= best) | (best != best)  # The first NaN wins and then stays.
                    best, winner = choose(holds, best, seen), choose(holds, winner, tap)
            store_some(best, pixel(output, image, row, column), channel, count)
            store_some(converted(winner, pointer(winners)), pixel(winners, image, row, column), channel, count)


@loop
def max_unpool(y: Array, winners: Array, result: Array, geometry: tuple[int, ...]) -> None:
    height, width, down, across, top, left = geometry
    for image, row, column in np.ndindex(y.shape[:3]):
        if row == 0 and column == 0:
            for index in range(result.size // len(result)):  # Image by image, so that it is still in the cache.
                pixel(result, image, 0, 0)[index] = 0
        row_origin, first_row, row_stop = span(row, height, down, top, result.shape[1])
        column_origin, first_column, column_stop = span(column, width, across, left, result.shape[2])
        for seen_row in range(first_row, row_stop):
            for seen_column in range(first_column, column_stop):
                seen = pixel(result, image, seen_row, seen_column)
                tap = (seen_row - row_origin) * width + seen_column - column_origin
                for channel in range(0, y.shape[3], LANES):
                    count = y.shape[3] - channel
                    winner = converted(load_some(pixel(winners, image, row, column), channel, count), seen)
                    share = choose(winner == tap, load_some(pixel(y, image, row, column), channel, count), 0)
                    store_some(load_some(seen, channel, count) + share, seen, channel, count)


@loop
def span_means(x: Array, output: Array, rows: Array, columns: Array) -> None:
    for image, row, column in np.ndindex(output.shape[:3]):
        total, count = output[image, row, column], x.dtype.type(rows[row, 2] * columns[column, 2])
        for seen_row in range(rows[row, 0], rows[row, 1]):
            for seen_column in range(columns[column, 0], columns[column, 1]):
                seen = x[image, seen_row, seen_column]
                for channel in range(len(seen)):
                    total[channel] += seen[channel]
        for channel in range(len(total)):
            total[channel] /= count


@loop
def spread_means(y: Array, result: Array, rows: Array, columns: Array) -> None:
    for image, row, column in np.ndindex(y.shape[:3]):
        values, share = y[image, row, column], y.dtype.type(1 / (rows[row, 2] * columns[column, 2]))
        for seen_row in range(rows[row, 0], rows[row, 1]):
            for seen_column in range(columns[column, 0], columns[column, 1]):
                seen = result[image, seen_row, seen_column]
                for channel in range(len(seen)):
                    seen[channel] += values[channel] * share
