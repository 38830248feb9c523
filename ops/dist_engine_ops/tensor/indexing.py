"""NumPy-style indexing.

An index travels as a `pattern` attribute that holds only JSON values, with its arrays as inputs: an integer or None
stands for itself, a triple for a slice, "..." for the ellipsis and "array" for the next array.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape, dense
from dist_engine_ops.core.gpu import ARRAYS, as_array, on_host
from dist_engine_ops.core.registry import operator

Pattern: TypeAlias = tuple[Any, ...]

WHOLE = (None, None, None)
LOOP_FROM = 4096  # Fewer elements are not worth importing the compiler for.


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


def is_integer(item: Any) -> bool:
    return isinstance(item, int) or (isinstance(item, ARRAYS) and not item.ndim and item.dtype.kind in "iu")


def located(x: Array, pattern: Pattern, arrays: Sequence[Array]) -> tuple[Array, tuple[Any, ...]]:
    """A view of `x` and the index into it.

    Integers apply first, as in PaddlePaddle. NumPy would count them among the arrays, and reorder the axes of
    x[0, :, array].
    """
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


@scatter_items.fast
def scatter_items_fast(x: Array, *arrays: Array, pattern: Pattern, shape: Shape) -> Array:
    """For whole slices of one axis. It adds in the same order as `np.add.at`, which is slow on them."""
    if x.size < LOOP_FROM or len(arrays) != 1 or not isinstance(index := arrays[0], np.ndarray):
        return NotImplemented
    axis = pattern.index("array")
    if {*pattern[:axis], *pattern[axis + 1 :]} - {WHOLE} or len(pattern) > len(shape) or index.dtype.kind != "i":
        return NotImplemented
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if x.shape != (*before, *index.shape, *after) or index.min() < -length or index.max() >= length:
        return NotImplemented
    rows = np.arange(math.prod(before))[:, None] * length + index.reshape(-1).astype(np.int64) % length
    result = np.zeros(shape, x.dtype)
    width = math.prod(after)
    loops.embedding.add_rows(rows.reshape(-1), dense(x.reshape(-1, width)), result.reshape(-1, width))
    return result


@scatter_items.gradient
def scatter_items_gradient(grad: Array, arrays: Sequence[Array], pattern: Pattern) -> Array:
    return get_item(grad, *arrays, pattern=pattern)


@operator()
def set_item(x: Array, value: Array, *arrays: Array, pattern: Pattern) -> Array:
    result = x.copy(order="K")
    part, index = located(result, pattern, arrays)
    part[index] = value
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


@take_along_axis.gradient
def take_along_axis_gradient(grad: Array, x_shape: Shape, indices: Array, axis: int, broadcast: bool) -> Array:
    index = along_axis(x_shape, indices, axis, broadcast)
    return scatter_items(grad, *index, pattern=("array",) * len(index), shape=x_shape)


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
