"""Between pairs of float32, such as complex numbers, and their first and second halves."""

from collections.abc import Callable
from typing import Any

from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import intrinsic, loop
from dist_engine_ops.loops.instructions import Emitter
from dist_engine_ops.loops.pointers import pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import load_some, store_some


def shuffler(order: list[int]) -> Callable[..., Any]:
    """Makes two vectors of the lanes of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(builder, types.float32, LANES)
        halves = [emitter.shuffle(arguments[0], arguments[1], half) for half in (order[:LANES], order[LANES:])]
        return context.make_tuple(builder, signature.return_type, halves)

    return intrinsic(lambda _, first, second: (types.UniTuple(first, 2)(first, second), generate))


separated = shuffler([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])
interleaved = shuffler([lane + part for lane in range(LANES) for part in (0, LANES)])


@loop
def interleave(first: Array, second: Array, pairs: Array) -> None:
    for at in range(0, len(first), LANES):
        left = min(len(first) - at, LANES)
        low, high = interleaved(load_some(pointer(first), at, left), load_some(pointer(second), at, left))
        store_some(low, pointer(pairs), 2 * at, 2 * left)
        store_some(high, pointer(pairs), 2 * at + LANES, 2 * left - LANES)
