"""Positions by value. NaN counts as the largest, and equal elements keep their order."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import operator


@operator(differentiable=False)
def argmax(x: Array, *, axis: int | None, keepdim: bool = False) -> Array:
    return np.argmax(x, axis, keepdims=keepdim)


@operator(differentiable=False)
def argmin(x: Array, *, axis: int | None, keepdim: bool = False) -> Array:
    return np.argmin(x, axis, keepdims=keepdim)


@operator(differentiable=False)
def argsort(x: Array, *, axis: int, descending: bool, count: int | None = None) -> Array:
    """The first `count` positions in sorted order, or all of them."""
    length = x.shape[axis]
    if count is not None and not 1 <= count <= length:
        raise ValueError(f"k must be from 1 to {length}, the length of axis {axis}, not {count}")
    if descending:  # Reversed twice, since negating would misplace NaN and unsigned integers.
        order = length - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
    else:
        order = x.argsort(axis, kind="stable")
    return order if count is None else order.take(np.arange(count), axis)


@operator(differentiable=False)
def nonzero(x: Array) -> Array:
    return np.argwhere(x)


@operator(differentiable=False, many_outputs=True)
@on_host
def unique(x: Array, *, axis: int) -> tuple[Array, ...]:
    """The distinct slices in order, where each first stands, which of them each slice is, and how often each occurs."""
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    return values, first, inverse.reshape(-1), counts


@operator(differentiable=False)
@on_host
def searchsorted(bounds: Array, x: Array, *, right: bool) -> Array:
    """One vector of bounds serves all of `x`. Otherwise each row has its own."""
    if not bounds.ndim or (bounds.ndim > 1 and bounds.shape[:-1] != x.shape[:-1]):
        raise ValueError("the sorted sequence must be a vector, or have the values' shape but for the last axis")
    result = np.empty(x.shape, np.int64)
    for row in np.ndindex(bounds.shape[:-1]):
        result[row] = np.searchsorted(bounds[row], x[row], "right" if right else "left")
    return result
