"""Reducing an elementwise function in one pass over memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.registry import FAST_DTYPES
from dist_engine_ops.tensor.fusion import MOST_LAUNCHES
from dist_engine_ops.tensor.layouts import is_large, run_divided


class ReductionPlan(NamedTuple):
    """How to reduce arrays of certain shapes, strides and dtypes."""

    loop: Callable[..., None]
    length: int  # Of the axis that threads divide.
    shape: Shape  # Of the result, in the order of its memory.
    order: list[int]  # The transposition that gives the result its own order.
    dtype: np.dtype[Any]


_reductions: dict[tuple[Any, ...], ReductionPlan | None] = {}


def itself(x: Array) -> Array:
    return x


def reduced(
    ufunc: np.ufunc, x: Array, axes: Shape, keepdim: bool, term: Callable[..., Array] = itself, *others: Array
) -> Array:
    """`ufunc.reduce(term(x, *others), axes)`. `term` is elementwise, and the others broadcast to `x`."""
    reduction = None
    if is_large(x):
        key = ufunc, axes, term, *[(each.shape, each.strides, each.dtype) for each in (x, *others)]
        if key not in _reductions:
            if len(_reductions) >= MOST_LAUNCHES:
                _reductions.clear()
            _reductions[key] = planned(ufunc, term, [x, *others], axes)
        reduction = _reductions.get(key)
    if reduction is None:
        return ufunc.reduce(term(x, *others), axes, keepdims=keepdim)
    result = np.empty(reduction.shape, reduction.dtype)
    run_divided(reduction.loop, reduction.length, (x, *others, result), x.size)
    result = result.transpose(reduction.order)
    if x.dtype == bool:
        result = result.astype(np.int64 if ufunc is np.add else bool)
    return result if keepdim else result.squeeze(axes)


def planned(ufunc: np.ufunc, term: Callable[..., Array], arrays: list[Array], axes: Shape) -> ReductionPlan | None:
    x = arrays[0]
    if any(each.dtype != x.dtype for each in arrays) or len(set(axes) & set(range(x.ndim))) < len(axes):
        return None
    if x.dtype == bool and ufunc is not np.multiply:
        dtype = np.dtype(np.float64 if ufunc is np.add else np.float32)
    elif (dtype := x.dtype) not in FAST_DTYPES:
        return None
    # The axes that `x` is broadcast on are walked outermost.
    walk = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis] or np.inf))
    order = list(map(walk.index, range(x.ndim)))
    shape = tuple(1 if axis in axes else x.shape[axis] for axis in walk)
    model = np.empty(x.transpose(walk).shape, np.int8).transpose(order)
    bound = loops.reductions.bound_loop(ufunc, term, arrays, np.empty(shape, dtype).transpose(order), model)
    return None if bound is None else ReductionPlan(bound[0], bound[1], shape, order, dtype)
