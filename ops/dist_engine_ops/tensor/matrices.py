"""The product of two matrices, by the means that suits them: our own loop, BLAS, or the loop for bfloat16."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense
from dist_engine_ops.core.precision import precision
from dist_engine_ops.tensor.bfloat16 import rounded_product

FLOAT32 = np.dtype("float32")
NARROW = 8  # Fewer columns leave most of a vector's lanes idle.
COMPILED_FROM = 2**14  # Fewer multiplications are not worth importing the compiler for.


def product(x: Array, y: Array, out: Array | None = None, bias: Array | None = None) -> Array:
    """`x @ y + bias`, in the precision of the moment. The result may or may not be `out`."""
    if not (type(x) is type(y) is np.ndarray and x.dtype == y.dtype == FLOAT32):
        return by_blas(x, y, out, bias)
    if precision.bfloat16 and x.size and y.size:
        return with_bias(rounded_product(x, y, out), bias)
    if (plan := own_loop(x.shape, x.strides, y.shape, y.strides)) is None:
        return by_blas(x, y, out, bias)
    loop, shape, zeros = plan
    result = out if out is not None and out.flags.carray else np.empty(shape, FLOAT32)
    loop(x, y, zeros if bias is None else dense(bias), result)
    return result


@lru_cache(maxsize=1024)
def own_loop(x_shape: Shape, x_strides: Shape, y_shape: Shape, y_strides: Shape) -> tuple[Any, Shape, Array] | None:
    """The loop, the result's shape and zeros for a bias.

    None where BLAS is as fast: without AVX-512, and for a vector or a few.
    """
    (height, depth), width = x_shape, y_shape[1]
    multiplications = height * depth * width
    if width < NARROW or (height == 1 and depth > 1) or multiplications < COMPILED_FROM or not loops.processor.AVX512:
        return None
    loop = loops.matrices.product
    if (work := multiplications // threads.PRODUCTS_PER_ELEMENT) >= 2 * threads.LEAST_WORK:
        loop = partial(in_threads, loop, work)
    if FLOAT32.itemsize not in y_strides or any(stride % FLOAT32.itemsize for stride in (*x_strides, *y_strides)):
        loop = partial(on_copies, loop)
    return loop, (height, width), np.zeros(width, FLOAT32)


def on_copies(loop: Any, x: Array, y: Array, bias: Array, result: Array) -> None:
    loop(dense(x), dense(y), bias, result)


def in_threads(loop: Any, work: int, x: Array, y: Array, bias: Array, result: Array) -> None:
    """The longer side is divided, as each thread reads the whole of the other operand."""
    if len(x) >= len(bias):
        threads.by_rows(lambda rows, own: loop(rows, y, bias, own), (x, result), work=work)
    else:
        threads.by_rows(lambda part, shift, own: loop(x, part.T, shift, own.T), (y.T, bias, result.T), work=work)


def by_blas(x: Array, y: Array, out: Array | None, bias: Array | None) -> Array:
    if len(y) == 1:  # NumPy leaves an outer product to a loop of its own, which is twenty times slower than this.
        return with_bias(np.multiply(x, y, out), bias)
    if y.size <= COMPILED_FROM <= x.size and type(y) is np.ndarray:
        y = dense(y)  # BLAS is twice as fast on a small operand that is not transposed.
    return with_bias(threads.product(x, y, out), bias)


def with_bias(matrix: Array, bias: Array | None) -> Array:
    if bias is not None:
        threads.by_rows(loops.bias.add_to_rows, (matrix,), dense(bias))
    return matrix
