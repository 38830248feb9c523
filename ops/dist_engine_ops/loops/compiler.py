"""How loops are compiled. No mode assumes away NaN or infinity."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.core.event
import numba.extending

from dist_engine_ops import loops

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model has no test for division by zero, which would keep loops from vectorising.
OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}


def announce(event: Any) -> None:
    """Numba reports only real compilations, not loads from its cache."""
    if loops.announce_compiling and event.data["dispatcher"].py_func.__module__.startswith(loops.__name__):
        loops.announce_compiling = False
        print("dist-engine: compiling kernels; later runs will find them in the cache", file=sys.stderr, flush=True)


class Announcer(numba.core.event.Listener):  # type: ignore[misc]
    on_start = staticmethod(announce)

    def on_end(self, event: Any) -> None:
        pass


numba.core.event.register("numba:compile", Announcer())


def loop(function: Function) -> Function:
    """Compile with every operation rounded as written."""
    return cast(Function, numba.njit(fastmath=False, **OPTIONS)(function))


def summing_loop(function: Function) -> Function:
    """Compile with leave to reorder sums, without which they do not vectorise."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper that becomes part of the loops that call it."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that loops can call, defined by the LLVM instructions that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
