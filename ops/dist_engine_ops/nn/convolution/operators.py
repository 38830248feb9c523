"""Convolution of [batch, channels, *space] with weights [outputs, channels / groups, *window], at any rank.

The convolution and its two gradients are each linear in both inputs, and each one's gradients are the other two.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.precision import rounds
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.channels import channel_sums
from dist_engine_ops.nn.convolution import depthwise, direct, pointwise, winograd, winograd_lines
from dist_engine_ops.nn.windows import Window, trailing
from dist_engine_ops.tensor.reductions import reduce_sum


def grouped(images: Array, groups: int) -> Array:
    return images.reshape(len(images), groups, images.shape[1] // groups, *images.shape[2:])


def grouped_weight(weight: Array, groups: int) -> Array:
    return weight.reshape(groups, len(weight) // groups, *weight.shape[1:])


def contracted(subscripts: str, window: Window, first: Array, second: Array) -> Array:
    """A star in the subscripts stands for the spatial axes."""
    return np.einsum(subscripts.replace("*", "dhw"[-window.rank :]), first, second, optimize=True)


@lru_cache(maxsize=1024)
def output_shape(x_shape: Shape, weight_shape: Shape, window: Window, groups: int) -> Shape:
    if weight_shape[2:] != window.size:
        raise ValueError(f"the weight's window must be {list(window.size)}")
    if groups < 1 or weight_shape[0] % groups or x_shape[1] != weight_shape[1] * groups:
        raise ValueError(f"{x_shape[1]} input channels in {groups} group(s) do not fit weight {list(weight_shape)}")
    return (x_shape[0], weight_shape[0], *window.output_size(x_shape[2:]))


@lru_cache(maxsize=1024)
def method(window: Window, groups: int, shape: Shape, outputs: int, bfloat16: bool) -> Any:
    """The module whose kernels are the fastest, from images of this shape to so many channels."""
    if groups > 1:
        return depthwise if depthwise.pays(shape[1], outputs, groups) else direct
    if pointwise.pays(window, shape[1]):
        return pointwise
    if winograd.pays(window, shape, outputs, bfloat16):
        return winograd
    return winograd_lines if winograd_lines.pays(window, shape, outputs) and not bfloat16 else direct


def with_bias(images: Array, bias: Array | None) -> Array:
    return images if bias is None else images + bias.reshape(-1, *[1] * (images.ndim - 2))


def bias_or_zeros(bias: Array | None, channels: int, like: Array) -> Array:
    return np.zeros(channels, like.dtype) if bias is None else dense(bias)


@operator()
def conv2d(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> Array:
    filters = grouped_weight(weight, groups)
    output: Any = sum(
        contracted("ngc*,goc->ngo*", window, grouped(seen, groups), filters[trailing(*tap)])
        for tap, seen in window.taps(window.pad(x))
    )
    return with_bias(output.reshape(len(x), len(weight), *output.shape[3:]), bias)


@conv2d.check
def check_conv2d(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> None:
    require_one_float_dtype(x, weight, bias)
    require_rank("the input", x, window.rank + 2)
    require_rank("weight", weight, window.rank + 2)
    require_shape("bias", bias, weight.shape[:1])
    output_shape(x.shape, weight.shape, window, groups)


@conv2d.fast
def conv2d_fast(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> Array:
    if not weight.size:
        return NotImplemented
    bias = bias_or_zeros(bias, len(weight), x)
    return method(window, groups, x.shape, len(bias), rounds(x)).forward(x, weight, bias, window, groups)


@conv2d.gradient_of("x")
def conv2d_x_gradient(grad: Array, weight: Array, x_shape: Shape, window: Window, groups: int) -> Array:
    return conv2d_transpose(grad, weight, size=x_shape[2:], window=window, groups=groups)


@conv2d.gradient_of("weight")
def conv2d_weight_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    return conv2d_correlation(x, grad, window=window, groups=groups)


@conv2d.gradient_of("bias")
def conv2d_bias_gradient(grad: Array) -> Array:
    return reduce_sum(grad, axes=(0, *range(2, grad.ndim)))


conv2d.gradient_of("bias", fast=True)(channel_sums)


@operator()
def conv2d_transpose(
    y: Array, weight: Array, bias: Array | None = None, *, size: Shape, window: Window, groups: int
) -> Array:
    """Spread `y`, shaped like a convolution's output, back over input images of `size`."""
    filters = grouped_weight(weight, groups)
    padded = window.pad(np.zeros((len(y), weight.shape[1] * groups, *size), y.dtype, like=y))
    for tap, seen in window.taps(padded):
        spread = contracted("ngo*,goc->ngc*", window, grouped(y, groups), filters[trailing(*tap)])
        seen += spread.reshape(seen.shape)
    return with_bias(window.crop(padded), bias)


@conv2d_transpose.check
def check_conv2d_transpose(
    y: Array, weight: Array, bias: Array | None = None, *, size: Shape, window: Window, groups: int
) -> None:
    require_one_float_dtype(y, weight, bias)
    require_rank("weight", weight, window.rank + 2)
    require_shape("bias", bias, (weight.shape[1] * groups,))
    x_shape = (len(y), weight.shape[1] * groups, *size)
    require_shape("the input", y, output_shape(x_shape, weight.shape, window, groups))


@conv2d_transpose.fast
def conv2d_transpose_fast(
    y: Array, weight: Array, bias: Array | None = None, *, size: Shape, window: Window, groups: int
) -> Array:
    if not weight.size or 0 in size:
        return NotImplemented
    bias = bias_or_zeros(bias, weight.shape[1] * groups, y)
    return method(window, groups, y.shape, len(bias), rounds(y)).transpose(y, weight, bias, size, window, groups)


@conv2d_transpose.gradient_of("y")
def conv2d_transpose_y_gradient(grad: Array, weight: Array, window: Window, groups: int) -> Array:
    return conv2d(grad, weight, window=window, groups=groups)


@conv2d_transpose.gradient_of("weight")
def conv2d_transpose_weight_gradient(grad: Array, y: Array, window: Window, groups: int) -> Array:
    return conv2d_correlation(grad, y, window=window, groups=groups)


conv2d_transpose.gradient_of("bias")(conv2d_bias_gradient)
conv2d_transpose.gradient_of("bias", fast=True)(channel_sums)


@operator()
def conv2d_correlation(x: Array, y: Array, *, window: Window, groups: int) -> Array:
    """Correlate a convolution's input `x` with `y`, shaped like its output. The result is shaped like its weight."""
    result = np.empty((y.shape[1], x.shape[1] // groups, *window.size), x.dtype, like=x)
    for tap, seen in window.taps(window.pad(x)):
        products = contracted("ngo*,ngc*->goc", window, grouped(y, groups), grouped(seen, groups))
        result[trailing(*tap)] = products.reshape(result.shape[:2])
    return result


@conv2d_correlation.check
def check_conv2d_correlation(x: Array, y: Array, *, window: Window, groups: int) -> None:
    require_one_float_dtype(x, y)
    require_shape("y", y, output_shape(x.shape, (y.shape[1], x.shape[1] // groups, *window.size), window, groups))


@conv2d_correlation.fast
def conv2d_correlation_fast(x: Array, y: Array, *, window: Window, groups: int) -> Array:
    if not y.size:
        return NotImplemented
    return method(window, groups, x.shape, y.shape[1], rounds(x)).correlation(x, y, window, groups)


@conv2d_correlation.gradient_of("x")
def conv2d_correlation_x_gradient(grad: Array, y: Array, x_shape: Shape, window: Window, groups: int) -> Array:
    return conv2d_transpose(y, grad, size=x_shape[2:], window=window, groups=groups)


@conv2d_correlation.gradient_of("y")
def conv2d_correlation_y_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    return conv2d(x, grad, window=window, groups=groups)
