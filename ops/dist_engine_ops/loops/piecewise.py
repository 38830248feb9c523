"""Activations that are made of straight or quadratic pieces, over flat arrays."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop


@inlined
def clipped(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@loop
def clipped_line(x: Array, output: Array, slope: float, offset: float, low: float, high: float) -> None:
    for index in range(len(x)):
        output[index] = clipped(x[index] * slope + offset, low, high)


@loop
def clipped_line_gradient(grad: Array, output: Array, result: Array, slope: float, low: float, high: float) -> None:
    zero = grad.dtype.type(0)
    for index in range(len(grad)):
        value = grad[index] * slope
        result[index] = value if (output[index] > low) & (output[index] < high) else zero


@loop
def hardswish(x: Array, output: Array) -> None:
    zero, three, six = x.dtype.type(0), x.dtype.type(3), x.dtype.type(6)
    for index in range(len(x)):
        output[index] = x[index] * (clipped(x[index] + three, zero, six) / six)


@loop
def hardswish_gradient(grad: Array, x: Array, result: Array) -> None:
    zero, half, one, three = x.dtype.type(0), x.dtype.type(0.5), x.dtype.type(1), x.dtype.type(3)
    for index in range(len(x)):
        value = grad[index] * (one if x[index] >= three else x[index] / three + half)
        result[index] = zero if x[index] <= -three else value
