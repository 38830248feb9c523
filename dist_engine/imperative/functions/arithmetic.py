"""Elementwise arithmetic. Operands broadcast."""

from typing import Any

from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.conversion import binary
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import elementwise


@public(operators=["__add__"], reflected="__radd__", in_place=True)
def add(x: Any, y: Any) -> VarBase:
    return binary(elementwise.add, x, y)


@public(operators=["__sub__"], reflected="__rsub__", in_place=True)
def subtract(x: Any, y: Any) -> VarBase:
    return binary(elementwise.subtract, x, y)


@public(operators=["__mul__"], reflected="__rmul__", in_place=True)
def multiply(x: Any, y: Any) -> VarBase:
    return binary(elementwise.multiply, x, y)


@public(operators=["__truediv__"], reflected="__rtruediv__")
def divide(x: Any, y: Any) -> VarBase:
    x, y = conversion.promoted(x, y)
    return binary(elementwise.divide, *(v if isinstance(v, int | float) else conversion.as_float(v) for v in (x, y)))


@public(operators=["__pow__"], reflected="__rpow__")
def pow(x: Any, y: Any) -> VarBase:
    return binary(elementwise.power, x, y)


@public(operators=["__floordiv__"], reflected="__rfloordiv__")
def floor_divide(x: Any, y: Any) -> VarBase:
    return binary(elementwise.floor_divide, x, y)


@public(aliases=["mod"], operators=["__mod__"], reflected="__rmod__")
def remainder(x: Any, y: Any) -> VarBase:
    return binary(elementwise.remainder, x, y)


@public()
def maximum(x: Any, y: Any) -> VarBase:
    return binary(elementwise.maximum, x, y)


@public()
def minimum(x: Any, y: Any) -> VarBase:
    return binary(elementwise.minimum, x, y)


@public()
def clip(x: VarBase, min: Any = None, max: Any = None) -> VarBase:
    """The bounds are numbers or tensors, and get no gradient."""
    x = conversion.as_tensor(x)
    if x.dtype.kind != "f" and (isinstance(min, float) or isinstance(max, float)):
        x = conversion.as_float(x)
    return elementwise.clip(x, _clip_bound(min, x), _clip_bound(max, x))


def _clip_bound(bound: Any, x: VarBase) -> Any:
    bound = None if bound is None else conversion.operand(bound, x.dtype)
    return bound.squeeze() if getattr(bound, "size", 0) == 1 else bound


@public(in_place=True)
def scale(x: VarBase, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> VarBase:
    scaled = add(multiply(x, scale), bias) if bias_after_scale else multiply(add(x, bias), scale)
    return scaled.astype(x.dtype)


@public()
def where(condition: Any, x: Any, y: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(condition), *conversion.promoted(x, y))


@public()
def masked_fill(x: VarBase, mask: Any, value: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(mask), conversion.operand(value, x.dtype), x)


@public(operators=["__neg__"])
def neg(x: Any) -> VarBase:
    return elementwise.negative(conversion.as_tensor(x))


@public()
def exp(x: Any) -> VarBase:
    return elementwise.exp(conversion.as_float(x))


@public()
def log(x: Any) -> VarBase:
    return elementwise.log(conversion.as_float(x))


@public()
def sqrt(x: Any) -> VarBase:
    return elementwise.sqrt(conversion.as_float(x))


@public()
def tanh(x: Any) -> VarBase:
    return elementwise.tanh(conversion.as_float(x))
