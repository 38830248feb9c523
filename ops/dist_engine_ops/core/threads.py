"""Dividing a kernel's work among this worker's threads. Loops and BLAS release the GIL, so plain threads serve."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np
import threadpoolctl

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import GpuArray

# Work is counted in elements that a simple loop reads and writes. Waking a thread costs about as much as this many.
LEAST_WORK = 2**19
PRODUCTS_PER_ELEMENT = 8  # Multiplications that a product does in the time of one such element.
SMALL_PRODUCT = 2**18  # OpenBLAS keeps this many multiplications on the calling thread by itself.

Answer = SimpleQueue[Any]


@cache
def blas_libraries() -> list[Any]:
    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


def count() -> int:
    """As many as NumPy's BLAS has, so that one setting governs both."""
    return min([library.get_num_threads() for library in blas_libraries()], default=1)


class Helper:
    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[..., Any], Sequence[Any], Answer]] = SimpleQueue()
        self._cores: set[int] = set()
        self._thread = threading.Thread(target=self._serve, name="dist-engine kernel", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        np.seterr(all="ignore")
        while True:
            self._answer(*self._calls.get())

    @staticmethod
    def _answer(loop: Callable[..., Any], arguments: Sequence[Any], answer: Answer) -> None:
        try:
            answer.put(loop(*arguments))
        except Exception as error:
            answer.put(error)

    def start(self, loop: Callable[..., Any], arguments: Sequence[Any], cores: set[int]) -> Answer:
        if cores and cores != self._cores:
            os.sched_setaffinity(self._thread.native_id or 0, cores)
            self._cores = cores
        self._calls.put((loop, arguments, answer := Answer()))
        return answer


@cache
def helper(number: int) -> Helper:
    return Helper()


os.register_at_fork(after_in_child=helper.cache_clear)  # Threads do not survive a fork.
_libc = ctypes.PyDLL(None)


def other_cores() -> set[int]:
    """Left to itself, Linux often wakes a helper on its caller's core, where the two then take turns."""
    return os.sched_getaffinity(0) - {_libc.sched_getcpu()} if hasattr(os, "sched_getaffinity") else set()


def by_rows(loop: Callable[..., Any], divided: Sequence[Array], *shared: Any, work: int = 0) -> list[Any]:
    """Call `loop(*divided, *shared)`, giving each thread some rows of the `divided` arrays. Returns each one's result.

    `work` defaults to the size of the first array.
    """
    if (worthwhile := (work or divided[0].size) // LEAST_WORK) < 2:
        return [loop(*divided, *shared)]
    return in_parts(min(worthwhile, count()), loop, divided, shared)


def summed(loop: Callable[..., Array], divided: Sequence[Array], *shared: Any, work: int = 0) -> Array:
    """`by_rows` for a loop that returns a sum over its rows. The threads' sums are added in order."""
    first, *others = by_rows(loop, divided, *shared, work=work)
    return sum(others, first)


def in_parts(parts: int, loop: Callable[..., Any], divided: Sequence[Array], shared: Sequence[Any]) -> list[Any]:
    if (parts := min(parts, len(divided[0]))) < 2:
        return [loop(*divided, *shared)]
    bounds = [len(divided[0]) * part // parts for part in range(parts + 1)]
    cores = other_cores()
    own, *others = ([*(array[start:stop] for array in divided), *shared] for start, stop in pairwise(bounds))
    answers = [helper(number).start(loop, arguments, cores) for number, arguments in enumerate(others)]
    try:
        first = loop(*own)
    finally:
        results = [answer.get() for answer in answers]  # After an error too, nothing may go on writing.
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [first, *results]


def product(x: Array, y: Array, out: Array | None = None) -> Array:
    """`x @ y` for two matrices, or two stacks of one shape, with BLAS on each of these threads and not on its own.

    Its own go on spinning for a tenth of a second after a product, and would leave the loops no core to use.
    """
    if (multiplications := x.size * y.shape[-1]) <= SMALL_PRODUCT or type(x) is GpuArray or (threads := count()) == 1:
        return np.matmul(x, y, out)
    out = np.empty((*x.shape[:-1], y.shape[-1]), np.result_type(x, y)) if out is None else out
    parts = min(multiplications // PRODUCTS_PER_ELEMENT // LEAST_WORK, threads)
    try:
        set_blas_threads(1)
        if x.ndim > 2:
            in_parts(parts, np.matmul, (x, y, out), ())
        elif len(x) >= y.shape[1]:  # Each thread packs the whole of the operand that is not divided.
            in_parts(parts, lambda rows, result: np.matmul(rows, y, result), (x, out), ())
        else:
            in_parts(parts, lambda columns, result: np.matmul(x, columns.T, result.T), (y.T, out.T), ())
    finally:
        set_blas_threads(threads)
    return out


def set_blas_threads(threads: int) -> None:
    for library in blas_libraries():
        library.set_num_threads(threads)
