"""Operators that rearrange elements."""

import math
from collections.abc import Sequence

import numpy as np

from dist_engine_ops.arrays import Array, Shape
from dist_engine_ops.registry import operator


@operator(view=True)
def reshape(x: Array, *, shape: Shape) -> Array:
    return x.reshape(shape)


@operator(view=True)
def flatten(x: Array, *, start: int, stop: int) -> Array:
    """Merge the axes from `start` up to, but not including, `stop`."""
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


@reshape.gradient
@flatten.gradient
def restore_shape(grad: Array, x_shape: Shape) -> Array:
    return reshape(grad, shape=x_shape)


@operator(view=True)
def transpose(x: Array, *, order: Shape) -> Array:
    return x.transpose(order)


@transpose.gradient
def transpose_gradient(grad: Array, order: Shape) -> Array:
    return transpose(grad, order=tuple(order.index(axis) for axis in range(len(order))))


@operator(view=True)
def broadcast_to(x: Array, *, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


@operator()
def clone(x: Array) -> Array:
    return x.copy(order="K")


@broadcast_to.gradient
@clone.gradient
def pass_gradient(grad: Array) -> Array:
    return grad


@operator()
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@concat.gradient
def concat_gradient(grad: Array, parts_shape: Sequence[Shape], axis: int) -> Sequence[Array]:
    return split.all_outputs(grad, sizes=tuple(shape[axis] for shape in parts_shape), axis=axis)


@operator(view=True, many_outputs=True)
def split(x: Array, *, sizes: Shape, axis: int) -> tuple[Array, ...]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"sections {list(sizes)} do not add up to {x.shape[axis]}")
    return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=int), axis))


@split.gradient
def split_gradient(grad: Sequence[Array], axis: int) -> Array:
    return concat(*grad, axis=axis)
