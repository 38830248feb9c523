"""Completes VarBase, by binding the methods that are built on it. Code above the core imports it from here."""

from collections.abc import Mapping
from typing import Any

from dist_engine.imperative.core.backward import backward_from
from dist_engine.imperative.core.inplace import follow_base
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase

# Importing a module registers its functions.
from dist_engine.imperative.functions import (  # noqa: F401
    arithmetic,
    creation,
    einsum,
    indexing,
    logic,
    ordering,
    products,
    reductions,
    sampling,
    shapes,
    unary,
)
from dist_engine.imperative.functions.registry import FUNCTIONS, METHODS, method_only
from dist_engine_ops.core.registry import Operator

__all__ = ["FUNCTIONS", "VarBase"]


@method_only
def __trace__(x: VarBase, op: Operator, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[VarBase, ...]:
    return tracer.trace(op, inputs, attributes)


@method_only
def backward(x: VarBase, grad_tensor: VarBase | None = None, retain_graph: bool = False) -> None:
    backward_from(x, grad_tensor, retain_graph)


for name, function in (METHODS | {"__follow_base__": follow_base}).items():
    setattr(VarBase, name, function)
