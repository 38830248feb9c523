"""Comparisons, and functions of booleans and bits."""

from typing import Any

from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.elementwise import (
    equal,
    less_equal,
    less_than,
    not_equal,
)
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine_ops.tensor import elementwise


@public(aliases=["gt"], operators=["__gt__"], in_place="rebind")
def greater_than(x: Any, y: Any) -> VarBase:
    return less_than(y, x)


@public(aliases=["ge"], operators=["__ge__"], in_place="rebind")
def greater_equal(x: Any, y: Any) -> VarBase:
    return less_equal(y, x)


def _truth(x: Any) -> VarBase:
    return conversion.as_tensor(x).astype(bool)


@public(in_place="rebind")
def logical_and(x: Any, y: Any) -> VarBase:
    return _truth(x) & _truth(y)


@public(in_place="rebind")
def logical_or(x: Any, y: Any) -> VarBase:
    return _truth(x) | _truth(y)


@public(in_place="rebind")
def logical_xor(x: Any, y: Any) -> VarBase:
    return _truth(x) ^ _truth(y)


@public(in_place="rebind")
def logical_not(x: Any) -> VarBase:
    return ~_truth(x)


@public()
def isclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    result: VarBase = elementwise.isclose(*conversion.promoted(x, y), rtol=rtol, atol=atol, equal_nan=equal_nan)
    return result


@public()
def allclose(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> VarBase:
    return isclose(x, y, rtol, atol, equal_nan).all()


@method_only
def __eq__(x: VarBase, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else equal(x, other)


@method_only
def __ne__(x: VarBase, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else not_equal(x, other)
