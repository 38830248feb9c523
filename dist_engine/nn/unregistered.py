"""What a model keeps in its attributes without having registered it, so that `state_dict` does not show it."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from dist_engine.imperative.core.errors import ENGINE_FOLDERS
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer, joined

BOOKKEEPING = ("_buffers", "_pre_hooks", "_post_hooks", "_dtype", "_full_name")
NOT_TRAINED = (
    "{model} uses {names}, which it has not registered, so no optimizer gets them from parameters(). Make each an "
    "attribute of a Layer, or hold them in de.nn.LayerList or de.nn.ParameterList."
)


def is_users_object(value: Any) -> bool:
    """Other libraries' objects are not looked into."""
    if isinstance(value, SimpleNamespace):
        return True
    module = sys.modules.get(type(value).__module__)
    file = getattr(module, "__file__", None) or ""
    foreign = type(value).__module__.partition(".")[0] in sys.stdlib_module_names or "-packages/" in file
    return (
        hasattr(value, "__dict__")
        and not isinstance(value, type)
        and not foreign
        and not file.startswith(ENGINE_FOLDERS)
    )


def attributes_of(owner: Any) -> dict[str, Any]:
    skipped = BOOKKEEPING if isinstance(owner, Layer) else ()
    return {name: value for name, value in getattr(owner, "__dict__", {}).items() if name not in skipped}


def buffer_names(layer: Layer) -> dict[str, bool]:
    """Those that it has registered itself, filled or not, and whether each is saved."""
    return dict(vars(layer)["_buffers"])


def registered_parts(model: Layer) -> set[int]:
    """The ids of its layers, and of the tensors in its `state_dict`."""
    return {*map(id, model.sublayers(include_self=True)), *map(id, model.state_dict().values())}


def unregistered_tensors(model: Layer) -> dict[str, VarBase]:
    """By paths such as `blocks[0].weight`."""
    seen = registered_parts(model) | set(map(id, model.buffers()))

    def within(path: str, value: Any) -> Iterator[tuple[str, VarBase]]:
        if id(value) in seen or isinstance(value, str | int | float | None):
            return
        seen.add(id(value))
        if isinstance(value, VarBase):
            yield path, value
        elif isinstance(value, dict | list | tuple | deque):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from within(f"{path}[{key!r}]", item)
        elif isinstance(value, Layer) or is_users_object(value):
            yield from of_owner(path, value)

    def of_owner(path: str, owner: Any) -> Iterator[tuple[str, VarBase]]:
        for name, value in attributes_of(owner).items():
            yield from within(joined(path, name), value)

    return dict(found for path, layer in model.named_sublayers(include_self=True) for found in of_owner(path, layer))
