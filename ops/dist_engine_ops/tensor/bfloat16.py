"""Operands and products in bfloat16, for the kernels that `auto_cast` affects. `loops/bfloat16.py` explains pairs."""

import math
from functools import lru_cache

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense
from dist_engine_ops.core.precision import precision, rounds

PART = 32  # Threads divide a product's rows or columns in multiples of this, which keeps tiles whole.
NARROW = 8  # Fewer columns leave most of a vector's lanes idle.
COMPILED_FROM = 2**14  # Fewer multiplications are not worth importing the compiler for.
FLOAT32 = np.dtype("float32")


def summed_along(x: Array, axis: int) -> Array:
    """`x` for a product that sums along this axis: itself, or in bfloat16 its pairs, of which the axis has half."""
    if not rounds(x):
        return x
    before, length, beyond = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    pairs = np.empty((math.prod(before), (length + 1) // 2, math.prod(beyond)), np.int32)
    threads.by_rows(loops.bfloat16.pair_along_middle, (dense(x).reshape(len(pairs), length, pairs.shape[2]), pairs))
    return pairs.reshape(*before, pairs.shape[1], *beyond)


def operand(x: Array) -> tuple[Array, bool]:
    """A dense matrix, and whether `x` is its transpose. One that lies transposed in memory is not copied."""
    if x.flags.carray:
        return x, False
    return (dense(x.T), True) if x.strides[0] < x.strides[1] else (dense(x), False)


def parts_of(height: int, width: int) -> Array:
    """Each thread rounds the whole of the operand that is not divided, so the longer side is."""
    if height >= width:
        return np.array([(row, 0, min(row + PART, height), width) for row in range(0, height, PART)])
    return np.array([(0, column, height, min(column + PART, width)) for column in range(0, width, PART)])


@lru_cache(maxsize=1024)
def division(x_shape: Shape, width: int) -> tuple[tuple[Array], int, Array | None]:
    """A float32 product's parts and work, and zeros for its bias if `loops.matrices` is faster than BLAS.

    BLAS is as fast without AVX-512, and has better means for a vector or a few.
    """
    height, depth = x_shape
    multiplications = height * depth * width
    suits = width >= NARROW and (height > 1 or depth == 1) and multiplications >= COMPILED_FROM
    zeros = np.zeros(width, FLOAT32) if suits and loops.processor.AVX512 else None
    return (parts_of(height, width),), 1 + multiplications // threads.PRODUCTS_PER_ELEMENT, zeros


def product(x: Array, y: Array, out: Array | None = None, bias: Array | None = None) -> Array:
    """`x @ y + bias` for two matrices, in the precision of the moment. The result may or may not be `out`."""
    if not (type(x) is type(y) is np.ndarray and x.dtype == y.dtype == FLOAT32 and x.size and y.size):
        return by_blas(x, y, out, bias)
    parts, work, zeros = division(x.shape, width := y.shape[1])
    if zeros is None and not precision.bfloat16:
        return by_blas(x, y, out, bias)
    result = out if out is not None and out.flags.carray else np.empty((len(x), width), FLOAT32)
    if precision.bfloat16:
        threads.by_rows(loops.bfloat16.product, parts, operand(x), operand(y), result, work=work)
        return with_bias(result, bias)
    bias = zeros if bias is None else dense(bias)
    threads.by_rows(loops.matrices.product, parts, *operand(x), *operand(y), bias, result, work=work)
    return result


def by_blas(x: Array, y: Array, out: Array | None, bias: Array | None) -> Array:
    if y.size <= COMPILED_FROM <= x.size and type(y) is np.ndarray:
        y = dense(y)  # BLAS is twice as fast on a small operand that is not transposed.
    # NumPy leaves an outer product to a loop of its own, which is twenty times slower than this.
    return with_bias(np.multiply(x, y, out) if len(y) == 1 else threads.product(x, y, out), bias)


def with_bias(matrix: Array, bias: Array | None) -> Array:
    if bias is not None:
        threads.by_rows(loops.bias.add_to_rows, (matrix,), dense(bias))
    return matrix
