"""Operands and products in bfloat16, for the kernels that `auto_cast` affects. `loops/bfloat16.py` explains pairs."""

import math
from functools import lru_cache

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, dense
from dist_engine_ops.core.precision import rounds

PART = 32  # Threads divide a product's rows or columns in multiples of this, which keeps tiles whole.


def summed_along(x: Array, axis: int) -> Array:
    """`x` for a product that sums along this axis: itself, or in bfloat16 its pairs, of which the axis has half."""
    if not rounds(x):
        return x
    before, length, beyond = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    pairs = np.empty((math.prod(before), (length + 1) // 2, math.prod(beyond)), np.int32)
    threads.by_rows(loops.bfloat16.pair_along_middle, (dense(x).reshape(len(pairs), length, pairs.shape[2]), pairs))
    return pairs.reshape(*before, pairs.shape[1], *beyond)


def operand(x: Array) -> tuple[Array, bool]:
    """Of a matrix that is summed along its last axis. One that lies transposed in memory is not copied."""
    return (dense(x.T), False) if x.strides[0] < x.strides[1] else (dense(x), True)


@lru_cache(maxsize=256)
def parts_of(height: int, width: int) -> Array:
    """Each thread rounds the whole of the operand that is not divided, so the longer side is."""
    if height >= width:
        return np.array([(row, 0, min(row + PART, height), width) for row in range(0, height, PART)])
    return np.array([(0, column, height, min(column + PART, width)) for column in range(0, width, PART)])


def rounded_product(x: Array, y: Array, out: Array | None) -> Array:
    """`x @ y` for two float32 matrices that are not empty."""
    result = out if out is not None and out.flags.carray else np.empty((len(x), y.shape[1]), np.float32)
    work = result.size * len(y) // threads.PRODUCTS_PER_ELEMENT
    threads.by_rows(loops.bfloat16.product, [parts_of(*result.shape)], operand(x), operand(y.T), result, work=work or 1)
    return result
