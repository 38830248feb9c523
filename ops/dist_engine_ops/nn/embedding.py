"""Operators on integer ids: looking rows up in a table, and one-hot codes."""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_rank
from dist_engine_ops.core.gpu import ARRAYS, to_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.core.selected_rows import SelectedRows
from dist_engine_ops.tensor.elementwise import not_equal, where
from dist_engine_ops.tensor.indexing import get_item, scatter_items


def require_ids(name: str, ids: Array, count: int, exempt: int | None = None) -> None:
    if ids.dtype.kind not in "iu":
        raise TypeError(f"each {name} must be an integer, not {ids.dtype}")
    ids = to_host(ids)
    if ids.size and (ids.item(ids.argmin()) < 0 or ids.item(ids.argmax()) >= count):  # Faster than min and max.
        wrong = ids[((ids < 0) | (ids >= count)) & (ids != exempt)]
        if wrong.size:
            raise IndexError(f"{name} {wrong[0]} is outside 0 to {count - 1}")


@operator()
def embedding(weight: Array, ids: Array, *, padding_index: int | None, sparse: bool) -> Array:
    """The row of `padding_index` reads as zeros. If `sparse`, the gradient is SelectedRows unless it is traced."""
    output = weight.take(ids.astype(np.int64, copy=False), axis=0)
    if padding_index is not None:
        output[ids == padding_index] = 0
    return output


@embedding.check
def check_embedding(weight: Array, ids: Array, **_: int | None) -> None:
    require_one_float_dtype(weight)
    require_rank("weight", weight, 2)
    require_ids("id", ids, len(weight))


def selected_rows(grad: Array, ids: Array, weight_shape: Shape, padding_index: int | None) -> SelectedRows:
    rows, values = ids.astype(np.int64).reshape(-1), grad.reshape(ids.size, weight_shape[1])
    kept = slice(None) if padding_index is None else rows != padding_index
    return SelectedRows(rows[kept], values[kept], weight_shape[0])


@embedding.gradient
def embedding_gradient(grad: Array, ids: Array, weight_shape: Shape, padding_index: int | None, sparse: bool) -> Array:
    if sparse and isinstance(grad, ARRAYS):  # An empty batch comes here, and its gradient must stay sparse.
        return selected_rows(grad, ids, weight_shape, padding_index)
    if padding_index is not None:
        grad = where(get_item(not_equal(ids, padding_index), pattern=("...", None)), grad, 0)
    return scatter_items(grad, ids, pattern=("array",), shape=weight_shape)


@embedding.gradient_of("weight", fast=True)
def embedding_gradient_fast(
    grad: Array, ids: Array, weight_shape: Shape, padding_index: int | None, sparse: bool, out: Array | None
) -> Array:
    selected = selected_rows(grad, ids, weight_shape, padding_index)
    if sparse:
        return selected
    result = np.empty(weight_shape, grad.dtype) if out is None else out
    result.fill(0)
    loops.embedding.add_rows(dense(selected.rows), dense(selected.values), result)
    return result


@operator(differentiable=False)
def one_hot(ids: Array, *, classes: int) -> Array:
    """With `classes` at -1, the largest id decides their number."""
    count = int(ids.max(initial=0)) + 1 if classes == -1 else classes
    require_ids("id", ids, count)
    return (ids[..., None] == np.arange(count)).astype(np.float32)
