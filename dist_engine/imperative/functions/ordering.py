"""Sorting and searching. Equal elements keep their order."""

import operator
from itertools import compress
from typing import Any, NamedTuple

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import ordering


class TopK(NamedTuple):
    values: VarBase
    indices: VarBase


@public()
def argmax(x: VarBase, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> VarBase:
    x = conversion.as_tensor(x)
    axis = None if axis is None else conversion.axis_of("argmax", axis, x.ndim or 1)
    return ordering.argmax(x, axis=axis, keepdim=keepdim).astype(dtype)


@public()
def argmin(x: VarBase, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> VarBase:
    x = conversion.as_tensor(x)
    axis = None if axis is None else conversion.axis_of("argmin", axis, x.ndim or 1)
    return ordering.argmin(x, axis=axis, keepdim=keepdim).astype(dtype)


def _ranked(name: str, x: VarBase, axis: int, descending: bool, count: int | None = None) -> VarBase:
    if not x.ndim:
        return _ranked(name, x.flatten(), axis, descending, count).reshape([])
    return ordering.argsort(x, axis=conversion.axis_of(name, axis, x.ndim), descending=descending, count=count)


def _picked(x: VarBase, indices: VarBase, axis: int) -> VarBase:
    return x.take_along_axis(indices, axis) if x.ndim else x.clone()


@public()
def argsort(x: VarBase, axis: int = -1, descending: bool = False, stable: bool = False) -> VarBase:
    """The order is stable whatever `stable` says."""
    return _ranked("argsort", x, axis, descending)


@public()
def sort(x: VarBase, axis: int = -1, descending: bool = False, stable: bool = False) -> VarBase:
    values = _picked(x, _ranked("sort", x, axis, descending), axis)
    values.__pair__ = "sort", user_line()
    return values


@public()
def topk(x: VarBase, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True) -> TopK:
    """The result is sorted whatever `sorted` says."""
    axis = -1 if axis is None else axis
    indices = _ranked("topk", x, axis, largest, operator.index(k))
    return TopK(_picked(x, indices, axis), indices)


@public()
def kthvalue(x: VarBase, k: int, axis: int | None = None, keepdim: bool = False) -> TopK:
    """The k-th smallest, counted from 1."""
    axis = -1 if axis is None else axis
    indices = _ranked("kthvalue", x, axis, False, operator.index(k))
    indices = indices.narrow(axis, -1, 1) if x.ndim else indices
    return TopK(*(each if keepdim else each.squeeze(axis) for each in (_picked(x, indices, axis), indices)))


@public()
def unique(
    x: VarBase,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices of `axis`, with no gradient. They are sorted whatever `sorted` says."""
    if axis is None:
        x = x.flatten()
        axis = 0
    values, *details = ordering.unique.all_outputs(x, axis=conversion.axis_of("unique", axis, x.ndim))
    wanted = [each.astype(dtype) for each in compress(details, [return_index, return_inverse, return_counts])]
    return (values, *wanted) if wanted else values


@public(method=False)
def searchsorted(
    sorted_sequence: VarBase,
    values: Any,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
    sorter: VarBase | None = None,
) -> VarBase:
    """Where each value would be inserted: before its equals or, with `right`, after them."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f"searchsorted at {user_line()}: side={side!r} is unknown, or contradicts `right`")
    bounds = sorted_sequence if sorter is None else sorted_sequence.take_along_axis(sorter, -1)
    places = ordering.searchsorted(bounds, conversion.as_tensor(values), right=bool(right or side == "right"))
    return places.astype("int32") if out_int32 else places


@public()
def bucketize(x: VarBase, sorted_sequence: VarBase, out_int32: bool = False, right: bool = False) -> VarBase:
    if sorted_sequence.ndim != 1:
        raise ValueError(f"bucketize at {user_line()} needs a vector of bounds, not shape {sorted_sequence.shape}")
    return searchsorted(sorted_sequence, x, out_int32, right)


@public()
def nonzero(x: VarBase, as_tuple: bool = False) -> VarBase | tuple[VarBase, ...]:
    """A row of coordinates for each element that is not zero or, `as_tuple`, a vector for each axis."""
    positions = ordering.nonzero(conversion.as_tensor(x))
    return tuple(positions.unbind(1)) if as_tuple else positions
