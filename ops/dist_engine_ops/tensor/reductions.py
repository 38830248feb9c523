"""Reductions over `axes`, a tuple of non-negative axis numbers."""

import math
from collections.abc import Callable

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import cast, equal, exp, power, where
from dist_engine_ops.tensor.indexing import get_item
from dist_engine_ops.tensor.shapes import broadcast_to, concat, flip, reshape
from dist_engine_ops.tensor.unary import absolute, sign

# np.sum and its kin wrap these, at more cost than a small reduction has.
sum_over: Callable[..., Array] = np.add.reduce
product_over: Callable[..., Array] = np.multiply.reduce
max_over: Callable[..., Array] = np.maximum.reduce
min_over: Callable[..., Array] = np.minimum.reduce


def with_kept_axes(reduced: Array, shape: Shape, axes: Shape) -> Array:
    """A reduction's result, shaped so that it broadcasts against the input."""
    return reshape(reduced, shape=tuple(1 if axis in axes else size for axis, size in enumerate(shape)))


@operator()
def reduce_sum(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return sum_over(x, axes, keepdims=keepdim)


@reduce_sum.gradient
def reduce_sum_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return broadcast_to(with_kept_axes(grad, x_shape, axes), shape=x_shape)


@operator()
def reduce_mean(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return sum_over(x, axes, keepdims=keepdim) / math.prod(x.shape[axis] for axis in axes)


@reduce_mean.gradient
def reduce_mean_gradient(grad: Array, x_shape: Shape, axes: Shape) -> Array:
    return reduce_sum_gradient(grad / math.prod(x_shape[axis] for axis in axes), x_shape, axes)


@operator()
def reduce_max(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    """Equal maxima share the gradient."""
    return max_over(x, axes, keepdims=keepdim)


@operator()
def reduce_min(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return min_over(x, axes, keepdims=keepdim)


@reduce_max.gradient
@reduce_min.gradient
def extreme_gradient(grad: Array, x: Array, output: Array, axes: Shape) -> Array:
    chosen = equal(x, with_kept_axes(output, x.shape, axes))
    grad = with_kept_axes(grad, x.shape, axes)
    ties = reduce_sum(chosen, axes=axes, keepdim=True)
    return where(chosen, grad / cast(ties, dtype=grad.dtype.name), 0)


@operator()
def reduce_prod(x: Array, *, axis: int, keepdim: bool = False) -> Array:
    return product_over(x, axis, x.dtype if x.dtype.kind != "b" else None, keepdims=keepdim)


@reduce_prod.gradient
def reduce_prod_gradient(grad: Array, x: Array, axis: int) -> Array:
    # Dividing the product by each element would fail at zeros.
    after = flip(products_before(flip(x, axes=(axis,)), axis), axes=(axis,))
    return with_kept_axes(grad, x.shape, (axis,)) * products_before(x, axis) * after


def products_before(x: Array, axis: int) -> Array:
    """For each element the product of those before it, over a span that doubles with each round."""

    def part(whole: Array, start: int | None, stop: int | None) -> Array:
        return get_item(whole, pattern=(*[(None, None, None)] * axis, (start, stop, None)))

    ones: Array = where(False, part(x, None, 1), 1)
    result = concat(ones, part(x, None, -1), axis=axis)
    span = 1
    while span < x.shape[axis]:
        result = concat(part(result, None, span), part(result, span, None) * part(result, None, -span), axis=axis)
        span *= 2
    return result


@operator()
def variance(x: Array, *, axes: Shape, correction: float, keepdim: bool = False) -> Array:
    centred = x - reduce_mean(x, axes=axes, keepdim=True)
    return sum_over(centred * centred, axes, keepdims=keepdim) / degrees_of_freedom(x.shape, axes, correction)


@variance.gradient
def variance_gradient(grad: Array, x: Array, axes: Shape, correction: float) -> Array:
    scaled = 2 * with_kept_axes(grad, x.shape, axes) / degrees_of_freedom(x.shape, axes, correction)
    return scaled * (x - reduce_mean(x, axes=axes, keepdim=True))


@operator()
def standard_deviation(x: Array, *, axes: Shape, correction: float, keepdim: bool = False) -> Array:
    def root(values: Array) -> Array:
        return np.sqrt(variance.kernel(values, axes=axes, correction=correction, keepdim=keepdim))

    deviation = root(x)
    if (out_of_range := np.isinf(deviation) | (deviation == 0)).any():  # Squares leave it long before their root does.
        deviation = np.where(out_of_range, root(x.astype(np.float64)), deviation)
    if x.size:  # A rounded mean would leave equal values a deviation, whose slope is not small.
        deviation = deviation * (max_over(x, axes, keepdims=keepdim) != min_over(x, axes, keepdims=keepdim))
    return deviation.astype(x.dtype)


@standard_deviation.gradient
def standard_deviation_gradient(grad: Array, x: Array, output: Array, axes: Shape, correction: float) -> Array:
    # Equal values have no slope. Zero keeps NaN out of the weights.
    constant = equal(output, 0)
    return variance_gradient(where(constant, 0, grad) / (2 * where(constant, 1, output)), x, axes, correction)


def degrees_of_freedom(shape: Shape, axes: Shape, correction: float) -> float:
    return max(math.prod(shape[axis] for axis in axes) - correction, 0)


@operator()
def logsumexp(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    largest = max_over(x, axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    result = np.log(sum_over(np.exp(x - shift), axes, keepdims=True)) + shift
    return result if keepdim else result.squeeze(axes)


@logsumexp.gradient
def logsumexp_gradient(grad: Array, x: Array, output: Array, axes: Shape) -> Array:
    return with_kept_axes(grad, x.shape, axes) * exp(x - with_kept_axes(output, x.shape, axes))


@operator()
def vector_norm(x: Array, *, order: float, axes: Shape, keepdim: bool = False) -> Array:
    """For a finite order other than 0."""
    return sum_over(np.absolute(x) ** order, axes, keepdims=keepdim) ** (1 / order)


@vector_norm.gradient
def vector_norm_gradient(grad: Array, x: Array, output: Array, order: float, axes: Shape) -> Array:
    # Where the norm or an element is zero there may be no slope. Zero keeps NaN out of the weights.
    norm = with_kept_axes(output, x.shape, axes)
    slope = sign(x) if order == 1 else x / where(equal(norm, 0), math.inf, norm)
    if order not in (1, 2):
        slope = sign(slope) * power(where(equal(slope, 0), 1, absolute(slope)), order - 1)
    return where(equal(norm, 0), 0, with_kept_axes(grad, x.shape, axes)) * slope


@operator()
def cumsum(x: Array, *, axis: int) -> Array:
    return x.cumsum(axis)


@cumsum.gradient
def cumsum_gradient(grad: Array, axis: int) -> Array:
    return flip(cumsum(flip(grad, axes=(axis,)), axis=axis), axes=(axis,))


@operator(differentiable=False)
def reduce_all(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return x.all(axes, keepdims=keepdim)


@operator(differentiable=False)
def reduce_any(x: Array, *, axes: Shape, keepdim: bool = False) -> Array:
    return x.any(axes, keepdims=keepdim)


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undo broadcasting: sum `x` over the axes along which `shape` was stretched to reach it."""
    added = len(x.shape) - len(shape)
    if added < 0 or any(size not in (1, x.shape[added + axis]) for axis, size in enumerate(shape)):
        raise ValueError(f"a gradient of shape {list(x.shape)} does not fit a variable of shape {list(shape)}")
    stretched = (added + axis for axis, size in enumerate(shape) if size == 1)
    return reshape(reduce_sum(x, axes=(*range(added), *stretched)), shape=shape)
