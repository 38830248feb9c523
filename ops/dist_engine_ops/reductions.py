"""Reductions over `axes`, a tuple of non-negative axis numbers."""

import math

import numpy as np

from dist_engine_ops.arrays import Array, Shape
from dist_engine_ops.registry import operator
from dist_engine_ops.shapes import broadcast_to, reshape


def with_kept_axes(reduced: Array, shape: Shape, axes: Shape) -> Array:
    """A reduction's result, shaped so that it broadcasts against the input."""
    return reshape(reduced, shape=tuple(1 if axis in axes else size for axis, size in enumerate(shape)))


@operator()
def reduce_sum(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return np.sum(x, axis=axes, keepdims=keepdim)


@reduce_sum.gradient
def reduce_sum_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return broadcast_to(with_kept_axes(grad, x_shape, axes), shape=x_shape)


@operator()
def reduce_mean(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return np.sum(x, axis=axes, keepdims=keepdim) / math.prod(x.shape[axis] for axis in axes)


@reduce_mean.gradient
def reduce_mean_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return reduce_sum_gradient(grad / math.prod(x_shape[axis] for axis in axes), x_shape, axes)


@operator(differentiable=False)
def argmax(x: Array, *, axis: int | None, keepdim: bool = False) -> Array:
    return np.argmax(x, axis=axis, keepdims=keepdim)


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undo broadcasting: sum `x` over the axes along which `shape` was stretched to reach it."""
    added = len(x.shape) - len(shape)
    if added < 0 or any(size not in (1, x.shape[added + axis]) for axis, size in enumerate(shape)):
        raise ValueError(f"a gradient of shape {list(x.shape)} does not fit a variable of shape {list(shape)}")
    stretched = (added + axis for axis, size in enumerate(shape) if size == 1)
    return reshape(reduce_sum(x, axes=(*range(added), *stretched)), shape=shape)
