"""BatchNorm or GroupNorm with the activation that follows it. The values between the two are never stored."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from dist_engine_ops.core.arrays import Array, channels_first
from dist_engine_ops.core.derivatives import derivative
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn import channels
from dist_engine_ops.nn.batch_normalization import batch_norm, batch_norm_gradient
from dist_engine_ops.nn.group_normalization import check_group_norm, group_norm, group_norm_gradient
from dist_engine_ops.tensor.fusion import fused

RUN = 512  # Elements. Beside so many, starting a row of the fused loop costs little.


@lru_cache(maxsize=256)
def pixels_in_run(pixels: int, channels: int) -> int:
    return max(count for count in range(1, RUN // channels + 2) if pixels % count == 0)


def by_channel(function: Callable[..., Array], images: Sequence[Array], coefficients: Array, settings: Any) -> Array:
    """`function(*images, centres, slopes, shifts, *settings)` for channels-last images, along runs of whole pixels."""
    parts, _, count = coefficients.shape
    pixels = pixels_in_run(images[0].size // (parts * count), count)
    vectors = coefficients.swapaxes(0, 1)[:, :, None].repeat(pixels, 2).reshape(3, parts, 1, -1)
    result = function(*[each.reshape(parts, -1, pixels * count) for each in images], *vectors, *settings)
    return channels_first(result.reshape(images[0].shape))


def members_of(x: Array, groups: int | None) -> int:
    return 1 if groups is None else x.shape[1] // groups


def check(x: Array, weight: Array, bias: Array, *, epsilon: float, settings: Any, groups: int | None = None) -> None:
    check_group_norm(x, weight, bias, groups=groups or 1, epsilon=epsilon)


@cache
def norm_followed_by(activation: Operator) -> Operator:
    """It is `batch_norm`, or with `groups` `group_norm`, for float arrays of the host that are not empty.

    `settings` are the activation's attributes, in order. It has no plain kernel, so no program may record it.
    """
    names = activation.signature.attributes

    def activated(normal: Array, *settings: Any) -> Array:
        return activation(normal, **dict(zip(names, settings, strict=True)))

    slopes_of = derivative(activated, [True] + [False] * len(names))

    @fused
    def outputs(x: Array, centre: Array, slope: Array, shift: Array, *settings: Any) -> Array:
        return activated((x - centre) * slope + shift, *settings)

    @fused
    def normal_gradients(grad: Array, x: Array, centre: Array, slope: Array, shift: Array, *settings: Any) -> Array:
        return slopes_of((x - centre) * slope + shift, *settings, grad)[0]

    def kernel(
        x: Array, weight: Array, bias: Array, *, epsilon: float, settings: Any, groups: int | None = None
    ) -> Any:
        images, parts = channels.PixelRows(x), 1 if groups is None else len(x)
        coefficients, mean, variance = channels.statistics(images, weight, bias, parts, members_of(x, groups), epsilon)
        output = by_channel(outputs, [images.x], coefficients, settings)
        return (output, mean, variance, coefficients) if groups else (output, mean[0], variance[0], coefficients)

    kernel.__name__ = f"norm+{activation.name}"
    op = Operator(kernel, extras=["mean", "variance", "coefficients"])
    op.check(check)

    @op.gradient_of("x", "weight", "bias")
    def gradient(grad: Array, x: Array, weight: Array, bias: Array, epsilon: float, settings: Any, groups: Any) -> Any:
        if groups is None:
            (grad,) = slopes_of(batch_norm(x, weight, bias, epsilon=epsilon), *settings, grad)
            return batch_norm_gradient(grad, x, weight, epsilon)
        (grad,) = slopes_of(group_norm(x, weight, bias, groups=groups, epsilon=epsilon), *settings, grad)
        return group_norm_gradient(grad, x, weight, groups, epsilon)

    @op.gradient_of("x", "weight", "bias", fast=True)
    def gradient_fast(
        grad: Array,
        x: Array,
        weight: Array,
        mean: Array,
        variance: Array,
        coefficients: Array,
        epsilon: float,
        settings: Any,
        groups: Any,
    ) -> Any:
        images = channels.PixelRows(x, grad)
        grad = by_channel(normal_gradients, [images.grad, images.x], coefficients, settings)
        mean, variance = mean.reshape(len(coefficients), -1), variance.reshape(len(coefficients), -1)
        x = channels_first(images.x)
        return channels.normalize_gradient(grad, x, weight, mean, variance, members_of(x, groups), epsilon)

    return op
