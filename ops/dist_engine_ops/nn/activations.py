"""Activation functions."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import clip, exp, tanh, where
from dist_engine_ops.tensor.fusion import ElementwiseOperator, fused
from dist_engine_ops.tensor.unary import absolute, erf, expm1

# GELU's tanh form is x * sigmoid(LINEAR * x + CUBIC * x**3).
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


@operator(ElementwiseOperator)
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@relu.gradient
@fused
def relu_gradient(grad: Array, output: Array) -> Array:
    return where(output > 0, grad, 0)


@operator(ElementwiseOperator)
def clipped_line(x: Array, *, slope: float, offset: float, low: float, high: float) -> Array:
    """ReLU6, hard tanh and hard sigmoid. Unlike `clip`, it passes no gradient at the bounds."""
    return np.clip(x * slope + offset, low, high)


@clipped_line.gradient
@fused
def clipped_line_gradient(grad: Array, output: Array, slope: float, low: float, high: float) -> Array:
    return where((output > low) & (output < high), grad * slope, 0)


@operator(ElementwiseOperator)
def hardswish(x: Array) -> Array:
    return x * (np.clip(x + 3, 0, 6) / 6)


@hardswish.gradient
@fused
def hardswish_gradient(grad: Array, x: Array) -> Array:
    return where(x <= -3, 0, grad * where(x >= 3, 1, x / 3 + 0.5))


@operator(ElementwiseOperator)
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@sigmoid.gradient
@fused
def sigmoid_gradient(grad: Array, output: Array) -> Array:
    return grad * output * (1 - output)


@operator(ElementwiseOperator)
def silu(x: Array) -> Array:
    return x * sigmoid(x)


@silu.gradient
@fused
def silu_gradient(grad: Array, x: Array) -> Array:
    gate = sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


@operator(ElementwiseOperator)
def normal_cdf(x: Array) -> Array:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


@normal_cdf.gradient
@fused
def normal_cdf_gradient(grad: Array, x: Array) -> Array:
    return grad * exp(-0.5 * x * x) * (2 * math.pi) ** -0.5


def gelu_gate(x: Array, approximate: bool) -> Array:
    return sigmoid(x * (LINEAR + CUBIC * x * x)) if approximate else normal_cdf(x)


@operator(ElementwiseOperator)
def gelu(x: Array, *, approximate: bool) -> Array:
    return x * gelu_gate(x, approximate)


@gelu.gradient
@fused
def gelu_gradient(grad: Array, x: Array, approximate: bool) -> Array:
    gate = gelu_gate(x, approximate)
    if approximate:
        return grad * (gate + gate * (1 - gate) * x * (LINEAR + 3 * CUBIC * x * x))
    return grad * (gate + normal_cdf_gradient(x, x))


@operator(ElementwiseOperator)
def leaky_relu(x: Array, *, slope: float) -> Array:
    return np.where(x < 0, x * slope, x)


@leaky_relu.gradient
@fused
def leaky_relu_gradient(grad: Array, x: Array, slope: float) -> Array:
    return where(x < 0, grad * slope, grad)


@operator(ElementwiseOperator)
def softplus(x: Array, *, beta: float, threshold: float) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


@softplus.gradient
@fused
def softplus_gradient(grad: Array, x: Array, beta: float, threshold: float) -> Array:
    return where(x * beta > threshold, grad, grad * sigmoid(x * beta))


@fused
def prelu(x: Array, slopes: Array) -> Array:
    return where(x > 0, x, x * slopes)


@fused
def exponential_linear(x: Array, alpha: float, width: float) -> Array:
    # Unclipped, the branch that is not taken would overflow, and make the gradient NaN.
    return where(x > 0, x, alpha * expm1(clip(x, None, 0.0) / width))


@fused
def mish(x: Array) -> Array:
    return tanh(softplus(x, beta=1.0, threshold=20.0)) * x


@fused
def softsign(x: Array) -> Array:
    return x / (1 + absolute(x))


@fused
def softshrink(x: Array, threshold: float) -> Array:
    return x - clip(x, -threshold, threshold)


@operator(ElementwiseOperator, differentiable=False)
def is_small(x: Array, *, threshold: float) -> Array:
    return np.absolute(x) < threshold
