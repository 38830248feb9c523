"""Activation functions."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.mapping import mapped
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import exp, where
from dist_engine_ops.tensor.unary import erf

# GELU's tanh form is x * sigmoid(LINEAR * x + CUBIC * x**3).
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


@operator()
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@relu.fast
def relu_fast(x: Array) -> Array:
    return mapped(loops.activations.relu, x, cost=1)


@relu.gradient
def relu_gradient(grad: Array, output: Array) -> Array:
    return where(output > 0, grad, 0)


@relu.gradient_of("x", fast=True)
def relu_gradient_fast(grad: Array, output: Array) -> Array:
    return mapped(loops.activations.relu_gradient, grad, output, cost=1)


@operator()
def clipped_line(x: Array, *, slope: float, offset: float, low: float, high: float) -> Array:
    """ReLU6, hard tanh and hard sigmoid. Unlike `clip`, it passes no gradient at the bounds."""
    return np.clip(x * slope + offset, low, high)


@clipped_line.fast
def clipped_line_fast(x: Array, *, slope: float, offset: float, low: float, high: float) -> Array:
    return mapped(loops.piecewise.clipped_line, x, constants=(slope, offset, low, high), cost=1)


@clipped_line.gradient
def clipped_line_gradient(grad: Array, output: Array, slope: float, low: float, high: float) -> Array:
    return where((output > low) & (output < high), grad * slope, 0)


@clipped_line.gradient_of("x", fast=True)
def clipped_line_gradient_fast(grad: Array, output: Array, slope: float, low: float, high: float) -> Array:
    return mapped(loops.piecewise.clipped_line_gradient, grad, output, constants=(slope, low, high), cost=1)


@operator()
def hardswish(x: Array) -> Array:
    return x * (np.clip(x + 3, 0, 6) / 6)


@hardswish.fast
def hardswish_fast(x: Array) -> Array:
    return mapped(loops.piecewise.hardswish, x, cost=1)


@hardswish.gradient
def hardswish_gradient(grad: Array, x: Array) -> Array:
    return where(x <= -3, 0, grad * where(x >= 3, 1, x / 3 + 0.5))


@hardswish.gradient_of("x", fast=True)
def hardswish_gradient_fast(grad: Array, x: Array) -> Array:
    return mapped(loops.piecewise.hardswish_gradient, grad, x, cost=1)


@operator()
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@sigmoid.gradient
def sigmoid_gradient(grad: Array, output: Array) -> Array:
    return grad * output * (1 - output)


@operator()
def silu(x: Array) -> Array:
    return x * sigmoid.kernel(x)


@silu.fast
def silu_fast(x: Array) -> Array:
    return mapped(loops.activations.gated, x, constants=(1, 0))


@silu.gradient
def silu_gradient(grad: Array, x: Array) -> Array:
    gate = sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


@silu.gradient_of("x", fast=True)
def silu_gradient_fast(grad: Array, x: Array) -> Array:
    return mapped(loops.activations.gated_gradient, grad, x, constants=(1, 0))


def gelu_gate(x: Array, approximate: bool) -> Array:
    return sigmoid(x * (LINEAR + CUBIC * x * x)) if approximate else 0.5 + 0.5 * erf(x * math.sqrt(0.5))


@operator()
def gelu(x: Array, *, approximate: bool) -> Array:
    return x * gelu_gate(x, approximate)


@gelu.fast
def gelu_fast(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return mapped(loops.activations.gated, x, constants=(LINEAR, CUBIC))
    return mapped(loops.activations.gelu, x)


@gelu.gradient
def gelu_gradient(grad: Array, x: Array, approximate: bool) -> Array:
    gate = gelu_gate(x, approximate)
    if approximate:
        return grad * (gate + gate * (1 - gate) * x * (LINEAR + 3 * CUBIC * x * x))
    return grad * (gate + x * exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


@gelu.gradient_of("x", fast=True)
def gelu_gradient_fast(grad: Array, x: Array, approximate: bool) -> Array:
    if approximate:
        return mapped(loops.activations.gated_gradient, grad, x, constants=(LINEAR, CUBIC))
    return mapped(loops.activations.gelu_gradient, grad, x)


@operator()
def leaky_relu(x: Array, *, slope: float) -> Array:
    return np.where(x < 0, x * slope, x)


@leaky_relu.gradient
def leaky_relu_gradient(grad: Array, x: Array, slope: float) -> Array:
    return where(x < 0, grad * slope, grad)


@operator()
def softplus(x: Array, *, beta: float, threshold: float) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


@softplus.gradient
def softplus_gradient(grad: Array, x: Array, beta: float, threshold: float) -> Array:
    return where(x * beta > threshold, grad, grad * sigmoid(x * beta))
