"""Elementwise functions of one input, beyond those that the arithmetic's own gradient rules need."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.mapping import mapped
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import exp, where


@operator()
def sign(x: Array) -> Array:
    return np.sign(x)


@operator()
def floor(x: Array) -> Array:
    return np.floor(x)


@operator()
def ceil(x: Array) -> Array:
    return np.ceil(x)


@operator()
def round_to_even(x: Array, *, decimals: int) -> Array:
    return x.round(decimals)


@sign.gradient
@floor.gradient
@ceil.gradient
@round_to_even.gradient
def step_gradient(grad: Array) -> Array:
    return where(False, grad, 0)  # A product with zero would turn an infinite gradient into NaN.


@operator()
def absolute(x: Array) -> Array:
    return np.absolute(x)


@absolute.gradient
def absolute_gradient(grad: Array, x: Array) -> Array:
    return grad * sign(x)


@operator()
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@rsqrt.gradient
def rsqrt_gradient(grad: Array, output: Array) -> Array:
    return -0.5 * grad * output * output * output


@operator()
def log1p(x: Array) -> Array:
    return np.log1p(x)


@log1p.gradient
def log1p_gradient(grad: Array, x: Array) -> Array:
    return grad / (1 + x)


@operator()
def expm1(x: Array) -> Array:
    return np.expm1(x)


@expm1.gradient
def expm1_gradient(grad: Array, x: Array) -> Array:
    return grad * exp(x)


@operator()
def sin(x: Array) -> Array:
    return np.sin(x)


@sin.gradient
def sin_gradient(grad: Array, x: Array) -> Array:
    return grad * cos(x)


@operator()
def cos(x: Array) -> Array:
    return np.cos(x)


@cos.gradient
def cos_gradient(grad: Array, x: Array) -> Array:
    return -grad * sin(x)


@operator()
def erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


@erf.fast
def erf_fast(x: Array) -> Array:
    return mapped(loops.error_function.erf_of_each, x)


@erf.gradient
def erf_gradient(grad: Array, x: Array) -> Array:
    return grad * (2 / math.sqrt(math.pi)) * exp(-x * x)


@operator(differentiable=False)
def bitwise_not(x: Array) -> Array:
    return np.invert(x)


@operator(differentiable=False)
def isnan(x: Array) -> Array:
    return np.isnan(x)


@operator(differentiable=False)
def isinf(x: Array) -> Array:
    return np.isinf(x)


@operator(differentiable=False)
def isfinite(x: Array) -> Array:
    return np.isfinite(x)
