"""Compiled loops behind the fast kernels. They take dense arrays and check no bounds.

A loop's first arguments are the arrays, inputs and then outputs, whose rows `threads.by_rows` may divide.
Importing Numba takes longer than the rest of the engine, so `loops.NAME` imports a module on first use.
"""

import importlib
from typing import Any

from dist_engine_ops.core import timeline

announce_compiling = True  # Off once it has been said, and on ranks other than the first.


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return timeline.timed(timeline.COMPILING, timeline.LOADING_KERNELS, importlib.import_module, f"{__name__}.{name}")
