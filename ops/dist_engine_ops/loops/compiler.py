"""How loops are compiled. No mode assumes away NaN or infinity."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model has no test for division by zero, which would keep loops from vectorising.
OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}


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
