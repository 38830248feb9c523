"""Logarithms to other bases, and trigonometric, hyperbolic and inverse functions."""

import math
from collections.abc import Callable

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import Operator, operator, ufunc_operator
from dist_engine_ops.tensor.elementwise import equal, exp, log, maximum, sqrt, where
from dist_engine_ops.tensor.fusion import ElementwiseOperator, fused
from dist_engine_ops.tensor.unary import absolute, cos

HALF_ROOT_PI = math.sqrt(math.pi) / 2
SERIES_BELOW = 1e-3


def with_slope(name: str, ufunc: np.ufunc, slope: Callable[[Array], Array]) -> Operator:
    op = ufunc_operator(name, ufunc, ElementwiseOperator)

    def gradient(grad: Array, x: Array) -> Array:
        return grad * slope(x)

    gradient.__name__ = f"{name}_gradient"
    op.gradient(fused(gradient))
    return op


log2 = with_slope("log2", np.log2, lambda x: 1 / (x * math.log(2)))
log10 = with_slope("log10", np.log10, lambda x: 1 / (x * math.log(10)))
tan = with_slope("tan", np.tan, lambda x: 1 / (cos(x) * cos(x)))
asin = with_slope("asin", np.arcsin, lambda x: 1 / sqrt((1 - x) * (1 + x)))
acos = with_slope("acos", np.arccos, lambda x: -1 / sqrt((1 - x) * (1 + x)))
atan = with_slope("atan", np.arctan, lambda x: 1 / (1 + x * x))
sinh: Operator = with_slope("sinh", np.sinh, lambda x: cosh(x))
cosh: Operator = with_slope("cosh", np.cosh, sinh)
asinh = with_slope("asinh", np.arcsinh, lambda x: 1 / sqrt(x * x + 1))
acosh = with_slope("acosh", np.arccosh, lambda x: 1 / sqrt((x - 1) * (x + 1)))
atanh = with_slope("atanh", np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)))
atan2 = ufunc_operator("atan2", np.arctan2)


@atan2.gradient_of("x", "y")
@fused
def atan2_gradient(grad: Array, x: Array, y: Array) -> tuple[Array, Array]:
    squares = x * x + y * y
    scaled = grad / where(equal(squares, 0), 1, squares)  # The origin has no slope. Zero keeps NaN out of the weights.
    return scaled * y, -scaled * x


@operator(ElementwiseOperator)
@on_host
def erfinv(x: Array) -> Array:
    from statistics import NormalDist  # It is slow to import, and rarely needed.

    size = np.abs(x, dtype=np.float64)
    tail = np.where(size < 1, (1 - size) / 2, 0.5)
    result = np.vectorize(NormalDist().inv_cdf, otypes=[float])(tail) / -math.sqrt(2)
    # Near 0, where the subtraction from 1 loses the digits, a series stands in.
    t = size * HALF_ROOT_PI
    result = np.select(
        [size < SERIES_BELOW, size < 1, size == 1], [t + t**3 / 3 + t**5 * 7 / 30, result, np.inf], np.nan
    )
    return np.copysign(result, x).astype(x.dtype)


@erfinv.gradient
@fused
def erfinv_gradient(grad: Array, output: Array) -> Array:
    return grad * HALF_ROOT_PI * exp(output * output)


@fused
def logaddexp(x: Array, y: Array) -> Array:
    larger = maximum(x, y)
    shift = where(absolute(larger) < math.inf, larger, 0.0)
    return log(exp(x - shift) + exp(y - shift)) + shift
