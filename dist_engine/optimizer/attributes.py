"""What has changed in a schedule's attributes, as JSON values that come back with the types that they had."""

import copy
import json
import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.varbase import VarBase

CHANGED = "changed_attributes"  # The key in a state dict.
COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, deque)}
_enclosing: ContextVar[tuple[int, ...]] = ContextVar("enclosing", default=())  # So that a cycle is not followed.


class Baseline:
    """A schedule's attributes as they were at construction.

    Numbers, text and None are encoded as themselves, and anything else as a list that begins with its kind. An object
    that JSON cannot hold is known by the path at which the constructor left it.
    """

    def __init__(self, schedule: Any) -> None:
        self.objects: dict[str, Any] = {}
        self.values = self._all_encoded(schedule, learn=True)

    def changes(self, schedule: Any) -> dict[str, Any]:
        return differing(self._all_encoded(schedule), self.values)

    def restored(self, schedule: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
        """New values for the attributes that are not as `changes` says."""
        values = {}
        for name, encoded in differing({**self.values, **changes}, self._all_encoded(schedule)).items():
            try:
                values[name] = self._decoded(encoded)
            except LookupError:
                warn_user(
                    f"the schedule's {name!r} is not restored, as it held an object that the constructor does not "
                    "make. Give the schedule a state_dict and a set_state_dict of its own."
                )
        return values

    def _all_encoded(self, schedule: Any, learn: bool = False) -> dict[str, Any]:
        names = [name for name in vars(schedule) if name not in ("last_epoch", "last_lr", CHANGED)]
        with inside(schedule):
            return {name: self._encoded(vars(schedule)[name], name if learn else None) for name in names}

    def _encoded(self, value: Any, path: str | None) -> Any:
        """With a `path`, the objects that it meets become known."""
        if is_numeric(value):
            kind = "tensor" if isinstance(value, VarBase) else "array" if isinstance(value, np.ndarray) else "scalar"
            return [kind, value.tolist(), value.dtype.str, [*value.shape]]
        if isinstance(value, int | float | str | None):
            return value
        if id(value) in _enclosing.get():
            return ["object", self._path_of(value, path), None]
        with inside(value):
            return self._compound(value, path)

    def _compound(self, value: Any, path: str | None) -> list[Any]:
        if type(value) in COLLECTIONS.values():
            items = [self._encoded(item, path and f"{path}/{place}") for place, item in enumerate(value)]
            return [type(value).__name__, items, getattr(value, "maxlen", None)]
        if isinstance(value, dict):
            pairs = [self._encoded(pair, path and f"{path}/{pair[0]}") for pair in value.items()]
            return ["dict", None if type(value) is dict else self._path_of(value, path), pairs]
        return ["object", self._path_of(value, path), self._encoded(state_of(value), None)]

    def _path_of(self, value: Any, path: str | None) -> str | None:
        known = next((name for name, each in self.objects.items() if each is value), None)
        if known is None and path is not None:
            self.objects[path] = value
        return known or path

    def _decoded(self, encoded: Any) -> Any:
        match encoded:
            case ["tensor" | "array" | "scalar" as kind, values, dtype, shape]:
                array = np.array(values, dtype).reshape(shape)
                return to_tensor(array) if kind == "tensor" else array if kind == "array" else array[()]
            case ["dict", path, pairs]:
                mapping = {} if path is None else copy.copy(self.objects[path])  # A defaultdict stays one.
                mapping.clear()
                mapping.update(dict(map(self._decoded, pairs)))
                return mapping
            case ["object", path, state]:
                if state is not None:
                    set_state(self.objects[path], self._decoded(state))
                return self.objects[path]
            case [kind, items, maxlen]:
                decoded = map(self._decoded, items)
                return deque(decoded, maxlen) if kind == "deque" else COLLECTIONS[kind](decoded)
        return encoded


@contextmanager
def inside(value: Any) -> Iterator[None]:
    token = _enclosing.set((*_enclosing.get(), id(value)))
    try:
        yield
    finally:
        _enclosing.reset(token)


def is_numeric(value: Any) -> bool:
    """A model's tensors are not, since they are the model's to save."""
    if isinstance(value, VarBase):
        return not value.persistable and (value.stop_gradient or not value.is_leaf)
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU"


def state_of(value: Any) -> Any:
    """Of a generator or a nested schedule. Other objects count as settings."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, random.Random):
        return value.getstate()
    return value.state_dict() if hasattr(value, "last_lr") else None


def set_state(value: Any, state: Any) -> None:
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, random.Random):
        value.setstate(state)
    else:
        value.set_state_dict(state)


def differing(values: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """The encoded values that `others` lacks. They are compared as text, in which NaN equals NaN."""
    return {
        name: value
        for name, value in values.items()
        if name not in others or json.dumps(value) != json.dumps(others[name])
    }
