"""Reductions over `axes`, a tuple of non-negative axis numbers."""

import math
from functools import lru_cache

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import cast, equal, exp, power, where
from dist_engine_ops.tensor.fusion import fused
from dist_engine_ops.tensor.layouts import is_large
from dist_engine_ops.tensor.reducing import reduced
from dist_engine_ops.tensor.scans import can_be_divided, products_before
from dist_engine_ops.tensor.shapes import broadcast_to, flip, reshape
from dist_engine_ops.tensor.unary import absolute, sign


def with_kept_axes(result: Array, shape: Shape, axes: Shape) -> Array:
    """A reduction's result, shaped so that it broadcasts against the input."""
    return reshape(result, shape=tuple([1 if axis in axes else size for axis, size in enumerate(shape)]))


def count_over(shape: Shape, axes: Shape) -> int:
    return math.prod(map(shape.__getitem__, axes))


@operator()
def reduce_sum(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return reduced(np.add, x, axes, keepdim)


@reduce_sum.gradient
def reduce_sum_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return broadcast_to(with_kept_axes(grad, x_shape, axes), shape=x_shape)


@operator()
def reduce_mean(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return reduced(np.add, x, axes, keepdim) / count_over(x.shape, axes)


@reduce_mean.gradient
def reduce_mean_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return reduce_sum_gradient(grad / count_over(x_shape, axes), x_shape, axes)


@operator()
def reduce_max(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    """Equal maxima share the gradient."""
    return reduced(np.maximum, x, axes, keepdim)


@operator()
def reduce_min(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return reduced(np.minimum, x, axes, keepdim)


@reduce_max.gradient
@reduce_min.gradient
def extreme_gradient(grad: Array, x: Array, output: Array, axes: Shape) -> Array:
    chosen = equal(x, with_kept_axes(output, x.shape, axes))
    grad = with_kept_axes(grad, x.shape, axes)
    ties = reduce_sum(chosen, axes=axes, keepdim=True)
    return where(chosen, grad / cast(ties, dtype=grad.dtype.name), 0)


@reduce_max.gradient_of("x", fast=True)
@reduce_min.gradient_of("x", fast=True)
def extreme_gradient_fast(grad: Array, x: Array, output: Array, axes: Shape) -> Array:
    extreme = with_kept_axes(output, x.shape, axes)
    ties = reduced(np.add, x, axes, True, np.equal, extreme).astype(grad.dtype, copy=False)
    return where_equal(with_kept_axes(grad, x.shape, axes) / ties, extreme, x)


@fused
def where_equal(share: Array, extreme: Array, x: Array) -> Array:
    return where(equal(x, extreme), share, 0)


@operator()
def reduce_prod(x: Array, *, axis: int, keepdim: bool = False) -> Array:
    product = reduced(np.multiply, x, (axis,), keepdim)
    return product.astype(x.dtype) if x.dtype.kind in "iu" else product  # NumPy widens small integers.


@reduce_prod.gradient
def reduce_prod_gradient(grad: Array, x: Array, axis: int) -> Array:
    # Dividing the product by each element would fail at zeros.
    after = flip(products_before(flip(x, axes=(axis,)), axis), axes=(axis,))
    return with_kept_axes(grad, x.shape, (axis,)) * products_before(x, axis) * after


@reduce_prod.gradient_of("x", fast=True)
def reduce_prod_gradient_fast(grad: Array, x: Array, output: Array, axis: int) -> Array:
    if not is_large(x) or not can_be_divided(output):
        return reduce_prod_gradient(grad, x, axis)
    return scaled_quotient(*(with_kept_axes(each, x.shape, (axis,)) for each in (grad, output)), x)


@fused
def scaled_quotient(scale: Array, numerator: Array, denominator: Array) -> Array:
    return scale * (numerator / denominator)


@operator()
def variance(x: Array, *, axes: Shape, correction: float, keepdim: bool = False) -> Array:
    squares = reduced(np.add, x, axes, keepdim, squared_distance, reduce_mean(x, axes=axes, keepdim=True))
    return squares / degrees_of_freedom(x.shape, axes, correction)


def square(x: Array) -> Array:
    return x * x


def squared_distance(x: Array, mean: Array) -> Array:
    return square(x - mean)


@variance.gradient
def variance_gradient(grad: Array, x: Array, axes: Shape, correction: float) -> Array:
    scaled = 2 * with_kept_axes(grad, x.shape, axes) / degrees_of_freedom(x.shape, axes, correction)
    return scaled_distance(scaled, reduce_mean(x, axes=axes, keepdim=True), x)


@fused
def scaled_distance(scale: Array, mean: Array, x: Array) -> Array:
    return scale * (x - mean)


@operator()
def standard_deviation(x: Array, *, axes: Shape, correction: float, keepdim: bool = False) -> Array:
    def root(values: Array) -> Array:
        return np.sqrt(variance.kernel(values, axes=axes, correction=correction, keepdim=keepdim))

    deviation = root(x)
    if (out_of_range := np.isinf(deviation) | (deviation == 0)).any():  # Squares leave it long before their root does.
        deviation = np.where(out_of_range, root(x.astype(np.float64)), deviation)
    if x.size:  # A rounded mean would leave equal values a deviation, whose slope is not small.
        deviation = deviation * (reduced(np.maximum, x, axes, keepdim) != reduced(np.minimum, x, axes, keepdim))
    return deviation.astype(x.dtype)


@standard_deviation.gradient
def standard_deviation_gradient(grad: Array, x: Array, output: Array, axes: Shape, correction: float) -> Array:
    # Equal values have no slope. Zero keeps NaN out of the weights.
    constant = equal(output, 0)
    return variance_gradient(where(constant, 0, grad) / (2 * where(constant, 1, output)), x, axes, correction)


def degrees_of_freedom(shape: Shape, axes: Shape, correction: float) -> float:
    return max(count_over(shape, axes) - correction, 0)


@operator()
def logsumexp(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    largest = reduced(np.maximum, x, axes, True) if x.size else reduced(np.add, x, axes, True)
    shift = np.where(np.isfinite(largest), largest, 0)
    result = np.log(reduced(np.add, x, axes, True, shifted_exp, shift)) + shift
    return result if keepdim else result.squeeze(axes)


def shifted_exp(x: Array, shift: Array) -> Array:
    return np.exp(x - shift)


@logsumexp.gradient
def logsumexp_gradient(grad: Array, x: Array, output: Array, axes: Shape) -> Array:
    return scaled_exp(with_kept_axes(grad, x.shape, axes), with_kept_axes(output, x.shape, axes), x)


@fused
def scaled_exp(scale: Array, shift: Array, x: Array) -> Array:
    return scale * exp(x - shift)


@operator()
def vector_norm(x: Array, *, order: float, axes: Shape, keepdim: bool = False) -> Array:
    """For a finite order other than 0."""
    if order in (1, 2) and x.dtype.kind == "f":
        return reduced(np.add, x, axes, keepdim, square if order == 2 else np.absolute) ** (1 / order)
    return reduced(np.add, power(absolute(x), order), axes, keepdim) ** (1 / order)


@vector_norm.gradient
def vector_norm_gradient(grad: Array, x: Array, output: Array, order: float, axes: Shape) -> Array:
    # Where the norm or an element is zero there may be no slope. Zero keeps NaN out of the weights.
    norm = with_kept_axes(output, x.shape, axes)
    scale = where(equal(norm, 0), 0, with_kept_axes(grad, x.shape, axes))
    if order == 1:
        return scale * sign(x)
    divisor = where(equal(norm, 0), math.inf, norm)
    if order == 2:
        return scaled_quotient(scale, x, divisor)
    slope = x / divisor
    return scale * sign(slope) * power(where(equal(slope, 0), 1, absolute(slope)), order - 1)


@operator(differentiable=False)
def reduce_all(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return reduced(np.minimum, x, axes, keepdim) if is_partial(x, axes) else x.all(axes, keepdims=keepdim)


@operator(differentiable=False)
def reduce_any(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return reduced(np.maximum, x, axes, keepdim) if is_partial(x, axes) else x.any(axes, keepdims=keepdim)


def is_partial(x: Array, axes: Shape) -> bool:
    """Whether some axes of a large mask are reduced. Over all of them, NumPy stops as soon as it knows the answer."""
    return is_large(x) and x.dtype == bool and len(axes) < x.ndim


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undo broadcasting: sum `x` over the axes along which `shape` was stretched to reach it."""
    return reshape(reduce_sum(x, axes=stretched_axes(tuple(x.shape), shape)), shape=shape)


@lru_cache(maxsize=1024)
def stretched_axes(whole: Shape, shape: Shape) -> Shape:
    added = len(whole) - len(shape)
    if added < 0 or any(size not in (1, whole[added + axis]) for axis, size in enumerate(shape)):
        raise ValueError(f"a gradient of shape {list(whole)} does not fit a variable of shape {list(shape)}")
    return (*range(added), *(added + axis for axis, size in enumerate(shape) if size == 1))
