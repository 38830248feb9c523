"""Elementwise arithmetic that settles its own dtypes. Operands broadcast."""

import functools
import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from dist_engine.imperative.core import spellings
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.inplace import overwrite
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.elementwise import add, multiply, tanh  # noqa: F401 (the first release's pickles look for tanh here)
from dist_engine.imperative.functions.registry import METHODS, public
from dist_engine_ops.tensor import elementwise, transcendental


@public(aliases=["div"], operators=["__truediv__"], reflected="__rtruediv__", in_place=True)
def divide(x: Any, y: Any) -> VarBase:
    x, y = conversion.promoted(x, y)
    x, y = (value if isinstance(value, int | float) else conversion.as_float(value) for value in (x, y))
    quotient: VarBase = elementwise.divide(x, y)
    return quotient


def _augmented_assignment(x: VarBase, y: Any) -> Any:
    """Python goes on to the plain operator. State on the left, outside a graph, is an update written for PyTorch."""
    if x.node is None:
        is_updated = not x.stop_gradient and not tracer.grad_enabled
        if is_updated or x.holds_state():
            spellings.check_augmented_assignment(is_trained=is_updated)
    return NotImplemented


METHODS.update(dict.fromkeys(["__iadd__", "__isub__", "__imul__", "__itruediv__"], _augmented_assignment))


@public(aliases=["clamp"], in_place=True)
def clip(x: VarBase, min: Any = None, max: Any = None) -> VarBase:
    """The bounds are numbers or tensors, and get no gradient."""
    x = conversion.as_tensor(x)
    if x.dtype.kind != "f" and (isinstance(min, float) or isinstance(max, float)):
        x = conversion.as_float(x)
    return elementwise.clip(safe_to_save(x), _clip_bound(min, x), _clip_bound(max, x))


def safe_to_save(x: VarBase) -> VarBase:
    """A copy of a view, whose values backward needs after `y[:, :2] = y[:, :2].clip(0, 1)`."""
    return x.clone() if x.base is not None and not x.stop_gradient else x


def _clip_bound(bound: Any, x: VarBase) -> Any:
    bound = None if bound is None else conversion.operand(bound, x.dtype)
    return bound.squeeze() if getattr(bound, "size", 0) == 1 else bound


@public(in_place=True)
def scale(x: VarBase, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> VarBase:
    scaled = add(multiply(x, scale), bias) if bias_after_scale else multiply(add(x, bias), scale)
    return scaled.astype(x.dtype)


@overload
def where(condition: Any) -> tuple[VarBase, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any) -> VarBase: ...
@public()
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """With the condition alone, the positions where it holds: a vector for each axis."""
    condition = conversion.as_tensor(condition)
    if x is None and y is None:
        return condition.nonzero(as_tuple=True)
    if x is None or y is None:
        raise TypeError(f"where at {user_line()} takes both x and y, or neither")
    if condition.dtype.kind != "b" and isinstance(x, VarBase) and x.dtype.kind == "b":
        raise TypeError(f"where at {user_line()}: the condition comes first, even in the method")
    return elementwise.where(condition, *conversion.promoted(x, y))


@public()
def where_(condition: Any, x: VarBase, y: Any) -> VarBase:
    return overwrite(x, "where_", lambda x, condition, y: where(condition, x, y), condition, y)


@public(in_place=True)
def masked_fill(x: VarBase, mask: Any, value: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(mask), conversion.operand(value, x.dtype), x)


@public(method=False)
def add_n(inputs: VarBase | Sequence[VarBase]) -> VarBase:
    terms = [inputs] if isinstance(inputs, VarBase) else inputs
    if not terms or any(term.shape != terms[0].shape for term in terms):
        raise ValueError(f"add_n at {user_line()} needs tensors of one shape, not {[term.shape for term in terms]}")
    return functools.reduce(add, terms) if len(terms) > 1 else terms[0].clone()


@public(in_place=True)
def lerp(x: VarBase, y: VarBase, weight: Any) -> VarBase:
    if type(weight) is float and type(x) is type(y) is VarBase and x.dtype == y.dtype and x.dtype.kind == "f":
        return elementwise.lerp(x, y, weight=weight)
    return x + (y - x).multiply(weight)


@public(in_place=True)
def nan_to_num(x: VarBase, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> VarBase:
    """Infinities become the dtype's largest numbers by default."""
    if x.is_complex():
        return nan_to_num(x.as_real(), nan, posinf, neginf).as_complex()
    if x.dtype.kind != "f":
        return x.clone()
    largest = float(np.finfo(x.dtype).max)
    result = masked_fill(x, x.isnan(), nan)
    result = masked_fill(result, x == math.inf, largest if posinf is None else posinf)
    return masked_fill(result, x == -math.inf, -largest if neginf is None else neginf)


@public(in_place=True)
def trunc(input: VarBase) -> VarBase:
    return elementwise.where(input < 0, input.ceil(), input.floor())


@public(in_place=True)
def frac(x: VarBase) -> VarBase:
    return x - trunc(x)


@public(in_place=True)
def logit(x: VarBase, eps: float | None = None) -> VarBase:
    """With `eps`, of `x` clipped to that far from 0 and 1."""
    x = clip(x, eps, 1 - eps) if eps else x
    return (x / (1 - x)).log()


@public()
def logaddexp(x: VarBase, y: VarBase) -> VarBase:
    operands = conversion.promoted(conversion.as_float(x), conversion.as_float(y))
    return conversion.as_tensor(transcendental.logaddexp(*map(safe_to_save, operands)))


@public()
def deg2rad(x: VarBase) -> VarBase:
    return x * (math.pi / 180)


@public()
def rad2deg(x: VarBase) -> VarBase:
    return x * (180 / math.pi)
