"""Activation functions."""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.arrays import Array, flat_like
from dist_engine_ops.elementwise import exp, where
from dist_engine_ops.reductions import reduce_sum
from dist_engine_ops.registry import operator


@operator()
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@relu.fast
def relu_fast(x: Array) -> Array:
    output = np.empty_like(x)
    loops.activations.relu(flat_like(x, output), flat_like(output, output))
    return output


@relu.gradient
def relu_gradient(grad: Array, output: Array) -> Array:
    return where(output > 0, grad, 0)


@relu.gradient_of("x", fast=True)
def relu_gradient_fast(grad: Array, output: Array) -> Array:
    result = np.empty_like(output)
    loops.activations.relu_gradient(flat_like(grad, result), flat_like(output, result), flat_like(result, result))
    return result


@operator()
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@sigmoid.gradient
def sigmoid_gradient(grad: Array, output: Array) -> Array:
    return grad * output * (1 - output)


@operator()
def softmax(x: Array, *, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


@softmax.gradient
def softmax_gradient(grad: Array, output: Array, axis: int) -> Array:
    return output * (grad - reduce_sum(grad * output, axes=(axis,), keepdim=True))


@operator()
def log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@log_softmax.gradient
def log_softmax_gradient(grad: Array, output: Array, axis: int) -> Array:
    return grad - exp(output) * reduce_sum(grad, axes=(axis,), keepdim=True)
