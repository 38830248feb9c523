"""Pooling over [batch, height, width, channels]. `geometry` is the window, the stride and the leading padding."""

import numpy as np

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop


@inlined
def span(position: int, size: int, stride: int, padding: int, length: int) -> tuple[int, int, int]:
    """Where a window begins along one axis, and the part of it that lies inside the image."""
    origin = position * stride - padding
    return origin, max(origin, 0), min(origin + size, length)


@loop
def max_pool(x: Array, geometry: tuple[int, ...], output: Array, winners: Array) -> None:
    height, width, down, across, top, left = geometry
    for image, row, column in np.ndindex(output.shape[:3]):
        row_origin, first_row, row_stop = span(row, height, down, top, x.shape[1])
        column_origin, first_column, column_stop = span(column, width, across, left, x.shape[2])
        best, winner = output[image, row, column], winners[image, row, column]
        for seen_row in range(first_row, row_stop):
            for seen_column in range(first_column, column_stop):
                seen = x[image, seen_row, seen_column]
                tap = np.int32((seen_row - row_origin) * width + seen_column - column_origin)
                if seen_row == first_row and seen_column == first_column:
                    for channel in range(len(seen)):
                        best[channel], winner[channel] = seen[channel], tap
                else:
                    challenge(seen, tap, best, winner)


@inlined
def challenge(seen: Array, tap: np.int32, best: Array, winner: Array) -> None:
    for channel in range(len(seen)):
        value, holder, holder_tap = seen[channel], best[channel], winner[channel]
        wins = (not value <= holder) & (holder == holder)  # The first NaN wins and then stays.
        # Arithmetic, because a choice here compiles to a masked store, which is slow on AMD processors.
        winner[channel] = holder_tap + np.int32(wins) * (tap - holder_tap)
        best[channel] = np.maximum(holder, value)


@loop
def max_unpool(y: Array, winners: Array, geometry: tuple[int, ...], result: Array) -> None:
    height, width, down, across, top, left = geometry
    zero = y.dtype.type(0)
    for image, row, column in np.ndindex(y.shape[:3]):
        if row == 0 and column == 0:
            result[image] = zero  # Image by image, so that it is still in the cache.
        row_origin, first_row, row_stop = span(row, height, down, top, result.shape[1])
        column_origin, first_column, column_stop = span(column, width, across, left, result.shape[2])
        values, winner = y[image, row, column], winners[image, row, column]
        for seen_row in range(first_row, row_stop):
            for seen_column in range(first_column, column_stop):
                seen = result[image, seen_row, seen_column]
                tap = np.int32((seen_row - row_origin) * width + seen_column - column_origin)
                for channel in range(len(seen)):
                    value = values[channel]
                    seen[channel] += value if winner[channel] == tap else zero


@loop
def span_means(x: Array, rows: Array, columns: Array, output: Array) -> None:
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
def spread_means(y: Array, rows: Array, columns: Array, result: Array) -> None:
    for image, row, column in np.ndindex(y.shape[:3]):
        values, share = y[image, row, column], y.dtype.type(1 / (rows[row, 2] * columns[column, 2]))
        for seen_row in range(rows[row, 0], rows[row, 1]):
            for seen_column in range(columns[column, 0], columns[column, 1]):
                seen = result[image, seen_row, seen_column]
                for channel in range(len(seen)):
                    seen[channel] += values[channel] * share
