"""Comparisons, and functions of booleans and bits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dist_engine.imperative.functions import arithmetic, conversion
from dist_engine_ops.tensor import elementwise, unary

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def equal(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.equal, x, y)


def not_equal(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.not_equal, x, y)


def less_than(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.less_than, x, y)


def less_equal(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.less_equal, x, y)


def greater_than(x: Any, y: Any) -> VarBase:
    return less_than(y, x)


def greater_equal(x: Any, y: Any) -> VarBase:
    return less_equal(y, x)


def bitwise_and(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.bitwise_and, x, y)


def bitwise_or(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.bitwise_or, x, y)


def bitwise_xor(x: Any, y: Any) -> VarBase:
    return arithmetic.binary(elementwise.bitwise_xor, x, y)


def bitwise_not(x: Any) -> VarBase:
    return unary.bitwise_not(conversion.as_tensor(x))


def truth(x: Any) -> VarBase:
    return conversion.as_tensor(x).astype(bool)


def logical_and(x: Any, y: Any) -> VarBase:
    return bitwise_and(truth(x), truth(y))


def logical_or(x: Any, y: Any) -> VarBase:
    return bitwise_or(truth(x), truth(y))


def logical_xor(x: Any, y: Any) -> VarBase:
    return bitwise_xor(truth(x), truth(y))


def logical_not(x: Any) -> VarBase:
    return bitwise_not(truth(x))


def isclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    result: VarBase = elementwise.isclose(*conversion.promoted(x, y), rtol=rtol, atol=atol, equal_nan=equal_nan)
    return result


def allclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    return isclose(x, y, rtol, atol, equal_nan).all()


def equal_all(x: Any, y: Any) -> VarBase:
    """Whether the shapes and all the elements are equal."""
    return arithmetic.binary(elementwise.equal_all, x, y)
