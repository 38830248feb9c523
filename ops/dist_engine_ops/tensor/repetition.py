"""Operators that repeat elements. Their gradients sum over the copies."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import to_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor import layouts
from dist_engine_ops.tensor.indexing import on_axis, scatter_items
from dist_engine_ops.tensor.layouts import copy_into, made_like
from dist_engine_ops.tensor.reductions import reduce_sum
from dist_engine_ops.tensor.shapes import reshape


@operator()
def tile(x: Array, *, repeats: Shape) -> Array:
    """`repeats` has an entry for every axis."""
    return np.tile(x, repeats)


@tile.fast_for_any_dtype
def tile_fast(x: Array, *, repeats: Shape) -> Array:
    shape = tuple(count * length for count, length in zip(repeats, x.shape, strict=True))
    if min(repeats, default=0) < 1 or math.prod(shape) < layouts.LOOP_FROM:
        return NotImplemented
    result = made_like([x], shape)
    copy_into(result.reshape(interleaved(repeats, x.shape)), x.reshape(interleaved((1,) * x.ndim, x.shape)))
    return result


def interleaved(first: Shape, second: Shape) -> Shape:
    return tuple(size for pair in zip(first, second, strict=True) for size in pair)


@tile.gradient
def tile_gradient(grad: Array, x_shape: Shape, repeats: Shape) -> Array:
    paired = interleaved(repeats, x_shape)
    return reduce_sum(reshape(grad, shape=paired), axes=tuple(range(0, len(paired), 2)))


@operator()
def repeat_interleave(x: Array, repeats: Array, *, axis: int) -> Array:
    return x.repeat(to_host(repeats), axis)


@repeat_interleave.fast_for_any_dtype
def repeat_interleave_fast(x: Array, repeats: Array, *, axis: int) -> Array:
    if not isinstance(repeats, int) or x.size * repeats < layouts.LOOP_FROM:
        return NotImplemented
    before, length, beyond = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    result = made_like([x], (*before, length * repeats, *beyond))
    copy_into(result.reshape(*before, length, repeats, *beyond), np.expand_dims(x, axis + 1))
    return result


@repeat_interleave.gradient
def repeat_interleave_gradient(grad: Array, x_shape: Shape, repeats: Array, axis: int) -> Array:
    if isinstance(repeats, int):
        copies = reshape(grad, shape=(*x_shape[: axis + 1], repeats, *x_shape[axis + 1 :]))
        return reduce_sum(copies, axes=(axis + 1,))
    sources = repeat_interleave(np.arange(x_shape[axis]), repeats, axis=0)
    return scatter_items(grad, sources, pattern=on_axis(axis), shape=x_shape)
