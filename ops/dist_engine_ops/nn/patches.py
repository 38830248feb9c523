"""Every position of a window as a column, [batch, channels * taps, positions], and the sum that undoes that."""

import math
from operator import mul

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.padding import pad
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import contiguous, copy_into


def windows_of(padded: Array, window: Window) -> Array:
    """The view [batch, channels, *window, *positions]."""
    counts, steps = window.unpadded().output_size(padded.shape[2:]), padded.strides[2:]
    strides = (*padded.strides[:2], *map(mul, window.dilation, steps), *map(mul, window.stride, steps))
    return np.lib.stride_tricks.as_strided(padded, (*padded.shape[:2], *window.size, *counts), strides)


@operator()
def unfold(x: Array, *, window: Window) -> Array:
    positions = math.prod(window.output_size(x.shape[2:]))
    columns = np.stack([seen for _, seen in window.taps(window.pad(x))], axis=2)
    return columns.reshape(len(x), x.shape[1] * columns.shape[2], positions)


@unfold.fast
def unfold_fast(x: Array, *, window: Window) -> Array:
    positions = math.prod(window.output_size(x.shape[2:]))
    padded = pad(contiguous(x), widths=((0, 0), (0, 0), *window.padding), mode="constant", value=0)
    windows = windows_of(padded, window)
    return copy_into(np.empty(windows.shape, x.dtype), windows).reshape(len(x), -1, positions)


@unfold.gradient
def unfold_gradient(grad: Array, x_shape: Shape, window: Window) -> Array:
    return fold(grad, size=x_shape[2:], window=window)


@operator()
def fold(x: Array, *, size: Shape, window: Window) -> Array:
    """Images of `size`. Where windows overlap, their values add up."""
    channels = x.shape[1] // math.prod(window.size)
    columns = x.reshape(len(x), channels, math.prod(window.size), *window.output_size(size))
    padded = window.pad(np.zeros((len(x), channels, *size), x.dtype, like=x))
    for number, (_, seen) in enumerate(window.taps(padded)):
        seen += columns[:, :, number]
    return window.crop(padded)


@fold.check
def check_fold(x: Array, *, size: Shape, window: Window) -> None:
    require_rank("the input", x, 3)
    require_shape("the input", x, (*x.shape[:2], math.prod(window.output_size(size))))
    if x.shape[1] % math.prod(window.size):
        raise ValueError(f"axis 1 must hold {math.prod(window.size)} values, a whole window, for each channel")


@fold.fast
def fold_fast(x: Array, *, size: Shape, window: Window) -> Array:
    """Windows that do not overlap are one copy."""
    if any(dilation * (taps - 1) >= stride for taps, stride, _, dilation in zip(*window, strict=True)):
        return NotImplemented
    lengths = (length + sum(sides) for length, sides in zip(size, window.padding, strict=True))
    padded = np.zeros((len(x), x.shape[1] // math.prod(window.size), *lengths), x.dtype)
    windows = windows_of(padded, window)
    copy_into(windows, x.reshape(windows.shape))
    return window.crop(padded)


@fold.gradient
def fold_gradient(grad: Array, window: Window) -> Array:
    return unfold(grad, window=window)
