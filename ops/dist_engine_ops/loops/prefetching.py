"""Fetching memory into the cache while a loop computes.

The processor foresees a loop's reads only while the loop reads. A loop that alternates between reading and computing
would otherwise wait for memory in one phase, and leave memory idle in the other.
"""

from typing import Any

from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic
from dist_engine_ops.loops.instructions import Emitter
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, element_bytes, pointer

Stream = tuple[Pointer, int]  # The next address, and the lines to fetch at each step.


@intrinsic
def prefetch(_: Any, start: Any, offset: Any) -> Any:
    """Into the second-level cache. Any address will do."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        Emitter(builder, start.dtype, 1).prefetch(arguments[0], arguments[1], level=2)

    return types.none(start, types.intp), generate


@inlined
def stream_of(array: Array, start: float, share: float, steps: int) -> Stream:
    """Fetches a `share` of the array in so many steps. `start` is a share too."""
    lines = share * array.size * element_bytes(pointer(array)) / CACHE_LINE
    return after(pointer(array), int(start * array.size)), int(lines / steps + 0.99)


@inlined
def advanced(stream: Stream) -> Stream:
    start, lines = stream
    end = lines * CACHE_LINE // element_bytes(start)
    offset = 0
    while offset < end:
        prefetch(start, offset)
        offset += CACHE_LINE // element_bytes(start)
    return after(start, end), lines
