"""NumPy-style indexing.

An index travels as a `pattern` attribute that holds only JSON values, with its arrays as inputs: an integer or None
stands for itself, a triple for a slice, "..." for the ellipsis and "array" for the next array.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape, converted
from dist_engine_ops.core.gpu import ARRAYS, as_array, on_host
from dist_engine_ops.core.registry import FAST_DTYPES, operator
from dist_engine_ops.tensor import layouts, lookups
from dist_engine_ops.tensor.layouts import copy_into, is_large, made_like
from dist_engine_ops.tensor.lookups import WHOLE

Pattern: TypeAlias = tuple[Any, ...]


def on_axis(axis: int) -> Pattern:
    """The pattern of one array that indexes `axis`."""
    return (*[WHOLE] * axis, "array")


def numpy_index(pattern: Pattern, arrays: Sequence[Array]) -> tuple[Any, ...]:
    remaining = iter(arrays)

    def decode(item: Any) -> Any:
        if isinstance(item, str):
            return Ellipsis if item == "..." else next(remaining)
        return slice(*item) if isinstance(item, tuple) else item

    # With an ellipsis NumPy answers x[0, 0] with a view, not a scalar.
    return tuple(map(decode, pattern if "..." in pattern else (*pattern, "...")))


@lru_cache(maxsize=1024)
def basic_index(pattern: Pattern) -> tuple[Any, ...]:
    return numpy_index(pattern, ())


def is_integer(item: Any) -> bool:
    return isinstance(item, int) or (isinstance(item, ARRAYS) and not item.ndim and item.dtype.kind in "iu")


def located(x: Array, pattern: Pattern, arrays: Sequence[Array]) -> tuple[Array, tuple[Any, ...]]:
    """A view of `x` and the index into it.

    Integers apply first, as in PaddlePaddle. NumPy would count them among the arrays, and reorder the axes of
    x[0, :, array].
    """
    if not arrays:
        return x, basic_index(pattern)
    index = numpy_index(pattern, arrays)
    if not any(np.ndim(array) for array in arrays) or not any(map(is_integer, index)):
        return x, index
    first: list[Any] = []
    for item in index:
        if item is Ellipsis or is_integer(item):
            first.append(item if item is Ellipsis else int(item))
        elif item is not None:
            first += [slice(None)] * (item.ndim if isinstance(item, ARRAYS) and item.dtype == bool else 1)
    return x[tuple(first)], tuple(item for item in index if not is_integer(item))


@operator(view=True)
def get_item(x: Array, *arrays: Array, pattern: Pattern) -> Array:
    part, index = located(x, pattern, arrays)
    return part[index]


@get_item.fast_for_any_dtype
def get_item_fast(x: Array, *arrays: Array, pattern: Pattern) -> Array:
    if not arrays or not x.ndim:
        return NotImplemented
    # NumPy picks a few rows in the time that a lookup takes to prepare.
    most = np.size(arrays[0]) * x.size // (len(x) if pattern[0] == "array" else 1)
    if most < 4 * layouts.LOOP_FROM or (lookup := lookups.by_pattern(x.shape, pattern, arrays)) is None:
        return NotImplemented
    return lookup.take(x) if lookup.is_worth_taking(x) else NotImplemented


@get_item.gradient
def get_item_gradient(grad: Array, x_shape: Shape, arrays: Sequence[Array], pattern: Pattern) -> Array:
    return scatter_items(grad, *arrays, pattern=pattern, shape=x_shape)


@operator()
def scatter_items(x: Array, *arrays: Array, pattern: Pattern, shape: Shape) -> Array:
    """Zeros of `shape` with `x` added at the index; repeated positions add up."""
    result = np.zeros(shape, x.dtype, like=as_array(x))
    part, index = located(result, pattern, arrays)
    if arrays:
        np.add.at(part, index, x)
    else:
        part[index] = x
    return result


@scatter_items.fast_for_any_dtype
def scatter_items_fast(x: Array, *arrays: Array, pattern: Pattern, shape: Shape) -> Array:
    if not is_large(x):
        return NotImplemented
    if not arrays:
        result = made_like([x], shape, np.zeros)
        copy_into(result[basic_index(pattern)], x)
        return result
    if x.dtype not in FAST_DTYPES or (lookup := lookups.by_pattern(shape, pattern, arrays)) is None:
        return NotImplemented
    return lookup.added_to_zeros(x, shape) if x.shape == lookup.shape else NotImplemented


@scatter_items.gradient
def scatter_items_gradient(grad: Array, arrays: Sequence[Array], pattern: Pattern) -> Array:
    return get_item(grad, *arrays, pattern=pattern)


@operator()
def set_item(x: Array, value: Array, *arrays: Array, pattern: Pattern) -> Array:
    result = x.copy(order="K")
    part, index = located(result, pattern, arrays)
    part[index] = value
    return result


@set_item.fast
def set_item_fast(x: Array, value: Array, *arrays: Array, pattern: Pattern) -> Array:
    if not is_large(x) or (lookup := lookups.by_pattern(x.shape, pattern, arrays)) is None:
        return NotImplemented
    if np.shape(value) not in ((), lookup.shape):
        return NotImplemented
    result = lookup.copy_of(x)
    values = np.full(lookup.shape, value, x.dtype) if np.ndim(value) == 0 else converted(value, x.dtype, copy=False)
    lookup.move(loops.lookups.PUT, values, result)
    return result


@set_item.gradient_of("x")
def set_item_x_gradient(grad: Array, arrays: Sequence[Array], pattern: Pattern) -> Array:
    return set_item(grad, 0, *arrays, pattern=pattern)


@set_item.gradient_of("value")
def set_item_value_gradient(grad: Array, value_shape: Shape, arrays: Sequence[Array], pattern: Pattern) -> Array:
    picked = get_item(grad, *arrays, pattern=pattern)
    if arrays:
        picked = picked * surviving_writes(grad, *arrays, pattern=pattern)
    # Assignment lets the value have more leading axes, of length one, than its destination.
    return get_item(picked, pattern=(None,) * max(len(value_shape) - picked.ndim, 0))


@set_item.gradient_of("x", "value", fast=True)
def set_item_gradient_fast(
    grad: Array, value_shape: Shape, arrays: Sequence[Array], pattern: Pattern, needs: Sequence[bool]
) -> tuple[Array | None, Array | None]:
    lookup = lookups.by_pattern(grad.shape, pattern, arrays) if is_large(grad) else None
    if lookup is not None and len(value_shape or ()) <= len(lookup.shape):
        return lookup.take_out(grad)
    x_grad = set_item_x_gradient(grad, arrays, pattern) if needs[0] else None
    return x_grad, set_item_value_gradient(grad, value_shape, arrays, pattern) if needs[1] else None


@operator(differentiable=False)
@on_host
def surviving_writes(x: Array, *arrays: Array, pattern: Pattern) -> Array:
    """False for each assigned element that a later one at the same position overwrites."""
    writer, index = located(np.zeros(x.shape, int), pattern, arrays)
    shape = writer[index].shape
    writer[index] = numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return writer[index] == numbers


def along_axis(shape: Shape, indices: Array, axis: int, broadcast: bool) -> tuple[Array, ...]:
    """`indices` on `axis`. Every other axis is walked in full or, without `broadcast`, as far as `indices` reach."""
    if indices.ndim != len(shape) or indices.dtype.kind not in "iu":
        raise ValueError(f"the indices must be integers with {len(shape)} dimensions, like the input")
    grids = np.indices(shape if broadcast else indices.shape, sparse=True)
    return (*grids[:axis], indices, *grids[axis + 1 :])


@operator()
def take_along_axis(x: Array, indices: Array, *, axis: int, broadcast: bool = True) -> Array:
    return x[along_axis(x.shape, indices, axis, broadcast)]


@take_along_axis.fast
def take_along_axis_fast(x: Array, indices: Array, *, axis: int, broadcast: bool = True) -> Array:
    lookup = lookups.along(x.shape, indices, axis, broadcast) if is_large(x) else None
    return lookup.take(x) if lookup is not None and lookup.is_worth_taking(x) else NotImplemented


@take_along_axis.gradient
def take_along_axis_gradient(grad: Array, x_shape: Shape, indices: Array, axis: int, broadcast: bool) -> Array:
    index = along_axis(x_shape, indices, axis, broadcast)
    return scatter_items(grad, *index, pattern=("array",) * len(index), shape=x_shape)


@take_along_axis.gradient_of("x", fast=True)
def take_along_axis_gradient_fast(grad: Array, x_shape: Shape, indices: Array, axis: int, broadcast: bool) -> Array:
    if math.prod(x_shape) < layouts.LOOP_FROM or (lookup := lookups.along(x_shape, indices, axis, broadcast)) is None:
        return take_along_axis_gradient(grad, x_shape, indices, axis, broadcast)
    return lookup.added_to_zeros(grad, x_shape)


@operator()
def put_along_axis(x: Array, values: Array, indices: Array, *, axis: int, accumulate: bool) -> Array:
    """The values have the shape of the indices. If they do not `accumulate`, the last for each position stays."""
    index = along_axis(x.shape, indices, axis, False)
    pattern = ("array",) * len(index)
    if accumulate:
        return x + scatter_items.kernel(values, *index, pattern=pattern, shape=x.shape)
    return set_item.kernel(x, values, *index, pattern=pattern)


@put_along_axis.check
def check_put_along_axis(x: Array, values: Array, indices: Array, *, axis: int, accumulate: bool) -> None:
    if values.shape != indices.shape or values.dtype != x.dtype:
        raise ValueError("the values must have the shape of the indices, and the dtype of the input")


@put_along_axis.fast
def put_along_axis_fast(x: Array, values: Array, indices: Array, *, axis: int, accumulate: bool) -> Array:
    if not is_large(x) or (lookup := lookups.along(x.shape, indices, axis, False)) is None:
        return NotImplemented
    result = lookup.copy_of(x)
    lookup.move(loops.lookups.ADD if accumulate else loops.lookups.PUT, values, result)
    return result


@put_along_axis.gradient_of("x", "values")
def put_along_axis_gradient(grad: Array, indices: Array, axis: int, accumulate: bool) -> tuple[Array, Array]:
    if accumulate:
        return grad, take_along_axis(grad, indices, axis=axis, broadcast=False)
    index = along_axis(grad.shape, indices, axis, False)
    pattern = ("array",) * len(index)
    return set_item_x_gradient(grad, index, pattern), set_item_value_gradient(grad, indices.shape, index, pattern)


@put_along_axis.gradient_of("x", "values", fast=True)
def put_along_axis_gradient_fast(grad: Array, indices: Array, axis: int, accumulate: bool) -> tuple[Array, Array]:
    if accumulate or not is_large(grad) or (lookup := lookups.along(grad.shape, indices, axis, False)) is None:
        return put_along_axis_gradient(grad, indices, axis, accumulate)
    return lookup.take_out(grad)


@operator()
def main_diagonal(x: Array) -> Array:
    """Of the last two axes, which are equally long."""
    return np.einsum("...ii->...i", x).copy()


@operator(view=True)
def diagonal_view(x: Array) -> Array:
    return np.einsum("...ii->...i", x)


@diagonal_view.gradient
@main_diagonal.gradient
def main_diagonal_gradient(grad: Array, x_shape: Shape) -> Array:
    steps = np.arange(x_shape[-1])
    return scatter_items(grad, steps, steps, pattern=("...", "array", "array"), shape=x_shape)


@diagonal_view.gradient_of("x", fast=True)
@main_diagonal.gradient_of("x", fast=True)
def main_diagonal_gradient_fast(grad: Array, x_shape: Shape) -> Array:
    result = np.zeros(x_shape, grad.dtype)
    diagonal_view(result)[...] = grad
    return result
