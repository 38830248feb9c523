"""Running a forward pass that must leave no trace in the model: to record it, or to compute it a second time."""

import functools
import gc
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dist_engine.base.tree import leaves_of
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.tracer import tracer, tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array


def layers_behind(function: Any) -> list[Any]:
    """The layers that a callable is, belongs to, or refers to by name. Layer is defined above this package."""
    layers = []
    seen = {}
    pending = [function]
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        if hasattr(type(value), "named_sublayers"):
            layers.append(value)
        elif inspect.ismethod(value):
            pending.append(value.__self__)
        elif isinstance(value, functools.partial):
            pending += leaves_of((value.func, value.args, value.keywords))
        elif inspect.isfunction(value):
            named = [value.__globals__.get(name) for name in value.__code__.co_names]
            enclosed = gc.get_referents(*value.__closure__ or ())  # Unlike cell_contents, it skips an empty cell.
            pending += leaves_of((enclosed, value.__defaults__)) + named
    return layers


@contextmanager
def rehearsal(function: Any) -> Iterator[None]:
    """Afterwards, undo the block's writes to tensors, and its changes to layers' buffers and attributes."""
    saved: dict[int, tuple[Array, Array, Version, dict[str, Any]]] = {}

    def before_write(target: VarBase, *_: Any) -> None:
        if id(target.array) not in saved:
            saved[id(target.array)] = target.array, target.array.copy(), target.version, dict(vars(target.version))

    layers = layers_behind(function)
    attributes = [(part, dict(vars(part))) for layer in layers for part in layer.sublayers(include_self=True)]
    try:
        with tracer_mode("write_listeners", (*tracer.write_listeners, before_write)):
            yield
    finally:
        changed = [entry for entry in saved.values() if vars(entry[2]) != entry[3]]
        for array, values, version, counters in reversed(changed):
            array[...] = values
            restore_attributes(version, counters)
        for part, kept in attributes:
            restore_attributes(part, kept)


def restore_attributes(owner: Any, attributes: dict[str, Any]) -> None:
    vars(owner).update(attributes)
    for name in vars(owner).keys() - attributes.keys():
        del vars(owner)[name]
