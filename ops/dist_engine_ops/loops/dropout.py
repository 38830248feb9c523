"""Dropout, by the hash of `nn/dropout.py`."""

from typing import Any

from llvmlite import ir
from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic, loop
from dist_engine_ops.loops.instructions import LANE, Emitter
from dist_engine_ops.loops.pointers import Pointer, pointer
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import Vector, choose, load_some, store_some

Draw = tuple[int, int, int, float]  # The two secrets, the threshold and the scale.


@intrinsic
def is_kept(_: Any, first: Any, step: Any, inner: Any, outer: Any, threshold: Any) -> Any:
    """Of the elements that are numbered from `first` on in this step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = Emitter(builder, types.int32, LANES)
        start, distance, one, other, least = (words.spread(builder.trunc(each, LANE)) for each in arguments)

        def folded(bits: Any, shift: int) -> Any:
            return builder.xor(bits, builder.lshr(bits, words.constant(shift)))

        def multiplied(bits: Any) -> Any:
            bits = builder.mul(bits, words.constant(0x85EBCA6B))
            return builder.mul(folded(bits, 13), words.constant(0xC2B2AE35))

        numbers = builder.add(start, builder.mul(distance, ir.Constant(words.type, list(range(LANES)))))
        bits = multiplied(folded(builder.xor(numbers, one), 16))
        # The fold that ends one scramble and the fold that begins the next cancel, except on the secret between them.
        bits = multiplied(builder.xor(bits, folded(other, 16)))
        return builder.icmp_unsigned(">=", folded(bits, 16), least)

    return Vector(types.boolean)(*[types.int64] * 5), generate


@inlined
def drop_row(x: Pointer, output: Pointer, width: int, first: int, step: int, draw: Draw) -> None:
    inner, outer, threshold, scale = draw
    for column in range(0, width, LANES):
        kept = is_kept(first + column * step, step, inner, outer, threshold)
        store_some(choose(kept, load_some(x, column, width - column) * scale, 0), output, column, width - column)


@loop
def dropout(x: Array, output: Array, whole: Array, first: int, draw: Draw) -> None:
    """`x` is a part of the flat array `whole`, whose elements are numbered from `first` on."""
    drop_row(pointer(x), pointer(output), len(x), first + int(x.ctypes.data - whole.ctypes.data) // x.itemsize, 1, draw)
