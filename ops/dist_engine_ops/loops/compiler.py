"""How loops are compiled. No mode assumes away NaN or infinity."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numba.core.event
import numba.extending

from dist_engine_ops import loops
from dist_engine_ops.core import timeline
from dist_engine_ops.loops import notices
from dist_engine_ops.loops.cache import attach_cache, folders

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model has no test for division by zero, which would keep loops from vectorising.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
KEPT = "later runs will find them in the cache"
NOT_KEPT = "set NUMBA_CACHE_DIR to a writable folder to keep them for later runs"

if numba.config.DISABLE_JIT:
    raise RuntimeError("NUMBA_DISABLE_JIT is set, and the engine's loops need compiling: unset it")


def announce(event: Any) -> None:
    """Numba reports only real compilations, not loads from its cache."""
    function = event.data["dispatcher"].py_func
    if loops.announce_compiling and function.__module__.startswith(loops.__name__):
        loops.announce_compiling = False
        fate = KEPT if folders().writable else NOT_KEPT
        notices.say("dist-engine: compiling kernels" + ("" if "Numba" in notices.warned else f"; {fate}"))


class Announcer(numba.core.event.Listener):  # type: ignore[misc]
    on_start = staticmethod(announce)

    def on_end(self, event: Any) -> None:
        pass


numba.core.event.register("numba:compile", Announcer())


@contextmanager
def without_collection() -> Iterator[None]:
    """Numba makes so many objects that the cycle collector would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**OPTIONS, **options)(function)
    attach_cache(dispatcher)
    timed = timeline.spanning(timeline.COMPILING, timeline.LOADING_KERNELS)
    dispatcher.compile = timed(without_collection()(dispatcher.compile))
    return cast(Function, dispatcher)


def loop(function: Function) -> Function:
    """Compile with every operation rounded as written."""
    return compiled(function, fastmath=False)


def loop_of(*kinds: Any) -> Callable[[Function], Function]:
    """A `loop` that is compiled at once, and for these types alone. Arrays of every layout can share one so."""

    def compile_for(function: Function) -> Function:
        dispatcher: Any = loop(function)
        dispatcher.compile(kinds)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_for


def fusing_loop(function: Function) -> Function:
    """Compile with leave to fuse a multiplication and an addition."""
    return compiled(function, fastmath={"contract"})


def reordering_loop(function: Function) -> Function:
    """A `fusing_loop` whose sums may also be made in any order, which lets them vectorise."""
    return compiled(function, fastmath={"contract", "reassoc"})


def subroutine(function: Function) -> Function:
    """A helper that only loops call. It is cached as part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subroutine that is copied into its callers, so that vectors stay in registers and their loops vectorise."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that loops can call, defined by the LLVM instructions that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
