"""Completes VarBase, by binding the methods that are built on it. Code above the core imports it from here."""

import importlib
import pkgutil
from typing import Any

from dist_engine.imperative import functions
from dist_engine.imperative.core.backward import backward_from
from dist_engine.imperative.core.inplace import follow_base
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.registry import FUNCTIONS, METHODS, method_only

__all__ = ["FUNCTIONS", "VarBase"]

for module in pkgutil.iter_modules(functions.__path__):  # Importing a module registers its functions.
    importlib.import_module(f"{functions.__name__}.{module.name}")


@method_only
def __fusible__(x: VarBase) -> Any:
    """Its array, unless something is watching for single operators. Then the tensor itself, which nothing fuses."""
    return x if tracer.recorder is not None or tracer.detect_anomaly else x.array


@method_only
def backward(x: VarBase, grad_tensor: VarBase | None = None, retain_graph: bool = False) -> None:
    backward_from(x, grad_tensor, retain_graph)


for name, function in (METHODS | {"__follow_base__": follow_base, "__trace__": tracer.trace}).items():
    setattr(VarBase, name, function)
