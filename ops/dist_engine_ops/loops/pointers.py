"""Bare pointers, for loops that address memory by offsets. Passing one costs no reference counting."""

from typing import Any

from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic
from dist_engine_ops.loops.instructions import INDEX

Pointer = Any
CACHE_LINE = 64


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """To an array's first element. Unless the array is an argument of the loop, see `release`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def release(_: Any, array: Any) -> Any:
    """Numba frees an array after its last mention, so a loop mentions it here, once done with pointers into it."""
    return types.none(array), lambda *_: None


@intrinsic
def after(_: Any, start: Any, elements: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return start(start, types.intp), generate


@intrinsic
def aligned(_: Any, start: Any) -> Any:
    """The first cache line at or after `start`. The array needs CACHE_LINE elements to spare."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        gap = builder.and_(builder.neg(builder.ptrtoint(arguments[0], INDEX)), INDEX(CACHE_LINE - 1))
        return builder.gep(arguments[0], [builder.udiv(gap, INDEX(start.dtype.bitwidth // 8))])

    return start(start), generate


@intrinsic
def element_bytes(_: Any, start: Any) -> Any:
    return types.intp(start), lambda *_: INDEX(start.dtype.bitwidth // 8)


@inlined
def row_of(matrix: Array, row: int) -> Pointer:
    return after(pointer(matrix), row * matrix.shape[1])
