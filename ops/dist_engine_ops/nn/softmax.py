"""Softmax and its logarithm, along any axis."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.axis_fusion import fused_along
from dist_engine_ops.tensor.elementwise import exp
from dist_engine_ops.tensor.reductions import reduce_sum


@operator()
def softmax(x: Array, *, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


@softmax.fast
def softmax_fast(x: Array, *, axis: int) -> Array:
    return fused_along(softmax.kernel, x, axis=axis)


@softmax.gradient_of("x", fast=True)
def softmax_gradient_fast(grad: Array, output: Array, axis: int) -> Array:
    return fused_along(softmax_gradient, grad, output, axis=axis)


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


@log_softmax.fast
def log_softmax_fast(x: Array, *, axis: int) -> Array:
    return fused_along(log_softmax.kernel, x, axis=axis)


@log_softmax.gradient_of("x", fast=True)
def log_softmax_gradient_fast(grad: Array, output: Array, axis: int) -> Array:
    return fused_along(log_softmax_gradient, grad, output, axis=axis)
