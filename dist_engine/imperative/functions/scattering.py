"""Copies of a tensor with values put, added or reduced into it by index. Of repeated writes, the last one stays."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_tensor, axis_of, integers, operand, to_tensor
from dist_engine.imperative.functions.creation import arange, ones_like
from dist_engine.imperative.functions.indexing import coordinates, integer_index, is_axis_first, slice_index
from dist_engine.imperative.functions.registry import public
from dist_engine.imperative.functions.shapes import concat
from dist_engine_ops.tensor import indexing, segments

ROWS = indexing.on_axis(0)
REDUCTIONS = {"add": "sum", "mean": "mean", "amax": "max", "amin": "min", "mul": "prod", "multiply": "prod"}


def reduced_rows(x: VarBase, ids: VarBase, reduction: str, count: int | None = None) -> VarBase:
    """Row i is the "sum", "mean", "max" or "min" of the rows whose id is i, and 0 if there are none."""
    if reduction == "max":
        return segments.segment_max(x, ids, count=count)
    if reduction == "min":
        signed = x if x.dtype.kind in "fc" else x.astype("int64")
        return (0 - segments.segment_max(-signed, ids, count=count)).astype(x.dtype)
    sums = segments.segment_sum(x, ids, count=count)
    if reduction == "sum":
        return sums
    sizes = segment_sizes(ids, count, x.ndim)
    return sums / sizes if x.dtype.kind in "fc" else (sums.astype("float64") / sizes).astype(x.dtype)


def segment_sizes(ids: VarBase, count: int | None, rank: int) -> VarBase:
    """To divide sums of this rank by, so an empty segment has 1."""
    return segments.segment_sum(ones_like(ids, "int64"), ids, count=count).clip(1).unsqueeze([-1] * (rank - 1))


def _products(x: VarBase, ids: VarBase, model: VarBase) -> VarBase:
    """Each round multiplies by one factor of every product. Unlike a quotient, this has gradients at zeros."""
    result = ones = ones_like(model)
    while True:
        result = result * indexing.set_item(ones, x, ids, pattern=ROWS)
        is_left = ~indexing.surviving_writes(ones, ids, pattern=ROWS)
        if not is_left.any():
            return result
        x, ids = x[is_left], ids[is_left]


def _converted(values: Any, x: VarBase) -> VarBase:
    return values.astype(x.dtype) if isinstance(values, VarBase) else to_tensor(values, x.dtype, x.place)


def _fitted(name: str, values: Any, x: VarBase, shape: Sequence[int]) -> VarBase:
    tensor = _converted(values, x)
    if tensor.shape != list(shape):
        raise ValueError(f"{name} at {user_line()}: the values must have shape {list(shape)}, not {tensor.shape}")
    return tensor


def _added(x: VarBase, values: VarBase, arrays: Sequence[VarBase], pattern: indexing.Pattern) -> VarBase:
    return x + indexing.scatter_items(values, *arrays, pattern=pattern, shape=tuple(x.shape))


@public(in_place=True)
def scatter(x: VarBase, index: Any, updates: Any, overwrite: Any = True) -> VarBase:
    """Rows become the updates or, without `overwrite`, their sums. `scatter(x, axis, index, src)` is PyTorch's."""
    if is_axis_first(index, updates):
        return put_along_axis(x, updates, overwrite, index, broadcast=False)
    index = slice_index("scatter", index)
    updates = _converted(updates, x)
    updates = _fitted("scatter", updates[: index.size] if index.ndim else updates, x, index.shape + x.shape[1:])
    if overwrite:
        return indexing.set_item(x, updates, index, pattern=ROWS)
    return _added(indexing.set_item(x, 0, index, pattern=ROWS), updates, [index], ROWS)


@public()
def scatter_nd(index: Any, updates: VarBase, shape: Any) -> VarBase:
    """The reverse of `gather_nd`: zeros with the updates added at the coordinates."""
    return _scattered("scatter_nd", index, updates, integers(shape))


@public()
def scatter_nd_add(x: VarBase, index: Any, updates: Any) -> VarBase:
    return x + _scattered("scatter_nd_add", index, _converted(updates, x), tuple(x.shape))


def _scattered(name: str, index: Any, updates: VarBase, shape: tuple[int, ...]) -> VarBase:
    arrays = coordinates(name, index, shape)
    updates = _fitted(name, updates, updates, [*arrays[0].shape, *shape[len(arrays) :]])
    return indexing.scatter_items(updates, *arrays, pattern=("array",) * len(arrays), shape=shape)


@public(in_place=True)
def index_add(x: VarBase, index: Any, axis: Any, value: Any, alpha: float = 1) -> VarBase:
    if is_axis_first(index, axis):
        index, axis = axis, index
    index = slice_index("index_add", index).flatten()
    axis = axis_of("index_add", axis, x.ndim)
    value = _fitted("index_add", value, x, [*x.shape[:axis], index.size, *x.shape[axis + 1 :]])
    return _added(x, value if alpha == 1 else value.scale(alpha), [index], indexing.on_axis(axis))


@public(in_place=True)
def index_fill(x: VarBase, index: Any, axis: int, value: Any) -> VarBase:
    pattern = indexing.on_axis(axis_of("index_fill", axis, x.ndim))
    return indexing.set_item(x, operand(value, x.dtype), slice_index("index_fill", index), pattern=pattern)


@public(in_place=True)
def index_put(x: VarBase, indices: Sequence[Any], value: Any, accumulate: bool = False) -> VarBase:
    """`x[indices] = value` or, with `accumulate`, `+=` in which repeated positions add up."""
    arrays = [as_tensor(index) for index in indices]
    pattern = ("array",) * len(arrays)
    value = _converted(value, x)
    return _added(x, value, arrays, pattern) if accumulate else indexing.set_item(x, value, *arrays, pattern=pattern)


@public(in_place=True)
def put_along_axis(
    arr: VarBase,
    indices: Any,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> VarBase:
    """The reverse of `take_along_axis`. Without `include_self`, the values replace an element, and do not join it."""
    if reduce != "assign" and reduce not in REDUCTIONS:
        raise ValueError(f"put_along_axis at {user_line()}: reduce is one of {['assign', *REDUCTIONS]}, not {reduce!r}")
    indices = integer_index("put_along_axis", indices)
    axis = axis_of("put_along_axis", axis, arr.ndim)
    limits = [math.inf if at == axis else max(length, 1) for at, length in enumerate(arr.shape)]
    if indices.ndim != arr.ndim or any(map(operator.gt, indices.shape, limits)):
        raise ValueError(f"put_along_axis at {user_line()}: indices of shape {indices.shape} do not fit {arr.shape}")
    values = _converted(values, arr)
    if not broadcast and values.ndim and values.shape != indices.shape:
        values = _fitted("put_along_axis", values[tuple(map(slice, indices.shape))], arr, indices.shape)
    if reduce == "assign" or (reduce == "add" and include_self):
        sizes = [*arr.shape[:axis], indices.shape[axis], *arr.shape[axis + 1 :]]
        indices = indices.expand(sizes) if broadcast and indices.shape != sizes else indices
        values = values if values.shape == indices.shape else values.expand_as(indices)
        return indexing.put_along_axis(arr, values, indices, axis=axis, accumulate=reduce == "add")
    numbers = arange(arr.size).to(arr.place)
    positions = indexing.take_along_axis(numbers.view_as(arr), indices, axis=axis, broadcast=broadcast)
    flat, positions, values = arr.flatten(), positions.flatten(), values.expand_as(positions).flatten()
    if include_self:
        positions, values = concat([numbers, positions]), concat([flat, values])
    if REDUCTIONS[reduce] == "prod":
        reduced = _products(values, positions, flat)
    else:
        reduced = reduced_rows(values, positions, REDUCTIONS[reduce], int(arr.size))
    if not include_self:
        reduced = indexing.set_item(flat, reduced[positions], positions, pattern=ROWS)
    return reduced.view_as(arr)


@public(in_place=True)
def scatter_add(input: VarBase, dim: int, index: Any, src: Any) -> VarBase:
    return put_along_axis(input, index, src, dim, "add", broadcast=False)
