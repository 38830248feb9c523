"""Elementwise functions of one input, beyond those that the arithmetic's own gradient rules need."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import gpu
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator, ufunc_operator
from dist_engine_ops.tensor.elementwise import equal, exp, where
from dist_engine_ops.tensor.fusion import ElementwiseOperator, fused

sign = ufunc_operator("sign", np.sign, ElementwiseOperator)
floor = ufunc_operator("floor", np.floor)
ceil = ufunc_operator("ceil", np.ceil)
absolute = ufunc_operator("absolute", np.absolute)
log1p = ufunc_operator("log1p", np.log1p, ElementwiseOperator)
expm1 = ufunc_operator("expm1", np.expm1, ElementwiseOperator)
sin = ufunc_operator("sin", np.sin, ElementwiseOperator)
cos = ufunc_operator("cos", np.cos, ElementwiseOperator)
bitwise_not = ufunc_operator("bitwise_not", np.invert, differentiable=False)
isnan = ufunc_operator("isnan", np.isnan, differentiable=False)
isinf = ufunc_operator("isinf", np.isinf, differentiable=False)
isfinite = ufunc_operator("isfinite", np.isfinite, differentiable=False)


@operator()
def round_to_even(x: Array, *, decimals: int) -> Array:
    return x.round(decimals)


@sign.gradient
@floor.gradient
@ceil.gradient
@round_to_even.gradient
@fused
def step_gradient(grad: Array) -> Array:
    return where(False, grad, 0)  # A product with zero would turn an infinite gradient into NaN.


@absolute.gradient
@fused
def absolute_gradient(grad: Array, x: Array) -> Array:
    if x.dtype.kind != "c":
        return grad * sign(x)
    size = absolute(x)
    return grad * x / where(equal(size, 0), math.inf, size)


@operator(ElementwiseOperator)
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@rsqrt.gradient
@fused
def rsqrt_gradient(grad: Array, output: Array) -> Array:
    return -0.5 * grad * output * output * output


@log1p.gradient
@fused
def log1p_gradient(grad: Array, x: Array) -> Array:
    return grad / (1 + x)


@expm1.gradient
@fused
def expm1_gradient(grad: Array, x: Array) -> Array:
    return grad * exp(x)


@sin.gradient
@fused
def sin_gradient(grad: Array, x: Array) -> Array:
    return grad * cos(x)


@cos.gradient
@fused
def cos_gradient(grad: Array, x: Array) -> Array:
    return -grad * sin(x)


@operator(ElementwiseOperator)
def erf(x: Array) -> Array:
    if isinstance(x, gpu.GpuArray):
        return gpu.erf(x)
    values = np.array(x, np.promote_types(x.dtype, "float32"), order="C")
    loops.error_function.erf_in_place(values.reshape(-1))
    return values.astype(x.dtype, copy=False)


@erf.gradient
@fused
def erf_gradient(grad: Array, x: Array) -> Array:
    return grad * (2 / math.sqrt(math.pi)) * exp(-x * x)
