"""Normalisation over the last `rank` axes: LayerNorm if `centred`, otherwise RMSNorm."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import sqrt
from dist_engine_ops.tensor.reductions import reduce_mean


def last_axes(x: Array, rank: int) -> Shape:
    return tuple(range(x.ndim - rank, x.ndim))


def standardised(x: Array, axes: Shape, epsilon: float, centred: bool) -> tuple[Array, Array]:
    """The normalised values and their divisor."""
    if centred:
        x = x - reduce_mean(x, axes=axes, keepdim=True)
    deviation = sqrt(reduce_mean(x * x, axes=axes, keepdim=True) + epsilon)
    return x / deviation, deviation


def as_matrix(x: Array, rank: int) -> Array:
    return dense(x).reshape(-1, math.prod(x.shape[-rank:]))


def vector_or(vector: Array | None, default: float, rows: Array) -> Array:
    return np.full(rows.shape[1], default, rows.dtype) if vector is None else dense(vector).reshape(-1)


@operator()
def layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, rank: int, epsilon: float, centred: bool
) -> Array:
    output, _ = standardised(x, last_axes(x, rank), epsilon, centred)
    output = output if weight is None else output * weight
    return output if bias is None else output + bias


@layer_norm.check
def check_layer_norm(x: Array, weight: Array | None, bias: Array | None, *, rank: int, **_: float) -> None:
    require_one_float_dtype(x, weight, bias)
    if not 1 <= rank <= x.ndim:
        raise ValueError(f"cannot normalise over the last {rank} dimensions")
    require_shape("weight", weight, x.shape[-rank:])
    require_shape("bias", bias, x.shape[-rank:])


@layer_norm.fast
def layer_norm_fast(
    x: Array, weight: Array | None, bias: Array | None, *, rank: int, epsilon: float, centred: bool
) -> Array:
    rows = as_matrix(x, rank)
    output = np.empty(rows.shape, x.dtype)
    weight, bias = vector_or(weight, 1, rows), vector_or(bias, 0, rows)
    shared = weight, bias, x.dtype.type(epsilon), centred
    threads.by_rows(loops.layer_normalization.normalize, (rows, output), *shared, work=2 * x.size)
    return output.reshape(x.shape)


@layer_norm.gradient_of("x", "weight", "bias")
def layer_norm_gradient(
    grad: Array, x: Array, weight: Array | None, rank: int, epsilon: float, centred: bool
) -> tuple[Array, Array, Array]:
    axes = last_axes(x, rank)
    normal, deviation = standardised(x, axes, epsilon, centred)
    slope = grad if weight is None else grad * weight
    explained = normal * reduce_mean(slope * normal, axes=axes, keepdim=True)
    if centred:
        explained = explained + reduce_mean(slope, axes=axes, keepdim=True)
    return (slope - explained) / deviation, grad * normal, grad


@layer_norm.gradient_of("x", "weight", "bias", fast=True)
def layer_norm_gradient_fast(
    grad: Array, x: Array, weight: Array | None, rank: int, epsilon: float, centred: bool
) -> tuple[Array, Array, Array]:
    rows = as_matrix(x, rank)
    result = np.empty(rows.shape, x.dtype)
    shared = (vector_or(weight, 1, rows), x.dtype.type(epsilon), centred)
    divided = as_matrix(grad, rank), rows, result
    sums = threads.summed(loops.layer_normalization.normalize_gradient, divided, *shared, work=3 * x.size)
    return result.reshape(x.shape), sums[0].reshape(x.shape[-rank:]), sums[1].reshape(x.shape[-rank:])
