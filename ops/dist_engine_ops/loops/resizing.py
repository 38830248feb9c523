"""Weighted sums along the middle axis of [outer, length, inner], which resize it or average over it."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.pointers import after, pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import filled, load_some, multiply_add, store_some


@loop
def sum_taps(
    x: Array, output: Array, firsts: Array, stops: Array, sources: Array, weights: Array, scales: Array
) -> None:
    """Output position i is `scales[i]` times the sum of the taps from `firsts[i]` to `stops[i]`."""
    _, length, inner = output.shape
    for outer in range(len(x)):
        line = after(pointer(x), outer * x.shape[1] * inner)
        for position in range(length):
            target = after(pointer(output), (outer * length + position) * inner)
            first, stop = pointer(firsts)[position], pointer(stops)[position]
            for index in range(0, inner, LANES):
                total, tap = filled(line, 0), first
                while tap < stop:
                    seen = load_some(line, pointer(sources)[tap] * inner + index, inner - index)
                    total = multiply_add(seen, filled(line, pointer(weights)[tap]), total)
                    tap += 1
                store_some(total * pointer(scales)[position], target, index, inner - index)
