"""New arrays that keep their inputs' layout, and copies between layouts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first, is_channels_last
from dist_engine_ops.core.gpu import copy_of
from dist_engine_ops.tensor.fusion import MOST_LAUNCHES

LOOP_FROM = 4096  # Fewer elements are not worth importing the compiler for.

_copies: dict[tuple[Any, ...], tuple[Callable[..., None], int] | None] = {}


def is_large(x: Array) -> bool:
    """Whether it is for the loops."""
    return type(x) is np.ndarray and x.size >= LOOP_FROM


def made_like(models: Sequence[Array], shape: Shape, make: Callable[..., Array] = np.empty) -> Array:
    """Of the first model's dtype. It is channels-last if any model is, as convolutions would otherwise transpose it."""
    if len(shape) == models[0].ndim and any(map(is_channels_last, models)):
        return channels_first(make((shape[0], *shape[2:], shape[1]), models[0].dtype))
    return make(shape, models[0].dtype)


def copy_into(target: Array, source: Array) -> Array:
    """`target[...] = source` for two arrays of the host that do not overlap. Returns `target`.

    NumPy pays for each row, and moves one element at a time where the layouts differ.
    """
    bound = None
    if is_large(target) and target.itemsize in (4, 8) and source.dtype == target.dtype and source.ndim <= target.ndim:
        key = target.shape, target.strides, source.shape, source.strides, target.itemsize
        if key not in _copies:
            if len(_copies) >= MOST_LAUNCHES:
                _copies.clear()
            _copies[key] = loops.copying.bound_loop(np.broadcast_to(source, target.shape), target)
        bound = _copies.get(key)
    if bound is None:
        target[...] = source
    else:
        run_divided(*bound, (source, target), target.size)
    return target


def run_divided(loop: Callable[..., None], length: int, arrays: Sequence[Array], work: int) -> None:
    """For a loop whose last arguments are where to start and stop on an axis of this length."""
    if work < 2 * threads.LEAST_WORK:
        loop(*arrays, 0, length)
    else:
        threads.by_rows(lambda part: loop(*arrays, part.start, part.stop), [range(length)], work=work)


def copied(x: Array, *models: Array) -> Array:
    """A dense copy of an array in any place, laid out like it or like the models."""
    return copy_into(made_like([x, *models], x.shape), x) if is_large(x) else x.copy()


def dense_copy(x: Array) -> Array:
    return copy_into(np.empty(x.shape, x.dtype), x) if is_large(x) else copy_of(x, "C")


def contiguous(x: Array) -> Array:
    """`dense`, with the faster copy."""
    return x if x.flags.carray else dense_copy(x)


def channels_last(x: Array) -> Array:
    """[batch, channels, *space] as a dense [batch, *space, channels]; free if memory already lies that way."""
    return contiguous(x.transpose(0, *range(2, x.ndim), 1))


def reshaped(x: Array, shape: Sequence[int]) -> Array:
    if not is_large(x) or x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return contiguous(x).reshape(shape)
