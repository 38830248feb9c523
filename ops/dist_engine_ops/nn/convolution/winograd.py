"""3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3): 16 multiplications for four outputs, and not 36.

Each 4x4 patch of the input and each filter is transformed, they are multiplied element by element, and the sum over the
channels is transformed back. The transforms only add, subtract and halve, so rounding errors are like those of the
direct sum. Larger patches would save more, and lose a digit. A 3x3x3 window is three of 3x3, whose sum is part of that
over the channels.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first, dense
from dist_engine_ops.core.precision import rounds
from dist_engine_ops.nn.convolution.sources import leading_sources
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import channels_last

BLOCK = 72  # In patches, which fill whole tiles on every processor.
ALONG_ONE_AXIS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
FILTER_TRANSFORM = np.kron(ALONG_ONE_AXIS, ALONG_ONE_AXIS)


def pays(window: Window, shape: Shape, outputs: int, bfloat16: bool) -> bool:
    """With few inputs, transforming the images costs more than it saves. With few pixels, the filters do."""
    if window.size[-2:] != (3, 3) or max(*window.stride, *window.dilation[-2:]) > 1:
        return False
    count, inputs, pixels = shape[0], shape[1], math.prod(shape[2:])
    if bfloat16:  # The two algorithms round differently, so the batch's size must not choose between them.
        return window.rank == 2 and 24 <= min(inputs, outputs) <= 2 * pixels
    return inputs * math.prod(window.size[:-2]) >= 12 and count * pixels >= 128


def blocks_and_runs(sources: Array, down: int, across: int) -> tuple[Array, Array]:
    """As `loops/winograd.py` describes them, for images of so many patches."""
    patches = len(sources) * down * across
    block_starts = np.arange(0, patches, BLOCK)
    starts = np.union1d(block_starts, np.arange(0, patches, across))
    image, row, column = np.unravel_index(starts, (len(sources), down, across))
    runs = np.column_stack(
        [starts % BLOCK, np.diff(starts, append=patches), image, 2 * row, 2 * column, sources[image]]
    )
    bounds = np.searchsorted(starts, [*block_starts, patches])
    return np.column_stack([bounds[:-1], bounds[1:], np.diff(block_starts, append=patches)]), runs


@lru_cache(maxsize=256)
def loop_tables(x_shape: Shape, y_shape: Shape, window: Window) -> tuple[Array, Array]:
    down, across = ((length + 1) // 2 for length in y_shape[-3:-1])
    return blocks_and_runs(leading_sources(window, window.rank - 2, x_shape, y_shape), down, across)


def over_blocks(loop: Callable[..., Any], x: Array, y: Array, window: Window, *others: Any) -> list[Any]:
    """Run one of the two loops on channels-last images or volumes."""
    blocks, runs = loop_tables(x.shape, y.shape, window)
    images = (each.reshape(-1, *each.shape[-3:]) for each in (x, y))
    padding = window.padding[-2][0], window.padding[-1][0]
    work = 4 * y.size * x.shape[-1] * math.prod(window.size[:-2]) // threads.PRODUCTS_PER_ELEMENT
    return threads.by_rows(loop, [blocks], runs, *images, padding, rounds(x) or None, *others, work=work)


def convolve(x: Array, weight: Array, layout: Shape, bias: Array, size: Shape, window: Window) -> Array:
    y = np.empty((len(x), *size, len(bias)), x.dtype)
    over_blocks(loops.winograd.convolve, channels_last(x), y, window, (dense(weight).reshape(-1), *layout), bias)
    return channels_first(y)


def forward(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    taps = math.prod(window.size)
    return convolve(x, weight, (0, x.shape[1] * taps, taps, 1), bias, window.output_size(x.shape[2:]), window)


@lru_cache(maxsize=256)
def flipped(window: Window) -> Window:
    """Its padding may be negative."""
    spans = (dilation * (size - 1) for size, dilation in zip(window.size, window.dilation, strict=True))
    padding = ((span - before, span - after) for span, (before, after) in zip(spans, window.padding, strict=True))
    return window._replace(padding=tuple(padding))


def transpose(y: Array, weight: Array, bias: Array, size: Shape, window: Window, groups: int) -> Array:
    """A convolution too: with the filters flipped, and inputs and outputs exchanged."""
    taps = math.prod(window.size)
    return convolve(y, weight, (taps - 1, taps, len(bias) * taps, -1), bias, size, flipped(window))


def correlation(x: Array, y: Array, window: Window, groups: int) -> Array:
    inputs, outputs = x.shape[1], y.shape[1]
    total = reduce(np.add, over_blocks(loops.winograd.correlate, channels_last(x), channels_last(y), window))
    filters = threads.product(total.reshape(16, -1).T, FILTER_TRANSFORM).reshape(outputs, -1, inputs, 9)
    return filters.swapaxes(1, 2).reshape(outputs, inputs, *window.size)
