"""Elementwise functions that only hand their operands to an operator. Operands broadcast."""

from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_float, as_tensor, promoted
from dist_engine.imperative.functions.registry import public, public_as
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn import activations
from dist_engine_ops.tensor import elementwise, transcendental, unary


def _of_one(name: str, op: Operator, convert: Callable[[Any], VarBase], **options: Any) -> Callable[..., VarBase]:
    """`as_float` suits an operator with fractional results: it takes integers as float32."""
    return public_as(name, lambda x: op(convert(x)), **{"in_place": True} | options)


def _of_two(name: str, op: Operator, **options: Any) -> Callable[..., VarBase]:
    return public_as(name, lambda x, y: op(*promoted(x, y)), **{"in_place": True} | options)


def _comparison(name: str, op: Operator, **options: Any) -> Callable[..., VarBase]:
    return _of_two(name, op, in_place="rebind", **options)


add = _of_two("add", elementwise.add, operators=["__add__"], reflected="__radd__")
subtract = _of_two("subtract", elementwise.subtract, aliases=["sub"], operators=["__sub__"], reflected="__rsub__")
multiply = _of_two("multiply", elementwise.multiply, aliases=["mul"], operators=["__mul__"], reflected="__rmul__")
pow = _of_two("pow", elementwise.power, operators=["__pow__"], reflected="__rpow__")
floor_divide = _of_two("floor_divide", elementwise.floor_divide, operators=["__floordiv__"], reflected="__rfloordiv__")
remainder = _of_two("remainder", elementwise.remainder, aliases=["mod"], operators=["__mod__"], reflected="__rmod__")
maximum = _of_two("maximum", elementwise.maximum)
minimum = _of_two("minimum", elementwise.minimum)
equal = _comparison("equal", elementwise.equal, aliases=["eq"])
not_equal = _comparison("not_equal", elementwise.not_equal, aliases=["ne"])
less_than = _comparison("less_than", elementwise.less_than, aliases=["lt"], operators=["__lt__"])
less_equal = _comparison("less_equal", elementwise.less_equal, aliases=["le"], operators=["__le__"])
equal_all = _of_two("equal_all", elementwise.equal_all, in_place=False)
equal_all.__doc__ = "Whether the shapes and all the elements are equal."
bitwise_and = _of_two("bitwise_and", elementwise.bitwise_and, operators=["__and__", "__rand__"])
bitwise_or = _of_two("bitwise_or", elementwise.bitwise_or, operators=["__or__", "__ror__"])
bitwise_xor = _of_two("bitwise_xor", elementwise.bitwise_xor, operators=["__xor__", "__rxor__"])

neg = _of_one("neg", elementwise.negative, as_tensor, operators=["__neg__"])
exp = _of_one("exp", elementwise.exp, as_float)
log = _of_one("log", elementwise.log, as_float)
sqrt = _of_one("sqrt", elementwise.sqrt, as_float)
tanh = _of_one("tanh", elementwise.tanh, as_float)
bitwise_not = _of_one("bitwise_not", unary.bitwise_not, as_tensor, operators=["__invert__"])
abs = _of_one("abs", unary.absolute, as_tensor, operators=["__abs__"])
sign = _of_one("sign", unary.sign, as_tensor)
floor = _of_one("floor", unary.floor, as_tensor)
ceil = _of_one("ceil", unary.ceil, as_tensor)
expm1 = _of_one("expm1", unary.expm1, as_float)
log1p = _of_one("log1p", unary.log1p, as_float)
rsqrt = _of_one("rsqrt", unary.rsqrt, as_float)
sin = _of_one("sin", unary.sin, as_float)
cos = _of_one("cos", unary.cos, as_float)
erf = _of_one("erf", unary.erf, as_float)
log2 = _of_one("log2", transcendental.log2, as_float)
log10 = _of_one("log10", transcendental.log10, as_float)
tan = _of_one("tan", transcendental.tan, as_float)
asin = _of_one("asin", transcendental.asin, as_float)
acos = _of_one("acos", transcendental.acos, as_float)
atan = _of_one("atan", transcendental.atan, as_float)
sinh = _of_one("sinh", transcendental.sinh, as_float)
cosh = _of_one("cosh", transcendental.cosh, as_float)
asinh = _of_one("asinh", transcendental.asinh, as_float)
acosh = _of_one("acosh", transcendental.acosh, as_float)
atanh = _of_one("atanh", transcendental.atanh, as_float)
erfinv = _of_one("erfinv", transcendental.erfinv, as_float)
sigmoid = _of_one("sigmoid", activations.sigmoid, as_float)
isnan = _of_one("isnan", unary.isnan, as_tensor, in_place=False)
isinf = _of_one("isinf", unary.isinf, as_tensor, in_place=False)
isfinite = _of_one("isfinite", unary.isfinite, as_tensor, in_place=False)


@public(in_place="rebind")
def cast(x: Any, dtype: DTypeLike) -> VarBase:
    return as_tensor(x).astype(dtype)


@public(in_place=True)
def square(x: Any) -> VarBase:
    tensor = as_tensor(x)
    return elementwise.multiply(tensor, tensor)


@public(in_place=True)
def reciprocal(x: Any) -> VarBase:
    return 1.0 / as_float(x)


@public(in_place=True)
def round(x: Any, decimals: int = 0) -> VarBase:
    """Halves go to the even neighbour."""
    return unary.round_to_even(as_tensor(x), decimals=decimals)


@public()
def atan2(x: Any, y: Any) -> VarBase:
    """The angle whose tangent is `x / y`."""
    x, y = promoted(as_tensor(x), as_tensor(y))
    return transcendental.atan2(as_float(x), as_float(y))
