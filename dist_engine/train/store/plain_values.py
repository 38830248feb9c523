"""Any attribute's value as JSON and arrays, and back again. Nothing is pickled, so an object is restored in place."""

import json
import random
import zlib
from collections import deque
from typing import Any

import numpy as np

from dist_engine.imperative.core.place import moved
from dist_engine.imperative.serialization import split_state
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.unregistered import attributes_of, is_users_object

SEQUENCES = {"list": list, "tuple": tuple, "set": set, "deque": deque}
KEPT, LOST = {"kept": None}, {"lost": None}


class Describer:
    """A value becomes itself, or `{kind: content}`.

    saved_elsewhere: the ids of what is only referred to, such as a model's own layers.
    known: the objects that a new process will have made too, by their ids. None notes every object met as one.
    """

    def __init__(self, saved_elsewhere: set[int], known: dict[int, Any] | None) -> None:
        self._elsewhere, self._known = saved_elsewhere, known
        self._entered: set[int] = set()
        self.met: dict[int, Any] = {}

    def describe(self, value: Any) -> Any:
        if type(value) in (bool, int, float, str, type(None)):
            return value
        if id(value) in self._elsewhere or id(value) in self._entered:
            return KEPT
        if isinstance(value, VarBase):
            return {"tensor": value.numpy()}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return {"array" if isinstance(value, np.ndarray) else "scalar": np.array(value)}
        self._entered.add(id(value))
        try:
            return self._container(value)
        finally:
            self._entered.remove(id(value))

    def _container(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {"dict": [[self.describe(key), self.describe(item)] for key, item in value.items()]}
        for kind, sequence in SEQUENCES.items():
            if isinstance(value, sequence):
                return {kind: [self.describe(item) for item in value]}
        self.met[id(value)] = value
        if self._known is not None and id(value) not in self._known:
            return LOST
        if (state := state_of(value)) is not None:
            return {"state": self.describe(state)}
        if isinstance(value, Layer) or is_users_object(value):
            return {"object": {name: self.describe(item) for name, item in attributes_of(value).items()}}
        return KEPT


def checksum(state: Any) -> int:
    """Of a description, or of any other nesting of arrays and JSON values."""
    arrays, outline = split_state(state)
    total = zlib.crc32(json.dumps(outline).encode())
    for array in arrays.values():
        total = zlib.crc32(array.data, zlib.crc32(repr(array.shape).encode(), total))
    return total


def has_own_state(value: Any) -> bool:
    return not isinstance(value, Layer | type) and all(
        hasattr(type(value), name) for name in ("state_dict", "set_state_dict")
    )


def state_of(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    return value.state_dict() if has_own_state(value) else None


def set_state_of(value: Any, state: Any) -> None:
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, np.random.RandomState):
        value.set_state(state)
    elif isinstance(value, random.Random):
        value.setstate(state)
    else:
        value.set_state_dict(state)


class NotRestorableError(Exception):
    """The description needs an object that this process does not have."""


def restored(description: Any, present: Any) -> Any:
    """The value that was described. What `present` holds is reused, so that whatever else refers to it stays tied."""
    if not isinstance(description, dict):
        return description
    ((kind, content),) = description.items()
    if kind in ("tensor", "array", "scalar"):
        return restored_array(kind, np.array(content), present)
    if kind == "dict":
        into = present if isinstance(present, dict) else {}
        keys = [restored(key, None) for key, _ in content]
        items = {key: restored(item, into.get(key)) for key, (_, item) in zip(keys, content, strict=True)}
        into.clear()
        for key, item in items.items():  # A Counter's `update` would add.
            into[key] = item
        return into
    if kind in SEQUENCES:
        return restored_sequence(SEQUENCES[kind], content, present)
    if present is None or kind == "lost":
        raise NotRestorableError
    if kind == "state":
        set_state_of(present, restored(content, None))
    elif kind == "object":
        vars(present).update({name: restored(item, vars(present).get(name)) for name, item in content.items()})
    return present


def restored_array(kind: str, array: Any, present: Any) -> Any:
    if kind == "scalar":
        return array[()]
    held = present.array if isinstance(present, VarBase) else present
    fits = isinstance(present, VarBase if kind == "tensor" else np.ndarray) and held.shape == array.shape
    if not fits or held.dtype != array.dtype:
        return VarBase(moved(array)) if kind == "tensor" else array
    if not held.flags.writeable:
        return present if np.array_equal(present, array) else restored_array(kind, array, None)
    if kind == "tensor":
        present.set_value(array)
    else:
        present[...] = array
    return present


def restored_sequence(kind: type, descriptions: list[Any], present: Any) -> Any:
    held = list(present) if isinstance(present, kind) and kind is not set else []  # type: ignore[call-overload]
    items = [restored(item, held[place] if place < len(held) else None) for place, item in enumerate(descriptions)]
    if kind is tuple or not isinstance(present, kind):
        return getattr(present, "_make", kind)(items)  # A named tuple has _make.
    present.clear()  # type: ignore[attr-defined]
    (present.update if kind is set else present.extend)(items)  # type: ignore[attr-defined]
    return present
