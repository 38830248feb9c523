"""Group normalisation of [batch, channels, *space]. Instance normalisation has a group for each channel."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn import channels
from dist_engine_ops.nn.batch_normalization import check_channels, other_axes, per_channel
from dist_engine_ops.tensor.elementwise import sqrt
from dist_engine_ops.tensor.reductions import reduce_mean, reduce_sum
from dist_engine_ops.tensor.shapes import reshape


def by_group(x: Array, groups: int) -> Array:
    return reshape(x, shape=(x.shape[0], groups, math.prod(x.shape[1:]) // groups))


def group_means(grouped: Array) -> Array:
    return reduce_mean(grouped, axes=(2,), keepdim=True)


@operator(extras=["mean", "variance"])
def group_norm(x: Array, weight: Array, bias: Array, *, groups: int, epsilon: float) -> tuple[Array, ...]:
    """`mean` and `variance` are [batch, channels], and hold each channel's group's."""
    grouped = by_group(x, groups)
    mean = group_means(grouped)
    variance = group_means(np.square(grouped - mean))
    normal = ((grouped - mean) / np.sqrt(variance + epsilon)).reshape(x.shape)
    moments = (np.repeat(each[:, :, 0], x.shape[1] // groups, axis=1) for each in (mean, variance))
    return normal * per_channel(weight, x) + per_channel(bias, x), *moments


@group_norm.check
def check_group_norm(x: Array, weight: Array, bias: Array, *, groups: int, epsilon: float) -> None:
    check_channels(x, weight, bias)
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"{x.shape[1]} channels form no {groups} equal groups")


@group_norm.fast
def group_norm_fast(x: Array, weight: Array, bias: Array, *, groups: int, epsilon: float) -> tuple[Array, ...]:
    return channels.normalize(x, weight, bias, len(x), x.shape[1] // groups, epsilon)


@group_norm.gradient_of("x", "weight", "bias")
def group_norm_gradient(grad: Array, x: Array, weight: Array, groups: int, epsilon: float) -> tuple[Array, ...]:
    grouped, scaled = by_group(x, groups), by_group(grad * per_channel(weight, x), groups)
    centred = grouped - group_means(grouped)
    deviation = sqrt(group_means(centred * centred) + epsilon)
    normal = centred / deviation
    explained = group_means(scaled) + normal * group_means(scaled * normal)
    x_gradient, normal = (reshape(each, shape=tuple(x.shape)) for each in ((scaled - explained) / deviation, normal))
    return x_gradient, reduce_sum(grad * normal, axes=other_axes(x)), reduce_sum(grad, axes=other_axes(x))


@group_norm.gradient_of("x", "weight", "bias", fast=True)
def group_norm_gradient_fast(
    grad: Array, x: Array, weight: Array, mean: Array, variance: Array, groups: int, epsilon: float
) -> tuple[Array, ...]:
    return channels.normalize_gradient(grad, x, weight, mean, variance, x.shape[1] // groups, epsilon)
