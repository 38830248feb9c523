"""Batch normalisation of [batch, channels, *space], and the per-channel operators that it is made of."""

from collections.abc import Callable, Sequence

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import (
    Array,
    Shape,
    channels_first,
    channels_last,
    require_one_float_dtype,
    require_shape,
)
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import sqrt
from dist_engine_ops.tensor.reductions import reduce_mean, reduce_sum
from dist_engine_ops.tensor.shapes import reshape

CENTRE_PIXELS = 31
RUN_LENGTH = 512  # The loops walk along about so many elements at a time.


def other_axes(x: Array) -> Shape:
    return (0, *range(2, x.ndim))


def per_channel(vector: Array, x: Array) -> Array:
    return reshape(vector, shape=(x.shape[1], *(1,) * (x.ndim - 2)))


def repeated(x: Array, *vectors: Array) -> Array:
    copies = max(RUN_LENGTH // x.shape[-1], 1)
    return np.array(vectors, x.dtype)[:, None].repeat(copies, axis=1).reshape(len(vectors), -1)


def pixels(images: Array) -> Array:
    return images.reshape(-1, images.shape[-1])


def check_channels(x: Array, *vectors: Array, **_: float) -> None:
    require_one_float_dtype(x, *vectors)
    if x.ndim < 2:
        raise ValueError("the input must be [batch, channels, ...]")
    for vector in vectors:
        require_shape("each per-channel input", vector, x.shape[1:2])


def rough_mean(images: Array) -> Array:
    """Of a few pixels. Sums around it give the variance in one pass without cancellation."""
    few = pixels(images)[:: images.size // images.shape[-1] // CENTRE_PIXELS + 1]
    return np.add.reduce(few) / max(len(few), 1)


def centred_sums(x: Array, x_centre: Array, y: Array, y_centre: Array) -> Array:
    """Per channel of channels-last images, the float64 sums of centred `x` and of its product with centred `y`."""
    centres = repeated(x, x_centre, y_centre)
    return threads.summed(loops.normalization.centred_sums, (pixels(x), pixels(y)), centres)


def over_pixels(loop: Callable[..., None], images: Sequence[Array], *vectors: Array) -> Array:
    """Run a per-channel loop over channels-last images. The result is channels-first again."""
    result = np.empty_like(images[0])
    threads.by_rows(loop, [*map(pixels, images), pixels(result)], repeated(result, *vectors))
    return channels_first(result)


@operator()
def channel_affine(x: Array, centre: Array, scale: Array, shift: Array) -> Array:
    return (x - per_channel(centre, x)) * per_channel(scale, x) + per_channel(shift, x)


channel_affine.check(check_channels)


@channel_affine.fast
def channel_affine_fast(x: Array, centre: Array, scale: Array, shift: Array) -> Array:
    return over_pixels(loops.normalization.affine, [channels_last(x)], centre, scale, shift)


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


@operator(extras=["mean", "variance"])
def batch_norm(x: Array, weight: Array, bias: Array, *, epsilon: float) -> tuple[Array, Array, Array]:
    """Normalise by the batch's own mean and biased variance."""
    mean = reduce_mean(x, axes=other_axes(x))
    variance = reduce_mean(np.square(x - per_channel(mean, x)), axes=other_axes(x))
    return channel_affine.kernel(x, mean, weight / np.sqrt(variance + epsilon), bias), mean, variance


batch_norm.check(check_channels)


@batch_norm.fast
def batch_norm_fast(x: Array, weight: Array, bias: Array, *, epsilon: float) -> tuple[Array, Array, Array]:
    images = channels_last(x)
    count = x.size // x.shape[1]
    centre = rough_mean(images)
    offset, square = centred_sums(images, centre, images, centre) / count
    mean, variance = (centre + offset).astype(x.dtype), np.maximum(square - offset * offset, 0).astype(x.dtype)
    return (
        over_pixels(loops.normalization.affine, [images], mean, weight / np.sqrt(variance + epsilon), bias),
        mean,
        variance,
    )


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
) -> tuple[Array, Array, Array]:
    images, grads = channels_last(x), channels_last(grad)
    count = x.size // x.shape[1]
    inverse = 1 / np.sqrt(variance + epsilon)
    total, product = centred_sums(grads, np.zeros(len(mean), x.dtype), images, mean)
    vectors = mean, total / count, product * inverse * inverse / count, weight * inverse
    result = over_pixels(loops.normalization.batch_norm_gradient, [grads, images], *vectors)
    return result, (product * inverse).astype(x.dtype), total.astype(x.dtype)
