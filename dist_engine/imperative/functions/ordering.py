"""Sorting and searching. Equal elements keep their order."""

import operator
from typing import NamedTuple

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
def nonzero(x: VarBase, as_tuple: bool = False) -> VarBase | tuple[VarBase, ...]:
    """A row of coordinates for each element that is not zero or, `as_tuple`, a vector for each axis."""
    positions = ordering.nonzero(conversion.as_tensor(x))
    return tuple(positions.unbind(1)) if as_tuple else positions
