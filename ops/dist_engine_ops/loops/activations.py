"""Activations over flat arrays."""

import math
from typing import Any

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import fusing_loop, inlined, loop
from dist_engine_ops.loops.error_function import erf
from dist_engine_ops.loops.exponential import exp


@loop
def relu(x: Array, output: Array) -> None:
    zero = x.dtype.type(0)
    for index in range(len(x)):
        output[index] = zero if x[index] < zero else x[index]


@loop
def relu_gradient(grad: Array, output: Array, result: Array) -> None:
    zero = grad.dtype.type(0)
    for index in range(len(grad)):
        value = grad[index]
        result[index] = value if output[index] > zero else zero


@inlined
def logistic(x: float, one: float) -> Any:
    return one / (one + exp(-x))


@fusing_loop
def gated(x: Array, output: Array, linear: float, cubic: float) -> None:
    """`x * sigmoid(linear * x + cubic * x**3)`, which is SiLU, or GELU in its tanh form."""
    one = x.dtype.type(1)
    for index in range(len(x)):
        value = x[index]
        output[index] = value / (one + exp(value * (-linear - cubic * value * value if cubic else -linear)))


@fusing_loop
def gated_gradient(grad: Array, x: Array, result: Array, linear: float, cubic: float) -> None:
    one = x.dtype.type(1)
    for index in range(len(x)):
        value = x[index]
        bend = cubic * value * value
        gate = logistic(value * (linear + bend), one)
        result[index] = grad[index] * (gate + gate * (one - gate) * value * (linear + bend + bend + bend))


@fusing_loop
def gelu(x: Array, output: Array) -> None:
    half, scale = x.dtype.type(0.5), x.dtype.type(math.sqrt(0.5))
    for index in range(len(x)):
        output[index] = x[index] * (half + half * erf(x[index] * scale))


@fusing_loop
def gelu_gradient(grad: Array, x: Array, result: Array) -> None:
    half, scale, peak = x.dtype.type(0.5), x.dtype.type(math.sqrt(0.5)), x.dtype.type(1 / math.sqrt(2 * math.pi))
    for index in range(len(x)):
        value = x[index]
        result[index] = grad[index] * (half + half * erf(value * scale) + value * peak * exp(-half * value * value))
