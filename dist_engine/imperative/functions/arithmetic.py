"""Elementwise arithmetic. Operands broadcast."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dist_engine.imperative.functions import conversion
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.tensor import elementwise

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def binary(op: Operator, x: Any, y: Any) -> VarBase:
    result: VarBase = op(*conversion.promoted(x, y))
    return result


def add(x: Any, y: Any) -> VarBase:
    return binary(elementwise.add, x, y)


def subtract(x: Any, y: Any) -> VarBase:
    return binary(elementwise.subtract, x, y)


def multiply(x: Any, y: Any) -> VarBase:
    return binary(elementwise.multiply, x, y)


def divide(x: Any, y: Any) -> VarBase:
    x, y = conversion.promoted(x, y)
    return binary(elementwise.divide, *(v if isinstance(v, int | float) else conversion.as_float(v) for v in (x, y)))


def pow(x: Any, y: Any) -> VarBase:
    return binary(elementwise.power, x, y)


def floor_divide(x: Any, y: Any) -> VarBase:
    return binary(elementwise.floor_divide, x, y)


def remainder(x: Any, y: Any) -> VarBase:
    return binary(elementwise.remainder, x, y)


def maximum(x: Any, y: Any) -> VarBase:
    return binary(elementwise.maximum, x, y)


def minimum(x: Any, y: Any) -> VarBase:
    return binary(elementwise.minimum, x, y)


def clip(x: VarBase, min: Any = None, max: Any = None) -> VarBase:
    """The bounds are numbers or tensors, and get no gradient."""
    x = conversion.as_tensor(x)
    if x.dtype.kind != "f" and (isinstance(min, float) or isinstance(max, float)):
        x = conversion.as_float(x)
    return elementwise.clip(x, clip_bound(min, x), clip_bound(max, x))


def clip_bound(bound: Any, x: VarBase) -> Any:
    bound = None if bound is None else conversion.operand(bound, x.dtype)
    return bound.squeeze() if getattr(bound, "size", 0) == 1 else bound


def scale(x: VarBase, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> VarBase:
    scaled = add(multiply(x, scale), bias) if bias_after_scale else multiply(add(x, bias), scale)
    return scaled.astype(x.dtype)


def where(condition: Any, x: Any, y: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(condition), *conversion.promoted(x, y))


def masked_fill(x: VarBase, mask: Any, value: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(mask), conversion.operand(value, x.dtype), x)


def neg(x: Any) -> VarBase:
    return elementwise.negative(conversion.as_tensor(x))


def exp(x: Any) -> VarBase:
    return elementwise.exp(conversion.as_float(x))


def log(x: Any) -> VarBase:
    return elementwise.log(conversion.as_float(x))


def sqrt(x: Any) -> VarBase:
    return elementwise.sqrt(conversion.as_float(x))


def tanh(x: Any) -> VarBase:
    return elementwise.tanh(conversion.as_float(x))
