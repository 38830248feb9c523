"""Operators that repeat elements. Their gradients sum over the copies."""

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import to_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.indexing import on_axis, scatter_items
from dist_engine_ops.tensor.reductions import reduce_sum
from dist_engine_ops.tensor.shapes import reshape


@operator()
def tile(x: Array, *, repeats: Shape) -> Array:
    """`repeats` has an entry for every axis."""
    return np.tile(x, repeats)


@tile.gradient
def tile_gradient(grad: Array, x_shape: Shape, repeats: Shape) -> Array:
    paired = tuple(size for pair in zip(repeats, x_shape, strict=True) for size in pair)
    return reduce_sum(reshape(grad, shape=paired), axes=tuple(range(0, len(paired), 2)))


@operator()
def repeat_interleave(x: Array, repeats: Array, *, axis: int) -> Array:
    return x.repeat(to_host(repeats), axis)


@repeat_interleave.gradient
def repeat_interleave_gradient(grad: Array, x_shape: Shape, repeats: Array, axis: int) -> Array:
    sources = repeat_interleave(np.arange(x_shape[axis]), repeats, axis=0)
    return scatter_items(grad, sources, pattern=on_axis(axis), shape=x_shape)
