"""Running sums and products."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, is_channels_last
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import where
from dist_engine_ops.tensor.indexing import get_item
from dist_engine_ops.tensor.layouts import contiguous, is_large
from dist_engine_ops.tensor.shapes import concat, flip


def scanned(x: Array, axis: int, multiply: bool = False, backwards: bool = False) -> Array:
    if is_channels_last(x):
        order = [0, *range(2, x.ndim), 1]
        result = scanned(contiguous(x.transpose(order)), order.index(axis), multiply, backwards)
        return np.moveaxis(result, -1, 1)
    rows = contiguous(x).reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    result = np.empty_like(rows)
    threads.by_rows(loops.scans.scan, (rows, result), multiply, backwards)
    return result.reshape(x.shape)


@operator()
def cumsum(x: Array, *, axis: int) -> Array:
    return x.cumsum(axis)


@cumsum.fast
def cumsum_fast(x: Array, *, axis: int) -> Array:
    return NotImplemented if not is_large(x) else scanned(x, axis)


@cumsum.gradient
def cumsum_gradient(grad: Array, axis: int) -> Array:
    return flip(cumsum(flip(grad, axes=(axis,)), axis=axis), axes=(axis,))


@cumsum.gradient_of("x", fast=True)
def cumsum_gradient_fast(grad: Array, axis: int) -> Array:
    return cumsum_gradient(grad, axis) if not is_large(grad) else scanned(grad, axis, backwards=True)


@operator()
def cumprod(x: Array, *, axis: int) -> Array:
    return x.cumprod(axis, x.dtype)


@cumprod.fast
def cumprod_fast(x: Array, *, axis: int) -> Array:
    return NotImplemented if not is_large(x) else scanned(x, axis, multiply=True)


@cumprod.gradient
def cumprod_gradient(grad: Array, x: Array, axis: int) -> Array:
    """Each later gradient is weighted by the factors in between, over a span that doubles with each round."""
    factors = part(x, axis, 1, None)
    span = 1
    while span < x.shape[axis]:
        earlier = part(grad, axis, None, -span) + factors * part(grad, axis, span, None)
        grad = concat(earlier, part(grad, axis, -span, None), axis=axis)
        factors = part(factors, axis, None, -span) * part(factors, axis, span, None)
        span *= 2
    return grad * products_before(x, axis)


@cumprod.gradient_of("x", fast=True)
def cumprod_gradient_fast(grad: Array, x: Array, output: Array, axis: int) -> Array:
    if not is_large(x) or not can_be_divided(output):
        return cumprod_gradient(grad, x, axis)
    return scanned(grad * output, axis, backwards=True) / x


def can_be_divided(products: Array) -> bool:
    """Whether they hold their factors, as those that are zero or near the ends of the range do not."""
    sizes, limits = np.abs(products), np.finfo(products.dtype)
    return bool(limits.tiny**0.5 <= sizes.min() and sizes.max() <= limits.max**0.5)


def part(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return get_item(x, pattern=(*[(None, None, None)] * axis, (start, stop, None)))


def products_before(x: Array, axis: int) -> Array:
    """For each element the product of those before it, over a span that doubles with each round."""
    ones: Array = where(False, part(x, axis, None, 1), 1)
    result = concat(ones, part(x, axis, None, -1), axis=axis)
    span = 1
    while span < x.shape[axis]:
        later = part(result, axis, span, None) * part(result, axis, None, -span)
        result = concat(part(result, axis, None, span), later, axis=axis)
        span *= 2
    return result
