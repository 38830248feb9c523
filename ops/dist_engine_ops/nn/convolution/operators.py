"""2-D convolution of [batch, channels, height, width] with weights [outputs, channels / groups, height, width].

The convolution and its two gradients are each linear in both inputs, and each one's gradients are the other two.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair, Shape, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.convolution import direct, winograd
from dist_engine_ops.nn.windows import Window
from dist_engine_ops.tensor.reductions import reduce_sum


def grouped(images: Array, groups: int) -> Array:
    return images.reshape(len(images), groups, images.shape[1] // groups, *images.shape[2:])


def grouped_weight(weight: Array, groups: int) -> Array:
    return weight.reshape(groups, len(weight) // groups, *weight.shape[1:])


def output_shape(x_shape: Shape, weight_shape: Shape, window: Window, groups: int) -> Shape:
    if weight_shape[2:] != window.size:
        raise ValueError(f"the weight's window must be {list(window.size)}")
    if groups < 1 or weight_shape[0] % groups or x_shape[1] != weight_shape[1] * groups:
        raise ValueError(f"{x_shape[1]} input channels in {groups} group(s) do not fit weight {list(weight_shape)}")
    return (x_shape[0], weight_shape[0], *window.output_size((x_shape[2], x_shape[3])))


def method(window: Window, inputs: int, outputs: int, images: Array) -> Any:
    """The module whose kernels are the faster for these sizes."""
    return winograd if winograd.pays(window, min(inputs, outputs), images) else direct


@operator()
def conv2d(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> Array:
    filters = grouped_weight(weight, groups)
    output: Any = sum(
        np.einsum("ngchw,goc->ngohw", grouped(seen, groups), filters[..., row, column], optimize=True)
        for (row, column), seen in window.taps(window.pad(x))
    )
    output = output.reshape(len(x), len(weight), *output.shape[3:])
    return output if bias is None else output + bias[:, None, None]


@conv2d.check
def check_conv2d(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> None:
    require_one_float_dtype(x, weight, bias)
    require_rank("the input", x, 4)
    require_rank("weight", weight, 4)
    require_shape("bias", bias, weight.shape[:1])
    output_shape(x.shape, weight.shape, window, groups)


@conv2d.fast
def conv2d_fast(x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int) -> Array:
    if groups > 1 or not weight.size:
        return NotImplemented
    return method(window, x.shape[1], len(weight), x).forward(x, weight, bias, window)


@conv2d.gradient_of("x")
def conv2d_x_gradient(grad: Array, weight: Array, x_shape: Shape, window: Window, groups: int) -> Array:
    return conv2d_transpose(grad, weight, size=x_shape[2:], window=window, groups=groups)


@conv2d.gradient_of("weight")
def conv2d_weight_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    return conv2d_correlation(x, grad, window=window, groups=groups)


@conv2d.gradient_of("bias")
def conv2d_bias_gradient(grad: Array) -> Array:
    return reduce_sum(grad, axes=(0, 2, 3))


@operator()
def conv2d_transpose(y: Array, weight: Array, *, size: Pair, window: Window, groups: int) -> Array:
    """Spread `y`, shaped like a convolution's output, back over input images of `size`."""
    filters = grouped_weight(weight, groups)
    padded = window.pad(np.zeros((len(y), weight.shape[1] * groups, *size), y.dtype, like=y))
    for (row, column), seen in window.taps(padded):
        spread = np.einsum("ngohw,goc->ngchw", grouped(y, groups), filters[..., row, column], optimize=True)
        seen += spread.reshape(seen.shape)
    return window.crop(padded)


@conv2d_transpose.check
def check_conv2d_transpose(y: Array, weight: Array, *, size: Pair, window: Window, groups: int) -> None:
    require_one_float_dtype(y, weight)
    require_rank("weight", weight, 4)
    x_shape = (len(y), weight.shape[1] * groups, *size)
    require_shape("the input", y, output_shape(x_shape, weight.shape, window, groups))


@conv2d_transpose.fast
def conv2d_transpose_fast(y: Array, weight: Array, *, size: Pair, window: Window, groups: int) -> Array:
    if groups > 1 or not weight.size:
        return NotImplemented
    return method(window, weight.shape[1], len(weight), y).transpose(y, weight, size, window)


@conv2d_transpose.gradient_of("y")
def conv2d_transpose_y_gradient(grad: Array, weight: Array, window: Window, groups: int) -> Array:
    return conv2d(grad, weight, window=window, groups=groups)


@conv2d_transpose.gradient_of("weight")
def conv2d_transpose_weight_gradient(grad: Array, y: Array, window: Window, groups: int) -> Array:
    return conv2d_correlation(grad, y, window=window, groups=groups)


@operator()
def conv2d_correlation(x: Array, y: Array, *, window: Window, groups: int) -> Array:
    """Correlate a convolution's input `x` with `y`, shaped like its output. The result is shaped like its weight."""
    result = np.empty((y.shape[1], x.shape[1] // groups, *window.size), x.dtype, like=x)
    for (row, column), seen in window.taps(window.pad(x)):
        products = np.einsum("ngohw,ngchw->goc", grouped(y, groups), grouped(seen, groups), optimize=True)
        result[..., row, column] = products.reshape(result.shape[:2])
    return result


@conv2d_correlation.check
def check_conv2d_correlation(x: Array, y: Array, *, window: Window, groups: int) -> None:
    require_one_float_dtype(x, y)
    require_shape("y", y, output_shape(x.shape, (y.shape[1], x.shape[1] // groups, *window.size), window, groups))


@conv2d_correlation.fast
def conv2d_correlation_fast(x: Array, y: Array, *, window: Window, groups: int) -> Array:
    if groups > 1 or not y.size:
        return NotImplemented
    return method(window, x.shape[1], y.shape[1], y).correlation(x, y, window)


@conv2d_correlation.gradient_of("x")
def conv2d_correlation_x_gradient(grad: Array, y: Array, x_shape: Shape, window: Window, groups: int) -> Array:
    return conv2d_transpose(y, grad, size=x_shape[2:], window=window, groups=groups)


@conv2d_correlation.gradient_of("y")
def conv2d_correlation_y_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    return conv2d(x, grad, window=window, groups=groups)
