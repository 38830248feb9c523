"""Dividing a kernel's work among this worker's threads. Compiled loops release the GIL, so plain threads serve."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import threadpoolctl

from dist_engine_ops.arrays import Array

# Work is counted in elements that a simple loop reads and writes. Waking a thread costs about half of this much.
LEAST_WORK = 2**18
PRODUCTS_PER_ELEMENT = 8  # Multiplications that a product does in the time of one such element.


@cache
def count() -> int:
    """As many as NumPy's BLAS has, so that one setting governs both."""
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return min((library["num_threads"] for library in libraries), default=1)


@cache
def helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "dist-engine kernel")


os.register_at_fork(after_in_child=helpers.cache_clear)  # Threads do not survive a fork.


def use(threads: int) -> None:
    """Set the threads of BLAS and of the loops. It takes effect even if NumPy has already started its own."""
    threadpoolctl.threadpool_limits(threads)
    count.cache_clear()


def by_rows(loop: Callable[..., Any], divided: Sequence[Array], *shared: Any, work: int = 0) -> list[Any]:
    """Call `loop(*divided, *shared)`, giving each thread some rows of the `divided` arrays. Returns each one's result.

    `work` defaults to the size of the first array.
    """
    worthwhile = (work or divided[0].size) // LEAST_WORK
    if worthwhile < 2 or (parts := min(worthwhile, count(), len(divided[0]))) < 2:
        return [loop(*divided, *shared)]
    bounds = [len(divided[0]) * part // parts for part in range(parts + 1)]
    own, *others = ([*(array[start:stop] for array in divided), *shared] for start, stop in pairwise(bounds))
    running = [helpers().submit(loop, *arguments) for arguments in others]
    try:
        return [loop(*own), *(each.result() for each in running)]
    finally:
        wait(running)  # After an interrupt too, nothing may go on writing.
