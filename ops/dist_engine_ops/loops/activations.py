"""Activations over flat arrays."""

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import loop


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
