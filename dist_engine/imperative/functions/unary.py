"""Further elementwise functions of one tensor. Those with fractional results take integers as float32."""

from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import elementwise, unary


@public()
def cast(x: Any, dtype: DTypeLike) -> VarBase:
    return conversion.as_tensor(x).astype(dtype)


@public()
def square(x: Any) -> VarBase:
    tensor = conversion.as_tensor(x)
    return elementwise.multiply(tensor, tensor)


@public()
def reciprocal(x: Any) -> VarBase:
    return 1.0 / conversion.as_float(x)


@public()
def round(x: Any, decimals: int = 0) -> VarBase:
    """Halves go to the even neighbour."""
    return unary.round_to_even(conversion.as_tensor(x), decimals=decimals)


@public(operators=["__abs__"])
def abs(x: Any) -> VarBase:
    return unary.absolute(conversion.as_tensor(x))


@public()
def sign(x: Any) -> VarBase:
    return unary.sign(conversion.as_tensor(x))


@public()
def floor(x: Any) -> VarBase:
    return unary.floor(conversion.as_tensor(x))


@public()
def ceil(x: Any) -> VarBase:
    return unary.ceil(conversion.as_tensor(x))


@public()
def expm1(x: Any) -> VarBase:
    return unary.expm1(conversion.as_float(x))


@public()
def log1p(x: Any) -> VarBase:
    return unary.log1p(conversion.as_float(x))


@public()
def rsqrt(x: Any) -> VarBase:
    return unary.rsqrt(conversion.as_float(x))


@public()
def sin(x: Any) -> VarBase:
    return unary.sin(conversion.as_float(x))


@public()
def cos(x: Any) -> VarBase:
    return unary.cos(conversion.as_float(x))


@public()
def erf(x: Any) -> VarBase:
    return unary.erf(conversion.as_float(x))


@public()
def isnan(x: Any) -> VarBase:
    return unary.isnan(conversion.as_tensor(x))


@public()
def isinf(x: Any) -> VarBase:
    return unary.isinf(conversion.as_tensor(x))


@public()
def isfinite(x: Any) -> VarBase:
    return unary.isfinite(conversion.as_tensor(x))
