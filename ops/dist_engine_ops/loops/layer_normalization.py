"""Normalisation of each row of a matrix. A row stays in the cache, so further passes over it cost little."""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop, summing_loop

# Only the sums may be reordered. Elsewhere that would let the compiler subtract the mean last, after rounding.


@summing_loop
def moments(x: Array, row: int, epsilon: float, centred: bool) -> tuple[Any, Any]:
    """The row's centre and the inverse of its deviation."""
    count, mean, squares = x.dtype.type(x.shape[1]), x.dtype.type(0), x.dtype.type(0)
    if centred:
        for column in range(x.shape[1]):
            mean += x[row, column]
        mean /= count
    for column in range(x.shape[1]):
        offset = x[row, column] - mean
        squares += offset * offset
    return mean, x.dtype.type(1) / np.sqrt(squares / count + epsilon)


@summing_loop
def slope_means(grad: Array, weight: Array, normal: Array, row: int) -> tuple[Any, Any]:
    count, total, product = grad.dtype.type(len(weight)), grad.dtype.type(0), grad.dtype.type(0)
    for column in range(len(weight)):
        slope = grad[row, column] * weight[column]
        total += slope
        product += slope * normal[column]
    return total / count, product / count


@loop
def normalize(x: Array, output: Array, weight: Array, bias: Array, epsilon: float, centred: bool) -> None:
    for row in range(len(x)):
        mean, inverse = moments(x, row, epsilon, centred)
        for column in range(len(weight)):
            output[row, column] = (x[row, column] - mean) * inverse * weight[column] + bias[column]


@loop
def normalize_gradient(grad: Array, x: Array, result: Array, weight: Array, epsilon: float, centred: bool) -> Array:
    """Returns the gradients of the weight and the bias."""
    normal, sums = np.empty(len(weight), x.dtype), np.zeros((2, len(weight)), x.dtype)
    products, totals = sums[0], sums[1]
    for row in range(len(x)):
        mean, inverse = moments(x, row, epsilon, centred)
        for column in range(len(weight)):
            normal[column] = (x[row, column] - mean) * inverse
        for column in range(len(weight)):
            products[column] += grad[row, column] * normal[column]
            totals[column] += grad[row, column]
        shift, stretch = slope_means(grad, weight, normal, row)
        shift = shift if centred else x.dtype.type(0)
        for column in range(len(weight)):
            result[row, column] = (grad[row, column] * weight[column] - shift - normal[column] * stretch) * inverse
    return sums
