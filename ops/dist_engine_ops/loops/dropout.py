"""Dropout over a flat array."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop


@inlined
def scramble(bits: np.uint32) -> np.uint32:
    # Numba widens integer arithmetic to 64 bits; the casts bring it back, to wrap around and to fill vector lanes.
    bits = np.uint32(np.uint32(bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> 16))


@loop
def dropout(x: Array, output: Array, whole: Array, key: Array, threshold: np.uint32, scale: float) -> None:
    """`x` is a part of `whole`, through which the elements are numbered."""
    inner, outer, zero = key[0], key[1], x.dtype.type(0)
    first = key[2] + np.int64(x.ctypes.data - whole.ctypes.data) // x.itemsize
    for index in range(len(x)):
        number, value = np.uint32(first + index), x[index] * scale
        bits = scramble(np.uint32(scramble(np.uint32(number ^ inner)) ^ outer))
        output[index] = value if bits >= threshold else zero
