"""Slices, windows and diagonals."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_tensor, axis_of, integers, new_tensor
from dist_engine.imperative.functions.creation import arange, assign
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine.imperative.functions.shapes import concat, meshgrid, stack
from dist_engine_ops.tensor import indexing


def _sliced(name: str, x: VarBase, axes: Any, *bounds: Any) -> VarBase:
    places = [axis_of(name, axis, x.ndim) for axis in integers(axes)]
    columns = [integers(each) for each in bounds]
    if any(len(column) != len(set(places)) for column in (places, *columns)):
        raise ValueError(f"{name} at {user_line()}: the axes must be distinct, and each needs one of every bound")
    cuts = dict(zip(places, map(builtins.slice, *columns), strict=True))
    return x[tuple(cuts.get(axis, builtins.slice(None)) for axis in range(x.ndim))]


@public()
def slice(input: VarBase, axes: Sequence[int], starts: Any, ends: Any) -> VarBase:
    return _sliced("slice", input, axes, starts, ends)


@public()
def strided_slice(x: VarBase, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> VarBase:
    return _sliced("strided_slice", x, axes, starts, ends, strides)


@public()
def narrow(input: VarBase, dim: int, start: int, length: int) -> VarBase:
    size = input.shape[axis_of("narrow", dim, input.ndim)]
    start, length = integers([start, length])
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow at {user_line()}: {length} elements from {start} do not fit into {size}")
    return slice(input, [dim], [first], [first + length])


@public()
def diff(x: VarBase, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> VarBase:
    axis = axis_of("diff", axis, x.ndim)
    if n < 1:
        raise ValueError(f"diff at {user_line()}: n must be at least 1, not {n}")
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        later, earlier = slice(x, [axis], [1], [x.shape[axis]]), slice(x, [axis], [0], [-1])
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


@method_only
def unfold(x: VarBase, axis: int, size: int, step: int) -> VarBase:
    """Copies of the windows along `axis`. A new last axis runs through each."""
    axis = axis_of("unfold", axis, x.ndim)
    if step < 1 or not 0 <= size <= x.shape[axis]:
        raise ValueError(f"unfold at {user_line()}: shape {x.shape} has no windows of {size} at steps of {step}")
    positions = arange(0, x.shape[axis] - size + 1, step).unsqueeze(1) + arange(size)
    return indexing.get_item(x, positions, pattern=indexing.on_axis(axis)).moveaxis(axis + 1, -1)


def _diagonal(name: str, x: VarBase, offset: int, axis1: int, axis2: int) -> VarBase:
    plane = [axis_of(name, axis, x.ndim) for axis in (axis1, axis2)]
    if plane[0] == plane[1]:
        raise ValueError(f"{name} at {user_line()} needs two distinct axes, not {axis1} and {axis2}")
    x = x if plane == [x.ndim - 2, x.ndim - 1] else x.moveaxis(plane, [-2, -1])
    corner = x[..., max(-offset, 0) :, max(offset, 0) :] if offset else x
    height, width = corner.shape[-2:]
    is_square = height == width and tracer.recorder is None  # In a program, one side may be the batch.
    return indexing.diagonal_view(corner if is_square else corner[..., :width, :height])


@public()
def diagonal(x: VarBase, offset: int = 0, axis1: int = 0, axis2: int = 1) -> VarBase:
    """A view, with the diagonal as its last axis."""
    return _diagonal("diagonal", x, offset, axis1, axis2)


@public()
def trace(x: VarBase, offset: int = 0, axis1: int = 0, axis2: int = 1) -> VarBase:
    return _diagonal("trace", x, offset, axis1, axis2).sum(-1, x.dtype)


def _on_diagonal(x: VarBase, offset: int, padding: float) -> VarBase:
    """Square matrices that have the last axis of `x` on a diagonal."""
    steps = arange(x.shape[-1])
    side = x.shape[-1] + abs(offset)
    shape, pattern = (*x.shape[:-1], side, side), ("...", "array", "array")
    rows, columns = steps + max(-offset, 0), steps + max(offset, 0)
    if padding == 0:
        return indexing.scatter_items(x, rows, columns, pattern=pattern, shape=shape)
    return indexing.set_item(x.new_full(shape, padding), x, rows, columns, pattern=pattern)


@public()
def diag(x: VarBase, offset: int = 0, padding_value: float = 0) -> VarBase:
    """The matrix with a vector on its diagonal, or a copy of the diagonal of a matrix."""
    if x.ndim not in (1, 2):
        raise ValueError(f"diag at {user_line()} takes a vector or a matrix, not shape {x.shape}")
    return _on_diagonal(x, offset, padding_value) if x.ndim == 1 else diagonal(x, offset).clone()


@public()
def diagflat(x: VarBase, offset: int = 0) -> VarBase:
    return _on_diagonal(x.flatten(), offset, 0)


@public()
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> VarBase:
    x = as_tensor(input)
    if not x.ndim:
        raise ValueError(f"diag_embed at {user_line()} needs at least one dimension")
    return _on_diagonal(x, offset, 0).moveaxis([-2, -1], [dim1, dim2])


@method_only
def fill_diagonal_(x: VarBase, value: float, offset: int = 0, wrap: bool = False) -> VarBase:
    """With `wrap`, the diagonal of a tall matrix begins again after one row's gap."""
    if x.ndim < 2 or (x.ndim > 2 and (offset or len(set(x.shape)) > 1)):
        raise ValueError(
            f"fill_diagonal_ at {user_line()} takes a matrix or, with no offset, equally long axes; not {x.shape}"
        )
    rows, *others = meshgrid([arange(length) for length in x.shape])
    rows = rows % (x.shape[1] + 1) if wrap else rows
    chosen = stack([rows + offset == other for other in others]).all(0)
    return assign(x.masked_fill(chosen.to(x.place), value), x)


@public(method=False)
def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> VarBase:
    return new_tensor(np.stack(np.tril_indices(row, offset, col))).astype(dtype)


@public(method=False)
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> VarBase:
    return new_tensor(np.stack(np.triu_indices(row, offset, col))).astype(dtype)
