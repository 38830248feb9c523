"""Any value as JSON and arrays, and back again. Nothing is pickled.

A number, text or None stands for itself. Anything else is `[kind, path, content]`. The path says where a constructor
left the object, so a new process has it too. It is restored in place, and whatever else refers to it stays tied to it.
"""

import argparse
import io
import json
import random
import sys
import zlib
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterator, Mapping
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import ENGINE_FOLDERS
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.serialization import split_state
from dist_engine.imperative.varbase import VarBase

CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, deque, dict, OrderedDict, Counter)}
BOOKKEEPING = ("_buffers", "_pre_hooks", "_post_hooks", "_dtype", "_full_name", "_baseline")  # The engine's own.
LOST = ["object", None, None]
DELETED = ["deleted", None, None]


def slots_of(owner: Any) -> list[str]:
    members = (item for kind in type(owner).__mro__ if "__slots__" in vars(kind) for item in vars(kind).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def attributes_of(owner: Any) -> dict[str, Any]:
    slots = {name: getattr(owner, name) for name in slots_of(owner) if hasattr(owner, name)}
    return {
        name: value for name, value in {**getattr(owner, "__dict__", {}), **slots}.items() if name not in BOOKKEEPING
    }


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """Past any guard of the owner's, such as a Layer's or a frozen dataclass's."""
    if name in slots_of(owner):
        object.__setattr__(owner, name, value)
    else:
        vars(owner)[name] = value


def is_looked_into(value: Any) -> bool:
    """A layer, or an object of the user's. Other libraries' objects count as settings."""
    if isinstance(value, SimpleNamespace | argparse.Namespace) or hasattr(type(value), "named_sublayers"):
        return True
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    foreign = module.partition(".")[0] in sys.stdlib_module_names or "-packages/" in file
    return not foreign and not file.startswith(ENGINE_FOLDERS) and not isinstance(value, type)


def has_own_state(value: Any) -> bool:
    methods = all(hasattr(type(value), name) for name in ("state_dict", "set_state_dict"))
    return methods and not hasattr(type(value), "named_sublayers")


def state_of(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if type(value) is random.Random:
        return value.getstate()
    return value.state_dict() if has_own_state(value) else attributes_of(value) if is_looked_into(value) else None


def set_state_of(value: Any, state: Any) -> None:
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, np.random.RandomState):
        value.set_state(state)
    elif type(value) is random.Random:
        value.setstate(state)
    elif has_own_state(value):
        value.set_state_dict(state)
    else:
        for name, item in state.items():
            set_attribute(value, name, item)


def checksum(state: Any) -> int:
    """Of a description, or of any other nesting of arrays and JSON values."""
    arrays, outline = split_state(state)
    total = zlib.crc32(json.dumps(outline).encode())
    for array in arrays.values():
        total = zlib.crc32(array.data, zlib.crc32(repr(array.shape).encode(), total))
    return total


class Describer:
    """known: objects by their paths. saved_elsewhere: the ids of those that are only referred to."""

    def __init__(self, known: dict[str, Any], saved_elsewhere: Collection[int]) -> None:
        self._known = known
        self._paths = {id(value): path for path, value in known.items()}
        self._referred_to = set(saved_elsewhere)

    def describe(self, value: Any, new_path: str | None = None) -> Any:
        """With a `new_path`, the objects that it meets become known."""
        if type(value) is int and value in self._paths:  # As in `averages[id(parameter)]`.
            return ["id", self._paths[value], None]
        if isinstance(value, bool | int | float | str | None) and not isinstance(value, np.generic):
            return value
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return ["scalar", None, np.array(value)]
        if new_path is not None and id(value) not in self._paths:
            self._known[new_path] = value
            self._paths[id(value)] = new_path
        path = self._paths.get(id(value))
        if id(value) in self._referred_to:
            return ["object", path, None]
        if isinstance(value, VarBase) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
            return ["tensor" if isinstance(value, VarBase) else "array", path, np.array(value)]
        self._referred_to.add(id(value))  # So that a cycle is not followed.
        try:
            return self._compound(value, path, new_path)
        finally:
            self._referred_to.remove(id(value))

    def _compound(self, value: Any, path: str | None, new_path: str | None) -> list[Any]:
        if isinstance(value, list | tuple | set | deque | dict):
            items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else list(value)
            content = [self.describe(item, new_path and f"{new_path}/{at}") for at, item in enumerate(items)]
            is_plain = type(value) in CONTAINERS.values() and getattr(value, "maxlen", None) is None
            return [type(value).__name__ if is_plain else "container", path, content]
        has_hidden_position = (
            isinstance(value, Iterator) and not isinstance(value, io.IOBase) and state_of(value) is None
        )
        if path is None or has_hidden_position:
            return LOST
        # What a state_dict returns is made anew each time, so only an object's own attributes become known.
        learning = new_path and f"{new_path}/" if is_looked_into(value) and not has_own_state(value) else None
        state = state_of(value)
        if not isinstance(state, dict):
            return ["object", path, self.describe(state)]
        pairs = [
            (self.describe(key), self.describe(item, learning and f"{learning}{key}")) for key, item in state.items()
        ]
        return ["object", path, ["dict", None, [part for pair in pairs for part in pair]]]


def restored(description: Any, known: Mapping[str, Any]) -> Any:
    """The value that was described. Raises KeyError if that needs an object which this process does not have."""
    if not isinstance(description, list):
        return description
    kind, path, content = description
    present = known.get(path)
    if kind == "id":
        return id(known[path])
    if kind in ("tensor", "array", "scalar"):
        return restored_array(kind, np.array(content), present)
    if kind == "object":
        present = known[path]
        if content is not None:
            set_state_of(present, restored(content, known))
        return present
    items = [restored(item, known) for item in content]
    container = (
        known[path] if kind == "container" else present if type(present) is CONTAINERS[kind] else CONTAINERS[kind]()
    )
    if isinstance(container, tuple):
        return getattr(container, "_make", tuple)(items)  # A named tuple has _make.
    container.clear()
    if isinstance(container, dict):
        for key, item in zip(items[::2], items[1::2], strict=True):  # A Counter's `update` would add.
            container[key] = item
    else:
        (container.update if isinstance(container, set) else container.extend)(items)
    return container


def restored_array(kind: str, array: Any, present: Any) -> Any:
    held = present.array if isinstance(present, VarBase) else present
    if kind == "scalar":
        return array[()]
    if (getattr(held, "shape", None), getattr(held, "dtype", None)) != (array.shape, array.dtype):
        return VarBase(moved(array)) if kind == "tensor" else array
    if not held.flags.writeable:
        return present if np.array_equal(present, array) else restored_array(kind, array, None)
    if isinstance(present, VarBase):
        present.set_value(array)
    else:
        present[...] = array
    return present
