"""Sorting and searching. Equal elements keep their order."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, NamedTuple

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.functions import conversion
from dist_engine_ops.tensor import ordering

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


class TopK(NamedTuple):
    values: VarBase
    indices: VarBase


def argmax(x: VarBase, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> VarBase:
    x = conversion.as_tensor(x)
    axis = None if axis is None else conversion.axis_of("argmax", axis, x.ndim or 1)
    return ordering.argmax(x, axis=axis, keepdim=keepdim).astype(dtype)


def argmin(x: VarBase, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> VarBase:
    x = conversion.as_tensor(x)
    axis = None if axis is None else conversion.axis_of("argmin", axis, x.ndim or 1)
    return ordering.argmin(x, axis=axis, keepdim=keepdim).astype(dtype)


def ranked(name: str, x: VarBase, axis: int, descending: bool, count: int | None = None) -> VarBase:
    if not x.ndim:
        return ranked(name, x.flatten(), axis, descending, count).reshape([])
    return ordering.argsort(x, axis=conversion.axis_of(name, axis, x.ndim), descending=descending, count=count)


def picked(x: VarBase, indices: VarBase, axis: int) -> VarBase:
    return x.take_along_axis(indices, axis) if x.ndim else x.clone()


def argsort(x: VarBase, axis: int = -1, descending: bool = False, stable: bool = False) -> VarBase:
    """The order is stable whatever `stable` says."""
    return ranked("argsort", x, axis, descending)


def sort(x: VarBase, axis: int = -1, descending: bool = False, stable: bool = False) -> VarBase:
    return picked(x, ranked("sort", x, axis, descending), axis)


def topk(x: VarBase, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True) -> TopK:
    """The result is sorted whatever `sorted` says."""
    axis = -1 if axis is None else axis
    indices = ranked("topk", x, axis, largest, operator.index(k))
    return TopK(picked(x, indices, axis), indices)


def nonzero(x: VarBase, as_tuple: bool = False) -> VarBase | tuple[VarBase, ...]:
    """A row of coordinates for each element that is not zero or, `as_tuple`, a vector for each axis."""
    positions = ordering.nonzero(conversion.as_tensor(x))
    return tuple(positions.unbind(1)) if as_tuple else positions
