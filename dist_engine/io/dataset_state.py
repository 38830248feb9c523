"""A cheap summary of what a data set holds, by which it is noticed that one process's copy of it has changed."""

import functools
import itertools
import pickle
import queue
import random
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.bytecode import global_names
from dist_engine.base.stacks import LIBRARIES, OUR_PACKAGES
from dist_engine.imperative.varbase import VarBase
from dist_engine.io.datasets import Dataset

MOST_VALUES = 300  # The nearest to the data set are looked at.
MOST_ITEMS = 8  # Of a list, a dict or an array.
PLAIN = (int, float, complex, str, np.generic)


class DatasetState(NamedTuple):
    """Each by a name such as `Photos.transform.size`."""

    values: dict[str, Any]
    generators: dict[str, bytes]  # Of random numbers.
    iterators: list[str]  # And queues. How far these have come cannot be seen.


def state_of(roots: Sequence[Any]) -> DatasetState:
    """Of a library's objects only the random generators count, as they keep caches of their own."""
    state = DatasetState({}, {}, [])
    remaining = deque((getattr(root, "__name__", type(root).__name__), root, True) for root in roots)
    seen = set[int]()
    while remaining and len(seen) < MOST_VALUES:
        name, value, counts = remaining.popleft()
        with suppress(Exception):  # Any object may refuse to be looked at, as a proxy of a dead one does.
            if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
                state.generators[name] = pickle.dumps(value)
                continue
            if counts:
                state.values[name] = summary(value)
            if counts and is_used_up(value):
                state.iterators.append(name)
            if not isinstance(value, PLAIN) and id(value) not in seen:
                seen.add(id(value))
                counts = counts and (isinstance(value, Dataset | list | tuple | dict) or is_users(value))
                remaining += ((part_name, part, counts) for part_name, part in parts_of(name, value))
    return state


def is_used_up(value: Any) -> bool:
    """By reading it. Files and cursors are iterators too, but can be read at any place."""
    is_iterator = isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")
    return is_iterator or isinstance(value, queue.Queue | queue.SimpleQueue)


def summary(value: Any) -> Any:
    if isinstance(value, VarBase):
        return id(value), value.version.count
    if isinstance(value, np.ndarray):
        return id(value), value.flat[:MOST_ITEMS].tobytes()
    if isinstance(value, list | dict | set | deque):
        return id(value), len(value)
    if value is None or isinstance(value, str):
        return value
    return repr(value) if isinstance(value, PLAIN) else id(value)


def is_users(value: Any) -> bool:
    if isinstance(value, MethodType | functools.partial):
        return True
    return is_users_module((value if isinstance(value, FunctionType | type) else type(value)).__module__)


@functools.cache
def is_users_module(name: str | None) -> bool:
    if name is None or (package := name.partition(".")[0]) in OUR_PACKAGES or package in sys.stdlib_module_names:
        return False
    return not (getattr(sys.modules.get(name), "__file__", None) or "").startswith(LIBRARIES)


def parts_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple | dict):
        items = dict.items(value) if isinstance(value, dict) else enumerate(value)
        yield from ((f"{name}[{key!r}]", item) for key, item in list(itertools.islice(items, MOST_ITEMS)))
    elif isinstance(value, FunctionType):
        yield from variables_of(value) if is_users(value) else ()
    elif isinstance(value, MethodType):
        yield type(value.__self__).__name__, value.__self__
    elif isinstance(value, functools.partial):
        yield from ((f"{name}.{part}", getattr(value, part)) for part in ("func", "args", "keywords"))
    elif not isinstance(value, ModuleType | type | VarBase):
        owners = [*filter(is_users, type(value).__mro__[::-1]), value]
        attributes = {key: part for owner in owners for key, part in list(getattr(owner, "__dict__", {}).items())}
        yield from ((f"{name}.{key}", part) for key, part in attributes.items() if key != "__init__")


def variables_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The global and enclosed ones that it uses."""
    yield from ((name, function.__globals__.get(name)) for name in global_names(function.__code__))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # It has no value yet.
            continue


def changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [name for name, value in before.items() if after.get(name, value) != value]
