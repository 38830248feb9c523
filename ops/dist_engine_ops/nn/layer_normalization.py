"""Normalisation over the last `rank` axes: LayerNorm if `centred`, otherwise RMSNorm."""

from typing import Any

from dist_engine_ops.core.arrays import Array, Shape, require_one_float_dtype, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.axis_fusion import fused_along
from dist_engine_ops.tensor.elementwise import sqrt
from dist_engine_ops.tensor.reductions import reduce_mean


def last_axes(x: Array, rank: int) -> Shape:
    return tuple(range(x.ndim - rank, x.ndim))


def mean_along(x: Array, axis: int | Shape) -> Array:
    return reduce_mean(x, axes=axis if isinstance(axis, tuple) else (axis,), keepdim=True)


def standardised(x: Array, epsilon: float, centred: bool, axis: int | Shape) -> tuple[Array, Array]:
    """The normalised values and their divisor."""
    if centred:
        x = x - mean_along(x, axis)
    deviation = sqrt(mean_along(x * x, axis) + epsilon)
    return x / deviation, deviation


def normalized(x: Array, weight: Any, bias: Any, epsilon: float, centred: bool, axis: int | Shape) -> Array:
    output, _ = standardised(x, epsilon, centred, axis)
    output = output if weight is None else output * weight
    return output if bias is None else output + bias


def gradients(
    grad: Array, x: Array, weight: Any, epsilon: float, centred: bool, axis: int | Shape
) -> tuple[Array, Array, Array]:
    """Those of the weight and the bias are not yet summed."""
    normal, deviation = standardised(x, epsilon, centred, axis)
    slope = grad if weight is None else grad * weight
    explained = normal * mean_along(slope * normal, axis)
    if centred:
        explained = explained + mean_along(slope, axis)
    return (slope - explained) / deviation, grad * normal, grad


def merged(x: Array | None, rank: int) -> Array | None:
    """With the last `rank` axes as one."""
    return x if x is None or rank == 1 else x.reshape(*x.shape[:-rank], -1)


@operator()
def layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, rank: int, epsilon: float, centred: bool
) -> Array:
    return normalized(x, weight, bias, epsilon, centred, last_axes(x, rank))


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
    arrays = merged(x, rank), merged(weight, rank), merged(bias, rank)
    return fused_along(normalized, *arrays, epsilon, bool(centred), axis=-1).reshape(x.shape)


@layer_norm.gradient_of("x", "weight", "bias")
def layer_norm_gradient(
    grad: Array, x: Array, weight: Array | None, rank: int, epsilon: float, centred: bool
) -> tuple[Array, Array, Array]:
    return gradients(grad, x, weight, epsilon, centred, last_axes(x, rank))


@layer_norm.gradient_of("x", "weight", "bias", fast=True)
def layer_norm_gradient_fast(
    grad: Array, x: Array, weight: Array | None, rank: int, epsilon: float, centred: bool
) -> list[Array]:
    arrays = merged(grad, rank), merged(x, rank), merged(weight, rank)
    results = fused_along(gradients, *arrays, epsilon, bool(centred), axis=-1, totals=2)
    return [result.reshape(*result.shape[:-1], *x.shape[-rank:]) for result in results]
