"""Batch normalisation of [batch, channels, *space], and the per-channel operators that it is made of."""

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape, require_one_float_dtype, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn import channels
from dist_engine_ops.tensor.elementwise import sqrt
from dist_engine_ops.tensor.reductions import reduce_mean, reduce_sum
from dist_engine_ops.tensor.shapes import reshape


def other_axes(x: Array) -> Shape:
    return (0, *range(2, x.ndim))


def per_channel(vector: Array, x: Array) -> Array:
    return reshape(vector, shape=(x.shape[1], *(1,) * (x.ndim - 2)))


def check_channels(x: Array, *vectors: Array, **_: float) -> None:
    require_one_float_dtype(x, *vectors)
    if x.ndim < 2:
        raise ValueError("the input must be [batch, channels, ...]")
    for vector in vectors:
        require_shape("each per-channel input", vector, x.shape[1:2])


@operator()
def channel_affine(x: Array, centre: Array, scale: Array, shift: Array) -> Array:
    return (x - per_channel(centre, x)) * per_channel(scale, x) + per_channel(shift, x)


channel_affine.check(check_channels)


@channel_affine.fast
def channel_affine_fast(x: Array, centre: Array, scale: Array, shift: Array) -> Array:
    return channels.PixelRows(x).affine(np.array([(centre, scale, shift)]))


@channel_affine.gradient_of("x")
def channel_affine_x_gradient(grad: Array, scale: Array) -> Array:
    return grad * per_channel(scale, grad)


@channel_affine.gradient_of("scale")
def channel_affine_scale_gradient(grad: Array, x: Array, centre: Array) -> Array:
    return reduce_sum(grad * (x - per_channel(centre, x)), axes=other_axes(x))


@channel_affine.gradient_of("centre", "shift")
def channel_affine_offset_gradients(grad: Array, scale: Array) -> tuple[Array, Array]:
    total = reduce_sum(grad, axes=other_axes(grad))
    return -total * scale, total


@channel_affine.gradient_of("x", fast=True)
def channel_affine_x_gradient_fast(grad: Array, scale: Array) -> Array:
    zeros = np.zeros_like(scale)
    return channel_affine_fast(grad, zeros, scale, zeros)


@channel_affine.gradient_of("centre", "scale", "shift", fast=True)
def channel_affine_vector_gradients_fast(grad: Array, x: Array, centre: Array, scale: Array) -> tuple[Array, ...]:
    sums = channels.PixelRows(x, grad).sums(centre[None], np.zeros_like(centre[None]))
    total, product = sums[0].astype(x.dtype)
    return -total * scale, product, total


@operator(extras=["mean", "variance"])
def batch_norm(x: Array, weight: Array, bias: Array, *, epsilon: float) -> tuple[Array, Array, Array]:
    """Normalise by the batch's own mean and biased variance."""
    mean = reduce_mean(x, axes=other_axes(x))
    variance = reduce_mean(np.square(x - per_channel(mean, x)), axes=other_axes(x))
    return channel_affine.kernel(x, mean, weight / np.sqrt(variance + epsilon), bias), mean, variance


batch_norm.check(check_channels)


@batch_norm.fast
def batch_norm_fast(x: Array, weight: Array, bias: Array, *, epsilon: float) -> tuple[Array, Array, Array]:
    output, mean, variance = channels.normalize(x, weight, bias, 1, 1, epsilon)
    return output, mean[0], variance[0]


@batch_norm.gradient_of("x", "weight", "bias")
def batch_norm_gradient(grad: Array, x: Array, weight: Array, epsilon: float) -> tuple[Array, Array, Array]:
    axes = other_axes(x)
    centred = x - reduce_mean(x, axes=axes, keepdim=True)
    deviation = sqrt(reduce_mean(centred * centred, axes=axes, keepdim=True) + epsilon)
    normal = centred / deviation
    explained = reduce_mean(grad, axes=axes, keepdim=True) + normal * reduce_mean(
        grad * normal, axes=axes, keepdim=True
    )
    x_gradient = (grad - explained) * per_channel(weight, x) / deviation
    return x_gradient, reduce_sum(grad * normal, axes=axes), reduce_sum(grad, axes=axes)


@batch_norm.gradient_of("x", "weight", "bias", fast=True)
def batch_norm_gradient_fast(
    grad: Array, x: Array, weight: Array, mean: Array, variance: Array, epsilon: float
) -> tuple[Array, ...]:
    return channels.normalize_gradient(grad, x, weight, mean[None], variance[None], 1, epsilon)
