"""Reductions of the rows that have the same id. The ids come in any order, and a segment with no row gives 0.

The result has `count` rows or, by default, one for each id up to the largest.
"""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, Shape, dense
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor import lookups
from dist_engine_ops.tensor.elementwise import cast, equal, maximum, where
from dist_engine_ops.tensor.indexing import get_item, on_axis, scatter_items
from dist_engine_ops.tensor.layouts import contiguous, is_large

ROWS = on_axis(0)


def reduced_shape(x: Array, ids: Array, count: int | None) -> Shape:
    if count is None:
        count = int(ids.max()) + 1 if ids.size else 0
    return (count, *x.shape[1:])


@operator()
def segment_sum(x: Array, ids: Array, *, count: int | None = None) -> Array:
    return scatter_items(x, ids, pattern=ROWS, shape=reduced_shape(x, ids, count))


@segment_sum.gradient
def segment_sum_gradient(grad: Array, ids: Array) -> Array:
    return get_item(grad, ids, pattern=ROWS)


def any_row_of_each(x: Array, ids: Array, count: int | None) -> Array:
    result = np.zeros(reduced_shape(x, ids, count), x.dtype, like=x)
    result[ids] = x
    return result


@operator()
def segment_max(x: Array, ids: Array, *, count: int | None = None) -> Array:
    """Equal maxima share the gradient."""
    result = any_row_of_each(x, ids, count)
    np.maximum.at(result, ids, x)
    return result


@segment_max.fast
def segment_max_fast(x: Array, ids: Array, *, count: int | None = None) -> Array:
    shape = reduced_shape(x, ids, count)
    if not is_large(x) or (lookup := lookups.by_pattern(shape, ROWS, [ids])) is None:
        return NotImplemented
    result = lookup.made_like(x, shape, np.zeros)
    for action in (loops.lookups.PUT, loops.lookups.MAX):
        lookup.move(action, x, result)
    return result


@segment_max.gradient
def segment_max_gradient(grad: Array, x: Array, ids: Array, output: Array) -> Array:
    chosen = equal(x, get_item(output, ids, pattern=ROWS))
    ties = segment_sum(cast(chosen, dtype=grad.dtype.name), ids, count=output.shape[0])
    return where(chosen, get_item(grad / maximum(ties, 1), ids, pattern=ROWS), 0)


@segment_sum.check
@segment_max.check
def check_ids(x: Array, ids: Array, *, count: int | None = None) -> None:
    if ids.dtype.kind not in "iu" or not x.ndim or ids.shape != x.shape[:1]:
        raise ValueError("the ids must be a vector of integers, one for each row")
    if ids.size and (ids.min() < 0 or (count is not None and ids.max() >= count)):
        limit = "" if count is None else f" and below {count}"
        raise IndexError(f"the ids must be at least 0{limit}, and range from {int(ids.min())} to {int(ids.max())}")


@operator()
def neighbour_sum(x: Array, sources: Array, destinations: Array, *, count: int) -> Array:
    """Each edge adds its source's row to its destination's."""
    return segment_sum(get_item(x, sources, pattern=ROWS), destinations, count=count)


@neighbour_sum.check
def check_edges(x: Array, sources: Array, destinations: Array, *, count: int) -> None:
    check_ids(destinations, sources, count=len(x))
    check_ids(sources, destinations, count=count)


@neighbour_sum.fast
def neighbour_sum_fast(x: Array, sources: Array, destinations: Array, *, count: int) -> Array:
    """It makes no row for each edge."""
    if not is_large(x):
        return NotImplemented
    result = np.zeros((count, x.size // len(x)), x.dtype)
    ends = (dense(each.astype(np.int64, copy=False)) for each in (sources, destinations))
    loops.lookups.add_along_edges(contiguous(x).reshape(len(x), -1), result, *ends)
    return result.reshape(count, *x.shape[1:])


@neighbour_sum.gradient
def neighbour_sum_gradient(grad: Array, x_shape: Shape, sources: Array, destinations: Array) -> Array:
    return neighbour_sum(grad, destinations, sources, count=x_shape[0])
