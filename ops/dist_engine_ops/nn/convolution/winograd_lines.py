"""Winograd's method along the last axis alone, for any window of stride 1.

That axis's taps are cut into pieces of three and of two. For two outputs, F(2, 3) takes 4 multiplications and not 6,
and F(2, 2) 3 and not 4. The sum over the pieces and over the other axes' taps is part of that over the channels.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first
from dist_engine_ops.nn.convolution.sources import leading_sources
from dist_engine_ops.nn.convolution.winograd import ALONG_ONE_AXIS, blocks_and_runs, flipped
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import channels_last, contiguous

FILTER_TRANSFORMS = {3: ALONG_ONE_AXIS, 2: np.array([[1, 0], [1, 1], [0, 0], [0, 1]])}
LEAST_DEPTH, MOST_DEPTH = 96, 4096  # Taps times inputs. A block of longer rows would not stay in the cache.


def pays(window: Window, shape: Shape, outputs: int) -> bool:
    """Transforming the lines needs enough channels to repay it, and transforming the filters enough pixels."""
    count, inputs, *image = shape
    if window.size[-1] < 2 or max(window.stride) > 1 or image[-1] < 8 * window.dilation[-1]:
        return False
    if min(inputs, outputs) < 24 or count * math.prod(image) < 3 * inputs:
        return False
    return LEAST_DEPTH <= inputs * math.prod(window.size) <= MOST_DEPTH


@lru_cache(maxsize=256)
def pieces_of(window: Window) -> tuple[Array, Array]:
    """The loops' `pieces`, and the matrix that transforms a filter: [4 * pieces, taps]."""
    size, lines = window.size[-1], math.prod(window.size[:-1])
    in_threes = size - 2 * (-size % 3)
    cuts = [(first, 3) for first in range(0, in_threes, 3)] + [(first, 2) for first in range(in_threes, size, 2)]
    pieces: list[Shape] = []
    transform = np.zeros((4, len(cuts) * lines, lines, size), np.float32)
    for first, taps in cuts:
        for line in range(lines):
            transform[:, len(pieces), line, first : first + taps] = FILTER_TRANSFORMS[taps]
            pieces.append((line, first * window.dilation[-1] - window.padding[-1][0], taps))
    return np.array(pieces), transform.reshape(-1, lines * size)


@lru_cache(maxsize=256)
def loop_tables(x_shape: Shape, y_shape: Shape, window: Window) -> tuple[Any, ...]:
    """The loops' `blocks`, `runs` and `line`, for channels-last shapes."""
    (pieces, _), dilation = pieces_of(window), window.dilation[-1]
    firsts = np.flatnonzero(np.arange(y_shape[-2]) // dilation % 2 == 0)
    blocks, runs = blocks_and_runs(leading_sources(window, window.rank - 1, x_shape, y_shape), 1, len(firsts))
    return blocks, runs, (firsts, pieces, int(np.sum(pieces[:, 2] == 3)), dilation)


def over_blocks(loop: Callable[..., Any], x: Array, y: Array, window: Window, *others: Array) -> list[Any]:
    blocks, runs, line = loop_tables(x.shape, y.shape, window)
    lines = (each.reshape(-1, *each.shape[-2:]) for each in (x, y))
    work = 2 * y.size * x.shape[-1] * len(line[1]) // threads.PRODUCTS_PER_ELEMENT
    return threads.by_rows(loop, [blocks], runs, *lines, line, *others, work=work)


def convolve(x: Array, by_tap: Array, bias: Array, size: Shape, window: Window) -> Array:
    """`by_tap` is [taps, inputs, outputs]."""
    filters = threads.product(pieces_of(window)[1], contiguous(by_tap).reshape(len(by_tap), -1)).reshape(
        4, -1, len(bias)
    )
    y = np.empty((len(x), *size, len(bias)), x.dtype)
    over_blocks(loops.winograd_lines.convolve, channels_last(x), y, window, filters, bias)
    return channels_first(y)


def forward(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    return convolve(x, weight.reshape(*weight.shape[:2], -1).T, bias, window.output_size(x.shape[2:]), window)


def transpose(y: Array, weight: Array, bias: Array, size: Shape, window: Window, groups: int) -> Array:
    return convolve(y, weight.reshape(*weight.shape[:2], -1).transpose(2, 0, 1)[::-1], bias, size, flipped(window))


def correlation(x: Array, y: Array, window: Window, groups: int) -> Array:
    inputs, outputs = x.shape[1], y.shape[1]
    total = reduce(np.add, over_blocks(loops.winograd_lines.correlate, channels_last(x), channels_last(y), window))
    by_term = total.reshape(4, outputs, -1, inputs).swapaxes(1, 2).reshape(-1, outputs * inputs)
    return threads.product(by_term.T, pieces_of(window)[1]).reshape(outputs, inputs, *window.size)
