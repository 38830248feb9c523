"""Comparisons, and functions of booleans and bits."""

from typing import Any

from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.conversion import binary
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine_ops.tensor import elementwise, unary


@public()
def equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.equal, x, y)


@public()
def not_equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.not_equal, x, y)


@public(operators=["__lt__"])
def less_than(x: Any, y: Any) -> VarBase:
    return binary(elementwise.less_than, x, y)


@public(operators=["__le__"])
def less_equal(x: Any, y: Any) -> VarBase:
    return binary(elementwise.less_equal, x, y)


@public(operators=["__gt__"])
def greater_than(x: Any, y: Any) -> VarBase:
    return less_than(y, x)


@public(operators=["__ge__"])
def greater_equal(x: Any, y: Any) -> VarBase:
    return less_equal(y, x)


@public(operators=["__and__", "__rand__"])
def bitwise_and(x: Any, y: Any) -> VarBase:
    return binary(elementwise.bitwise_and, x, y)


@public(operators=["__or__", "__ror__"])
def bitwise_or(x: Any, y: Any) -> VarBase:
    return binary(elementwise.bitwise_or, x, y)


@public(operators=["__xor__", "__rxor__"])
def bitwise_xor(x: Any, y: Any) -> VarBase:
    return binary(elementwise.bitwise_xor, x, y)


@public(operators=["__invert__"])
def bitwise_not(x: Any) -> VarBase:
    return unary.bitwise_not(conversion.as_tensor(x))


def _truth(x: Any) -> VarBase:
    return conversion.as_tensor(x).astype(bool)


@public()
def logical_and(x: Any, y: Any) -> VarBase:
    return bitwise_and(_truth(x), _truth(y))


@public()
def logical_or(x: Any, y: Any) -> VarBase:
    return bitwise_or(_truth(x), _truth(y))


@public()
def logical_xor(x: Any, y: Any) -> VarBase:
    return bitwise_xor(_truth(x), _truth(y))


@public()
def logical_not(x: Any) -> VarBase:
    return bitwise_not(_truth(x))


@public()
def isclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    result: VarBase = elementwise.isclose(*conversion.promoted(x, y), rtol=rtol, atol=atol, equal_nan=equal_nan)
    return result


@public()
def allclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    return isclose(x, y, rtol, atol, equal_nan).all()


@public()
def equal_all(x: Any, y: Any) -> VarBase:
    """Whether the shapes and all the elements are equal."""
    return binary(elementwise.equal_all, x, y)


@method_only
def __eq__(x: VarBase, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else equal(x, other)


@method_only
def __ne__(x: VarBase, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else not_equal(x, other)
