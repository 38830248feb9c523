"""Positions by value. NaN counts as the largest, and equal elements keep their order."""

from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import FAST_DTYPES, operator
from dist_engine_ops.tensor.layouts import contiguous, is_large

FEW = 16  # Up to this many positions are found faster by insertion than by sorting.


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


@argsort.fast_for_any_dtype
def argsort_fast(x: Array, *, axis: int, descending: bool, count: int | None = None) -> Array:
    length = x.shape[axis]
    count = length if count is None else count
    if not is_large(x) or not 1 <= count <= length < 2**32:
        return NotImplemented
    rows = contiguous(x.swapaxes(axis, -1))
    if count <= FEW and x.dtype in FAST_DTYPES:
        order = np.empty((*rows.shape[:-1], count), np.int64)
        divided = rows.reshape(-1, length), order.reshape(-1, count)
        threads.by_rows(loops.ordering.first_positions, divided, bool(descending))
        return order.swapaxes(axis, -1)
    if (ranks := as_int32(rows)) is None:
        return NotImplemented
    # With its position in the lower half, every key differs, and NumPy's vectorised sort is as good as a stable one.
    keys = np.left_shift(~ranks if descending else ranks, 32, dtype=np.int64)
    keys |= np.arange(length)
    if count < length // 4:
        keys.partition(count)
        keys = keys[..., :count]
    keys.sort()
    return (keys[..., :count] & (2**32 - 1)).swapaxes(axis, -1)


def as_int32(x: Array) -> Array | None:
    """Integers in the order of these values, if 32 bits can hold it."""
    if x.dtype == np.float32:
        bits = (x + 0).view(np.int32)  # Adding turns -0 into 0.
        bits[np.isnan(x)] = 2**31 - 1
        return bits ^ ((bits >> 31) & (2**31 - 1))
    return x.astype(np.int32) if x.dtype.kind in "iu" and x.min() >= -(2**31) and x.max() < 2**31 else None


@operator(differentiable=False)
def nonzero(x: Array) -> Array:
    return np.argwhere(x)


@nonzero.fast_for_any_dtype
def nonzero_fast(x: Array) -> Array:
    """NumPy finds the positions much faster in a flat mask."""
    if not is_large(x):
        return NotImplemented
    rest = np.flatnonzero(x.astype(bool, copy=False))
    positions = np.empty((x.ndim, len(rest)), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        whole, rest = rest, rest // x.shape[axis]
        np.subtract(whole, rest * x.shape[axis], positions[axis])
    positions[0] = rest
    return positions.T


@operator(differentiable=False, many_outputs=True)
@on_host
def unique(x: Array, *, axis: int) -> tuple[Array, ...]:
    """The distinct slices in order, where each first stands, which of them each slice is, and how often each occurs."""
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    return values, first, inverse.reshape(-1), counts


@unique.fast_for_any_dtype
def unique_fast(x: Array, *, axis: int) -> Any:
    if not is_large(x) or x.ndim > 1 or x.dtype.kind not in "iuf" or np.isnan(x).any():
        return NotImplemented
    order = argsort(x, axis=0, descending=False)
    ordered = x.take(order)
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    counts = np.diff(starts, append=len(x))
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(starts)).repeat(counts)
    return ordered[starts], order[starts], inverse, counts


@operator(differentiable=False)
@on_host
def searchsorted(bounds: Array, x: Array, *, right: bool) -> Array:
    """One vector of bounds serves all of `x`. Otherwise each row has its own."""
    result = np.empty(x.shape, np.int64)
    for row in np.ndindex(bounds.shape[:-1]):
        result[row] = np.searchsorted(bounds[row], x[row], "right" if right else "left")
    return result


@searchsorted.check
def check_searchsorted(bounds: Array, x: Array, *, right: bool) -> None:
    if not bounds.ndim or (bounds.ndim > 1 and bounds.shape[:-1] != x.shape[:-1]):
        raise ValueError("the sorted sequence must be a vector, or have the values' shape but for the last axis")


@searchsorted.fast
def searchsorted_fast(bounds: Array, x: Array, *, right: bool) -> Array:
    if not is_large(x) or x.dtype != bounds.dtype:
        return NotImplemented
    rows, limits = (contiguous(each).reshape(-1, each.shape[-1]) for each in (x, bounds))
    places = np.zeros(rows.shape, np.int64)
    if len(limits) > 1:
        threads.by_rows(loops.ordering.search, (rows, places, limits), right)
    else:
        threads.by_rows(loops.ordering.search, (rows, places), limits, right)
    return places.reshape(x.shape)
