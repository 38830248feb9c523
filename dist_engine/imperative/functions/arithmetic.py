"""Elementwise arithmetic that settles its own dtypes. Operands broadcast."""

from typing import Any

from dist_engine.imperative.core import spellings
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.elementwise import add, multiply
from dist_engine.imperative.functions.registry import METHODS, public
from dist_engine_ops.tensor import elementwise


@public(operators=["__truediv__"], reflected="__rtruediv__")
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
    condition = conversion.as_tensor(condition)
    if condition.dtype.kind != "b" and isinstance(x, VarBase) and x.dtype.kind == "b":
        raise TypeError(f"where at {user_line()}: the condition comes first, even in the method")
    chosen: VarBase = elementwise.where(condition, *conversion.promoted(x, y))
    return chosen


@public()
def masked_fill(x: VarBase, mask: Any, value: Any) -> VarBase:
    return elementwise.where(conversion.as_tensor(mask), conversion.operand(value, x.dtype), x)
