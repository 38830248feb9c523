"""Matrix products."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array, dense, require_one_float_dtype, require_rank, require_shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import pass_gradient
from dist_engine_ops.tensor.matrices import product
from dist_engine_ops.tensor.shapes import reshape, transpose
from dist_engine_ops.tensor.stacks import stacked_product


def swap_last_axes(x: Array) -> Array:
    return transpose(x, order=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def as_rows(x: Array) -> Array:
    """Merge the leading axes, so that BLAS gets one large product instead of many small ones."""
    return x if x.ndim == 2 else reshape(x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))


def with_leading_axes(rows: Array, x: Array) -> Array:
    """Undo `as_rows(x)` on a result."""
    return rows if x.ndim == 2 else rows.reshape(*x.shape[:-1], rows.shape[1])


@operator()
def matmul(x: Array, y: Array) -> Array:
    """Both inputs have two axes or more; the leading ones broadcast."""
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"the inner dimensions differ: {x.shape[-1]} and {y.shape[-2]}")
    if y.ndim == 2:
        return with_leading_axes(product(as_rows(x), y), x)
    return stacked_product(x, y)


@matmul.gradient_of("x")
def matmul_x_gradient(grad: Array, y: Array) -> Array:
    return matmul(grad, swap_last_axes(y))


@matmul.gradient_of("y")
def matmul_y_gradient(grad: Array, x: Array, y_shape: tuple[int, ...]) -> Array:
    if len(y_shape) == 2:
        x, grad = as_rows(x), as_rows(grad)
    return matmul(swap_last_axes(x), grad)


@operator()
def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """`x @ weight + bias`, with `weight` as [inputs, outputs]."""
    output = as_rows(x) @ weight
    if bias is not None:
        output += bias
    return with_leading_axes(output, x)


@linear.check
def check_linear(x: Array, weight: Array, bias: Array | None = None) -> None:
    require_one_float_dtype(x, weight, bias)
    require_rank("weight", weight, 2)
    require_shape("bias", bias, weight.shape[1:])
    if x.shape[-1:] != weight.shape[:1]:
        raise ValueError(f"the input's last dimension must be {weight.shape[0]}")


@linear.fast
def linear_fast(x: Array, weight: Array, bias: Array | None = None) -> Array:
    return with_leading_axes(product(as_rows(x), weight, None, bias), x)


@linear.gradient_of("x")
def linear_x_gradient(grad: Array, weight: Array) -> Array:
    return matmul_x_gradient(grad, weight)


linear.gradient_of("bias")(pass_gradient)


@linear.gradient_of("x", fast=True)
def linear_x_gradient_fast(grad: Array, weight: Array) -> Array:
    return with_leading_axes(product(as_rows(grad), weight.T), grad)


@linear.gradient_of("weight")
def linear_weight_gradient(grad: Array, x: Array) -> Array:
    return matmul(swap_last_axes(as_rows(x)), as_rows(grad))


@linear.gradient_of("weight", fast=True)
def linear_weight_gradient_fast(grad: Array, x: Array, out: Array | None) -> Array:
    return product(as_rows(x).T, as_rows(grad), out)


@linear.gradient_of("bias", fast=True)
def linear_bias_gradient_fast(grad: Array, out: Array | None) -> Array:
    result = np.empty(grad.shape[-1], grad.dtype) if out is None else out
    loops.bias.column_sums(dense(as_rows(grad)), result)
    return result
