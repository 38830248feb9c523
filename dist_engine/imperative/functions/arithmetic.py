"""Elementwise functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dist_engine.imperative.functions import conversion
from dist_engine_ops import elementwise
from dist_engine_ops.registry import Operator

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


def equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.equal, x, y)


def not_equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.not_equal, x, y)


def less_than(x: Any, y: Any) -> VarBase:
    return binary(elementwise.less_than, x, y)


def less_equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.less_equal, x, y)


def greater_than(x: Any, y: Any) -> VarBase:
    return less_than(y, x)


def greater_equal(x: Any, y: Any) -> VarBase:
    return less_equal(y, x)


def bitwise_and(x: Any, y: Any) -> VarBase:
    return binary(elementwise.bitwise_and, x, y)


def bitwise_or(x: Any, y: Any) -> VarBase:
    return binary(elementwise.bitwise_or, x, y)


def scale(x: VarBase, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> VarBase:
    scaled = add(multiply(x, scale), bias) if bias_after_scale else multiply(add(x, bias), scale)
    return scaled.astype(x.dtype)


def where(condition: Any, x: Any, y: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(condition), *conversion.promoted(x, y))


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
