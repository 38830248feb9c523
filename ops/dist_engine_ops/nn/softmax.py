"""Softmax and its logarithm, along any axis."""

from collections.abc import Callable

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, dense
from dist_engine_ops.core.mapping import EXPONENTIAL
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import exp
from dist_engine_ops.tensor.reductions import reduce_sum


def along_axis(loop: Callable[..., None], *arrays: Array, axis: int) -> Array:
    """Run a loop over rows, with `axis` as the row."""
    moved = [dense(np.moveaxis(x, axis, -1)) for x in arrays]
    result = np.empty(moved[0].shape, moved[0].dtype)
    threads.by_rows(loop, [x.reshape(-1, x.shape[-1]) for x in (*moved, result)], work=EXPONENTIAL * result.size)
    return np.moveaxis(result, -1, axis)


@operator()
def softmax(x: Array, *, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


@softmax.fast
def softmax_fast(x: Array, *, axis: int) -> Array:
    return along_axis(loops.softmax.softmax, x, axis=axis)


@softmax.gradient_of("x", fast=True)
def softmax_gradient_fast(grad: Array, output: Array, axis: int) -> Array:
    return along_axis(loops.softmax.softmax_gradient, grad, output, axis=axis)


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
