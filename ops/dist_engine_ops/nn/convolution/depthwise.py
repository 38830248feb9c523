"""Depthwise convolution, and any other whose groups are narrow. `loops/depthwise.py` explains the tables.

Such a convolution does few multiplications for each number that it reads, so a padded copy would double its time. The
tables leave out the taps that fall on padding.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first
from dist_engine_ops.nn.convolution.sources import combined, leading_sources, sources_along
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import channels_last

TILE_LINES = 4


def pays(inputs: int, outputs: int, groups: int) -> bool:
    """Groups of several channels need the instruction that permutes lanes."""
    return max(inputs, outputs) // groups <= (loops.processor.LANES // 2 if loops.processor.AVX2 else 1)


def weight_row(outputs: int) -> int:
    """Two taps must not share a vector, or adding to one would wait for the other."""
    return int(max(outputs, loops.processor.LANES))


def kinds_of(sources: Array) -> tuple[Array, Array, Array]:
    """Each row's origin and kind, and for each kind the taps' distances from the origin, which are -1 on padding."""
    origins = np.where(sources < 0, sources.max(), sources).min(axis=1)
    distances = np.where(sources < 0, -1, sources - origins[:, None])
    _, examples, kinds = np.unique(np.packbits(sources < 0, axis=1), axis=0, return_index=True, return_inverse=True)
    return origins, kinds.reshape(-1), distances[examples]


def tiles_of(sources: Array, target_step: int, kinds: Array) -> Array:
    """In the order of their first lines, so that neighbours find their source in the cache."""
    tiles = []
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        lines = np.pad(alike, (0, -len(alike) % TILE_LINES), "edge").reshape(-1, TILE_LINES)
        heights = np.minimum(len(alike) - np.arange(0, len(alike), TILE_LINES), TILE_LINES)
        tiles.append(np.column_stack([sources[lines], lines * target_step, kinds[lines[:, 0]], heights]))
    table = np.concatenate(tiles)
    return table[table[:, TILE_LINES].argsort()]


@lru_cache(maxsize=256)
def loop_tables(source: Shape, target: Shape, window: Window, groups: int, transposed: bool) -> tuple[Any, ...]:
    """The loops' `tiles`, `tables`, `sizes` and `picks`, for channels-last shapes."""
    sources = leading_sources(window, window.rank - 1, source, target, transposed)
    last = sources_along(window, window.rank - 1, source, target, transposed)
    (lines, line_kinds, down), (columns, column_kinds, across) = kinds_of(sources), kinds_of(last)
    distances = combined(down, across, source[-2])
    kinds, numbers = (distances >= 0).nonzero()
    inputs, outputs, lanes = source[-1] // groups, target[-1] // groups, loops.processor.LANES
    taps = np.column_stack([distances[kinds, numbers] * source[-1], numbers * inputs * weight_row(target[-1])])
    together = lanes // max(inputs, outputs)
    picks = np.add.outer(np.arange(inputs), np.arange(lanes) // outputs % together * inputs).astype(np.int32)
    return (
        tiles_of(lines * source[-2] * source[-1], target[-2] * target[-1], line_kinds * len(across)),
        (np.column_stack([columns * source[-1], column_kinds]), kinds.searchsorted(range(len(distances) + 1)), taps),
        (source[-1], target[-1], together * inputs, together * outputs),
        None if inputs == outputs == 1 else picks,
    )


def convolve(x: Array, weights: Array, bias: Array, size: Shape, *geometry: Any) -> Array:
    images, result = channels_last(x), np.empty((len(x), *size, len(bias)), x.dtype)
    tiles, *tables = loop_tables(images.shape, result.shape, *geometry)
    matrix = np.empty((*weights.shape[:2], weight_row(len(bias))), x.dtype)
    matrix[:, :, : len(bias)] = weights.reshape(*weights.shape[:2], len(bias))
    shared = images.reshape(-1), result.reshape(-1), *tables, matrix, bias
    threads.by_rows(loops.depthwise.convolve, [tiles], *shared, work=x.size + result.size)
    return channels_first(result)


def forward(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    weights = weight.reshape(*weight.shape[:2], -1).T
    return convolve(x, weights, bias, window.output_size(x.shape[2:]), window, groups, False)


def transpose(y: Array, weight: Array, bias: Array, size: Shape, window: Window, groups: int) -> Array:
    weights = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(3, 1, 0, 2)
    return convolve(y, weights, bias, size, window, groups, True)


def correlation(x: Array, y: Array, window: Window, groups: int) -> Array:
    images, grads = channels_last(x), channels_last(y)
    shape = (y.shape[1], x.shape[1] // groups, *window.size)
    tiles, *tables = loop_tables(images.shape, grads.shape, window, groups, False)
    shared = images.reshape(-1), grads.reshape(-1), *tables, (math.prod(window.size), shape[1], weight_row(shape[0]))
    total = threads.summed(loops.depthwise.correlate, [tiles], *shared, work=x.size + y.size)
    return total[:, :, : shape[0]].T.astype(x.dtype, "C").reshape(shape)
