"""Max pooling over [batch, channels, *space]."""

import math
from functools import lru_cache

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import (
    Array,
    Shape,
    channels_first,
    require_one_float_dtype,
    require_rank,
    require_shape,
)
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.layouts import channels_last

EXACT_IN_FLOAT32 = 2**24  # The loop counts positions in floats.


def as_volumes(*images: Array) -> list[Array]:
    """Channels-last images as the loops take them: with leading spatial axes of length 1, to make three."""
    return [each[:, *[None] * (5 - each.ndim)] for each in images]


@lru_cache(maxsize=256)
def loop_geometry(window: Window) -> tuple[Shape | None, ...]:
    axes = zip(window.size, window.stride, (before for before, _ in window.padding), strict=True)
    return (None, (1, 1, 0))[: 3 - window.rank] + tuple(axes)


@operator(extras=["winners"])
def max_pool2d(x: Array, *, window: Window) -> tuple[Array, Array]:
    """`winners` numbers the tap that held each maximum: the first of equals, never padding. NaN beats everything."""
    seen = np.stack([view for _, view in window.taps(window.pad(x, -np.inf))])
    inside = np.stack([view for _, view in window.taps(window.pad(np.ones_like(x, bool)))])
    output = seen.max(axis=0)
    return output, (inside & ((seen == output) | np.isnan(seen))).argmax(axis=0).astype(np.int32)


@max_pool2d.check
def check_max_pool2d(x: Array, *, window: Window) -> None:
    require_one_float_dtype(x)
    require_rank("the input", x, window.rank + 2)
    window.output_size(x.shape[2:])
    if max(window.dilation) > 1 or not window.has_narrow_padding():
        raise ValueError("padding must be smaller than the window, and the window not dilated")


def pooled(x: Array, window: Window, absolute: bool) -> tuple[Array, Array]:
    shape = (len(x), *window.output_size(x.shape[2:]), x.shape[1])
    output, winners = np.empty(shape, x.dtype), np.empty(shape, np.int32)
    divided = as_volumes(channels_last(x), output, winners)
    threads.by_rows(loops.pooling.max_pool, divided, loop_geometry(window), absolute)
    return channels_first(output), channels_first(winners)


@max_pool2d.fast
def max_pool2d_fast(x: Array, *, window: Window) -> tuple[Array, Array]:
    return pooled(x, window, False)


@max_pool2d.gradient
def max_pool2d_gradient(grad: Array, winners: Array, x_shape: Shape, window: Window) -> Array:
    return max_unpool2d(grad, winners, size=x_shape[2:], window=window)


@operator()
def max_unpool2d(y: Array, winners: Array, *, size: Shape, window: Window) -> Array:
    """Images of `size` in which each value of `y` is added where its winner stood."""
    padded = window.pad(np.zeros((*y.shape[:2], *size), y.dtype, like=y))
    for tap, (_, seen) in enumerate(window.taps(padded)):
        seen += np.where(winners == tap, y, 0)
    return window.crop(padded)


@max_unpool2d.check
def check_max_unpool2d(y: Array, winners: Array, *, size: Shape, window: Window) -> None:
    require_shape("y", y, (*y.shape[:2], *window.output_size(size)))
    require_shape("winners", winners, y.shape)


@max_unpool2d.fast
def max_unpool2d_fast(y: Array, winners: Array, *, size: Shape, window: Window) -> Array:
    result = np.empty((len(y), *size, y.shape[1]), y.dtype)
    divided = as_volumes(channels_last(y), channels_last(winners), result)
    threads.by_rows(loops.pooling.max_unpool, divided, loop_geometry(window), work=result.size)
    return channels_first(result)


@max_unpool2d.gradient
def max_unpool2d_gradient(grad: Array, winners: Array, window: Window) -> Array:
    return pick_winners(grad, winners, window=window)


@operator()
def pick_winners(x: Array, winners: Array, *, window: Window) -> Array:
    """Max pooling with the winners already decided."""
    seen = np.stack([view for _, view in window.taps(window.pad(x))])
    return np.take_along_axis(seen, winners[None], axis=0)[0]


pick_winners.gradient(max_pool2d_gradient)


@operator(differentiable=False)
def winner_positions(x: Array, *, window: Window) -> Array:
    """Where each maximum stands in its flattened image."""
    _, winners = max_pool2d.all_outputs(x, window=window)
    positions = np.zeros_like(winners)
    for axis, length in enumerate(x.shape[2:]):
        origins = np.arange(winners.shape[2 + axis], like=x) * window.stride[axis] - window.padding[axis][0]
        within = winners // math.prod(window.size[axis + 1 :]) % window.size[axis]
        positions = positions * length + origins.reshape(-1, *[1] * (window.rank - 1 - axis)) + within
    return positions.astype(np.int32)


winner_positions.check(check_max_pool2d)


@winner_positions.fast
def winner_positions_fast(x: Array, *, window: Window) -> Array:
    return pooled(x, window, True)[1] if math.prod(x.shape[2:]) <= EXACT_IN_FLOAT32 else NotImplemented


@operator(differentiable=False)
def checked_positions(positions: Array, *, count: int) -> Array:
    """Indexing would count a negative one from the end."""
    if positions.dtype.kind not in "iu":
        raise TypeError("the indices to unpool by must be integers")
    if positions.size and not 0 <= positions.min() <= positions.max() < count:
        raise IndexError(f"the indices to unpool by must lie in the output, from 0 to {count - 1}")
    return positions.astype(np.int64)
