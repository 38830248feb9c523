"""Running sums and products along the middle axis of [outer, length, inner]."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.pointers import after, pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import load_some, store_some


@loop
def scan(x: Array, result: Array, multiply: bool, backwards: bool) -> None:
    outer, length, inner = x.shape
    step = -inner if backwards else inner
    for block in range(outer):
        first = (block * length + backwards * (length - 1)) * inner
        source, target = after(pointer(x), first), after(pointer(result), first)
        if inner == 1:
            target[0] = total = source[0]
            for at in range(1, length):
                target[at * step] = total = total * source[at * step] if multiply else total + source[at * step]
            continue
        for column in range(0, inner, LANES):
            left = inner - column
            totals = load_some(source, column, left)
            store_some(totals, target, column, left)
            for at in range(1, length):
                values = load_some(source, at * step + column, left)
                totals = totals * values if multiply else totals + values
                store_some(totals, target, at * step + column, left)
