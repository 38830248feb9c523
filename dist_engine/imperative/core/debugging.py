"""A registry of live variables for hunting leaks. It costs nothing until it is switched on."""

import os
import threading
import weakref
from typing import Any

enabled = os.environ.get("DIST_ENGINE_DEBUG") == "1"

_lock = threading.RLock()  # The collector may run, and make variables, while a thread holds it.
_alive: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def set_debug_mode(on: bool) -> None:
    """While on, every new variable is registered. `DIST_ENGINE_DEBUG=1` switches it on from the start."""
    global enabled
    enabled = on


def register(variable: Any) -> None:
    with _lock:
        _alive[id(variable)] = variable


def alive_var_names() -> list[str]:
    """The names of the variables that were made in debug mode and are still referred to."""
    if not enabled:
        raise RuntimeError("alive_var_names needs debug mode: call set_debug_mode(True) or set DIST_ENGINE_DEBUG=1")
    with _lock:
        return [variable.name for variable in list(_alive.values())]
